package sdk

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	sk "github.com/shardkeel/shardkeel"
)

type (
	tallyHandler = func(*sk.Turn, *tallyState, int64) (int64, error)
	tallyHook    = func(*sk.Turn, *tallyState) error
	tallyCall    = func(context.Context, int64) (int64, error)
)

// A subject is one entity or a singleton, with its shape hidden.
type subject struct {
	command, query  func(name string, h tallyHandler) tallyCall
	view            func(func(*sk.Turn, *tallyState) (int64, error)) func(context.Context) (int64, error)
	onStart, onStop func(*sk.App, tallyHook)
}

// A shape declares a subject on an App.
type shape struct {
	name    string
	durable bool
	declare func(app *sk.App) subject
}

var shapes = []shape{
	{"sharded", true, entitySubject()},
	{"singleton", true, singletonSubject},
	{"local", false, entitySubject(sk.Local())},
	{"persistent local", true, entitySubject(sk.Local(), sk.Persistent())},
}

func entitySubject(options ...sk.TypeOption) func(*sk.App) subject {
	type subjectID string
	return func(app *sk.App) subject {
		e, c := sk.Entity[subjectID, tallyState]("subject", options...), app.Cluster()
		return subject{
			onStart: e.OnStart, onStop: e.OnStop,
			command: func(name string, h tallyHandler) tallyCall {
				m := sk.Command[int64, int64](e, name)
				m.Handle(app, h)
				return func(ctx context.Context, in int64) (int64, error) { return m.Call(ctx, c, "a", in) }
			},
			query: func(name string, h tallyHandler) tallyCall {
				m := sk.Query[int64, int64](e, name)
				m.Handle(app, h)
				return func(ctx context.Context, in int64) (int64, error) { return m.Call(ctx, c, "a", in) }
			},
			view: func(h func(*sk.Turn, *tallyState) (int64, error)) func(context.Context) (int64, error) {
				m := sk.View[int64](e)
				m.Handle(app, h)
				return func(ctx context.Context) (int64, error) { return m.Get(ctx, c, "a") }
			},
		}
	}
}

func singletonSubject(app *sk.App) subject {
	e, c := sk.Singleton[tallyState]("subject"), app.Cluster()
	bind := func(m *sk.SingletonMethod[tallyState, int64, int64], h tallyHandler) tallyCall {
		m.Handle(app, h)
		return func(ctx context.Context, in int64) (int64, error) { return m.Call(ctx, c, in) }
	}
	return subject{
		onStart: e.OnStart, onStop: e.OnStop,
		command: func(name string, h tallyHandler) tallyCall {
			return bind(sk.SingletonCommand[int64, int64](e, name), h)
		},
		query: func(name string, h tallyHandler) tallyCall {
			return bind(sk.SingletonQuery[int64, int64](e, name), h)
		},
		view: func(h func(*sk.Turn, *tallyState) (int64, error)) func(context.Context) (int64, error) {
			m := sk.SingletonView[int64](e)
			m.Handle(app, h)
			return func(ctx context.Context) (int64, error) { return m.Get(ctx, c) }
		},
	}
}

func addTo(_ *sk.Turn, s *tallyState, by int64) (int64, error) {
	s.N += by
	return s.N, nil
}

func mustGive(t *testing.T, f tallyCall, in, want int64) {
	t.Helper()
	if got, err := f(t.Context(), in); err != nil || got != want {
		t.Fatalf("with %d: got %d, %v; want %d", in, got, err, want)
	}
}

func inEveryShape(t *testing.T, test func(t *testing.T, app *sk.App, s subject)) {
	t.Parallel()
	for _, sh := range shapes {
		t.Run(sh.name, func(t *testing.T) {
			t.Parallel()
			app := sk.NewApp(newConfig(t))
			test(t, app, sh.declare(app))
		})
	}
}

func TestEveryShapeKeepsOnlyWhatCommandsChange(t *testing.T) {
	inEveryShape(t, func(t *testing.T, app *sk.App, s subject) {
		add, peek := s.command("add", addTo), s.query("peek", addTo)
		view := s.view(func(t *sk.Turn, s *tallyState) (int64, error) { return addTo(t, s, 0) })
		fail := s.command("fail", func(_ *sk.Turn, s *tallyState, how int64) (int64, error) {
			s.N = -1
			switch how {
			case 0:
				return 0, sk.Reject(422, "no", "on purpose")
			case 1:
				return 0, errors.New("on purpose")
			}
			panic("on purpose")
		})
		start(t, app)

		mustGive(t, peek, 7, 7)
		_, err := fail(t.Context(), 0)
		wantError(t, err, 422, "no")
		_, err = view(t.Context())
		wantError(t, err, 404, "not_found")

		mustGive(t, add, math.MaxInt64-1, math.MaxInt64-1)
		mustGive(t, peek, 1, math.MaxInt64)
		_, err = fail(t.Context(), 0)
		wantError(t, err, 422, "no")
		for _, how := range []int64{1, 2} {
			_, err = fail(t.Context(), how)
			wantError(t, err, 500, "handler_failed")
		}
		if n, err := view(t.Context()); n != math.MaxInt64-1 || err != nil {
			t.Errorf("the view is %d, %v", n, err)
		}
	})
}

func TestEveryShapeRunsOneTurnAtATime(t *testing.T) {
	inEveryShape(t, func(t *testing.T, app *sk.App, s subject) {
		var running atomic.Int32
		add := s.command("add", func(turn *sk.Turn, s *tallyState, by int64) (int64, error) {
			defer running.Add(-1)
			if running.Add(1) != 1 {
				t.Error("two turns overlap")
			}
			return addTo(turn, s, by)
		})
		start(t, app)
		var callers sync.WaitGroup
		var seen sync.Map
		for range 8 {
			callers.Go(func() {
				for range 20 {
					n, err := add(t.Context(), 1)
					if _, twice := seen.LoadOrStore(n, true); twice || err != nil {
						t.Errorf("got %d, %v; want a new total", n, err)
					}
				}
			})
		}
		callers.Wait()
		mustGive(t, add, 0, 160)
	})
}

func TestEveryShapeCallsOthersButNotItself(t *testing.T) {
	inEveryShape(t, func(t *testing.T, app *sk.App, s subject) {
		other, add := hostTally(app, "other"), s.command("add", addTo)
		forward := s.command("forward", func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
			return other.add.Ask(t, "b", by)
		})
		loop := s.command("loop", func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
			n, err := add(t.Context(), by)
			return n, passOn(err)
		})
		start(t, app)
		mustGive(t, forward, 3, 3)
		_, err := loop(t.Context(), 1)
		wantError(t, err, 409, "call_cycle")
		mustGive(t, add, 1, 1)
	})
}

func TestEveryShapeRunsItsHooks(t *testing.T) {
	t.Parallel()
	for _, sh := range shapes {
		t.Run(sh.name, func(t *testing.T) {
			t.Parallel()
			cfg := newConfig(t)
			run := func(want int64) {
				app, last := sk.NewApp(cfg), int64(0)
				s := sh.declare(app)
				add := s.command("add", addTo)
				s.onStart(app, func(_ *sk.Turn, s *tallyState) error {
					s.N += 100
					return nil
				})
				s.onStop(app, func(_ *sk.Turn, s *tallyState) error {
					last = s.N
					s.N += 10
					return nil
				})
				stop := start(t, app)
				mustGive(t, add, 1, want)
				if stop(); last != want {
					t.Errorf("the stop hook saw %d, want %d", last, want)
				}
			}
			run(101)
			if sh.durable {
				run(212)
			} else {
				run(101)
			}
		})
	}
}
