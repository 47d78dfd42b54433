package steer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

func TestAPausedTypeWaitsAndLosesNothing(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", "good"))
		x.must(x.do("ann", "monthly", ""))
		x.PauseType(shop.Tenant)
		x.must(x.do("ann", "charge", ""))
		x.pass("", "bob", "good")
		x.pass("transaction", "bob", "good")
		x.Advance(time.Minute)
		x.Restart()
		x.Advance(100 * 24 * time.Hour)
		x.equal("what has run", fmt.Sprint(x.attempts("good"), x.cents("ann"), x.cents("bob")), "0 1 0")
		x.equal("what waits", len(x.Waiting()), 4)
		x.equal("the concerns", x.Attention(), "[the timers, sends and runs of tenant are paused]")

		x.ResumeType(shop.Tenant)
		x.equal("what has run at once", fmt.Sprint(x.attempts("good"), x.cents("ann"), x.cents("bob")), "2 101 2")
		x.equal("what is left", fmt.Sprint(x.Waiting(), x.DeadLetters(), x.Attention()), "[] [] []")
	})
}

func TestAPauseStopsRetriesAndSparesOtherTypes(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", card))
		x.must(x.do("ann", "charge", ""))
		x.PauseType(shop.Clerk)
		x.pass("", "bob", "good")
		x.Advance(time.Minute)
		if x.attempts(card) < 3 || x.cents("bob") != 0 {
			t.Fatalf("the bank has had %d attempts, and bob has %d", x.attempts(card), x.cents("bob"))
		}
		x.PauseType(shop.Tenant)
		calls := x.attempts(card)
		x.Advance(time.Hour)
		x.equal("the attempts since", x.attempts(card), calls)
	})
}

func TestAPausedWorkflowTakesNoStep(t *testing.T) {
	steps := sk.Workflow[sk.None, sk.None]("steps")
	var ran, tried atomic.Int32
	inKit(t, func(x fixture) {
		_, err := steps.Start(x.Context(), x.Cluster(), "early", sk.None{})
		x.must(err)
		x.PauseType(steps)
		_, err = steps.Start(x.Context(), x.Cluster(), "late", sk.None{})
		x.must(err)
		x.Advance(time.Hour)
		x.equal("the steps: one was under way", fmt.Sprint(ran.Load(), tried.Load()), "1 0")
		x.ResumeType(steps)
		x.Advance(3 * time.Second)
		x.PauseType(steps)
		before := tried.Load()
		x.Advance(time.Hour)
		x.equal("the attempts of a step that fails", tried.Load(), before)
		tried.Store(1000)
		x.ResumeType(steps)
		for _, id := range []string{"early", "late"} {
			_, err = steps.Wait(x.Context(), x.Cluster(), id)
			x.must(err)
		}
		x.equal("the first steps in all", ran.Load(), 2)
	}, func(app *sk.App) {
		steps.Handle(app, func(w *sk.Flow, _ sk.None) (sk.None, error) {
			if _, err := sk.Run(w, "slow", func(context.Context, sk.Attempt) (int32, error) {
				time.Sleep(time.Second)
				return ran.Add(1), nil
			}); err != nil {
				return sk.None{}, err
			}
			return sk.Run(w, "failing", func(context.Context, sk.Attempt) (sk.None, error) {
				if tried.Add(1) < 1000 {
					return sk.None{}, errors.New("not yet")
				}
				return sk.None{}, nil
			})
		})
	})
}

func TestAPauseStopsABackgroundFunction(t *testing.T) {
	job := sk.Singleton[int]("job")
	var running, begun atomic.Int32
	inKit(t, func(x fixture) {
		x.Advance(time.Minute)
		x.PauseType(job)
		x.equal("running, and begun", fmt.Sprint(running.Load(), begun.Load()), "0 1")
		x.Restart()
		x.Advance(time.Minute)
		x.equal("after a restart", fmt.Sprint(running.Load(), begun.Load()), "0 1")
		x.ResumeType(job)
		x.equal("once it is resumed", fmt.Sprint(running.Load(), begun.Load()), "1 2")
	}, func(app *sk.App) {
		job.Background(app, func(b *sk.Background) error {
			begun.Add(1)
			running.Add(1)
			defer running.Add(-1)
			<-b.Context().Done()
			return b.Context().Err()
		})
	})
}
