package entity

import (
	"container/heap"
	"context"
	"time"
)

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
	defer r.end()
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
		if since, ok := s.oldestIdle(); ok && !s.policy.volatile {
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

func (h byAge) Len() int { return len(h) }

func (h byAge) Less(i, j int) bool { return h[i].since < h[j].since }

func (h byAge) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h *byAge) Push(x any) { *h = append(*h, x.(aged)) }

func (h *byAge) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// oldestIdle returns since when the least recently used entity has been idle.
func (s *Shard) oldestIdle() (since time.Duration, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle.first == nil {
		return 0, false
	}
	return s.idle.first.idleSince, true
}

// evictOne passivates the least recently used entity, and returns what
// oldestIdle would next.
func (s *Shard) evictOne() (since time.Duration, more bool) {
	s.mu.Lock()
	done := s.passivateOldest()
	s.mu.Unlock()
	if !done {
		return 0, false
	}
	return s.oldestIdle()
}
