package sdk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// passOn makes a failed call the handler's rejection, for a test to inspect.
func passOn(err error) error {
	if e, ok := errors.AsType[*sk.Error](err); ok && e.Status < 500 {
		return sk.Reject(e.Status, e.Code, e.Detail)
	}
	return err
}

// tallyCommand declares a further command of y, and gives it its handler.
func tallyCommand(app *sk.App, y tally, name string, h tallyHandler) *sk.CommandMethod[string, tallyState, int64, int64] {
	m := sk.Command[int64, int64](y.Type, name)
	m.Handle(app, h)
	return m
}

func TestCallsFromAHandlerAreNotPartOfItsCommit(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app := o.app(newConfig(t))
	// With one slot, the caller has to give it up while it waits.
	one := sk.NewDispatcher("one", 1, 8)
	y, m := hostTally(app, "tally", one), hostManager(app, "manager", one)
	var r atomic.Pointer[sk.Router[desk]]
	spread := tallyCommand(app, y, "spread", func(t *sk.Turn, s *tallyState, by int64) (int64, error) {
		s.N += by
		_, entityErr := y.add.Ask(t, "b", by)
		_, singletonErr := m.add.Ask(t, by)
		_, routerErr := o.note.Ask(t.Context(), r.Load(), 1)
		if err := errors.Join(entityErr, singletonErr, routerErr); err != nil {
			return 0, err
		}
		return 0, sk.Reject(409, "too_late", "on purpose")
	})
	start(t, app)
	r.Store(o.pool(t, app, sk.PoolConfig{Size: 1, Dispatcher: one}).Router())
	_, err := spread.Call(t.Context(), app.Cluster(), "a", 5)
	wantError(t, err, 409, "too_late")
	y.mustBeAbsent(t, app.Cluster(), "a")
	y.mustAdd(t, app.Cluster(), "b", 0, 5)
	m.mustAdd(t, 0, 5)
}

func TestQueryMayOnlyRead(t *testing.T) {
	t.Parallel()
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally")
	peek := sk.Query[int64, int64](y.Type, "peek")
	peek.Handle(app, func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
		if by == 0 {
			return y.view.Get(t.Context(), t.Cluster(), "b")
		}
		n, err := y.add.Ask(t, "b", by)
		return n, passOn(err)
	})
	start(t, app)
	y.mustAdd(t, app.Cluster(), "b", 5, 5)
	_, err := peek.Call(t.Context(), app.Cluster(), "a", 1)
	wantError(t, err, 400, "invalid_request")
	if n, err := peek.Call(t.Context(), app.Cluster(), "a", 0); n != 5 || err != nil {
		t.Errorf("got %d, %v", n, err)
	}
}

func TestCallLeavesOnceEarlierCommitsAreDurable(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"entity", "router"} {
		for _, sh := range shapes {
			if !sh.durable {
				continue
			}
			t.Run(sh.name+" to "+target, func(t *testing.T) {
				t.Parallel()
				redis, cfg := newRedis(t)
				proxy, o := redis.Proxy(), newOffice("office")
				close(o.release)
				app := o.app(cfg, sk.Config{RedisURL: proxy.URL})
				// Neither target needs Redis, so only the caller can be what waits.
				s, sink := sh.declare(app), hostTally(app, "sink", sk.Local())
				hear := tallyCommand(app, sink, "hear", func(*sk.Turn, *tallyState, int64) (int64, error) {
					o.held <- struct{}{}
					return 0, nil
				})
				var r atomic.Pointer[sk.Router[desk]]
				add := s.command("add", addTo)
				report := s.command("report", func(t *sk.Turn, s *tallyState, _ int64) (int64, error) {
					if target == "entity" {
						return hear.Ask(t, "a", s.N)
					}
					_, err := o.note.Ask(t.Context(), r.Load(), noteHold)
					return 0, err
				})
				start(t, app)
				r.Store(o.pool(t, app, sk.PoolConfig{Size: 1}).Router())

				held := proxy.Inject(redistest.Rule{Match: stores(5), Action: redistest.HoldRequest})
				defer held.Release()
				added := inBackground(func() (int64, error) { return add(t.Context(), 5) })
				held.Wait()
				reported := inBackground(func() (int64, error) { return report(t.Context(), 0) })
				wantSilence(t, o.held, 150*time.Millisecond, "the call left before the commit")
				held.Release()
				mustSucceed(t, errors.Join(receive(t, added), receive(t, reported)))
				receive(t, o.held)
			})
		}
	}
}

// startWalkers runs the types "a" and "b" on a worker each, and the service "c".
// Each calls the next stop of a route such as "a/1 b/2 c"; an entity first shows
// the rest of the route to before.
func startWalkers(t *testing.T, before func(context.Context, string)) (walk func(ctx context.Context, route string) error) {
	cfg, service := newConfig(t), sk.Service[int]("c")
	relay := sk.Message[string, sk.None](service, "relay")
	methods := map[string]*sk.CommandMethod[string, int, string, sk.None]{}
	for _, name := range []string{"a", "b"} {
		methods[name] = sk.Command[string, sk.None](sk.Entity[string, int](name), "walk")
	}
	step := func(ctx context.Context, c *sk.Cluster, route string) (sk.None, error) {
		stop, rest, _ := strings.Cut(route, " ")
		switch name, id, _ := strings.Cut(stop, "/"); name {
		case "":
			return sk.None{}, nil
		case "c":
			r, err := service.Router(ctx, c)
			if err != nil {
				return sk.None{}, err
			}
			defer r.Close()
			return relay.Ask(ctx, r, rest)
		default:
			return methods[name].Call(ctx, c, id, rest)
		}
	}
	for name, method := range methods {
		app := sk.NewApp(cfg)
		method.Handle(app, func(t *sk.Turn, _ *int, route string) (sk.None, error) {
			before(t.Context(), route)
			out, err := step(t.Context(), t.Cluster(), route)
			return out, passOn(err)
		})
		if name == "b" {
			relay.Handle(app, func(d *sk.Delivery, _ *int, route string) (sk.None, error) {
				out, err := step(d.Context(), app.Cluster(), route)
				return out, passOn(err)
			})
			service.Pool(app, sk.PoolConfig{Size: 1}, nil)
		}
		start(t, app)
	}
	c := connect(t, cfg)
	walk = func(ctx context.Context, route string) error {
		_, err := step(ctx, c, route)
		return err
	}
	pollUntil(t, "the workers know each other", func() bool { return walk(t.Context(), "a/0 b/0 c a/00") == nil })
	return walk
}

func TestCycleFailsAtOnceAndNamesItsChain(t *testing.T) {
	t.Parallel()
	walk := startWalkers(t, func(context.Context, string) {})
	for route, chain := range map[string][]string{
		"a/1 a/1":         {"a/1 -> a/1"},
		"a/1 b/2 a/1":     {"a/1 -> b/2 -> a/1"},
		"a/1 b/1 a/2 b/1": {"b/1 -> a/2 -> b/1"},
		"a/1 c a/1":       {"a/1 -> ", " -> a/1"},
		"b/1 c a/1 b/1":   {"b/1 -> ", " -> a/1 -> b/1"},
	} {
		err := walk(within(t, patience), route)
		wantError(t, err, 409, "call_cycle")
		wantMention(t, err, chain...)
	}
	route := "a/1"
	for i := range 7 {
		route += fmt.Sprintf(" b/%d a/%d", i+2, i+2)
	}
	mustSucceed(t, walk(t.Context(), route))
	wantMention(t, walk(t.Context(), route+" b/x a/x b/y"), "16")
}

func TestCrossingCallsEndAtTheirDeadline(t *testing.T) {
	t.Parallel()
	meet := newGate()
	walk := startWalkers(t, func(ctx context.Context, route string) {
		if strings.HasSuffix(route, "/cross") {
			meet.pass(ctx)
		}
	})
	mustSucceed(t, walk(t.Context(), "a/cross"))
	mustSucceed(t, walk(t.Context(), "b/cross"))
	ctx := within(t, 1500*time.Millisecond)
	there := inBackground(func() (int, error) { return 0, walk(ctx, "a/cross b/cross") })
	back := inBackground(func() (int, error) { return 0, walk(ctx, "b/cross a/cross") })
	receive(t, meet.reached)
	receive(t, meet.reached)
	close(meet.open)
	// The first to give up may free the other just in time.
	if receive(t, there) == nil && receive(t, back) == nil {
		t.Error("both calls succeeded")
	}
	mustSucceed(t, walk(t.Context(), "a/cross b/cross"))
	mustSucceed(t, walk(t.Context(), "b/cross a/cross"))
}

func TestCallsFromHandlersDoNotStallAHandOff(t *testing.T) {
	t.Parallel()
	cfg, slow := newConfig(t), newGate()
	cfg.Shards, cfg.EntityTerminationTimeout, cfg.DrainTimeout = 1, 10*time.Minute, 20*time.Minute
	run := func() (tally, *sk.CommandMethod[string, tallyState, int64, int64], func()) {
		app := sk.NewApp(cfg)
		y := hostTally(app, "tally")
		forward := tallyCommand(app, y, "forward", func(t *sk.Turn, s *tallyState, by int64) (int64, error) {
			slow.pass(t.Context())
			s.N++
			_, residentErr := y.add.Ask(t, "resident", by)
			_, newErr := y.add.Ask(t, "new", by)
			return 0, errors.Join(residentErr, newErr)
		})
		return y, forward, start(t, app)
	}
	y, forward, stop := run()
	c := connect(t, cfg)
	y.mustAdd(t, c, "resident", 1, 1)
	forwarded := inBackground(func() (int64, error) { return forward.Call(within(t, 10*time.Minute), c, "a", 5) })
	receive(t, slow.reached)
	run()
	stopped := inBackground(func() (int, error) { stop(); return 0, nil })
	pollUntil(t, "the shard holds new calls", func() bool {
		_, err := y.add.Call(within(t, 200*time.Millisecond), c, "probe", 0)
		return err != nil
	})
	close(slow.open)
	mustSucceed(t, errors.Join(receive(t, forwarded), receive(t, stopped)))
	for id, want := range map[string]int64{"a": 1, "resident": 6, "new": 5} {
		y.mustAdd(t, c, id, 0, want)
	}
}

func TestLostTurnThatIssuedACommandIsUnknown(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"drain", "deadline"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			cfg, stuck := newConfig(t), newGate()
			cfg.EntityTerminationTimeout, cfg.DrainTimeout = 100*time.Millisecond, time.Second
			ledger, c, _ := runTally(t, cfg)
			run := func() (*sk.CommandMethod[string, tallyState, int64, int64], func()) {
				app := sk.NewApp(cfg)
				pay := tallyCommand(app, hostTally(app, "payer"), "pay", func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
					if _, err := ledger.add.Ask(t, "a", by); err != nil {
						return 0, err
					}
					stuck.pass(t.Context())
					return 0, t.Context().Err()
				})
				return pay, start(t, app)
			}
			pay, stop := run()
			client := connect(t, cfg)
			ctx := within(t, map[string]time.Duration{"drain": patience / 3, "deadline": time.Second}[how])
			paid := inBackground(func() (int64, error) { return pay.Call(ctx, client, "a", 5) })
			receive(t, stuck.reached)
			if how == "drain" {
				run()
				stop()
			}
			if e, ok := errors.AsType[*sk.Error](receive(t, paid)); !ok || e.Outcome != sk.Unknown {
				t.Errorf("got %v, want an unknown outcome", e)
			}
			ledger.mustAdd(t, c, "a", 0, 5)
		})
	}
}

func TestACycleReachesTheFirstCallerByItself(t *testing.T) {
	t.Parallel()
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally")
	loop := tallyCommand(app, y, "loop", func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
		return y.add.Ask(t, y.ID(t), by)
	})
	start(t, app)
	_, err := loop.Call(t.Context(), app.Cluster(), "a", 1)
	wantError(t, err, 409, "call_cycle")
	wantMention(t, err, "tally/a -> tally/a")
}
