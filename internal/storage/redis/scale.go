package redis

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed weigh.lua
	weighSource string
	//go:embed footprint.lua
	footprintSource string

	weighScript     = redis.NewScript(weighSource)
	footprintScript = redis.NewScript(footprintSource)
)

// Weigh takes the steps in one pipeline.
func (s *Store) Weigh(ctx context.Context, steps []storage.Weighing) ([]storage.Weighed, error) {
	calls := make([]scriptCall, len(steps))
	for i, step := range steps {
		calls[i] = scriptCall{[]string{string(step.Shard)}, []any{step.Cursor, step.Work, storage.WorkBytes}}
	}
	all := make([]storage.Weighed, len(steps))
	for i, cmd := range runAll(ctx, via(s).data, weighScript, calls) {
		values, err := cmd.Slice()
		r, w := reply{values, Explained(err)}, &all[i]
		w.Next, err = strconv.ParseUint(take[string](&r), 10, 64)
		w.Passed, w.Fields = scanned(w.Next), make([]storage.FieldSize, 0, len(values)/2)
		for r.more() {
			f := storage.FieldSize{Name: take[string](&r), Bytes: int(take[int64](&r))}
			if strings.HasPrefix(f.Name, record.MetaField("")) {
				f.Timers = int(take[int64](&r))
			}
			w.Fields = append(w.Fields, f)
		}
		if err = cmp.Or(r.err, err); err != nil {
			return nil, fmt.Errorf("weigh %s: %w", steps[i].Shard, err)
		}
	}
	return all, nil
}

// scanned is the share of a hash's buckets that a scan has behind it. Redis counts through
// them with the cursor's bits reversed, so this needs no HLEN, which the ACL may deny.
func scanned(cursor uint64) float64 {
	if cursor == 0 {
		return 1
	}
	return math.Ldexp(float64(bits.Reverse64(cursor)), -64)
}

// Footprints asks in one pipeline.
func (s *Store) Footprints(ctx context.Context, shards []record.ShardKey) ([]int64, error) {
	calls := make([]scriptCall, len(shards))
	for i, shard := range shards {
		calls[i] = scriptCall{[]string{string(shard)}, []any{storage.MaxFootprintFields}}
	}
	all := make([]int64, len(shards))
	for i, cmd := range runAll(ctx, via(s).data, footprintScript, calls) {
		var err error
		if all[i], err = cmd.Int64(); err != nil {
			return nil, fmt.Errorf("ask for the memory of %s: %w", shards[i], Explained(err))
		}
	}
	return all, nil
}

// Usage sums what the masters' INFO says. A sum of only some would mislead, so it then gives none.
func (s *Store) Usage(ctx context.Context) (used, limit int64) {
	var mu sync.Mutex
	limited := true
	add := func(ctx context.Context, server *redis.Client) error {
		info, err := server.InfoMap(ctx, "memory").Result()
		if err != nil {
			return err
		}
		bytes, err := strconv.ParseInt(info["Memory"]["used_memory"], 10, 64)
		most, _ := strconv.ParseInt(info["Memory"]["maxmemory"], 10, 64) // zero if it is hidden
		mu.Lock()
		defer mu.Unlock()
		used, limit, limited = used+bytes, limit+most, limited && most > 0
		return err
	}
	var err error
	if cluster, ok := via(s).data.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, add)
	} else {
		err = add(ctx, via(s).data.(*redis.Client))
	}
	if err != nil {
		return 0, 0
	} else if !limited {
		return used, 0
	}
	return used, limit
}
