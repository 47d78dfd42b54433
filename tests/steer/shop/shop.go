// Package shop is a program whose tenants leave their card in every kind of record.
package shop

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Account is a tenant's state.
type Account struct {
	Card  string `json:"card"`
	Cents int    `json:"cents"`
}

// Order is the input of every command. To is a tenant's id.
type Order struct {
	Card string `json:"card,omitempty"`
	To   string `json:"to,omitempty"`
	How  string `json:"how,omitempty"`
}

// Heard is a clerk's state: the codes of its replies.
type Heard struct {
	Codes []string `json:"codes"`
}

type clerkID string

// The tenant, the clerk that sends to it, and the provider that it sends to.
var (
	Tenant = sk.Entity[string, Account]("tenant", sk.Shards(4), sk.Deletable())
	Cards  = sk.Table[string, string](Tenant, "cards", sk.RowTTL(24*time.Hour))
	Saved  = sk.Event[string](Tenant, "saved")
	ByCard = sk.Index(Tenant, "by_card", func(_ string, a *Account) []sk.Entry[string, string] {
		return []sk.Entry[string, string]{{Key: a.Card, Value: a.Card}}
	})
	Show = sk.DefineView(Tenant, func(_ *sk.Turn, a *Account) (Account, error) { return *a, nil })

	// Save stores a card, and answers with it. How may be "fail" or "reject".
	Save = sk.DefineCommand(Tenant, "save", func(t *sk.Turn, a *Account, o Order) (string, error) {
		switch o.How {
		case "fail":
			return "", fmt.Errorf("the card %s does not fit", o.Card)
		case "reject":
			return "", sk.Reject(http.StatusConflict, "refused", "not the card "+o.Card)
		}
		a.Card, a.Cents = o.Card, a.Cents+1
		Cards.Put(t, fmt.Sprint(o.Card, a.Cents), o.Card)
		Saved.Emit(t, o.Card)
		return o.Card, nil
	}, sk.Public, sk.Retry{Attempts: 2, First: 10 * time.Millisecond})

	// Bill is private. It charges the card that it is given.
	Bill = sk.DefineCommand(Tenant, "bill", sk.NoResult(func(t *sk.Turn, a *Account, o Order) error {
		if o.How == "fail" {
			return errors.New("the tariff is missing")
		}
		a.Cents += 100
		Charge.Send(t, o)
		return nil
	}))

	// Do does what How says with the stored card.
	Do = sk.DefineCommand(Tenant, "do", sk.NoResult(func(t *sk.Turn, a *Account, o Order) error {
		switch card := (Order{Card: a.Card, How: o.To}); o.How {
		case "charge":
			Charge.Send(t, card)
		case "monthly":
			Bill.SetTimer(t, "monthly", sk.Every(30*24*time.Hour), card)
		case "give":
			Save.Send(t, o.To, Order{Card: "a gift"}, sk.Delay(time.Hour))
		case "remind":
			Save.Send(t, o.To, Order{Card: a.Card}, sk.Delay(time.Hour))
		case "lose":
			Save.Send(t, o.To, Order{Card: a.Card, How: "reject"})
		case "erase":
			Charge.Send(t, Order{Card: "goodbye"})
			t.Erase()
		case "force":
			t.ForceErase()
		}
		return nil
	}), sk.Public)

	Clerk = sk.Entity[clerkID, Heard]("clerk", sk.Shards(2))
	Hear  = sk.DefineCommand(Clerk, "hear", sk.NoResult(func(_ *sk.Turn, h *Heard, r sk.Reply[Order, string]) error {
		code := "ok"
		if r.Rejection != nil {
			code = r.Rejection.Code
		}
		h.Codes = append(h.Codes, code)
		return nil
	}))
	// Pass has a clerk save a card, in the way that How says.
	Pass = sk.DefineCommand(Clerk, "pass", sk.NoResult(func(t *sk.Turn, _ *Heard, o Order) error {
		switch card, later := (Order{Card: o.Card}), sk.Delay(time.Hour); o.How {
		case "later":
			Save.Send(t, o.To, card, later)
		case "request":
			Save.Request(t, o.To, card, Hear, later)
		case "transaction":
			t.Transact([]sk.Step{Save.Step(o.To, card), Save.Step("zed", Order{Card: "another"})}, nil, later)
		case "erase":
			Do.Send(t, o.To, Order{How: "erase"})
		default:
			Save.Send(t, o.To, o)
		}
		return nil
	}), sk.Public)

	Provider = sk.Service[struct{}]("provider")
	Charge   = sk.Message[Order, sk.None](Provider, "charge")
)

// Bank is the outside. It refuses the cards that begin with "bad" until it is mended, and for good an order that says so.
type Bank struct {
	mu     sync.Mutex
	mended bool
	// calls has the card of each attempt, and keys the message ids of those that went through.
	calls, keys []string
}

// Mend has the bank take every card.
func (b *Bank) Mend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mended = true
}

// Seen returns the cards of all attempts, and the keys of the charges.
func (b *Bank) Seen() (calls, keys []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[:len(b.calls):len(b.calls)], b.keys[:len(b.keys):len(b.keys)]
}

// Register hosts the shop.
func (b *Bank) Register(app *sk.App) {
	app.Host(Tenant, Clerk)
	Provider.Pool(app, sk.PoolConfig{Size: 2}, nil)
	Charge.Handle(app, sk.NoResult(func(d *sk.Delivery, _ *struct{}, o Order) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls = append(b.calls, o.Card)
		switch {
		case b.mended:
		case o.How == "reject":
			return sk.Reject(http.StatusPaymentRequired, "declined", "the bank declines "+o.Card)
		case strings.HasPrefix(o.Card, "bad"):
			return fmt.Errorf("the bank is away, and has not charged %s", o.Card)
		}
		b.keys = append(b.keys, d.MessageID())
		return nil
	}))
}
