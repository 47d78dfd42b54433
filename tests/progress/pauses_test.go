package progress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// Each message is put off once for 5 s, as by a provider's 429, and then succeeds.
func TestNewSendsDoNotStarveThoseThatWerePutOff(t *testing.T) {
	for _, rate := range []int{60} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			const pause = 5 * time.Second
			a := newApp()
			var mu sync.Mutex
			first, done, worst := map[int]time.Time{}, 0, time.Duration(0)
			a.jobs["send"] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{N: n}); return nil }
			a.served = func(_ *sk.Delivery, j job) error {
				mu.Lock()
				defer mu.Unlock()
				if at, again := first[j.N]; again {
					done, worst = done+1, max(worst, time.Since(at)-pause)
					return nil
				}
				first[j.N] = time.Now()
				return sk.RetryAfter(pause)
			}
			a.run(t, sk.Config{}, func() {
				all, refused := rate*20, 0
				for n := range all {
					if a.try(fmt.Sprint("s", n), "send", n) != nil {
						refused++
					}
					time.Sleep(time.Second / time.Duration(rate))
				}
				mu.Lock()
				during := done
				mu.Unlock()
				a.Advance(10 * time.Minute)
				mu.Lock()
				defer mu.Unlock()
				if done != all || worst > time.Second {
					t.Errorf("%d of %d ended during the load, %d in all, %d refused; a second run was %v late", during, all, done, refused, worst)
				}
			})
		})
	}
}

// laggingStore takes 5 ms for a commit, as a Redis does that waits for its disk or a replica.
type laggingStore struct{ *memory.Store }

func (s laggingStore) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	time.Sleep(5 * time.Millisecond)
	return s.Store.Commit(ctx, batch)
}

func onLaggingStore(t *testing.T, a *app, test func(ctx context.Context, c *sk.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		store := laggingStore{memory.New().Connect()}
		app := appOn(store, sk.Config{}, 0)
		a.register(app)
		app.Go(sk.Dispatcher{}, func(ctx context.Context) error { test(ctx, app.Cluster()); return errOver })
		if err := app.Run(t.Context()); !errors.Is(err, errOver) {
			t.Fatal(err)
		}
	})
}

func TestARetryAfterHoldsAfterManyAsks(t *testing.T) {
	a := newApp().with(sk.Timeout(time.Minute))
	var runs atomic.Int64
	a.jobs["begin"] = func(t *sk.Turn, _ int) error { a.own.Send(t, "b", job{Do: "try"}); return nil }
	a.jobs["try"] = func(t *sk.Turn, _ int) error {
		runs.Add(1)
		for n := range 2500 {
			if _, err := a.work.Ask(t, fmt.Sprint("c", n), job{}); err != nil {
				return err
			}
		}
		return sk.RetryAfter(day)
	}
	onLaggingStore(t, a, func(ctx context.Context, c *sk.Cluster) {
		if _, err := a.work.Call(ctx, c, "a", job{Do: "begin"}); err != nil {
			t.Error(err)
		}
		if time.Sleep(5 * time.Minute); runs.Load() != 1 {
			t.Errorf("%d runs in the five minutes after RetryAfter(a day)", runs.Load())
		}
	})
}

// The handler returns RetryAfter within its time, and confirming its keys goes past that.
func TestConfirmingDoesNotUseAServicesTime(t *testing.T) {
	a := newApp().with(sk.Timeout(time.Second), sk.Retry{Attempts: 1})
	var cluster atomic.Pointer[sk.Cluster]
	var took atomic.Int64
	a.jobs["begin"] = func(t *sk.Turn, _ int) error { a.serve.Request(t, job{}, a.replied); return nil }
	a.served = func(d *sk.Delivery, _ job) error {
		began := time.Now()
		for n := 0; time.Since(began) < 800*time.Millisecond; n++ {
			if _, err := a.work.Call(d.Context(), cluster.Load(), fmt.Sprint("c", n), job{}, sk.IdempotencyKey(d.MessageID())); err != nil {
				t.Log("a call failed:", err)
				return err
			}
		}
		took.Store(int64(time.Since(began)))
		return sk.RetryAfter(day)
	}
	onLaggingStore(t, a, func(ctx context.Context, c *sk.Cluster) {
		cluster.Store(c)
		if _, err := a.work.Call(ctx, c, "a", job{Do: "begin"}); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Minute)
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, r := range a.replies {
			t.Errorf("the handler returned RetryAfter after %v of its 1s, and was given up: %v", time.Duration(took.Load()), r.Err())
		}
	})
}

func TestAServicesReplyIsHonestAboutCallsBeforeARetryAfter(t *testing.T) {
	a := newApp()
	cancelling(a, true, nil)
	a.served = func(d *sk.Delivery, _ job) error {
		if _, err := a.work.Call(d.Context(), a.Cluster(), "paid", job{}, sk.IdempotencyKey(d.MessageID())); err != nil {
			return err
		}
		return sk.RetryAfter(time.Hour)
	}
	a.run(t, sk.Config{}, func() {
		a.do("a", "request", 0)
		a.Advance(time.Minute)
		a.do("a", "cancel", 0)
		a.Advance(time.Minute)
		a.want("paid", 1)
		if got := a.outcomes(); got == "[cancelled]" {
			a.Errorf("the handler's call took effect, and the sender is told %s", got)
		}
	})
}

func TestACallsStartHookHasTheUsualTime(t *testing.T) {
	t.Parallel()
	a := newApp().with(sk.Timeout(time.Hour))
	var took atomic.Int64
	shardkeeltest.Run(t, func(app *sk.App) {
		a.register(app)
		a.node.OnStart(app, func(t *sk.Turn, _ *int) error {
			began := time.Now()
			<-t.Context().Done()
			took.Store(int64(time.Since(began)))
			return t.Context().Err()
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		_, _ = a.own.Call(context.Background(), k.Cluster(), "cold", job{})
		k.Advance(time.Second)
		if d := time.Duration(took.Load()); d > time.Minute {
			t.Errorf("the start hook held its entity for %v", d)
		}
	}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
}

func TestAnAskDoesNotWaitBehindAQueuedLongRun(t *testing.T) {
	a := newApp().with(sk.Timeout(time.Hour))
	a.routees = 2
	quick := sk.DefineMessage(a.service, "quick", sk.NoResult(func(_ *sk.Delivery, _ *routee, ms int) error {
		time.Sleep(time.Duration(ms) * time.Millisecond)
		return nil
	}))
	a.served = func(*sk.Delivery, job) error { time.Sleep(time.Minute); return nil }
	a.run(t, sk.Config{}, func() {
		router := a.router()
		_ = quick.Tell(a.Context(), router, 50)
		_, _ = quick.Ask(a.Context(), router, 0)
		_ = a.serve.Tell(a.Context(), router, job{})
		for range 2 {
			time.Sleep(time.Millisecond)
			if _, err := quick.Ask(a.Context(), router, 0); err != nil {
				a.Errorf("beside an idle routee: %v", err)
			}
		}
		a.Advance(2 * time.Minute)
	})
}
