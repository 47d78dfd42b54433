package main

import sk "github.com/shardkeel/shardkeel"

// Address is an e-mail address in lower case. Each is an entity whose state is its owner.
type Address string

// Owner is one sign-up of a tenant.
type Owner struct {
	Tenant TenantID `json:"tenant"`
	SignUp string   `json:"sign_up"`
}

// The type that keeps an address to one tenant, and its methods.
var (
	ErrEmailTaken = sk.Reject(409, "email_taken", "another tenant has this e-mail address")

	Email   = sk.Entity[Address, Owner]("email")
	Claim   = sk.DefineCommand(Email, "claim", sk.NoResult(claim))
	Release = sk.DefineCommand(Email, "release", sk.NoResult(release))
)

func claim(t *sk.Turn, owner *Owner, by Owner) error {
	if t.Exists() && owner.Tenant != by.Tenant {
		return ErrEmailTaken
	}
	*owner = by
	return nil
}

func release(t *sk.Turn, owner *Owner, by Owner) error {
	if !t.Exists() || *owner == by {
		t.Delete()
	}
	return nil
}
