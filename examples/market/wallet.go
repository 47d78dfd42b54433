package main

import (
	"cmp"
	"math"

	sk "github.com/shardkeel/shardkeel"
)

// WalletID names a wallet.
type WalletID string

// Money is a wallet's state, an amount to move, and a row of the ledger, where a debit is below zero.
type Money struct {
	Cents int64 `json:"cents"`
}

// Period asks for the lines before the one with a number, or else for the latest.
type Period struct {
	Before *int64 `json:"before"`
	Limit  uint16 `json:"limit,omitempty"`
}

// Statement is a page of a ledger, newest first.
type Statement struct {
	Lines []Line `json:"lines"`
}

// Line is one row of a ledger, with its number.
type Line struct {
	N     int64 `json:"n"`
	Cents int64 `json:"cents"`
}

// The wallet keeps its balance in its state, and its history in a table.
var (
	ErrAmount = sk.Reject(400, "invalid_amount", "the amount must be above zero, and the total must fit in 63 bits")
	ErrFunds  = sk.Reject(409, "insufficient_funds", "the wallet does not hold that much")

	Wallet = sk.Entity[WalletID, Money]("wallet", sk.Deletable())
	Ledger = sk.Table[int64, Money](Wallet, "ledger")

	Credit  = sk.DefineCommand(Wallet, "credit", credit, sk.Public, sk.Rejects(ErrAmount))
	Debit   = sk.DefineCommand(Wallet, "debit", debit, sk.Public, sk.Rejects(ErrAmount, ErrFunds))
	History = sk.DefineQuery(Wallet, "statement", statement, sk.Public)
	Balance = sk.DefineView(Wallet, func(_ *sk.Turn, w *Money) (Money, error) { return *w, nil })
)

func credit(t *sk.Turn, w *Money, in Money) (Money, error) {
	if in.Cents <= 0 || in.Cents > math.MaxInt64-w.Cents {
		return Money{}, ErrAmount
	}
	w.Cents += in.Cents
	Ledger.Append(t, in)
	return *w, nil
}

func debit(t *sk.Turn, w *Money, in Money) (Money, error) {
	if in.Cents <= 0 {
		return Money{}, ErrAmount
	} else if in.Cents > w.Cents {
		return Money{}, ErrFunds
	}
	w.Cents -= in.Cents
	Ledger.Append(t, Money{-in.Cents})
	return *w, nil
}

func statement(t *sk.Turn, _ *Money, in Period) (page Statement, _ error) {
	for n, row := range Ledger.Scan(t, sk.Range[int64]{To: in.Before, Reverse: true, Limit: int(cmp.Or(in.Limit, 50))}) {
		page.Lines = append(page.Lines, Line{n, row.Cents})
	}
	return page, nil
}
