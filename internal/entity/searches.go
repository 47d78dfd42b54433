package entity

import (
	"context"
	"sync"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// searches looks through every shard of the cluster, for a worker's erasers. One search runs at a
// time, and the next serves all that have asked meanwhile, so many erasures cost little more than one.
type searches struct {
	rt   *Runtime
	look func(*storage.InboundSearch, context.Context) error

	mu      sync.Mutex
	next    *search
	running bool
}

type search struct {
	storage.InboundSearch
	// err is set before ended is closed.
	ended chan struct{}
	err   error
}

// find returns what a search that begins after this call has found for an entity.
func (q *searches) find(ctx context.Context, entity call.Member, until int64) ([]storage.Inbound, error) {
	q.mu.Lock()
	if q.next == nil {
		q.next = &search{ended: make(chan struct{})}
		q.next.InboundSearch = storage.InboundSearch{Store: q.rt.Store, Until: map[call.Member]int64{}, Found: map[call.Member][]storage.Inbound{}}
	}
	s := q.next
	s.Until[entity] = until
	if !q.running {
		q.running = true
		go q.run()
	}
	q.mu.Unlock()
	select {
	case <-s.ended:
		return s.Found[entity], s.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *searches) run() {
	for {
		q.mu.Lock()
		s := q.next
		q.next, q.running = nil, s != nil
		q.mu.Unlock()
		if s == nil {
			return
		}
		// This worker's view may be too old to have the type of some sender.
		if s.View, s.err = q.rt.Store.Snapshot(q.rt.life); s.err == nil {
			s.err = q.look(&s.InboundSearch, q.rt.life)
		}
		if s.err != nil && q.rt.life.Err() == nil {
			q.rt.Log.Warn("an erasure could not read Redis", "error", s.err)
			s.err = errStalled // callers may see this, and the cause can name an address
		}
		close(s.ended)
	}
}
