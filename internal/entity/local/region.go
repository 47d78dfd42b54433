// Package local hosts local regions: entities that live on the worker that they
// are called on, with no lease and no owner.
package local

import (
	"context"
	"log/slog"
	"sync"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// stripes is how many locks a region's entities are spread over.
const stripes = 16

// Region is one local type's entities on this worker. It belongs to the
// process, and outlasts the worker's incarnations.
type Region struct {
	journal *journal
	shards  [stripes]*entity.Shard
}

// Open starts a region, whose calls are answered only while it is run.
func Open(t *entity.Type, rt *entity.Runtime, s storage.Shards, redis Condition, log *slog.Logger) *Region {
	r := &Region{journal: &journal{redis: redis, prefix: t.Prefix, log: log.With("type", t.Name), wake: make(chan struct{}, 1)}}
	if t.Shape == record.LocalPersistent {
		r.journal.store = s
	}
	for i := range r.shards {
		r.shards[i] = rt.Open(t, record.NewID(), r.journal)
	}
	return r
}

// Joined gives a persistent region what it needs to find its data.
func (r *Region) Joined(shards int, generation uint64) {
	r.journal.layout.Store(&layout{shards, generation})
}

// Stored lists the shards that hold a persistent region's data.
func (r *Region) Stored() (shards []record.ShardKey) {
	if j, l := r.journal, r.journal.layout.Load(); j.store != nil && l != nil {
		for n := range l.shards {
			shards = append(shards, j.store.ShardKey(j.prefix, n))
		}
	}
	return shards
}

// Serve takes a call for one of the region's entities. It does not block.
func (r *Region) Serve(env *call.Envelope, reply func(call.Reply)) {
	r.shards[record.ShardOf(env.ID, stripes)].Serve(env, reply)
}

// Run settles turns until ctx ends, and then drops the region's memory.
func (r *Region) Run(ctx context.Context) {
	r.journal.run(ctx)
	for _, s := range r.shards {
		s.Close()
	}
}

// Quiesce is entity.Shard.Quiesce for the whole region.
func (r *Region) Quiesce() (busy bool) {
	for _, s := range r.shards {
		busy = s.Quiesce() || busy
	}
	return busy
}

// Drain stops the region's entities in good order.
func (r *Region) Drain(ctx context.Context) {
	var draining sync.WaitGroup
	for _, s := range r.shards {
		draining.Go(func() { s.Drain(ctx) })
	}
	draining.Wait()
}
