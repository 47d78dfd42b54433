package shardkeel_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"

	sk "github.com/shardkeel/shardkeel"
)

type (
	AccountID string
	Account   struct {
		Cents int64 `json:"cents"`
	}
	Money struct {
		Cents int64 `json:"cents"`
	}
)

var (
	Wallet   = sk.Entity[AccountID, Account]("wallet")
	Deposit  = sk.Command[Money, Money](Wallet, "deposit", sk.Public)
	Withdraw = sk.Command[Money, Money](Wallet, "withdraw", sk.Public)
	Balance  = sk.View[Money](Wallet)
)

func hostWallet(app *sk.App) {
	Deposit.Handle(app, func(_ *sk.Turn, a *Account, in Money) (Money, error) {
		a.Cents += in.Cents
		return Money{Cents: a.Cents}, nil
	})
	Withdraw.Handle(app, func(t *sk.Turn, a *Account, in Money) (Money, error) {
		if in.Cents > a.Cents {
			return Money{}, sk.Reject(409, "insufficient_funds", fmt.Sprintf("%s has only %d cents", Wallet.ID(t), a.Cents))
		}
		a.Cents -= in.Cents
		return Money{Cents: a.Cents}, nil
	})
	Balance.Handle(app, func(_ *sk.Turn, a *Account) (Money, error) {
		return Money{Cents: a.Cents}, nil
	})
}

// A worker and a caller in one process. In production SHARDKEEL_REDIS_URL names
// a real Redis, and NewApp needs no option.
func Example() {
	redis, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer redis.Close()

	app := sk.NewApp(sk.Config{RedisURL: "redis://" + redis.Addr(), Shards: 4, LogLevel: "error"})
	hostWallet(app)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- app.Run(ctx) }()
	if err := app.WaitUp(ctx); err != nil {
		fmt.Println(err)
	}

	total, err := Deposit.Call(ctx, app.Cluster(), "alice", Money{Cents: 100})
	fmt.Println(total.Cents, err)

	_, err = Withdraw.Call(ctx, app.Cluster(), "alice", Money{Cents: 250})
	if failure, ok := errors.AsType[*sk.Error](err); ok {
		fmt.Println(failure.Code, failure.Outcome, failure.Detail)
	}

	stop()
	fmt.Println(<-done)
	// Output:
	// 100 <nil>
	// insufficient_funds not_applied alice has only 100 cents
	// <nil>
}

// A program that hosts nothing needs only the contract and the cluster's Redis.
func ExampleConnect() {
	ctx := context.Background()
	cluster, err := sk.Connect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()

	balance, err := Balance.Get(ctx, cluster, "alice")
	fmt.Println(balance.Cents, err)
}

func ExampleReject() {
	err := fmt.Errorf("withdraw: %w", sk.Reject(409, "insufficient_funds", "the balance is too low"))
	if failure, ok := errors.AsType[*sk.Error](err); ok {
		fmt.Println(failure.Status, failure.Code, failure.Outcome)
	}
	// Output: 409 insufficient_funds not_applied
}

// The type was once named "purse", and stored whole dollars.
func ExampleStateVersion() {
	wallet := sk.Entity[AccountID, Account]("wallet",
		sk.Prefix("purse"),
		sk.StateVersion(2, func(_ int, stored []byte) (Account, error) {
			var old struct{ Dollars int64 }
			err := json.Unmarshal(stored, &old)
			return Account{Cents: old.Dollars * 100}, err
		}),
	)
	fmt.Println(wallet.Name())
	// Output: wallet
}
