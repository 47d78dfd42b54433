package sdk

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// A manager is a singleton that adds numbers, on one App.
type manager struct {
	*sk.SingletonType[tallyState]
	app *sk.App
	add *sk.SingletonMethod[tallyState, int64, int64]
}

func hostManager(app *sk.App, name string, options ...sk.TypeOption) manager {
	e := sk.Singleton[tallyState](name, options...)
	m := manager{e, app, sk.SingletonCommand[int64, int64](e, "add")}
	m.add.Handle(app, addTo)
	return m
}

func (m manager) mustAdd(t *testing.T, by, want int64) {
	t.Helper()
	if got, err := m.add.Call(t.Context(), m.app.Cluster(), by); err != nil || got != want {
		t.Fatalf("add %d: got %d, %v; want %d", by, got, err, want)
	}
}

// announce sends label whenever the singleton starts.
func (m manager) announce(to chan<- int, label int) {
	m.OnStart(m.app, func(*sk.Turn, *tallyState) error {
		to <- label
		return nil
	})
}

func TestSingletonStartsOnceWhereItsRoleIs(t *testing.T) {
	t.Parallel()
	cfg, started := newConfig(t), make(chan int, 16)
	var managers []manager
	var stops []func()
	for i, role := range []string{"boss", "clerk", "boss"} {
		m := hostManager(sk.NewApp(cfg, sk.Config{Roles: []string{role}}), "manager", sk.Role("boss"))
		m.announce(started, i)
		managers, stops = append(managers, m), append(stops, start(t, m.app))
	}
	// No message has been sent.
	if on := receive(t, started); on != 0 {
		t.Fatalf("it started on worker %d", on)
	}
	for i, m := range managers {
		m.mustAdd(t, 1, int64(i+1))
	}
	if len(started) > 0 {
		t.Fatalf("it started on worker %d too", <-started)
	}
	stops[0]()
	if on := receive(t, started); on != 2 {
		t.Fatalf("it moved to worker %d", on)
	}
	managers[1].mustAdd(t, 1, 4)
}

func TestSingletonKeepsItsDataUnderItsPersistenceID(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	run := func(want int64, name string, options ...sk.TypeOption) {
		m := hostManager(sk.NewApp(cfg), name, options...)
		defer start(t, m.app)()
		m.mustAdd(t, 1, want)
	}
	run(1, "manager")
	run(2, "renamed", sk.Prefix("manager"))
	run(1, "other")
}

func TestSingletonHandOversFailNoCall(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	m := hostManager(sk.NewApp(cfg), "manager")
	stop, c := start(t, m.app), connect(t, cfg)
	var answered atomic.Int64
	var done atomic.Bool
	var callers sync.WaitGroup
	var seen sync.Map
	finish := func() { done.Store(true); callers.Wait() }
	defer finish()
	for range 4 {
		callers.Go(func() {
			for !done.Load() {
				n, err := m.add.Call(t.Context(), c, 1)
				if _, twice := seen.LoadOrStore(n, true); twice || err != nil {
					t.Errorf("got %d, %v; want a new total", n, err)
					return
				}
				answered.Add(1)
			}
		})
	}
	var next manager
	for range 3 {
		next = hostManager(sk.NewApp(cfg), "manager")
		stopNext := start(t, next.app)
		stop()
		stop = stopNext
		before := answered.Load()
		pollUntil(t, "calls are answered", func() bool { return answered.Load() > before+20 || t.Failed() })
	}
	finish()
	next.mustAdd(t, 0, answered.Load())
}

func TestCallIsHeldDuringAHandOver(t *testing.T) {
	t.Parallel()
	cfg, stopping := newConfig(t), newGate()
	cfg.EntityTerminationTimeout, cfg.DrainTimeout = patience, 2*patience
	m := hostManager(sk.NewApp(cfg), "manager")
	m.OnStop(m.app, func(t *sk.Turn, s *tallyState) error {
		stopping.pass(t.Context())
		s.N += 10
		return nil
	})
	stop := start(t, m.app)
	m.mustAdd(t, 1, 1)
	next := hostManager(sk.NewApp(cfg), "manager")
	start(t, next.app)
	go stop()
	receive(t, stopping.reached)
	held := inBackground(func() (int64, error) { return m.add.Call(t.Context(), next.app.Cluster(), 1) })
	wantSilence(t, held, 100*time.Millisecond, "the call ended during the hand-over")
	close(stopping.open)
	mustSucceed(t, receive(t, held))
	next.mustAdd(t, 0, 12)
}

func TestBackgroundPassesOnInADrainWithAHigherToken(t *testing.T) {
	t.Parallel()
	// The lock is released, for it would not lapse within the test's patience.
	cfg, tokens := newConfig(t), make(chan uint64, 16)
	cfg.LeaseTTL = 10 * time.Minute
	var running atomic.Int32
	run := func() (stop func()) {
		m := hostManager(sk.NewApp(cfg), "manager")
		m.Background(m.app, func(b *sk.Background) error {
			defer running.Add(-1)
			if running.Add(1) != 1 {
				t.Error("two background functions overlap")
			}
			if _, err := m.add.Call(b.Context(), b.Cluster(), 1); err != nil {
				t.Errorf("calling its own singleton: %v", err)
			}
			tokens <- b.Token()
			<-b.Context().Done()
			time.Sleep(50 * time.Millisecond) // Slow to return, to invite an overlap.
			return b.Context().Err()
		})
		return start(t, m.app)
	}
	stop, last := run(), receive(t, tokens)
	for range 2 {
		stopNext := run()
		stop()
		token := receive(t, tokens)
		if token <= last {
			t.Errorf("token %d follows %d", token, last)
		}
		stop, last = stopNext, token
	}
	if stop(); running.Load() != 0 {
		t.Error("Run returned before the background function")
	}
}

func TestBackgroundRestartsWithBackOff(t *testing.T) {
	t.Parallel()
	m, runs := hostManager(sk.NewApp(newConfig(t)), "manager"), make(chan time.Time, 16)
	var n atomic.Int32
	m.Background(m.app, func(*sk.Background) error {
		runs <- time.Now()
		switch n.Add(1) {
		case 1:
			return errors.New("on purpose")
		case 2:
			panic("on purpose")
		}
		return nil
	})
	start(t, m.app)
	last := receive(t, runs)
	for _, least := range []time.Duration{50 * time.Millisecond, 100 * time.Millisecond} {
		at := receive(t, runs)
		if at.Sub(last) < least {
			t.Errorf("restarted after %v, want at least %v", at.Sub(last), least)
		}
		last = at
	}
	m.mustAdd(t, 1, 1)
	wantSilence(t, runs, 600*time.Millisecond, "a function that returned nil ran again")
}

func TestBackgroundEndsWhenRedisIsCut(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	cfg.LeaseTTL = 1500 * time.Millisecond
	events := make(chan string, 16)
	run := func(name, url string) manager {
		m := hostManager(sk.NewApp(cfg, sk.Config{RedisURL: url}), "manager")
		m.Background(m.app, func(b *sk.Background) error {
			events <- name + " runs"
			<-b.Context().Done()
			events <- name + " ends"
			return nil
		})
		start(t, m.app)
		return m
	}
	proxy := redis.Proxy()
	defer proxy.Heal()
	run("a", proxy.URL).mustAdd(t, 1, 1)
	wantNext(t, events, "a runs")
	b := run("b", redis.URL)
	proxy.BlackHole()
	wantNext(t, events, "a ends")
	wantNext(t, events, "b runs")
	b.mustAdd(t, 1, 2)
}

func TestBackgroundReturnsWithRedis(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	proxy, runs := redis.Proxy(), make(chan context.Context, 16)
	defer proxy.Heal()
	m := hostManager(sk.NewApp(cfg, sk.Config{RedisURL: proxy.URL, LeaseTTL: time.Second}), "manager")
	m.Background(m.app, func(b *sk.Background) error {
		runs <- b.Context()
		<-b.Context().Done()
		return nil // Having been told to stop, this does not mean "done for good".
	})
	start(t, m.app)
	first := receive(t, runs)
	proxy.Refuse()
	receive(t, first.Done())
	proxy.Heal()
	receive(t, runs)
}

func TestBackgroundDoesNotWaitOutItsOwnLock(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	proxy, runs := redis.Proxy(), make(chan struct{}, 16)
	proxy.Inject(redistest.Rule{Match: func(c redistest.Command) bool { return c.Has("release") }, Action: redistest.DropRequest, Times: 1})
	m := hostManager(sk.NewApp(cfg, sk.Config{RedisURL: proxy.URL, LeaseTTL: 10 * time.Minute}), "manager")
	m.Background(m.app, func(*sk.Background) error {
		select {
		case runs <- struct{}{}:
		default:
		}
		return errors.New("on purpose")
	})
	start(t, m.app)
	receive(t, runs)
	receive(t, runs)
}
