package singleton

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// lateLocks answers late, and once it is cut not at all.
type lateLocks struct {
	storage.Locks
	by  time.Duration
	cut atomic.Bool
}

func (l *lateLocks) Timed(ctx context.Context, step storage.LockStep, claim storage.TimedClaim) (bool, error) {
	defer time.Sleep(l.by)
	if l.cut.Load() {
		return false, context.DeadlineExceeded
	}
	return l.Locks.Timed(ctx, step, claim)
}

func TestABackgroundFunctionRunsOnALateRedisAndNeverOverlaps(t *testing.T) {
	for _, late := range []time.Duration{time.Millisecond, 1200 * time.Millisecond, 3 * time.Second, 9 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			store := memory.New().Connect()
			var c record.ViewChange
			c.PassLock("l", record.Lock{}, "a")
			_, _, _ = store.Apply(t.Context(), &c)
			v, err := store.Snapshot(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			var keepers sync.WaitGroup
			defer keepers.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var starts, running atomic.Int32
			keep := func(locks storage.Locks) {
				b := Background{Store: locks, Name: "l", Lock: v.Locks["l"], TTL: 5 * time.Second, Log: slog.New(slog.DiscardHandler)}
				b.Run = func(ctx context.Context, _ uint64) error {
					if starts.Add(1); running.Add(1) > 1 {
						t.Errorf("late by %s: two runs overlap", late)
					}
					defer running.Add(-1)
					<-ctx.Done()
					return ctx.Err()
				}
				keepers.Go(func() { b.Keep(ctx, ctx) })
			}
			expect := func(n int32) {
				if time.Sleep(2 * time.Minute); starts.Load() != n || running.Load() != 1 {
					t.Errorf("late by %s: %d starts and %d runs, want %d and 1", late, starts.Load(), running.Load(), n)
				}
			}
			first := &lateLocks{Locks: store, by: late}
			keep(first)
			expect(1)
			keep(store)
			expect(1)
			first.cut.Store(true)
			expect(2)
		})
	}
}
