package main

import (
	"fmt"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	// A card that is declined is tried again after dunningPause. The last decline suspends the tenant until it has a new card.
	dunningPause = 3 * 24 * time.Hour
	maxDeclines  = 3
)

// Case is an invoice whose charge has been declined.
type Case struct {
	Tenant  TenantID `json:"tenant"`
	Invoice int      `json:"invoice"`
}

// The first decline of an invoice starts a run, and its payment cancels that.
var (
	Dunning  = sk.Workflow[Case, sk.None]("dunning")
	Declined = sk.Signal[sk.None](Dunning, "declined")
	NewCard  = sk.Signal[sk.None](Dunning, "new_card")
)

// caseID names the sign-up, since a tenant that leaves and comes back has an invoice 1 again.
func (a *Account) caseID(invoice int) string { return fmt.Sprint(a.Owner.SignUp, "-", invoice) }

func dunning(w *sk.Flow, c Case) (done sk.None, err error) {
	for n := 1; n <= maxDeclines; n++ {
		if _, err = Declined.Await(w, fmt.Sprint("decline ", n), sk.Forever); err != nil {
			return done, err
		}
		if n < maxDeclines {
			err = w.Sleep(fmt.Sprint("pause ", n), dunningPause)
		} else {
			_, err = NewCard.Await(w, "new card", sk.Forever)
		}
		if err != nil {
			return done, err
		}
		if _, err = Collect.Do(w, fmt.Sprint("charge ", n+1), c.Tenant, c.Invoice); err != nil {
			return done, err
		}
	}
	return done, Dunning.Continue(c)
}
