package main

import (
	"net/mail"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Application is a sign-up. Invoices are made as each month begins in the zone, and at BillAt.
type Application struct {
	Email  string    `json:"email"`
	Card   string    `json:"card"`
	Zone   string    `json:"zone,omitempty"`
	BillAt time.Time `json:"bill_at,omitzero"`
}

// A sign-up has the id of the tenant to be, and stores nothing. A handler cannot wait for a transaction that changes its own entity.
var (
	ErrBadEmail = sk.Reject(400, "invalid_email", "that is no e-mail address")

	Entrance = sk.Entity[TenantID, sk.None]("signup", sk.Domain("tenant"))
	SignUp   = sk.DefineCommand(Entrance, "submit", sk.NoResult(signUp), sk.Public, sk.Rejects(ErrBadEmail, ErrEmailTaken, sk.ErrAlreadyExists))
)

func signUp(t *sk.Turn, _ *sk.None, in Application) error {
	email, err := mail.ParseAddress(in.Email)
	if err != nil {
		return ErrBadEmail
	}
	in.Email = strings.ToLower(email.Address)
	owner := Owner{Entrance.ID(t), t.MessageID()}
	_, err = sk.Transact(t.Context(), t.Cluster(), []sk.Step{
		Claim.Step(Address(in.Email), owner),
		Open.Step(owner.Tenant, Opening{in, owner}),
	})
	t.Delete()
	return sk.PassOn(err)
}
