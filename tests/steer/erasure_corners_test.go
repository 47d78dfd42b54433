package steer

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

func withoutClerks(app *sk.App) { app.Host(shop.Tenant) }

func TestAnErasureOfAPausedTypeOutlastsItsWorker(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", card, sk.IdempotencyKey("saved")))
		x.pass("later", "ann", card)
		x.PauseType(shop.Tenant)
		x.Deploy(withoutClerks)
		x.refused(x.Erase(shop.Tenant, "ann"), 504, "outcome_unknown")
		x.Deploy(x.bank.Register)
		x.Advance(30 * time.Minute)
		x.equal(fmt.Sprintf("what is left, with the concerns %q", x.Attention()), x.Holding(card), "[]")
	})
}

// The letter gets a new id when it is retried, which is later than any that the erasure looks for.
func TestALetterRetriedDuringAnErasureBringsNothingBack(t *testing.T) {
	type id string
	var mended atomic.Bool
	keeper, teller := sk.Entity[id, string]("keeper"), sk.Entity[otherID, int]("teller")
	type awayID string
	away := sk.Entity[awayID, int]("away")
	keep := sk.DefineCommand(keeper, "keep", sk.NoResult(func(_ *sk.Turn, s *string, text string) error {
		if !mended.Load() {
			return sk.Reject(409, "closed", "not now")
		}
		*s = text
		return nil
	}))
	tell := sk.DefineCommand(teller, "tell", sk.Bare(func(t *sk.Turn, _ *int) error { keep.Send(t, "ann", card); return nil }))
	later := sk.DefineCommand(away, "later", sk.Bare(func(t *sk.Turn, _ *int) error { keep.Send(t, "ann", "x", sk.Delay(time.Hour)); return nil }))
	all := func(app *sk.App) { app.Host(keeper, teller, away) }
	inKit(t, func(x fixture) {
		_, err := tell.Call(x.Context(), x.Cluster(), "t", sk.None{})
		x.must(err)
		_, err = later.Call(x.Context(), x.Cluster(), "a", sk.None{})
		x.must(err)
		mended.Store(true)
		x.Deploy(func(app *sk.App) { app.Host(keeper, teller) })
		x.refused(x.Erase(keeper, "ann"), 504, "outcome_unknown")
		x.Advance(2 * time.Minute)
		for _, letter := range x.DeadLetters() {
			x.Retry(letter)
		}
		x.Deploy(all)
		x.Advance(10 * time.Minute)
		x.equal("the marks", x.Holding(`"erasure"`), "[]")
		x.equal("what is left", x.Holding(card), "[]")
	}, all)
}

// A send that has failed at a pool goes on as if it had not been cancelled.
func TestASendCancelledTooLateStillNeedsForce(t *testing.T) {
	payer := sk.Entity[otherID, int]("payer")
	pay := sk.DefineCommand(payer, "pay", sk.Bare(func(t *sk.Turn, _ *int) error {
		shop.Charge.Send(t, shop.Order{Card: card}, sk.Named("charge"))
		return nil
	}))
	cancel := sk.DefineCommand(payer, "cancel", sk.Bare(func(t *sk.Turn, _ *int) error { t.CancelSend("charge"); return nil }))
	inKit(t, func(x fixture) {
		_, err := pay.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.Advance(time.Minute)
		_, err = cancel.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		before := x.attempts(card)
		x.Advance(time.Hour)
		x.equal("it still runs, and waits", fmt.Sprint(x.attempts(card) > before, len(x.Waiting())), "true 1")
		x.refused(x.Erase(payer, "p"), 409, "conflict")
	}, func(app *sk.App) { app.Host(payer) })
}

func TestARequestToAnErasedRunGetsItsEnd(t *testing.T) {
	payout := sk.Workflow[string, string]("payout")
	payer := sk.Entity[otherID, []string]("payer")
	ended := sk.DefineCommand(payer, "ended", sk.NoResult(func(_ *sk.Turn, s *[]string, e sk.Ended[string]) error {
		*s = append(*s, fmt.Sprint(e.Problem != nil))
		return nil
	}))
	ask := sk.DefineCommand(payer, "ask", sk.Bare(func(t *sk.Turn, _ *[]string) error {
		payout.Request(t, "r", card, ended, sk.Delay(time.Hour))
		return nil
	}))
	inKit(t, func(x fixture) {
		_, err := ask.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.must(x.Erase(payout, "r"))
		x.Advance(48 * time.Hour)
		x.equal(fmt.Sprint("the ends that it has heard of, beside ", x.Waiting(), x.DeadLetters()), shardkeeltest.States(x.Kit, payer)["p"], "[true]")
	}, func(app *sk.App) {
		app.Host(payer)
		payout.Handle(app, func(_ *sk.Flow, in string) (string, error) { return in, nil })
	})
}

func TestAnErasedRunTakesNoFurtherStep(t *testing.T) {
	signup := sk.Workflow[string, string]("signup")
	var running, tried atomic.Int32
	inKit(t, func(x fixture) {
		_, err := signup.Start(x.Context(), x.Cluster(), "r", card)
		x.must(err)
		x.must(x.Erase(signup, "r"))
		x.equal("the steps that still run with its data", running.Load(), 0)
		x.Advance(time.Hour)
		x.equal("the attempts, and what is left", fmt.Sprint(tried.Load(), x.Holding(card)), "1 []")
	}, func(app *sk.App) {
		signup.Handle(app, func(w *sk.Flow, card string) (string, error) {
			return sk.Run(w, "check", func(ctx context.Context, _ sk.Attempt) (string, error) {
				tried.Add(1)
				running.Add(1)
				defer running.Add(-1)
				select {
				case <-ctx.Done():
				case <-time.After(10 * time.Minute):
				}
				return "", fmt.Errorf("no %s", card)
			}, sk.Timeout(20*time.Minute))
		})
	})
}

func TestAnErasedSingletonStartsAnew(t *testing.T) {
	job := sk.Singleton[string]("job")
	var ticks, running atomic.Int32
	tick := sk.DefineSingletonCommand(job, "tick", sk.Bare(func(*sk.Turn, *string) error { ticks.Add(1); return nil }))
	other := sk.Entity[otherID, int]("other")
	later := sk.DefineCommand(other, "later", sk.Bare(func(t *sk.Turn, _ *int) error { tick.Send(t, sk.None{}, sk.Delay(month)); return nil }))
	alone := func(app *sk.App) {
		job.OnStart(app, func(t *sk.Turn, _ *string) error {
			tick.SetTimer(t, "tick", sk.Every(time.Minute), sk.None{})
			return nil
		})
		job.Background(app, func(b *sk.Background) error {
			running.Add(1)
			defer running.Add(-1)
			<-b.Context().Done()
			return b.Context().Err()
		})
	}
	all := func(app *sk.App) { alone(app); app.Host(other) }
	inKit(t, func(x fixture) {
		_, err := later.Call(x.Context(), x.Cluster(), "o", sk.None{})
		x.must(err)
		x.Deploy(alone)
		x.refused(x.Erase(job, ""), 504, "outcome_unknown")
		x.Deploy(all)
		x.Advance(10 * time.Minute)
		x.equal("ticks, and the background function", fmt.Sprint(ticks.Load() > 0, running.Load()), "true 1")
		x.must(x.Erase(job, ""))
		before := ticks.Load()
		x.Advance(10 * time.Minute)
		x.equal("the same under one owner", fmt.Sprint(ticks.Load() > before, running.Load()), "true 1")
	}, all)
}

func TestAForcedErasureOfAChildLeavesNoParentWaiting(t *testing.T) {
	parent, child := sk.Workflow[string, string]("parent"), sk.Workflow[string, string]("child")
	inKit(t, func(x fixture) {
		_, err := parent.Start(x.Context(), x.Cluster(), "p", "x")
		x.must(err)
		x.PauseType(parent)
		x.Advance(time.Hour)
		refusal := x.ForceErase(child, "c")
		x.ResumeType(parent)
		x.Advance(month / 10)
		if x.Runs(parent)["p"] == "waiting" {
			t.Errorf("the erasure has answered %v, the parent waits for a child that is gone, and the concerns are %q", refusal, x.Attention())
		}
	}, func(app *sk.App) {
		parent.Handle(app, func(w *sk.Flow, in string) (string, error) { return child.Do(w, "ship", "c", in) })
		child.Handle(app, func(w *sk.Flow, in string) (string, error) { return in, w.Sleep("wait", time.Minute) })
	})
}
