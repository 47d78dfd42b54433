package main

import (
	"fmt"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	centsPerUnit = 2
	// A card that is declined is tried again after dunningPause. The last decline suspends the tenant until it has paid.
	dunningPause = 3 * 24 * time.Hour
	maxDeclines  = 3
)

// Invoice is the usage up to a time.
type Invoice struct {
	Until    time.Time `json:"until"`
	Cents    int64     `json:"cents"`
	Declines int       `json:"declines"`
	Paid     bool      `json:"paid"`
}

func (i Invoice) givenUp() bool { return !i.Paid && i.Declines >= maxDeclines }

// The commands that timers and the provider's webhook run.
var (
	Bill    = sk.DefineCommand(Tenant, "bill", sk.Bare(bill))
	Collect = sk.DefineCommand(Tenant, "collect", sk.NoResult(collect))
	Settle  = sk.DefineCommand(Tenant, "settle", sk.NoResult(settle), sk.MustExist)
)

func bill(t *sk.Turn, a *Account) error {
	if a.Units == 0 {
		return nil
	}
	_, due := t.Timer()
	a.Invoices, a.Units = append(a.Invoices, Invoice{Until: due, Cents: a.Units * centsPerUnit}), 0
	return collect(t, a, len(a.Invoices)-1)
}

func collect(t *sk.Turn, a *Account, n int) error {
	if invoice := a.Invoices[n]; !invoice.Paid {
		Charge.Send(t, Payment{Tenant: Tenant.ID(t), Invoice: n, Card: a.Card, Cents: invoice.Cents})
	}
	return nil
}

func settle(t *sk.Turn, a *Account, in Outcome) error {
	if in.Invoice < 0 || in.Invoice >= len(a.Invoices) {
		return sk.ErrNotFound
	}
	invoice := &a.Invoices[in.Invoice]
	if in.Status == "paid" || invoice.Paid { // webhooks come in any order
		invoice.Paid = true
		return nil
	}
	invoice.Declines++
	t.Logger().Info("a card was declined", "invoice", in.Invoice, "declines", invoice.Declines)
	if invoice.Declines < maxDeclines {
		Collect.SetTimer(t, fmt.Sprint("dunning-", in.Invoice), sk.After(dunningPause), in.Invoice)
	}
	return nil
}
