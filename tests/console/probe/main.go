// Command probe is a worker with workflows, and with tenants that a test can bring into every kind of trouble.
package main

import (
	"errors"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/workflows/rest/probe/flows"
)

type (
	tenantID string
	cardID   string
	mailerID string
)

type account struct {
	Cents    int64  `json:"cents,omitempty"`
	Renewals int    `json:"renewals,omitempty"`
	Note     string `json:"note,omitempty"`
}

type cardState struct {
	Mended  bool `json:"mended"`
	Charges int  `json:"charges"`
}

// A bill is so many charges of a card. They fail with Error until the card is mended.
type bill struct {
	Card  cardID `json:"card"`
	Times int    `json:"times,omitempty"`
	Error string `json:"error,omitempty"`
	Later bool   `json:"later,omitempty"`
}

var (
	tenant = sk.Entity[tenantID, account]("tenant")
	card   = sk.Entity[cardID, cardState]("card")
	// No worker hosts mailer.
	mail = sk.Command[sk.None, sk.None](sk.Entity[mailerID, sk.None]("mailer"), "mail")

	charge = sk.DefineCommand(card, "charge", sk.NoResult(func(_ *sk.Turn, s *cardState, b bill) error {
		if !s.Mended {
			return errors.New(b.Error)
		}
		s.Charges++
		return nil
	}), sk.Retry{Attempts: 2, First: time.Millisecond})
	_ = sk.DefineCommand(card, "mend", sk.Bare(func(_ *sk.Turn, s *cardState) error {
		s.Mended = true
		return nil
	}), sk.Public)

	renew = sk.DefineCommand(tenant, "renew", sk.Bare(func(_ *sk.Turn, s *account) error {
		s.Renewals++
		return nil
	}))
	_ = sk.DefineCommand(tenant, "open", sk.NoResult(func(t *sk.Turn, s *account, in account) error {
		*s = in
		renew.SetTimer(t, "monthly", sk.Every(30*24*time.Hour), sk.None{})
		return nil
	}), sk.Public)
	_ = sk.DefineCommand(tenant, "bill", sk.NoResult(func(t *sk.Turn, _ *account, b bill) error {
		var options []sk.SendOption
		if b.Later {
			options = append(options, sk.Delay(time.Hour))
		}
		for range b.Times {
			charge.Send(t, b.Card, b, options...)
		}
		return nil
	}), sk.Public)
	_ = sk.DefineCommand(tenant, "remind", sk.Bare(func(t *sk.Turn, _ *account) error {
		mail.Send(t, "outbox", sk.None{})
		return nil
	}), sk.Public)
)

func main() {
	sk.Main(func(app *sk.App) {
		flows.Register(app)
		app.Host(tenant, card)
		sk.Consumer(app, "audit", tenant.OnChanges(func(*sk.Batch[tenantID, account]) error { return nil }))
	})
}
