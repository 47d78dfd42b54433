package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

func newSet(t *testing.T, o Options) *Set {
	t.Helper()
	o.Log = slog.New(slog.DiscardHandler)
	s, err := NewSet(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func acquire(t *testing.T, s *Set, spec Spec) *Dispatcher {
	t.Helper()
	d, _, err := s.Acquire(spec, "test")
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func single(t *testing.T, o Options) *Dispatcher {
	t.Helper()
	return acquire(t, newSet(t, o), Spec{Name: "one", Concurrency: 1, Queue: 2})
}

// submit lets the task get as far as it can.
func submit(t *testing.T, d *Dispatcher, task func(ctx context.Context)) {
	t.Helper()
	if err := d.Submit(Func(func(s *Slot) { task(Into(t.Context(), s)) })); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
}

func want(t *testing.T, d *Dispatcher, running, queued, waiting int64) {
	t.Helper()
	synctest.Wait()
	if s := d.stats(); s.Running != running || s.Queued != queued || s.Waiting != waiting {
		t.Fatalf("got %+v, want %d running, %d queued and %d waiting", s, running, queued, waiting)
	}
}

func TestQueueKeepsOrderAndItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, gate := single(t, Options{}), make(chan struct{})
		var order []int
		note := func(n int) Task { return Func(func(*Slot) { order = append(order, n) }) }
		submit(t, d, func(context.Context) { <-gate })
		if err := errors.Join(d.Submit(note(1)), d.Submit(note(2))); err != nil || !errors.Is(d.Submit(note(9)), ErrFull) {
			t.Fatalf("the queue does not hold exactly two: %v", err)
		}
		d.Resubmit(note(3))
		d.Expedite(note(0))
		if s := d.stats(); s.Health != admin.Overloaded || !d.Contended() {
			t.Errorf("got %+v", s)
		}
		d.set.Close()
		if err := d.Submit(note(9)); !errors.Is(err, ErrClosed) {
			t.Errorf("after the close: %v", err)
		}
		time.Sleep(time.Second)
		close(gate)
		want(t, d, 0, 0, 0)
		if s := d.stats(); !slices.Equal(order, []int{0, 1, 2, 3}) || s.Started != 5 || s.Rejected != 1 || s.WaitSeconds != 4 {
			t.Errorf("ran %v, with %+v", order, s)
		}
	})
}

// The bubble fails if a goroutine is left, and this Set is never closed.
func TestIdleGoroutinesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := NewSet(Options{})
		for range 8 {
			submit(t, s.fallback, func(context.Context) { time.Sleep(time.Millisecond) })
		}
		submit(t, s.fallback, func(context.Context) { runtime.Goexit() })
		time.Sleep(3 * linger)
		want(t, s.fallback, 0, 0, 0)
	})
}

func TestAWaiterGivesUpItsSlot(t *testing.T) {
	for _, spec := range []Spec{{Name: "one", Concurrency: 1, Queue: 2}, {Pinned: true}} {
		synctest.Test(t, func(t *testing.T) {
			d := acquire(t, newSet(t, Options{Waiters: 1}), spec)
			reply, gate := make(chan struct{}), make(chan struct{})
			var kept context.Context
			submit(t, d, func(ctx context.Context) {
				kept = ctx
				_ = Wait(ctx, func() { <-reply })
			})
			want(t, d, 0, 0, 1)
			submit(t, d, func(ctx context.Context) {
				if err := Wait(ctx, func() { t.Error("waited beyond the cap") }); !errors.Is(err, ErrTooManyWaiters) {
					t.Errorf("at the cap: %v", err)
				}
				close(reply)
				<-gate
			})
			want(t, d, 1, 1, 1)
			close(gate)
			want(t, d, 0, 0, 0)
			if err := Wait(kept, func() { want(t, d, 0, 0, 0) }); err != nil {
				t.Errorf("after the task: %v", err)
			}
		})
	}
}

func TestAWaiterWhoseTimeIsOverNeedsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, lock := single(t, Options{}), make(chan struct{})
		d.Resubmit(Func(func(s *Slot) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_ = Wait(Into(ctx, s), func() { time.Sleep(time.Millisecond) })
			close(lock)
		}))
		submit(t, d, func(context.Context) { <-lock })
		time.Sleep(time.Second)
		want(t, d, 0, 0, 0)
	})
}

func TestOnlyTheDefaultWritesOffHandlersAndNotWhileTheySpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, gate := newSet(t, Options{Waiters: 1, Sizes: map[string]int{Default: 1}}), make(chan struct{})
		var runnable atomic.Int64
		runnable.Store(50)
		s.runnable = func() int { return int(runnable.Load()) }
		stuck := Func(func(s *Slot) { s.Abandon(); <-gate })
		storage := acquire(t, s, Spec{Name: Storage})
		storage.Resubmit(stuck)
		s.fallback.Resubmit(stuck)
		s.fallback.Resubmit(stuck)
		time.Sleep(time.Minute)
		want(t, s.fallback, 1, 1, 0)
		runnable.Store(0)
		time.Sleep(time.Minute)
		want(t, s.fallback, 1, 0, 1)
		want(t, storage, 1, 0, 0)
		close(gate)
		want(t, s.fallback, 0, 0, 0)
	})
}

// Tasks call tasks on their own dispatcher, from several goroutines at once, and
// some leave a waiting goroutine behind.
func TestNestedCallsKeepTheLimit(t *testing.T) {
	const limit = 2
	d := acquire(t, newSet(t, Options{}), Spec{Name: "two", Concurrency: limit, Queue: 1})
	var all sync.WaitGroup
	var inside atomic.Int64
	var call func(depth int)
	call = func(depth int) {
		done := make(chan struct{})
		d.Resubmit(Func(func(s *Slot) {
			defer close(done)
			if inside.Add(1) > limit {
				t.Error("more tasks run than the limit allows")
			}
			runtime.Gosched()
			inside.Add(-1)
			ctx := Into(t.Context(), s)
			var mine sync.WaitGroup
			for range depth {
				mine.Add(1)
				all.Go(func() {
					defer mine.Done()
					_ = Wait(ctx, func() { call(depth - 1) })
				})
			}
			if rand.IntN(4) > 0 {
				mine.Wait()
			}
		}))
		<-done
	}
	for range 100 {
		all.Go(func() { call(3) })
	}
	all.Wait()
	for deadline := time.Now().Add(30 * time.Second); d.stats().Running != 0 || d.set.waiters.Load() != 0; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("left are %+v", d.stats())
		}
	}
}

func BenchmarkSubmit(b *testing.B) {
	s, _ := NewSet(Options{})
	defer s.Close()
	var wg sync.WaitGroup
	task := Func(func(*Slot) { wg.Done() })
	for b.Loop() {
		wg.Add(1)
		s.fallback.Resubmit(task)
		wg.Wait()
	}
}
