package entity

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// fillable is a store that says when it is full. The worker must then send it only what is forced.
type fillable struct {
	*memory.Store
	t    *testing.T
	full atomic.Bool
}

func (f *fillable) TryWrite(context.Context, record.ShardKey) error {
	if f.full.Load() {
		return storage.ErrNoMemory
	}
	return nil
}

func (f *fillable) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	if f.full.Load() && slices.ContainsFunc(batch, func(c storage.Commit) bool { return c.After() != c.Fence && !c.Forced }) {
		f.t.Error("a full store was sent a commit that it would refuse")
	}
	return f.Store.Commit(ctx, batch)
}

func TestOnAFullRedisADueTimerKeepsNoEntityFromExpiring(t *testing.T) {
	sending := func(bytes int) func(*Turn) {
		return func(t *Turn) {
			t.Send(&record.Message{To: record.Address{Type: "log", ID: "other"}, Method: "add", Input: []byte(`"` + strings.Repeat("a", bytes) + `"`)}, time.Hour)
		}
	}
	for name, tc := range map[string]struct {
		tick    func(*Turn)
		expires bool
	}{
		"a plain tick":             {func(*Turn) {}, true},
		"a small send":             {sending(8), true},
		"a send larger than it":    {sending(8 << 10), false},
		"a tick that lets it live": {func(t *Turn) { t.ExpireAt(time.Time{}) }, false},
		"a tick that comes again":  {func(t *Turn) { t.SetTimer(record.Timer{Name: "again", Method: "add", Due: 1}) }, false},
		"a tick that fails":        {func(t *Turn) { t.Fail(errors.New("its own call was refused")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				var ticks atomic.Int64
				r.typ.TTL = time.Minute
				r.typ.Methods["begin"] = Method{Kind: call.Command, Run: func(t *Turn, _ []byte) (_, _ []byte, _ error) {
					t.SetTimer(record.Timer{Name: "beat", Method: "tick", Due: t.Now().Add(time.Second).UnixMilli(), Every: time.Second})
					return []byte(strings.Repeat("a", 4<<10)), nil, nil
				}}
				r.typ.Methods["tick"] = Method{Kind: call.Command, Run: func(t *Turn, state []byte) (_, _ []byte, _ error) {
					ticks.Add(1)
					tc.tick(t)
					return slices.Concat(state, []byte("t")), nil, nil
				}}
				store := &fillable{Store: memory.New().Connect(), t: r.t}
				committer := commit.New(store, telemetry.Off(), slog.New(slog.DiscardHandler))
				go committer.Run(r.t.Context())
				key := store.ShardKey("log", 0)
				fence := store.Acquire(r.t.Context(), "w", []storage.Claim{{Shard: key, Epoch: 1}})[0].Fence
				journal := committer.Open(key, fence, func() {})
				r.shard = r.rt.Open(r.typ, fence.Token, journal)
				r.send("a", "begin", "").gives("")

				store.full.Store(true)
				committer.Refused(key, storage.ErrNoMemory)
				pass(r.typ.TTL - time.Second)
				if ticks.Load() > 0 {
					r.t.Error("a timer ran before the expiry")
				}
				pass(2 * longestTickPause)
				var stored storage.Loaded
				journal.Load("a", func(l storage.Loaded) { stored = l })
				pass(0)
				switch {
				case tc.expires && (stored.Version != "" || ticks.Load() != 1):
					r.t.Errorf("%d bytes are still stored, after %d ticks", len(stored.State), ticks.Load())
				case !tc.expires && (len(stored.State) != 4<<10 || r.rt.Stats()["log"].DeadLetters > 0):
					r.t.Errorf("the timer has not waited: %d bytes are stored", len(stored.State))
				}
			})
		})
	}
}
