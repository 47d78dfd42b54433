package sdk

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestRoundTrips(t *testing.T) {
	cfg := newConfig(t)
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally", sk.Deletable())
	kept := hostTally(app, "kept")
	whoami := sk.Query[sk.None, string](y.Type, "whoami")
	whoami.Handle(app, func(t *sk.Turn, s *tallyState, _ sk.None) (string, error) {
		s.N = -1
		return y.ID(t), t.Context().Err()
	})
	start(t, app)

	for name, c := range map[string]*sk.Cluster{"app": app.Cluster(), "client": connect(t, cfg)} {
		t.Run(name, func(t *testing.T) {
			id := name + "/é {x}"
			query := func() {
				if got, err := whoami.Call(t.Context(), c, id, sk.None{}); err != nil || got != id {
					t.Fatalf("got %q, %v", got, err)
				}
			}
			query()
			y.mustBeAbsent(t, c, id)
			y.mustAdd(t, c, id, math.MaxInt64-1, math.MaxInt64-1)
			query()
			y.mustAdd(t, c, id, 1, math.MaxInt64)
			if got, err := y.view.Get(t.Context(), c, id); err != nil || got != math.MaxInt64 {
				t.Fatalf("the view gave %d, %v", got, err)
			}

			if err := y.Delete(t.Context(), c, id); err != nil {
				t.Fatal(err)
			}
			y.mustBeAbsent(t, c, id)
			y.mustAdd(t, c, id, 2, 2)

			kept.mustAdd(t, c, id, 1, 1)
			wantError(t, kept.Delete(t.Context(), c, id), 405, "method_not_allowed")
			wantError(t, y.Delete(t.Context(), c, ""), 400, "invalid_id")
		})
	}
}

func TestFailedTurnsChangeNothing(t *testing.T) {
	cfg := newConfig(t)
	app := sk.NewApp(cfg)
	y, other := hostTally(app, "tally"), hostTally(app, "other")
	fail := sk.Command[string, float64](y.Type, "fail")
	fail.Handle(app, func(t *sk.Turn, s *tallyState, how string) (float64, error) {
		s.N += 100
		switch how {
		case "reject":
			return 0, sk.Reject(409, "no_way", "not today")
		case "wrapped":
			return 0, fmt.Errorf("secret: %w", sk.Reject(409, "no_way", "not today"))
		case "status":
			return 0, sk.Reject(504, "outcome_unknown", "secret")
		case "code":
			return 0, sk.Reject(409, "ok", "secret")
		case "nested":
			_, err := other.view.Get(t.Context(), app.Cluster(), "absent")
			return 0, err
		case "foreign id":
			other.ID(t)
		case "panic":
			panic("secret")
		case "result":
			return math.NaN(), nil
		}
		return 0, errors.New("secret")
	})
	start(t, app)
	c := connect(t, cfg)

	y.mustAdd(t, c, "a", 1, 1)
	for _, how := range []string{"reject", "wrapped", "status", "code", "nested", "foreign id", "panic", "result", "error"} {
		t.Run(how, func(t *testing.T) {
			for _, id := range []string{"a", "absent"} {
				_, err := fail.Call(t.Context(), c, id, how)
				if how != "reject" && how != "wrapped" {
					wantError(t, err, 500, "handler_failed")
				} else if detail := wantError(t, err, 409, "no_way"); detail != "not today" {
					t.Errorf("the detail is %q", detail)
				}
				if strings.Contains(err.Error(), "secret") {
					t.Errorf("%v shows the cause", err)
				}
			}
			y.mustAdd(t, c, "a", 0, 1)
			y.mustBeAbsent(t, c, "absent")
		})
	}
}

func TestCallerWithAnotherContract(t *testing.T) {
	cfg := newConfig(t)
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally")
	start(t, app)
	ctx, c := t.Context(), connect(t, cfg)
	stale := sk.Entity[string, tallyState]("tally")

	_, err := sk.Command[string, int64](stale, "add").Call(ctx, c, "a", "2")
	if detail := wantError(t, err, 400, "invalid_input"); !strings.Contains(detail, "must be an integer") {
		t.Errorf("the detail is %q", detail)
	}
	_, err = sk.Command[float64, int64](stale, "add").Call(ctx, c, "a", math.NaN())
	wantError(t, err, 400, "invalid_input")
	_, err = sk.Command[int64, int64](stale, "subtract").Call(ctx, c, "a", 1)
	wantError(t, err, 404, "unknown_method")
	wantError(t, sk.Entity[string, int]("nothing").Delete(ctx, c, "a"), 404, "unknown_type")
	y.mustBeAbsent(t, c, "a")

	_, err = sk.Command[int64, string](stale, "add").Call(ctx, c, "a", 1)
	if e, ok := errors.AsType[*sk.Error](err); !ok || e.Code != "invalid_result" || e.Outcome != sk.Unknown {
		t.Errorf("an applied command with an unreadable result gave %v", err)
	}
	y.mustAdd(t, c, "a", 0, 1)

	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	_, err = y.add.Call(ctx, c, "a", 1)
	wantError(t, err, 503, "unavailable")
}

func TestCallWaitsForRun(t *testing.T) {
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally")
	done := make(chan error, 1)
	go func() {
		_, err := y.add.Call(t.Context(), app.Cluster(), "a", 1)
		done <- err
	}()
	start(t, app)
	if err := receive(t, done); err != nil {
		t.Error(err)
	}
}

func TestConnectGivesUpWithItsContext(t *testing.T) {
	cfg := newConfig(t)
	proxy := redistest.Embedded(t).Proxy()
	proxy.Refuse()
	cfg.RedisURL = proxy.URL
	if _, err := sk.Connect(within(t, 50*time.Millisecond), cfg); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
