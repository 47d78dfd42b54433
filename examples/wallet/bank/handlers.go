package bank

import (
	"fmt"
	"net/http"

	sk "github.com/shardkeel/shardkeel"
)

var (
	errAmount    = sk.Reject(http.StatusBadRequest, "invalid_amount", "cents must be above zero")
	errNoAccount = sk.Reject(http.StatusNotFound, "no_account", "there is no such wallet; a deposit opens it")
	errFrozen    = sk.Reject(http.StatusConflict, "frozen", "the wallet is frozen")
	errFunds     = sk.Reject(http.StatusConflict, "insufficient_funds", "the balance is too low")
	errFull      = sk.Reject(http.StatusConflict, "wallet_full", fmt.Sprintf("a wallet holds at most %d cents", int64(MaxCents)))
)

// Register makes app a host of wallets.
func Register(app *sk.App) {
	Deposit.Handle(app, func(_ *sk.Turn, a *Account, in Money) (Money, error) {
		a.Open = true
		err := a.add(in.Cents)
		return Money{a.Cents}, err
	})
	Freeze.Handle(app, func(_ *sk.Turn, a *Account, in Freezing) (Money, error) {
		if !a.Open {
			return Money{}, errNoAccount
		}
		a.Frozen = in.Frozen
		return Money{a.Cents}, nil
	})
	Statement.Handle(app, func(_ *sk.Turn, a *Account) (Account, error) { return *a, nil })

	Transfer.Handle(app, transfer)
	credit.Handle(app, func(_ *sk.Turn, a *Account, in Money) (sk.None, error) {
		if err := a.usable(); err != nil {
			return sk.None{}, err
		}
		return sk.None{}, a.add(in.Cents)
	})
	settle.Handle(app, settled)
}

func transfer(t *sk.Turn, a *Account, in Order) (Money, error) {
	if err := a.usable(); err != nil {
		return Money{}, err
	}
	switch {
	case in.Cents <= 0:
		return Money{}, errAmount
	case in.Cents > a.Cents:
		return Money{}, errFunds
	}
	a.Cents -= in.Cents
	a.Pending += in.Cents
	// The request commits with the debit, so there is never one without the other.
	credit.Request(t, in.To, Money{in.Cents}, settle)
	return Money{a.Cents}, nil
}

// settled never rejects, not even in a frozen wallet: that would strand the money.
func settled(t *sk.Turn, a *Account, reply sk.Reply[Money, sk.None]) (sk.None, error) {
	a.Pending -= reply.Request.Cents
	if reply.Rejection != nil {
		a.Cents += reply.Request.Cents
		Refunded.Emit(t, Refund{Cents: reply.Request.Cents, Reason: reply.Rejection.Code})
	}
	return sk.None{}, nil
}

func (a *Account) usable() error {
	switch {
	case !a.Open:
		return errNoAccount
	case a.Frozen:
		return errFrozen
	}
	return nil
}

// add leaves room for the pending transfers, any of which may come back.
func (a *Account) add(cents int64) error {
	switch {
	case cents <= 0:
		return errAmount
	case cents > MaxCents-a.Cents-a.Pending:
		return errFull
	}
	a.Cents += cents
	return nil
}
