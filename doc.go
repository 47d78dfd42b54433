// Package shardkeel is the Go SDK of Shardkeel, which gives every id (a cart, an
// account, a room) one owner in a cluster. The owner runs one message at a time
// against the id's state, and the caller gets its answer only once Redis holds
// the result.
//
// A contract declares a type and its methods. It holds no handlers, so a caller
// imports nothing else:
//
//	var (
//		Wallet  = sk.Entity[AccountID, Account]("wallet")
//		Deposit = sk.Command[Money, Money](Wallet, "deposit", sk.Public)
//		Balance = sk.Query[sk.None, Money](Wallet, "balance", sk.Public)
//	)
//
// A worker is an [App] with a handler for each method:
//
//	app := sk.NewApp()
//	Deposit.Handle(app, func(t *sk.Turn, a *Account, in Money) (Money, error) {
//		a.Cents += in.Cents
//		return Money{Cents: a.Cents}, nil
//	})
//	...
//	err := app.Run(ctx)
//
// [DefineCommand] and its like declare and handle in one, and [Main] is a whole main function.
//
// Callers use a gateway's REST API, or a [Cluster] from [Connect] or
// [App.Cluster]:
//
//	total, err := Deposit.Call(ctx, cluster, "alice", Money{Cents: 100})
//
// # Turns
//
// One run of a handler is a turn. Each turn gets its own copy of the state,
// decoded from JSON, which is stored again only if the handler is a command's
// and returns no error. So a rejection ([Reject]), an error, a panic and a query
// all leave the entity as it was. Whatever else a handler does is not undone,
// and a handler may have run for a call that then fails.
//
// What grows, such as a history, belongs in a [Table]. An [Index] finds entities by
// more than their ids. Both commit with the state. [Transact] changes or reads several entities at once.
// A [Workflow] is a long process as straight code.
//
// A failed call returns an [*Error], which says whether it can have been applied.
package shardkeel
