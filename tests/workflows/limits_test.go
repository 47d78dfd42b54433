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
	const places, more = 4096, 50
	x := newWorld(sk.Runs{StepsAtOnce: places})
	var inside, ended atomic.Int32
	x.run(t, func(w *sk.Flow, in int) (int, error) {
		inside.Add(1)
		defer inside.Add(-1)
		for n := 0; in == 0 && n < 2; n++ {
			_, _ = sk.Run(w, fmt.Sprint("slow ", n), func(ctx context.Context, _ sk.Attempt) (int, error) {
				select {
				case <-ctx.Done():
				case <-time.After(time.Minute):
				}
				return 0, nil
			}, sk.Timeout(time.Hour))
		}
		ended.Add(1)
		return 0, nil
	}, func() {
		for n := range places + more {
			x.must(x.job.Start(x.t.Context(), x.k.Cluster(), fmt.Sprint(n), n/places))
		}
		x.k.Settle()
		x.equal("the runs in memory, and those that have ended", []int32{inside.Load(), ended.Load()}, []int32{places, 0})
		x.k.Advance(time.Minute + time.Second)
		x.equal("the runs that have ended", ended.Load(), int32(more))
	})
}
