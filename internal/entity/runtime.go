package entity

import (
	"container/heap"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A worker answers "busy" while it holds this many calls, or this much input,
// between their arrival and their reply.
const (
	maxCalls      = 1 << 16
	maxInputBytes = 256 << 20
)

// Limits are the worker's caps.
type Limits struct {
	// Beyond either of these the least recently used entities are passivated.
	Entities, Bytes int64
	// StateBytes is the largest state that a turn may write.
	StateBytes int

	// KeyTTL is how long a caller's idempotency key is kept.
	KeyTTL time.Duration
	// The handler of a timer or a send gets CallTimeout, and may fail Attempts
	// times, with pauses that begin at RetryInterval.
	CallTimeout, RetryInterval time.Duration
	Attempts                   int
	// Backlog caps a shard's due sends to one destination type.
	Backlog int
}

// Runtime holds what the shards of one worker share: the caps and their counts.
type Runtime struct {
	// Courier must be set before a shard with a Ledger is opened.
	Courier Courier
	// SteadyClock says that the wall clock is never set, as in a test.
	SteadyClock bool

	limits Limits
	tel    *telemetry.Telemetry
	log    *slog.Logger
	began  time.Time
	evict  chan struct{}

	load            call.Load
	entities, bytes atomic.Int64 // active: those being passivated do not count

	watches  atomic.Int64
	backlogs sync.Map // the bytes, as *atomic.Int64, by destination type

	advised sync.Map // the types whose misuse of Passivate has been logged

	mu     sync.Mutex
	shards map[*Shard]struct{}
}

// NewRuntime returns a Runtime, which keeps its caps only while it is run.
func NewRuntime(limits Limits, tel *telemetry.Telemetry, log *slog.Logger) *Runtime {
	return &Runtime{
		limits: limits, tel: tel, log: log, began: time.Now(),
		evict: make(chan struct{}, 1), shards: map[*Shard]struct{}{},
		load: call.Load{MaxCalls: maxCalls, MaxBytes: maxInputBytes},
	}
}

// now is a monotonic time that takes a third of the room of a time.Time.
func (r *Runtime) now() time.Duration { return time.Since(r.began) }

func (r *Runtime) openShards() []*Shard {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.shards))
}

// Stats sums the open shards by type.
func (r *Runtime) Stats() map[string]telemetry.RegionStats {
	stats := map[string]telemetry.RegionStats{}
	for _, s := range r.openShards() {
		sum := stats[s.typ.Name]
		s.mu.Lock()
		sum.Entities, sum.Bytes, sum.Shards = sum.Entities+s.active, sum.Bytes+s.activeBytes, sum.Shards+1
		sum.DeadLetters += s.deadLetters
		for destination, l := range s.outbox.lanes {
			if sum.Backlog == nil {
				sum.Backlog = map[string]int64{}
			}
			sum.Backlog[destination] += l.messages
		}
		s.mu.Unlock()
		stats[s.typ.Name] = sum
	}
	return stats
}

// over reports whether the counts pass the caps less a 1/margin part of them.
// A margin of 0 stands for the caps themselves.
func (r *Runtime) over(margin int64) bool {
	entities, bytes := r.limits.Entities, r.limits.Bytes
	if margin > 0 {
		entities, bytes = entities-entities/margin, bytes-bytes/margin
	}
	return r.entities.Load() > entities || r.bytes.Load() > bytes
}

func (r *Runtime) checkCaps() {
	if r.over(0) {
		select {
		case r.evict <- struct{}{}:
		default:
		}
	}
}

// Run passivates entities whenever a cap is passed, until ctx ends.
func (r *Runtime) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.evict:
			r.evictOldest()
		}
	}
}

// evictOldest merges the shards' idle lists. It goes a little below the caps,
// so that the cost of visiting every shard is shared by many entities.
func (r *Runtime) evictOldest() {
	const margin = 128
	var oldest byAge
	for _, s := range r.openShards() {
		// Evicting an entity that lives only in memory would lose its state.
		if since, ok := s.oldestIdle(); ok && s.typ.Shape != store.Local {
			oldest = append(oldest, aged{s, since})
		}
	}
	heap.Init(&oldest)
	for len(oldest) > 0 && r.over(margin) {
		var more bool
		if oldest[0].since, more = oldest[0].shard.evictOne(); more {
			heap.Fix(&oldest, 0)
		} else {
			heap.Pop(&oldest)
		}
	}
}

type aged struct {
	shard *Shard
	since time.Duration
}

type byAge []aged

func (h byAge) Len() int           { return len(h) }
func (h byAge) Less(i, j int) bool { return h[i].since < h[j].since }
func (h byAge) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byAge) Push(x any)        { *h = append(*h, x.(aged)) }

func (h *byAge) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
