package entity

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// meteredStore counts the bytes of the fields that commits read.
type meteredStore struct {
	storage.Store
	read atomic.Int64
}

func (m *meteredStore) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	results := m.Store.Commit(ctx, batch)
	for _, r := range results {
		for _, got := range r.Got {
			for _, value := range got.Values {
				m.read.Add(int64(len(value)))
			}
		}
	}
	return results
}

// withEvents reopens the rig's shard on a store that keeps events. The command "emit" emits its input.
func (r *rig) withEvents() *meteredStore {
	r.typ.Emits, r.typ.EventHistory = true, 1024
	delete(r.typ.Methods, call.ViewMethod)
	r.typ.Methods[call.EventsMethod] = Method{Kind: call.Watch}
	r.typ.Methods["emit"] = Method{Kind: call.Command, Run: func(t *Turn, _ []byte) ([]byte, []byte, error) {
		t.Emit("said", t.Input)
		return []byte("{}"), nil, nil
	}}
	store := &meteredStore{Store: memory.New().Connect()}
	key := store.ShardKey("log", 0)
	fence := store.Acquire(r.t.Context(), "", []storage.Claim{{Shard: key}})[0].Fence
	committer := commit.New(store, telemetry.Off(), slog.New(slog.DiscardHandler))
	go committer.Run(r.t.Context())
	r.shard.Close()
	r.shard = r.rt.Open(r.typ, fence.Token, committer.Open(key, fence, func() {}))
	return store
}

func (r *rig) watch(id, cursor string, wait bool) *pending {
	return r.send(id, call.EventsMethod, "", func(e *call.Envelope) { e.Cursor, e.Wait = cursor, wait })
}

func TestCatchingUpReadsEachEventOnce(t *testing.T) {
	const events, large = 40, 60 << 10
	for name, size := range map[string]func(n int) int{
		"large": func(int) int { return large },
		"mixed": func(n int) int { return n / 16 % 2 * large },
	} {
		run(t, func(r *rig) {
			store, emitted := r.withEvents(), 0
			for n := range events {
				data := fmt.Sprintf(`"%d %s"`, n, strings.Repeat("x", size(n)))
				r.send("a", "emit", data).gives("")
				emitted += len(data)
			}
			for feed, n := (call.Feed{Cursor: "0"}), 0; n < events; {
				body := r.watch("a", feed.Cursor, false).reply().Body
				if err := json.Unmarshal(body, &feed); err != nil || feed.Fresh || len(body) > storage.PageBytes+2*large {
					r.t.Fatalf("%s: after %d events came %d bytes: %.80s, %v", name, n, len(body), body, err)
				}
				for _, e := range feed.Events {
					if !strings.HasPrefix(string(e.Data), fmt.Sprintf(`"%d `, n)) {
						r.t.Fatalf("%s: event %d is %.20s", name, n, e.Data)
					}
					n++
				}
			}
			if read := int(store.read.Load()); read > emitted*11/10 {
				r.t.Errorf("%s: %d bytes were read for %d of events", name, read, emitted)
			}
		})
	}
}

func TestOneEntityLeavesRoomForTheWatchesOfOthers(t *testing.T) {
	run(t, func(r *rig) {
		r.withEvents()
		const room = 8
		r.rt.watches.Add(maxWatches - room)
		for range 2 { // an event gives the room back
			var feed call.Feed
			_ = json.Unmarshal(r.watch("a", "", false).reply().Body, &feed)
			for range room / 2 {
				r.watch("a", feed.Cursor, true).waits()
			}
			r.watch("a", feed.Cursor, true).is(errOwnWatches)
			r.watch("b", "0", true).waits()
			r.send("a", "emit", "1").gives("")
			pass(callTimeout)
		}
	})
}
