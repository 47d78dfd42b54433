package sdk

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestARowThatCannotBeReadIsNotAbsentAndUsesNoAttempt(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	proxy := redis.Proxy()
	cfg.RedisURL, cfg.CallTimeout = proxy.URL, 2*time.Second
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally")
	prices := sk.Table[string, int64](y.Type, "prices")
	var absent atomic.Bool
	ended := make(chan struct{}, 1000)
	price := sk.DefineCommand(y.Type, "price", sk.Bare(func(turn *sk.Turn, _ *tallyState) error {
		prices.Put(turn, "needle", 7)
		return nil
	}))
	buy := sk.DefineCommand(y.Type, "buy", sk.Bare(func(turn *sk.Turn, s *tallyState) error {
		defer func() { ended <- struct{}{} }()
		cents, found := prices.Get(turn, "needle")
		absent.CompareAndSwap(false, !found)
		s.N += cents
		return nil
	}), sk.Retry{Attempts: 1})
	start(t, app)
	c := app.Cluster()
	if _, err := price.Call(within(t, patience), c, "a", sk.None{}); err != nil {
		t.Fatal(err)
	}

	stall := proxy.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(cmd redistest.Command) bool { return cmd.Contains("needle") }})
	bought, err := buy.Start(within(t, patience), c, "a", sk.None{})
	if err != nil {
		t.Fatal(err)
	}
	receive(t, ended)
	stall.Release()
	if _, err := bought.Wait(within(t, patience)); err != nil {
		t.Fatal(err)
	}
	if total, err := y.view.Get(within(t, patience), c, "a"); total != 7 || err != nil || absent.Load() {
		t.Errorf("the total is %d (%v), and the row was taken for absent: %t", total, err, absent.Load())
	}
}

func TestAReadOfRowsThatExpireIsNeverUnmodified(t *testing.T) {
	t.Parallel()
	app := sk.NewApp(newConfig(t))
	e := sk.Entity[string, tallyState]("tally")
	rows := sk.Table[int, sk.None](e, "rows")
	put := sk.DefineCommand(e, "put", sk.NoResult(func(turn *sk.Turn, _ *tallyState, expires time.Time) error {
		rows.PutUntil(turn, 1, sk.None{}, expires)
		return nil
	}))
	sk.DefineView(e, func(turn *sk.Turn, _ *tallyState) (int, error) { return rows.Len(turn), nil })
	app.Host(e)
	start(t, app)
	for n, step := range []struct {
		expires    time.Time
		unmodified bool
	}{
		{time.Time{}, true},
		{time.Now().Add(time.Hour), false},
		// A table knows only a time before which no row expires, and does not look again until then.
		{time.Time{}, false},
	} {
		if _, err := put.Call(t.Context(), app.Cluster(), "a", step.expires); err != nil {
			t.Fatal(err)
		}
		view := call.Request{Type: "tally", ID: "a", Kind: call.View, Method: call.ViewMethod}
		view.IfNoneMatch = call.Condition{raw(t, app.Cluster(), view).Version}
		reply := raw(t, app.Cluster(), view)
		if reply.Err != nil || reply.NotModified != step.unmodified || !reply.NotModified && string(reply.Body) != "1" {
			t.Errorf("after put %d, of a row that expires at %v: %+v", n, step.expires, reply)
		}
	}
}

func TestATypeWithTablesCannotBecomeLocal(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	sharded, local := sk.NewApp(cfg), sk.NewApp(cfg)
	sk.Table[int, int](hostTally(sharded, "tally").Type, "rows")
	start(t, sharded)()
	hostTally(local, "tally", sk.Local(), sk.Persistent())
	if err := local.Run(within(t, patience)); err == nil || !strings.Contains(err.Error(), "has tables or indexes") {
		t.Errorf("Run gave %v", err)
	}
}

func TestAHandlerWithTooManyReadsIsGivenUpOnADistantRedis(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	redis, cfg := newRedis(t)
	late, err := redistest.StartLate(t.Context(), redis.Addr)
	if err != nil {
		t.Fatal(err)
	}
	late.Set(30 * time.Millisecond)
	cfg.RedisURL, cfg.CallTimeout = late.URL, 2*time.Second
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally")
	rows := sk.Table[string, int](y.Type, "rows")
	put := sk.DefineCommand(y.Type, "put", sk.Bare(func(turn *sk.Turn, _ *tallyState) error {
		rows.Put(turn, "x", 1)
		return nil
	}))
	sum := sk.DefineCommand(y.Type, "sum", sk.Bare(func(turn *sk.Turn, _ *tallyState) error {
		for n := range 5000 {
			rows.Get(turn, strconv.Itoa(n))
		}
		return nil
	}), sk.Retry{Attempts: 1})
	start(t, app)
	if _, err := put.Call(within(t, patience), app.Cluster(), "a", sk.None{}); err != nil {
		t.Fatal(err)
	}
	summed, err := sum.Start(within(t, patience), app.Cluster(), "a", sk.None{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err = summed.Wait(within(t, patience)); err == nil || !strings.Contains(err.Error(), "not row by row") {
		t.Errorf("the message ended with %v", err)
	}
}
