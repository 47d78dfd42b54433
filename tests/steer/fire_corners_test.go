package steer

import (
	"fmt"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

// planned runs a test in which the payer "p" has the timer "pay" for a time.
func planned(t *testing.T, after time.Duration, handler func(*sk.Turn, *int) error, test func(fixture, *sk.Type[otherID, int]), more []func(*sk.App), options ...sk.MethodOption) {
	payer := sk.Entity[otherID, int]("payer")
	pay := sk.DefineCommand(payer, "pay", sk.Bare(handler), options...)
	plan := sk.DefineCommand(payer, "plan", sk.Bare(func(t *sk.Turn, _ *int) error {
		pay.SetTimer(t, "pay", sk.After(after), sk.None{})
		return nil
	}))
	inKit(t, func(x fixture) {
		_, err := plan.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		test(x, payer)
	}, append(more, func(app *sk.App) { app.Host(payer) })...)
}

func TestAFiringThatWasRefusedDoesNotDecideTheTick(t *testing.T) {
	type id string
	wallet := sk.Entity[id, int]("wallet")
	fill := sk.DefineCommand(wallet, "fill", sk.Bare(func(_ *sk.Turn, n *int) error { *n = 10; return nil }))
	debit := sk.DefineCommand(wallet, "debit", sk.Bare(func(_ *sk.Turn, n *int) error {
		if *n < 1 {
			return sk.Reject(409, "empty", "the wallet is empty")
		}
		*n--
		return nil
	}))
	planned(t, 12*time.Hour, func(t *sk.Turn, _ *int) error {
		_, err := debit.Ask(t, "w", sk.None{})
		return err
	}, func(x fixture, payer *sk.Type[otherID, int]) {
		if x.Fire(payer, "p", "pay") == nil {
			x.Fatal("an empty wallet has paid")
		}
		_, err := fill.Call(x.Context(), x.Cluster(), "w", sk.None{})
		x.must(err)
		x.Advance(month)
		x.equal("the wallet, and the letters", fmt.Sprint(shardkeeltest.States(x.Kit, wallet)["w"], len(x.DeadLetters())), "9 0")
	}, []func(*sk.App){func(app *sk.App) { app.Host(wallet) }})
}

func firedInVain(t *testing.T, after time.Duration, end func(*sk.Turn) error) {
	first := true
	planned(t, after, func(t *sk.Turn, _ *int) error {
		if _, err := shop.Save.Ask(t, "ann", shop.Order{Card: "good"}); err != nil || !first {
			return err
		}
		first = false
		return end(t)
	}, func(x fixture, payer *sk.Type[otherID, int]) {
		if x.Fire(payer, "p", "pay") == nil {
			x.Fatal("the firing has succeeded")
		}
		x.Advance(after + time.Hour)
		x.equal("the payments, and the timers", fmt.Sprint(x.cents("ann"), x.Timers(payer, "p")), "1 []")
	}, nil)
}

func TestAFiringThatSucceedsTooLatePaysOnce(t *testing.T) {
	firedInVain(t, month, func(t *sk.Turn) error { <-t.Context().Done(); return nil })
}

func TestAFailedFiringOfAFarTimerPaysOnce(t *testing.T) {
	firedInVain(t, 13*month, func(*sk.Turn) error { return fmt.Errorf("too late") })
}

func TestAFiredTickHasItsMethodsTime(t *testing.T) {
	planned(t, month, func(t *sk.Turn, n *int) error {
		select {
		case <-time.After(2 * time.Minute):
			*n++
			return nil
		case <-t.Context().Done():
			return t.Context().Err()
		}
	}, func(x fixture, payer *sk.Type[otherID, int]) {
		err := x.Fire(payer, "p", "pay")
		x.Advance(10 * time.Minute)
		x.equal(fmt.Sprint("the runs, after the answer ", err), shardkeeltest.States(x.Kit, payer)["p"], 1)
	}, nil, sk.Timeout(5*time.Minute))
}

// A tick that is due runs again as soon as its shard has an owner. One that was fired runs again only at its time.
func TestAFiringThatEndsWithItsWorkerPaysOnce(t *testing.T) {
	first := true
	planned(t, month, func(t *sk.Turn, _ *int) error {
		if _, err := shop.Save.Ask(t, "ann", shop.Order{Card: "good"}); err != nil || !first {
			return err
		}
		first = false
		<-t.Context().Done()
		return t.Context().Err()
	}, func(x fixture, payer *sk.Type[otherID, int]) {
		go func() { _ = x.Fire(payer, "p", "pay") }()
		time.Sleep(100 * time.Millisecond)
		x.equal("the payments before the outage", x.cents("ann"), 1)
		x.Outage(time.Minute)
		x.Advance(month + time.Hour)
		x.equal("the payments, and the timers", fmt.Sprint(x.cents("ann"), x.Timers(payer, "p")), "1 []")
	}, nil)
}
