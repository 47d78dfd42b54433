package main

import (
	"cmp"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// timeToPay is how long after it was made an invoice is due.
const timeToPay = 24 * time.Hour

// Page asks for the invoices before the one with a number, or else for the latest.
type Page struct {
	Before *int  `json:"before"`
	Limit  uint8 `json:"limit,omitempty"`
}

// Numbered is an invoice with its number.
type Numbered struct {
	Number int `json:"number"`
	Invoice
}

// History is one tenant's invoices, newest first. Due has all tenants' unpaid ones, so those before now are overdue.
var (
	History = sk.DefineQuery(Tenant, "invoices", history, sk.Public, sk.MustExist)
	Due     = sk.Index(Tenant, "due", due, sk.Public)
)

func history(t *sk.Turn, _ *Account, in Page) ([]Numbered, error) {
	page := []Numbered{}
	for n, invoice := range Invoices.Scan(t, sk.Range[int]{To: in.Before, Reverse: true, Limit: int(cmp.Or(in.Limit, 12))}) {
		page = append(page, Numbered{n, invoice})
	}
	return page, nil
}

func due(_ TenantID, a *Account) (entries []sk.Entry[time.Time, Numbered]) {
	for n, debt := range a.Unpaid {
		entries = append(entries, sk.Entry[time.Time, Numbered]{Key: debt.Until.Add(timeToPay), Value: Numbered{n, debt.Invoice}})
	}
	return entries
}

// onlyFinance admits one API key, or anyone where the gateway asks for none. A tenant's authorize does not run for an index.
func onlyFinance(t *sk.Turn, _ sk.Range[time.Time]) error {
	if t.Claims().String("sub") != "" || t.Caller() != "finance" && t.Caller() != "" {
		return sk.Reject(403, "forbidden", "only the key named finance may list all tenants' invoices")
	}
	return nil
}
