package commit

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// oneStuck fails the commits of one shard, as Redis does while its slot is half moved.
type oneStuck struct {
	*memory.Store
	stuck record.ShardKey
}

func (s oneStuck) Commit(ctx context.Context, batch []storage.Commit) (results []storage.Result) {
	for i, c := range batch {
		if c.Shard == s.stuck {
			results = append(results, failed)
		} else {
			results = append(results, s.Store.Commit(ctx, batch[i:i+1])...)
		}
	}
	return results
}

func TestTheScansOfAStuckShardDoNotHoldUpAnothers(t *testing.T) {
	for _, stuck := range []struct{ reads, limit int }{{16, 512}, {1, 8192}} {
		t.Run(fmt.Sprint(stuck.reads, " of ", stuck.limit), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inner := memory.New().Connect()
				store := oneStuck{inner, inner.ShardKey("p", 0)}
				c := New(store, telemetry.Off(), slog.New(slog.DiscardHandler))
				go c.Run(t.Context())
				open := func(n int) *Journal {
					shard := store.ShardKey("p", n)
					j := c.Open(shard, store.Acquire(t.Context(), "w", []storage.Claim{{Shard: shard}})[0].Fence, func() {})
					t.Cleanup(j.Close)
					return j
				}
				a, b := open(0), open(1)
				for range stuck.reads {
					a.Range(storage.Range{Place: record.Order, Limit: stuck.limit}, func(storage.Ranged) {})
				}
				synctest.Wait()
				for _, limit := range []int{50, 300} {
					answered := make(chan struct{})
					b.Range(storage.Range{Place: record.Order, Limit: limit}, func(storage.Ranged) { close(answered) })
					select {
					case <-answered:
					case <-time.After(time.Minute):
						t.Errorf("a sound shard's scan of %d rows has no answer after a minute", limit)
					}
				}
			})
		})
	}
}
