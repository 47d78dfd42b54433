package main

import (
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// TenantID names a tenant.
type TenantID string

// Account is a tenant's state. Its history is in tables.
type Account struct {
	Email  Address       `json:"email"`
	Owner  Owner         `json:"owner"`
	Card   string        `json:"card"`
	Units  int64         `json:"units"`
	Unpaid map[int]*Debt `json:"unpaid"`
}

// Opening is a sign-up whose address is in one form.
type Opening struct {
	Application Application `json:"application"`
	Owner       Owner       `json:"owner"`
}

// Usage is what a tenant has used. A report with an id that Seen still has is not counted again.
type Usage struct {
	ID    string `json:"id"`
	Units uint32 `json:"units"`
}

// The tenant, and what its users can do.
var (
	ErrBadUsage  = sk.Reject(400, "invalid_usage", "a report needs an id of 1 to 200 bytes")
	ErrSuspended = sk.Reject(402, "suspended", "an invoice could not be collected")
	ErrUnpaid    = sk.Reject(409, "unpaid", "there is usage that has not been paid for")

	Tenant = sk.Entity[TenantID, Account]("tenant", sk.Domain("tenant"))
	Seen   = sk.Table[string, sk.None](Tenant, "seen", sk.RowTTL(35*24*time.Hour))

	Open    = sk.DefineCommand(Tenant, "open", sk.NoResult(open), sk.MustNotExist)
	Use     = sk.DefineCommand(Tenant, "use", sk.NoResult(use), sk.Public, sk.MustExist, sk.Rejects(ErrBadUsage, ErrSuspended))
	SetCard = sk.DefineCommand(Tenant, "set_card", sk.NoResult(setCard), sk.Public, sk.MustExist)
	Leave   = sk.DefineCommand(Tenant, "leave", sk.Bare(leave), sk.Public, sk.MustExist, sk.Rejects(ErrUnpaid))
	Show    = sk.DefineView(Tenant, func(_ *sk.Turn, a *Account) (Account, error) { return *a, nil })
)

// authorize keeps a user to its own tenant, and lets only an owner leave. An API key has no claims.
func authorize(t *sk.Turn, tenant TenantID, method string) error {
	user := t.Claims()
	if user.String("sub") != "" && (!user.Has("tenant", string(tenant)) || method == "leave" && !user.Has("roles", "owner")) {
		return sk.Reject(403, "forbidden", "this user may not do that here")
	}
	return nil
}

func open(t *sk.Turn, a *Account, opening Opening) error {
	in := opening.Application
	monthly := sk.Cron("@monthly").In(in.Zone)
	if err := monthly.Check(); err != nil {
		return err
	}
	*a = Account{Email: Address(in.Email), Owner: opening.Owner, Card: in.Card, Unpaid: map[int]*Debt{}}
	Bill.SetTimer(t, "monthly", monthly, sk.None{})
	if !in.BillAt.IsZero() {
		Bill.SetTimer(t, "once", sk.At(in.BillAt), sk.None{})
	}
	return nil
}

func use(t *sk.Turn, a *Account, in Usage) error {
	if in.ID == "" || len(in.ID) > 200 {
		return ErrBadUsage
	}
	if _, seen := Seen.Get(t, in.ID); seen {
		return nil
	}
	for _, debt := range a.Unpaid {
		if debt.Declines >= maxDeclines {
			return ErrSuspended
		}
	}
	Seen.Put(t, in.ID, sk.None{})
	a.Units += int64(in.Units)
	return nil
}

func setCard(t *sk.Turn, a *Account, card string) error {
	a.Card = card
	for n, debt := range a.Unpaid {
		if debt.Declines >= maxDeclines {
			debt.Declines = 0
			NewCard.Send(t, a.caseID(n), sk.None{})
		}
	}
	return nil
}

func leave(t *sk.Turn, a *Account) error {
	if a.Units > 0 || len(a.Unpaid) > 0 {
		return ErrUnpaid
	}
	Release.Send(t, a.Email, a.Owner)
	t.Delete()
	return nil
}
