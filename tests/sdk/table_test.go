package sdk

import (
	"log/slog"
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

func TestTheSweepKeepsUpWithAWriter(t *testing.T) {
	t.Parallel()
	const calls, rowsEach = 50, 1000
	redis := redistest.Real(t)
	app := sk.NewApp(sk.Config{RedisURL: redis.URL, Shards: 1, Logger: slog.New(slog.DiscardHandler)})
	y := hostTally(app, "tally")
	rows := sk.Table[int, int](y.Type, "rows")
	replace := sk.DefineCommand(y.Type, "replace", sk.Bare(func(turn *sk.Turn, _ *tallyState) error {
		rows.Clear(turn)
		for n := range rowsEach {
			rows.Append(turn, n)
		}
		return nil
	}))
	start(t, app)
	for range calls {
		if _, err := replace.Call(within(t, patience), app.Cluster(), "a", sk.None{}); err != nil {
			t.Fatal(err)
		}
	}
	if stored := redis.MustDo("HLEN", "shardkeel:{tally:0}").(int64); stored < rowsEach || stored > calls*rowsEach/2 {
		t.Errorf("%d rows are stored, of which %d can be reached", stored, rowsEach)
	}
}
