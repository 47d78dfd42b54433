package sdk

import (
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
)

type unprintableError struct{}

func (e unprintableError) Error() string { panic(e) }

// badEnds are the ways to leave user code that a plain recover does not cope with.
var badEnds = map[string]func() error{
	"Goexit":             func() error { runtime.Goexit(); return nil },
	"panic of nil":       func() error { panic(nil) },
	"unprintable panic":  func() error { panic(unprintableError{}) },
	"unprintable error":  func() error { return unprintableError{} },
	"nil in an error":    func() error { return (*os.PathError)(nil) },
	"panic with a cycle": func() error { loop := []any{nil}; loop[0] = loop; panic(loop) },
}

type closesBadly struct {
	handled int
	end     func() error
}

func (s *closesBadly) Close() error { return s.end() }

func TestARouteeOutlivesEveryEndOfItsCode(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	service := sk.Service[closesBadly]("leaver")
	leave := sk.Message[string, int](service, "leave")
	app := sk.NewApp(newConfig(t))
	leave.Handle(app, func(_ *sk.Delivery, s *closesBadly, how string) (int, error) {
		if s.handled++; how == "" {
			return s.handled, nil
		}
		return 0, badEnds[how]()
	})
	start(t, app)
	ctx := within(t, patience)
	for how, end := range badEnds {
		if _, err := service.StartPool(ctx, app, sk.PoolConfig{Size: 1}, func(int) (*closesBadly, error) { return nil, end() }); err == nil || !strings.Contains(err.Error(), "make routee 0") {
			t.Fatalf("%s in a factory gave %v", how, err)
		}
		for _, d := range []sk.Dispatcher{sk.NewDispatcher("one", 1, 1), sk.PinnedDispatcher} {
			pool, err := service.StartPool(ctx, app, sk.PoolConfig{Size: 1, Dispatcher: d}, func(int) (*closesBadly, error) { return &closesBadly{end: end}, nil })
			mustSucceed(t, err)
			mustSucceed(t, leave.Tell(ctx, pool.Router(), how))
			_, err = leave.Ask(ctx, pool.Router(), how)
			wantError(t, err, 500, "handler_failed")
			if n, err := leave.Ask(ctx, pool.Router(), ""); n != 3 {
				t.Fatalf("after %s: got %d and %v, want the third message", how, n, err)
			}
			pool.Close()
		}
	}
}

func TestEveryBadEndOfATaskStopsTheWorker(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	cfg := newConfig(t)
	for how, end := range badEnds {
		app := sk.NewApp(cfg)
		hostTally(app, "tally")
		app.Go(sk.BrokerDispatcher, func(context.Context) error { return end() })
		if err := app.Run(within(t, patience)); err == nil || !strings.Contains(err.Error(), "a task failed") {
			t.Errorf("%s: Run returned %v", how, err)
		}
	}
}

func TestBackgroundRestartsAfterEveryBadEnd(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	app, restarted := sk.NewApp(newConfig(t)), make(chan struct{}, len(badEnds))
	for i, end := range slices.Collect(maps.Values(badEnds)) {
		runs := 0
		sk.Singleton[int]("leaver"+string(rune('a'+i))).Background(app, func(b *sk.Background) error {
			if runs++; runs > 1 {
				restarted <- struct{}{}
				return nil
			}
			// The next run waits for this child.
			began := make(chan struct{})
			if err := sk.Go(b, sk.JobsDispatcher, func(context.Context) error { close(began); return end() }); err != nil {
				t.Error(err)
			}
			<-began
			return end()
		})
	}
	start(t, app)
	for range badEnds {
		receive(t, restarted)
	}
}

func TestADeliveryServesItsHandlersGoroutines(t *testing.T) {
	service := sk.Service[int]("sharer")
	share := sk.Message[bool, sk.None](service, "share")
	app, kept := sk.NewApp(newConfig(t)), make(chan *sk.Delivery, 1)
	share.Handle(app, func(d *sk.Delivery, _ *int, keep bool) (sk.None, error) {
		if keep {
			kept <- d
			return sk.None{}, nil
		}
		var helpers sync.WaitGroup
		for range 4 {
			helpers.Go(func() {
				if d.Context().Err() == nil && d.Path() != "" {
					d.Stop()
				}
			})
		}
		helpers.Wait()
		return sk.None{}, nil
	})
	start(t, app)
	for _, late := range []bool{false, true} {
		pool, err := service.StartPool(within(t, patience), app, sk.PoolConfig{Size: 1}, nil)
		mustSucceed(t, err)
		_, err = share.Ask(within(t, patience), pool.Router(), late)
		mustSucceed(t, err)
		if late {
			receive(t, kept).Stop()
		}
		pollUntil(t, "the routee has stopped", func() bool { return len(pool.Paths()) == 0 })
		pool.Close()
	}
}
