package workflows

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestAFullJournalParksTheRunWhichCanStillBeCancelled(t *testing.T) {
	x, large := newWorld(), []byte(strings.Repeat("x", 140<<10))
	x.run(t, func(w *sk.Flow, _ int) (int, error) {
		err := x.pay(w, "pay", 10)
		for n := 0; err == nil; n++ {
			err = w.All(sk.GoRun(w, fmt.Sprint("fetch ", n), func(context.Context, sk.Attempt) ([]byte, error) { return large, nil }))
		}
		return 0, err
	}, func() {
		x.start(0)
		x.equal("the runs", x.k.Runs(x.job)["r"], sk.StatusParked)
		x.cancel()
		x.equal("the runs", x.k.Runs(x.job)["r"], sk.StatusCancelled)
		x.cents(0)
	})
}

func TestRunsBeyondAWorkersPlacesWaitTheirTurnAndNoEndlessOneKeepsThemOut(t *testing.T) {
	const places, more = 64, 150
	x := newWorld(sk.Runs{StepsAtOnce: 2})
	var inside, ended atomic.Int32
	x.run(t, func(w *sk.Flow, endless int) (_ int, err error) {
		inside.Add(1)
		defer inside.Add(-1)
		for n := 0; endless == 1 && err == nil; n++ {
			_, err = x.slow(w, fmt.Sprint("slow ", n), time.Hour/2).Get()
		}
		ended.Add(1)
		return 0, err
	}, func() {
		for n := range places + more {
			x.must(x.job.Start(x.t.Context(), x.k.Cluster(), fmt.Sprint(n), min(n/places, 1)^1))
		}
		x.k.Settle()
		x.equal("the runs in memory, and those that have ended", []int32{inside.Load(), ended.Load()}, []int32{places, 0})
		x.k.Advance(time.Minute)
		x.equal("the runs that have ended", ended.Load(), int32(more))
	})
}

func TestLargeResultsThatComeAtOnceAreEachRecordedOnce(t *testing.T) {
	const steps = 100
	x := newWorld()
	x.run(t, func(w *sk.Flow, _ int) (int, error) {
		var pages []*sk.Future[string]
		for i := range steps {
			pages = append(pages, sk.GoRun(w, fmt.Sprint("page ", i), func(_ context.Context, a sk.Attempt) (string, error) {
				x.attempt("page", a)
				time.Sleep(time.Second)
				return strings.Repeat("x", 150<<10), nil
			}))
		}
		_ = x.did(w, "begun")
		time.Sleep(2 * time.Second) // stands for a slow turn, or for the post to an endpoint
		_, err := sk.Results(pages)
		return 1, err
	}, func() {
		x.start(0)
		x.k.Advance(3 * time.Second)
		x.k.Advance(15 * time.Second)
		x.equal("the attempts", len(x.attempts), steps+1)
		x.equal("the status", x.inspect().Status, sk.StatusDone)
	})
}
