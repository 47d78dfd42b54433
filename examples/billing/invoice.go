package main

import (
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const centsPerUnit = 2

// Invoice is the usage up to a time.
type Invoice struct {
	Until time.Time `json:"until"`
	Cents int64     `json:"cents"`
	Paid  bool      `json:"paid"`
}

// Debt is an invoice that is being collected.
type Debt struct {
	Invoice
	Declines int `json:"declines"`
}

// Every invoice is a row of a table. Timers, the dunning and the provider's webhook run the commands.
var (
	Invoices = sk.Table[int, Invoice](Tenant, "invoices")

	Bill    = sk.DefineCommand(Tenant, "bill", sk.Bare(bill))
	Collect = sk.DefineCommand(Tenant, "collect", sk.NoResult(collect), sk.MustExist)
	Settle  = sk.DefineCommand(Tenant, "settle", sk.NoResult(settle), sk.MustExist)
)

func bill(t *sk.Turn, a *Account) error {
	if a.Units == 0 {
		return nil
	}
	_, until := t.Timer()
	invoice := Invoice{Until: until, Cents: a.Units * centsPerUnit}
	n := Invoices.Append(t, invoice)
	a.Unpaid[n], a.Units = &Debt{Invoice: invoice}, 0
	return collect(t, a, n)
}

func collect(t *sk.Turn, a *Account, n int) error {
	if debt := a.Unpaid[n]; debt != nil {
		Charge.Send(t, Payment{Tenant: Tenant.ID(t), Invoice: n, Card: a.Card, Cents: debt.Cents})
	}
	return nil
}

func settle(t *sk.Turn, a *Account, in Outcome) error {
	switch debt := a.Unpaid[in.Invoice]; {
	case debt == nil: // webhooks come in any order, so it may be paid already
		if _, known := Invoices.Get(t, in.Invoice); !known {
			return sk.ErrNotFound
		}
	case in.Status == "paid":
		debt.Paid = true
		Invoices.Put(t, in.Invoice, debt.Invoice)
		delete(a.Unpaid, in.Invoice)
		Dunning.SendCancel(t, a.caseID(in.Invoice))
	case debt.Declines < maxDeclines:
		debt.Declines++
		t.Logger().Info("a card was declined", "invoice", in.Invoice, "declines", debt.Declines)
		Declined.SendOrStart(t, a.caseID(in.Invoice), Case{in.Tenant, in.Invoice}, sk.None{})
	}
	return nil
}
