package sdk

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestTypeMovesBetweenLocalAndShardedWithItsData(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	for round, options := range [][]sk.TypeOption{persistentLocal, persistentLocal, nil, persistentLocal, nil} {
		y, c, stop := runTally(t, cfg, options...)
		for i := range 12 {
			y.mustAdd(t, c, fmt.Sprint("id", i), 1, int64(round+1))
		}
		stop()
	}
}

func TestWorkerOfTheOtherShapeIsRefused(t *testing.T) {
	t.Parallel()
	for name, pair := range map[string][2][]sk.TypeOption{"local": {nil, persistentLocal}, "sharded": {persistentLocal, nil}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := newConfig(t)
			y, c, _ := runTally(t, cfg, pair[0]...)
			y.mustAdd(t, c, "a", 1, 1)
			for _, name := range []string{"tally", "renamed"} {
				app := sk.NewApp(cfg)
				hostTally(app, name, append([]sk.TypeOption{sk.Prefix("tally")}, pair[1]...)...)
				wantMention(t, app.Run(within(t, patience/6)), name, "sharded", "local")
			}
			y.mustAdd(t, c, "a", 1, 2)
		})
	}
}

func TestStaleLocalWriterGetsAConflict(t *testing.T) {
	t.Parallel()
	cfg, slow := newConfig(t), newGate()
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally", persistentLocal...)
	addSlowly := sk.Command[int64, int64](y.Type, "add_slowly")
	addSlowly.Handle(app, func(t *sk.Turn, s *tallyState, by int64) (int64, error) {
		slow.pass(t.Context())
		return addTo(t, s, by)
	})
	start(t, app)
	_, other, _ := runTally(t, cfg, persistentLocal...)

	// The id is absent in the first round, and stored in the second.
	for round := range int64(2) {
		late := inBackground(func() (int64, error) { return addSlowly.Call(t.Context(), app.Cluster(), "a", 100) })
		receive(t, slow.reached)
		y.mustAdd(t, other, "a", 1, round+1)
		slow.open <- struct{}{}
		wantError(t, receive(t, late), 409, "conflict")
		if n, err := y.view.Get(t.Context(), app.Cluster(), "a"); n != round+1 || err != nil {
			t.Fatalf("after the conflict: %d, %v", n, err)
		}
	}
}

func TestRacingLocalWritersLoseNoUpdate(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	var callers sync.WaitGroup
	var applied atomic.Int64
	var seen sync.Map
	y, a, _ := runTally(t, cfg, persistentLocal...)
	_, b, _ := runTally(t, cfg, persistentLocal...)
	for _, c := range []*sk.Cluster{a, a, a, b, b, b} {
		callers.Go(func() {
			for range 50 {
				n, err := y.add.Call(t.Context(), c, "a", 1)
				if e, ok := errors.AsType[*sk.Error](err); ok && e.Code == "conflict" && e.Outcome == sk.NotApplied {
					continue
				}
				if _, twice := seen.LoadOrStore(n, true); twice || err != nil {
					t.Errorf("got %d, %v; want a new total or a conflict", n, err)
					return
				}
				applied.Add(1)
			}
		})
	}
	callers.Wait()
	_, fresh, _ := runTally(t, cfg, persistentLocal...)
	y.mustAdd(t, fresh, "a", 0, applied.Load())
}

func TestLocalWriteWhoseAnswerIsLostIsNeverDenied(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	proxy := redis.Proxy()
	_, other, _ := runTally(t, cfg, persistentLocal...)
	cfg.RedisURL = proxy.URL
	y, c, _ := runTally(t, cfg, persistentLocal...)

	proxy.Inject(redistest.Rule{Match: stores(5), Action: redistest.DropReply, Times: 1})
	_, err := y.add.Call(t.Context(), c, "a", 5)
	wantCode(t, err, "outcome_unknown", sk.Unknown)
	y.mustAdd(t, c, "a", 0, 5)

	// Now another worker builds on the write before its sender gives up.
	held := proxy.Inject(redistest.Rule{Match: stores(7), Action: redistest.HoldReply, Times: 1})
	lost := inBackground(func() (int64, error) { return y.add.Call(t.Context(), c, "a", 2) })
	held.Wait()
	y.mustAdd(t, other, "a", 1, 8)
	proxy.Cut()
	held.Release()
	if e, ok := errors.AsType[*sk.Error](receive(t, lost)); ok && e.Outcome != sk.Unknown {
		t.Errorf("a write that was applied ended as %v", e)
	}
	y.mustAdd(t, other, "a", 0, 8)
}
