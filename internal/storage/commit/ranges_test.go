package commit

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// nameCounter notes the most names that one batch has asked for.
type nameCounter struct {
	*memory.Store
	mu   sync.Mutex
	most int
}

func (c *nameCounter) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	names := 0
	for _, commit := range batch {
		for _, r := range commit.Ranges {
			names += r.Limit
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.most = max(c.most, names)
	return c.Store.Commit(ctx, batch)
}

func TestABatchOfScansIsBoundedByTheLongestKeys(t *testing.T) {
	store := &nameCounter{Store: memory.New().Connect()}
	c, shard := New(store, telemetry.Off(), slog.New(slog.DiscardHandler)), store.ShardKey("p", 0)
	j := c.Open(shard, store.Acquire(t.Context(), "w", []storage.Claim{{Shard: shard}})[0].Fence, func() {})
	var scans, running sync.WaitGroup
	for n := range 1000 {
		scans.Add(1)
		j.Range(storage.Range{Place: record.Order, Limit: 50 + n%2*462}, func(storage.Ranged) { scans.Done() })
	}
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() { c.Run(ctx) })
	scans.Wait()
	j.Close()
	cancel()
	running.Wait()
	if store.most*key.MaxBytes > 2*batchLimit.bytes {
		t.Errorf("one batch asked for %d names", store.most)
	}
}
