// Package bank moves money between wallets. No cent is made or lost: each is in
// one wallet's balance, or in a transfer that will be either credited or refunded.
package bank

import sk "github.com/shardkeel/shardkeel"

// MaxCents is the most that a wallet holds, its unsettled transfers included.
const MaxCents = 1_000_000_000_000

// AccountID names a wallet.
type AccountID string

// Account is a wallet's state, and its view.
type Account struct {
	Open   bool  `json:"open"`
	Frozen bool  `json:"frozen"`
	Cents  int64 `json:"cents"`
	// Pending is what has left the balance and is not yet known to have arrived.
	Pending int64 `json:"pending"`
}

// Money is an amount, or a balance.
type Money struct {
	Cents int64 `json:"cents"`
}

// Order asks for a transfer.
type Order struct {
	To    AccountID `json:"to"`
	Cents int64     `json:"cents"`
}

// Freezing says whether a wallet is to refuse transfers, in and out.
type Freezing struct {
	Frozen bool `json:"frozen"`
}

// Refund is a transfer that came back.
type Refund struct {
	Cents  int64  `json:"cents"`
	Reason string `json:"reason"`
}

// The wallet, and what the outside can do with one. Commands answer with the balance.
var (
	Wallet = sk.Entity[AccountID, Account]("wallet")

	// Deposit opens the wallet if need be.
	Deposit = sk.Command[Money, Money](Wallet, "deposit", sk.Public)
	// Transfer answers once the money has left. It arrives, or comes back, soon after.
	Transfer  = sk.Command[Order, Money](Wallet, "transfer", sk.Public)
	Freeze    = sk.Command[Freezing, Money](Wallet, "freeze", sk.Public)
	Statement = sk.View[Account](Wallet)

	Refunded = sk.Event[Refund](Wallet, "refunded")
)

// Only wallets send these, so they have no REST route.
var (
	credit = sk.Command[Money, sk.None](Wallet, "credit")
	settle = sk.Command[sk.Reply[Money, sk.None], sk.None](Wallet, "settle")
)
