package steer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

// scatter leaves a tenant's card in every kind of record, but for undelivered sends to others.
func (x fixture) scatter(id, card string) *sk.Async[string] {
	x.Helper()
	x.must(x.save(id, card, sk.IdempotencyKey("saved")))
	_, err := shop.Save.Call(x.Context(), x.Cluster(), id, shop.Order{Card: card, How: "reject"}, sk.IdempotencyKey("refused"))
	x.refused(err, 409, "refused")
	done, err := shop.Save.Start(x.Context(), x.Cluster(), id, shop.Order{Card: card})
	x.must(err)
	_, err = shop.Save.Start(x.Context(), x.Cluster(), id, shop.Order{Card: card}, sk.Delay(time.Hour))
	x.must(err)
	for _, how := range [][2]string{{"monthly", ""}, {"charge", "reject"}, {"remind", id}, {"lose", "bob"}} {
		x.must(x.do(id, how[0], how[1]))
	}
	for _, how := range []string{"", "later", "request", "transaction", "reject"} {
		x.pass(how, id, card)
	}
	return done
}

// kinds returns the storage prefix and the letter of each kind of field that holds a text.
func (x fixture) kinds(text string) (kinds []string) {
	for _, record := range x.Holding(text) {
		kinds = append(kinds, record[:strings.IndexByte(record, ':')])
	}
	return slices.Compact(kinds)
}

func TestAnErasureLeavesNothingAndSparesTheNeighbours(t *testing.T) {
	var removals, cards int
	inKit(t, func(x fixture) {
		x.PauseConsumer("search")
		done := x.scatter("ann", card)
		x.scatter("anna", "other")
		x.equal("where the card is", x.kinds(card), "[clerk d clerk m tenant d tenant e tenant k tenant m tenant r tenant s tenant u tenant v tenant w tenant x]")
		x.Advance(time.Second) // for the receipts to go
		neighbour := x.Holding(`"other"`)

		x.must(x.save("ann", card))
		x.pass("", "ann", card) // its receipt is still there
		x.must(x.Erase(shop.Tenant, "ann"))
		x.equal("where the card is left", x.Holding(card), "[]")
		x.equal("the neighbour's records", x.Holding(`"other"`), neighbour)
		x.equal("the request's reply", shardkeeltest.States(x.Kit, shop.Clerk)["clerk"].Codes, "[erased]")

		x.equal("the outcome of a key that had succeeded", x.refused(x.save("ann", card, sk.IdempotencyKey("saved")), 410, "erased").Outcome, sk.Unknown)
		x.equal("that of a rejected one", x.refused(x.save("ann", "any input", sk.IdempotencyKey("refused")), 410, "erased").Outcome, sk.NotApplied)
		_, err := done.Wait(x.Context())
		x.refused(err, 410, "erased")

		calls := x.attempts(card)
		x.ResumeConsumer("search")
		x.Advance(31 * 24 * time.Hour)
		x.equal("the bank's calls", x.attempts(card), calls)
		x.equal("what has come back", x.Holding(card), "[]")
		x.equal("the consumer's cards, and whether it has heard of the removal", fmt.Sprint(cards, removals > 0), "0 true")
		x.equal("the transactions that have run", x.cents("zed"), 1)
		x.equal("the keys that have outlasted their time", x.Holding("k:ann\t"), "[]")

		x.must(x.save("ann", "new", sk.IdempotencyKey("saved")))
		x.equal("the id's next entity", x.cents("ann"), 1)
	}, func(app *sk.App) {
		sk.Consumer(app, "search", shop.Tenant.OnChanges(func(b *sk.Batch[string, shop.Account]) error {
			for _, part := range b.Parts {
				for _, c := range part.Changes {
					if c.ID == "ann" && c.Removed {
						removals++
					} else if strings.Contains(fmt.Sprint(c.State), card) {
						cards++
					}
				}
			}
			return nil
		}))
	})
}

func TestUndeliveredSendsNeedForce(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", card))
		x.must(x.do("ann", "charge", ""))
		x.must(x.do("ann", "give", "bob"))
		for _, err := range []error{x.Erase(shop.Tenant, "ann"), x.do("ann", "erase", "")} {
			if detail := x.refused(err, 409, "conflict").Detail; !strings.Contains(detail, "2 undelivered") || !strings.Contains(detail, "charge of provider") {
				t.Errorf("the refusal says: %s", detail)
			}
		}
		x.equal("the entity after the refusals", fmt.Sprint(x.cents("ann"), x.attempts("goodbye")), "1 0")

		x.must(x.ForceErase(shop.Tenant, "ann"))
		calls := x.attempts(card)
		x.Advance(48 * time.Hour)
		x.equal("what is left", fmt.Sprint(x.Holding(card), x.DeadLetters(), x.Waiting(), x.Attention()), "[] [] [] []")
		x.equal("what has run since", fmt.Sprint(x.attempts(card)-calls, x.cents("bob")), "0 0")
	})
}

func TestADeletedEntityCanStillBeErased(t *testing.T) {
	inKit(t, func(x fixture) {
		x.scatter("ann", card)
		x.must(shop.Tenant.Delete(x.Context(), x.Cluster(), "ann"))
		if len(x.Holding(card)) == 0 {
			t.Fatal("the delete has left nothing to erase")
		}
		x.must(x.Erase(shop.Tenant, "ann"))
		x.must(x.Erase(shop.Tenant, "ann"))
		x.equal("what is left", x.Holding(card), "[]")
	})
}

func TestAHandlerErasesAndItsLastSendsGoOut(t *testing.T) {
	inKit(t, func(x fixture) {
		x.scatter("ann", card)
		x.PauseType(shop.Tenant)
		if err := x.do("ann", "erase", ""); err != nil {
			t.Fatal(err)
		}
		// The answer has waited for the end, so this is no message of the old entity's.
		x.pass("later", "ann", "new")
		x.ResumeType(shop.Tenant)
		x.equal("what is left", x.Holding(card), "[]")
		x.Advance(2 * time.Hour)
		x.equal("the goodbyes, and the later send", fmt.Sprint(x.attempts("goodbye"), x.cents("ann")), "1 1")

		x.must(x.save("bob", card))
		x.must(x.do("bob", "charge", ""))
		x.must(x.do("bob", "force", ""))
		x.equal("what force has left", x.Holding(card), "[]")
	})
}

func TestASendThatErasesIsRetriedUntilTheEarlierSendsHaveGone(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", card))
		x.must(x.do("ann", "charge", ""))
		x.pass("erase", "ann", "")
		x.Advance(20 * time.Second)
		x.equal("the entity and the letters meanwhile", fmt.Sprint(x.cents("ann"), x.DeadLetters()), "1 []")
		x.bank.Mend()
		x.Advance(10 * time.Minute)
		_, charges := x.bank.Seen()
		x.equal("the charge and the goodbye, and what is left", fmt.Sprint(len(charges), x.Holding(card), x.Waiting()), "2 [] []")
	})
}

func TestAnErasureWaitsVisiblyAndOutlastsItsWorker(t *testing.T) {
	inKit(t, func(x fixture) {
		x.scatter("ann", card)
		x.Deploy(func(app *sk.App) { app.Host(shop.Tenant) })
		if detail := x.refused(x.Erase(shop.Tenant, "ann"), 504, "outcome_unknown").Detail; !strings.Contains(detail, `"clerk"`) {
			t.Errorf("it does not say what it waits for: %s", detail)
		}
		x.refused(x.save("ann", "new"), 503, "unavailable")
		x.Advance(time.Minute)
		if concerns := x.Attention(); !slices.Contains(concerns, "tenant has 1 unfinished erasure") {
			t.Errorf("the concerns are %q", concerns)
		}
		x.Deploy(x.bank.Register)
		x.Advance(10 * time.Second)
		x.equal("what is left", fmt.Sprint(x.Holding(card), x.Holding(`"erasure"`), x.Attention()), "[] [] []")
	})
}

func TestMoreThanOneSearchFinds(t *testing.T) {
	inKit(t, func(x fixture) {
		for range 4200 {
			if _, err := shop.Pass.Call(x.Context(), x.Cluster(), "clerk", shop.Order{How: "later", To: "ann", Card: card}); err != nil {
				t.Fatal(err)
			}
		}
		for i := range 1100 {
			x.must(x.save("ann", card, sk.IdempotencyKey(fmt.Sprint(i))))
			x.must(x.do("ann", "remind", "ann"))
		}
		x.must(x.Erase(shop.Tenant, "ann"))
		x.equal("how much is left", len(x.Holding(card)), 0)
	})
}

func TestARunIsErasedWithItsJournal(t *testing.T) {
	signup := sk.Workflow[string, string]("signup")
	inKit(t, func(x fixture) {
		_, err := signup.Call(x.Context(), x.Cluster(), "r", card)
		x.must(err)
		x.must(x.Erase(signup, "r"))
		x.equal("what is left", x.Holding(card), "[]")
	}, func(app *sk.App) {
		signup.Handle(app, func(w *sk.Flow, card string) (string, error) {
			return sk.Run(w, "check", func(context.Context, sk.Attempt) (string, error) { return card, nil })
		})
	})
}
