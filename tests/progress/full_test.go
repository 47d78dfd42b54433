package progress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/link/memnet"
)

// fullStore refuses growth while it is full, and counts what happens meanwhile.
type fullStore struct {
	*memory.Store
	full                  atomic.Bool
	refusals, removedKeys atomic.Int64
}

func (s *fullStore) TryWrite(context.Context, record.ShardKey) error {
	if s.full.Load() {
		return storage.ErrNoMemory
	}
	return nil
}

func (s *fullStore) Commit(ctx context.Context, batch []storage.Commit) (results []storage.Result) {
	for _, c := range batch {
		if s.full.Load() && !c.Forced && c.After() != c.Fence {
			s.refusals.Add(1)
			results = append(results, storage.Result{Err: storage.ErrNoMemory})
			continue
		}
		for _, op := range c.Ops {
			if op.Place == record.Fields && op.Remove && op.Name[0] == record.KindKey {
				s.removedKeys.Add(1)
			}
		}
		results = append(results, s.Store.Commit(ctx, []storage.Commit{c})...)
	}
	return results
}

func (s *fullStore) Local(ctx context.Context, generation uint64, ops []storage.LocalOp) (results []storage.LocalResult) {
	for _, op := range ops {
		if s.full.Load() && op.Write != nil && op.Write.Version != "" {
			results = append(results, storage.LocalResult{Err: storage.ErrNoMemory})
		} else {
			results = append(results, s.Store.Local(ctx, generation, []storage.LocalOp{op})...)
		}
	}
	return results
}

type onStore struct {
	sk.Config
	worker.Assembly
}

// appOn returns an app whose one shard is in store. A window of zero is the usual one.
func appOn(store storage.Store, settings sk.Config, window int) *sk.App {
	settings.Logger, settings.Shards, settings.HeartbeatInterval = slog.New(slog.DiscardHandler), 1, time.Second
	return sk.NewApp(onStore{settings, worker.Assembly{Env: config.Env{}, Worker: func(_ context.Context, spec worker.Spec) (*worker.Worker, error) {
		spec.Window = cmp.Or(window, spec.Window)
		return worker.New(spec, worker.Deps{Storage: store, Network: new(memnet.Net).At("worker"), Cadence: worker.UsualCadence(), FakeClock: true})
	}}})
}

type meterState struct{ Starts, Ticks int }

type noteID string

func TestAFullStoreHoldsUpOnlyWhatWouldGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &fullStore{Store: memory.New().Connect()}
		const window = 16 // a scan finds two names
		app := appOn(store, sk.Config{IdempotencyTTL: time.Minute, EntityMaxIdle: time.Second}, window)
		meter, note := sk.Entity[string, meterState]("meter"), sk.Entity[noteID, string]("note", sk.Local(), sk.Persistent())
		open, tick, view := sk.Command[sk.None, sk.None](meter, "open"), sk.Command[sk.None, sk.None](meter, "tick"), sk.View[meterState](meter)
		write, read := sk.Command[string, sk.None](note, "write"), sk.View[string](note)
		var runs atomic.Int64
		meter.OnStart(app, func(_ *sk.Turn, m *meterState) error { m.Starts++; return nil })
		open.Handle(app, func(t *sk.Turn, _ *meterState, in sk.None) (sk.None, error) {
			runs.Add(1)
			tick.SetTimer(t, "once", sk.After(10*time.Second), in)
			return in, nil
		})
		tick.Handle(app, func(_ *sk.Turn, m *meterState, in sk.None) (sk.None, error) { runs.Add(1); m.Ticks++; return in, nil })
		view.Handle(app, func(_ *sk.Turn, m *meterState) (meterState, error) { return *m, nil })
		write.Handle(app, func(_ *sk.Turn, s *string, in string) (sk.None, error) { *s = in; return sk.None{}, nil })
		read.Handle(app, func(_ *sk.Turn, s *string) (string, error) { return *s, nil })

		const meters = 40
		c := app.Cluster()
		app.Go(sk.Dispatcher{}, func(ctx context.Context) error {
			must := func(_ any, err error) {
				t.Helper()
				if err != nil {
					t.Error(err)
				}
			}
			refused := func(_ any, err error) {
				t.Helper()
				if err == nil || !strings.Contains(err.Error(), "Redis is full") {
					t.Errorf("got %v, want a refusal that names the cause", err)
				}
			}
			for id := range meters {
				must(open.Call(ctx, c, fmt.Sprint(id), sk.None{}, sk.IdempotencyKey("first")))
			}
			must(write.Call(ctx, c, "n", "kept"))

			store.full.Store(true)
			refused(open.Call(ctx, c, "first", sk.None{}))
			ran := runs.Load()
			refused(open.Call(ctx, c, "second", sk.None{}))
			refused(write.Call(ctx, c, "n", "lost"))
			time.Sleep(3 * time.Minute)
			if got := store.removedKeys.Load(); got != meters {
				t.Errorf("%d of %d keys have been removed, behind the timers that are due", got, meters)
			}
			if m, err := view.Get(ctx, c, "0"); err != nil || m.Ticks != 0 || m.Starts < 2 {
				t.Errorf("an entity whose start hook writes is read as %+v, %v", m, err)
			}
			if text, err := read.Get(ctx, c, "n"); text != "kept" {
				t.Errorf("a local entity is read as %q, %v", text, err)
			}
			if runs.Load() != ran || store.refusals.Load() != 1 {
				t.Errorf("%d handlers have run in vain, and %d commits were refused", runs.Load()-ran, store.refusals.Load())
			}

			store.full.Store(false)
			time.Sleep(time.Minute)
			for id := range meters {
				if m, err := view.Get(ctx, c, fmt.Sprint(id)); m.Ticks != 1 {
					t.Errorf("afterwards meter %d is %+v, %v", id, m, err)
				}
			}
			return errOver
		})
		if err := app.Run(t.Context()); !errors.Is(err, errOver) {
			t.Fatal(err)
		}
	})
}

var errOver = errors.New("the test is over")
