package local

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// Beyond this many waiting turns and loads, or bytes of state, Admit refuses new turns.
	maxQueued      = 8192
	maxQueuedBytes = 64 << 20
	// A batch takes no more at these.
	batchOps   = 256
	batchBytes = 4 << 20
	// loadBudget is the most that a load returns before its size is known, and counted in its batch.
	loadBudget = 8 << 10

	pauseAfterFailure = 100 * time.Millisecond
	pauseWhileHeld    = 10 * time.Millisecond
)

var errReshaped = errors.New("the type has been given another shape since this worker started")

// journal settles a region's turns, in order for each entity. With no store
// that is all; with one, each turn is a compare-and-set on its entity's version.
type journal struct {
	store  storage.Shards
	redis  Condition
	prefix string
	log    *slog.Logger
	layout atomic.Pointer[layout]
	wake   chan struct{}
	// misses counts the batches in a row that ran out of time. Only run uses it.
	misses int

	mu      sync.Mutex
	queue   []step
	bytes   int
	stopped bool
}

// Condition is what a worker knows of how its Redis fares; commit.Committer says how.
type Condition interface {
	Patience(bytes, misses int) time.Duration
	Refusal(record.ShardKey) error
	Refused(record.ShardKey, error)
}

type layout struct {
	shards     int
	generation uint64
}

// step is a turn, which has a waiter, or a load.
type step struct {
	storage.LocalOp
	bytes  int
	waiter commit.Waiter
	loaded func(storage.Loaded)
	// misses is the journal's count after a load's last attempt. The small batches between its attempts reset that.
	misses int
}

func (j *journal) Admit() error { return j.admit(maxQueued, maxQueuedBytes) }

func (j *journal) AdmitSpare() error { return j.admit(maxQueued/4*5, maxQueuedBytes/4*5) }

func (j *journal) admit(steps, bytes int) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.stopped:
		return commit.ErrClosed
	case j.store != nil && j.layout.Load() == nil:
		return commit.ErrStalled
	case len(j.queue) >= steps || j.bytes >= bytes:
		return commit.ErrFull
	}
	return nil
}

func (j *journal) Refusal(id string) error {
	if l := j.layout.Load(); j.store != nil && l != nil {
		return j.redis.Refusal(j.shardOf(l, id))
	}
	return nil
}

func (j *journal) shardOf(l *layout, id string) record.ShardKey {
	return j.store.ShardKey(j.prefix, record.ShardOf(id, l.shards))
}

func (j *journal) Submit(p commit.Part, w commit.Waiter) bool {
	s := step{LocalOp: storage.LocalOp{ID: p.ID, Base: p.Base, Write: p.Write}, bytes: p.ReplyBytes, waiter: w}
	if p.Write != nil {
		s.bytes += len(p.Write.State)
	}
	return j.push(s)
}

func (j *journal) Load(id string, done func(storage.Loaded)) {
	j.push(step{LocalOp: storage.LocalOp{ID: id, Load: true, Budget: loadBudget}, loaded: done})
}

// Close does nothing: the region's stripes share the journal, which ends with run.
func (*journal) Close() {}

func (j *journal) push(s step) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped {
		return false
	}
	j.queue, j.bytes = append(j.queue, s), j.bytes+s.bytes
	select {
	case j.wake <- struct{}{}:
	default:
	}
	return true
}

func (j *journal) run(ctx context.Context) {
	for ctx.Err() == nil {
		if batch := j.take(); len(batch) > 0 {
			j.send(ctx, batch)
			continue
		}
		select {
		case <-ctx.Done():
		case <-j.wake:
		}
	}
	j.mu.Lock()
	left := j.queue
	j.queue, j.stopped = nil, true
	j.mu.Unlock()
	for _, s := range left {
		if s.Repeated {
			s.waiter.Settled(commit.Unknown)
		} else if s.waiter != nil {
			s.waiter.Settled(commit.Dropped)
		}
	}
}

// take returns the next steps. Those for Redis name no entity twice, so that a
// batch which the client repeats finds its own versions.
func (j *journal) take() (batch []step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.store == nil {
		batch, j.queue, j.bytes = j.queue, nil, 0
		return batch
	}
	var later []step
	seen, bytes := map[string]bool{}, 0
	for _, s := range j.queue {
		if seen[s.ID] || len(batch) >= batchOps || bytes >= batchBytes {
			later = append(later, s)
		} else {
			batch, bytes, seen[s.ID] = append(batch, s), bytes+s.bytes, true
		}
	}
	j.queue, j.bytes = later, j.bytes-bytes
	return batch
}

// putBack returns steps to the front of the queue, so that each entity's stay in order.
func (j *journal) putBack(steps []step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range steps {
		j.bytes += s.bytes
	}
	j.queue = append(steps, j.queue...)
}

// ask takes a batch to Redis, if the region has one.
func (j *journal) ask(ctx context.Context, batch []step) []storage.LocalResult {
	if j.store == nil {
		return make([]storage.LocalResult, len(batch))
	}
	l, ops, bytes := j.layout.Load(), make([]storage.LocalOp, len(batch)), 0
	for i, s := range batch {
		ops[i] = s.LocalOp
		ops[i].Shard, bytes = j.shardOf(l, s.ID), bytes+s.bytes+s.Budget
		j.misses = max(j.misses, s.misses)
	}
	deadline := time.Now().Add(j.redis.Patience(bytes, j.misses))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	results := j.store.Local(ctx, l.generation, ops)
	j.misses++
	if time.Now().Before(deadline) {
		j.misses = 0
	}
	for i, r := range results {
		if storage.IsRefusal(r.Err) {
			j.redis.Refused(ops[i].Shard, r.Err)
		}
	}
	return results
}

func (j *journal) send(ctx context.Context, batch []step) {
	results := j.ask(ctx, batch)
	var failure error
	var held []step
	for i, s := range batch {
		r := results[i]
		if r.Reshaped {
			failure, r.Loaded.Err = errReshaped, errReshaped
		} else if r.Err != nil && !storage.IsRefusal(r.Err) {
			failure = r.Err
		}
		switch {
		case s.Load && r.Err != nil:
			s.misses = j.misses
			j.push(s)
		case r.Loaded.Deferred:
			s.bytes, s.Budget = r.Loaded.Size, 0
			j.push(s)
		case s.Load:
			s.loaded(r.Loaded)
		case r.Err != nil:
			s.waiter.Settled(commit.Unknown)
		case r.Held:
			s.Repeated = r.Repeated
			held = append(held, s)
		case r.Reshaped:
			s.waiter.Settled(commit.Dropped)
		case r.Conflict:
			s.waiter.Settled(commit.Conflict)
		default:
			s.waiter.Settled(commit.Applied)
		}
	}
	if len(held) > 0 {
		j.putBack(held)
		pause.For(ctx, pauseWhileHeld)
	}
	if failure != nil && ctx.Err() == nil {
		j.log.Debug("a local region could not reach its data", "error", failure)
		pause.For(ctx, pauseAfterFailure)
	}
}
