package steer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

func TestAPauseUsesUpNoRetriesOfASend(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", card))
		x.must(x.do("ann", "charge", ""))
		x.PauseType(shop.Tenant)
		x.Advance(48 * time.Hour)
		x.ResumeType(shop.Tenant)
		x.Advance(time.Minute)
		x.bank.Mend()
		x.Advance(time.Hour)
		_, charges := x.bank.Seen()
		x.equal(fmt.Sprint("the charges and the letters after ", x.attempts(card), " attempts"), fmt.Sprint(len(charges), len(x.DeadLetters())), "1 0")
	})
}

func TestAPauseUsesUpNoRetriesOfAStep(t *testing.T) {
	checkout := sk.Workflow[sk.None, sk.None]("checkout")
	var mended atomic.Bool
	var tried atomic.Int32
	inKit(t, func(x fixture) {
		_, err := checkout.Start(x.Context(), x.Cluster(), "r", sk.None{})
		x.must(err)
		x.PauseType(checkout)
		x.Advance(48 * time.Hour)
		x.ResumeType(checkout)
		x.Advance(time.Minute)
		mended.Store(true)
		x.Advance(time.Hour)
		x.equal(fmt.Sprint("the run after ", tried.Load(), " attempts"), x.Runs(checkout)["r"], "done")
	}, func(app *sk.App) {
		checkout.Handle(app, func(w *sk.Flow, _ sk.None) (sk.None, error) {
			return sk.Run(w, "charge", func(context.Context, sk.Attempt) (sk.None, error) {
				if tried.Add(1); !mended.Load() {
					return sk.None{}, errors.New("the bank is away")
				}
				return sk.None{}, nil
			})
		})
	})
}

func TestAnEntityThatExpiredBehindItsTimerWaitsForTheResume(t *testing.T) {
	cart := sk.Entity[otherID, int]("cart", sk.TTL(time.Hour))
	remind := sk.DefineCommand(cart, "remind", sk.Bare(func(*sk.Turn, *int) error { return nil }))
	add := sk.DefineCommand(cart, "add", sk.Bare(func(t *sk.Turn, n *int) error {
		*n++
		remind.SetTimer(t, "remind", sk.After(30*time.Minute), sk.None{})
		return nil
	}))
	inKit(t, func(x fixture) {
		_, err := add.Call(x.Context(), x.Cluster(), "c", sk.None{})
		x.must(err)
		x.PauseType(cart)
		x.Advance(2 * time.Hour)
		_, err = add.Call(x.Context(), x.Cluster(), "c", sk.None{})
		if detail := x.refused(err, 503, "unavailable").Detail; !strings.Contains(detail, "paused") {
			t.Errorf("the refusal does not name the pause: %s", detail)
		}
		x.ResumeType(cart)
		_, err = add.Call(x.Context(), x.Cluster(), "c", sk.None{})
		x.must(err)
		x.equal("the new cart", shardkeeltest.States(x.Kit, cart)["c"], 1)
	}, func(app *sk.App) { app.Host(cart) })
}

func TestAPauseExpiresNoEntityThatItsWaitingSendsKeepAlive(t *testing.T) {
	meter := sk.Entity[otherID, int]("meter", sk.TTL(time.Hour))
	type id string
	pump := sk.Entity[id, int]("pump")
	add := sk.DefineCommand(meter, "add", sk.Bare(func(_ *sk.Turn, n *int) error { *n++; return nil }))
	pass := sk.DefineCommand(pump, "pass", sk.Bare(func(t *sk.Turn, _ *int) error { add.Send(t, "m", sk.None{}); return nil }))
	inKit(t, func(x fixture) {
		for i := range 20 {
			if i == 10 {
				x.PauseType(meter)
			}
			_, err := pass.Call(x.Context(), x.Cluster(), "p", sk.None{})
			x.must(err)
			x.Advance(10 * time.Minute)
		}
		x.ResumeType(meter)
		x.Advance(time.Minute)
		x.equal("the sum", shardkeeltest.States(x.Kit, meter)["m"], 20)
	}, func(app *sk.App) { app.Host(meter, pump) })
}

func TestMessagesThatWaitForAPauseHideNoFailingOne(t *testing.T) {
	shopper := sk.Entity[otherID, int]("shopper", sk.Shards(1))
	save := sk.DefineCommand(shopper, "save", sk.Bare(func(t *sk.Turn, _ *int) error { shop.Save.Send(t, "bob", shop.Order{Card: "good"}); return nil }))
	pay := sk.DefineCommand(shopper, "pay", sk.Bare(func(t *sk.Turn, _ *int) error { shop.Charge.Send(t, shop.Order{Card: card}); return nil }))
	inKit(t, func(x fixture) {
		x.PauseType(shop.Tenant)
		for i := range 520 {
			_, err := save.Call(x.Context(), x.Cluster(), otherID(fmt.Sprint(i)), sk.None{})
			x.must(err)
		}
		x.Advance(time.Second)
		_, err := pay.Call(x.Context(), x.Cluster(), "z", sk.None{})
		x.must(err)
		x.Advance(10 * time.Minute)
		if concerns := x.Attention(); !strings.Contains(fmt.Sprint(concerns), "charge") {
			t.Errorf("a charge has failed %d times, and the concerns are %q", x.attempts(card), concerns)
		}
	}, func(app *sk.App) { app.Host(shopper) })
}

func TestATransactionThatWaitsForAPauseIsNoAlarm(t *testing.T) {
	type aID string
	a, z := sk.Entity[aID, int]("a"), sk.Entity[otherID, int]("z")
	inA := sk.DefineCommand(a, "add", sk.Bare(func(_ *sk.Turn, n *int) error { *n++; return nil }))
	inZ := sk.DefineCommand(z, "add", sk.Bare(func(_ *sk.Turn, n *int) error { *n++; return nil }))
	both := sk.DefineCommand(z, "both", sk.Bare(func(t *sk.Turn, _ *int) error {
		t.Transact([]sk.Step{inA.Step("1", sk.None{}), inZ.Step("1", sk.None{})}, nil)
		return nil
	}))
	inKit(t, func(x fixture) {
		x.PauseType(a)
		_, err := both.Call(x.Context(), x.Cluster(), "2", sk.None{})
		x.must(err)
		x.Advance(10 * time.Minute)
		x.equal("the concerns", x.Attention(), "[the timers, sends and runs of a are paused]")
	}, func(app *sk.App) { app.Host(a, z) })
}

func TestAnExpiredEntityIsNoLongerUnloadable(t *testing.T) {
	before, after := sk.Entity[otherID, string]("cart", sk.TTL(time.Hour)), sk.Entity[otherID, int]("cart", sk.TTL(time.Hour))
	name := sk.DefineCommand(before, "set", sk.Bare(func(_ *sk.Turn, s *string) error { *s = "seven"; return nil }))
	count := sk.DefineCommand(after, "set", sk.Bare(func(_ *sk.Turn, n *int) error { *n = 7; return nil }))
	inKit(t, func(x fixture) {
		_, err := name.Call(x.Context(), x.Cluster(), "c", sk.None{})
		x.must(err)
		x.Deploy(func(app *sk.App) { x.bank.Register(app); app.Host(after) })
		_, err = count.Call(x.Context(), x.Cluster(), "c", sk.None{})
		x.refused(err, 500, "handler_failed")
		x.Advance(48 * time.Hour)
		x.equal("the entities, and the concerns", fmt.Sprint(len(x.Entities(after)), x.Attention()), "0 []")
	}, func(app *sk.App) { app.Host(before) })
}

func TestAPauseUsesUpNoRetriesAtAnEntity(t *testing.T) {
	payer := sk.Entity[otherID, int]("payer")
	pay := sk.DefineCommand(payer, "pay", sk.Bare(func(*sk.Turn, *int) error { return errors.New("not yet") }), sk.Retry{For: time.Hour})
	plan := sk.DefineCommand(payer, "plan", sk.Bare(func(t *sk.Turn, _ *int) error {
		pay.SetTimer(t, "pay", sk.After(0), sk.None{})
		pay.Send(t, "q", sk.None{})
		return nil
	}))
	inKit(t, func(x fixture) {
		_, err := plan.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.PauseType(payer)
		x.Advance(48 * time.Hour)
		x.ResumeType(payer)
		x.Advance(50 * time.Minute)
		x.equal("the letters within the hour", len(x.DeadLetters()), 0)
		x.Advance(20 * time.Minute)
		x.equal("those after it", len(x.DeadLetters()), 2)
	}, func(app *sk.App) { app.Host(payer) })
}
