package entity

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// While a type is paused, its shards do not look for what is due in their schedules, and no outbox sends for it or to it.
// Nothing is written for that, so all goes on in its order once the type is resumed.

// expiryGrace is how long after a pause an entity is not removed by its own wake, so that the sends which have waited for it come first.
const expiryGrace = time.Minute

var (
	errPaused          = call.Errorf(call.CodeUnavailable, "an operator has paused the type")
	errExpiringInPause = call.Errorf(call.CodeUnavailable, "the entity has expired, and a timer that was due before that must run first, but its type is paused; resume that, or fire the timer")
)

// Paused reports whether the shard's type is.
func (s *Shard) Paused() bool { return s.paused.Load() }

// FollowPauses has the shards obey what Deps.Paused says now.
func (r *Runtime) FollowPauses() {
	if !r.somePaused.Swap(false) && len(r.Paused()) == 0 {
		return
	}
	for _, s := range r.openShards() {
		s.followPauses()
	}
}

func (s *Shard) followPauses() {
	if s.ledger == nil {
		return
	}
	s.mu.Lock()
	was := s.Paused()
	if s.readPauses() {
		s.stepOutbox(outbox.Paused{Sender: s.Paused(), Types: s.ledger.paused})
	}
	s.mu.Unlock()
	if was && !s.Paused() && s.companion != nil {
		s.companion.Start()
	}
}

// readPauses reports whether they have changed. The caller holds the lock.
func (s *Shard) readPauses() bool {
	types := s.rt.Paused()
	if len(types) > 0 {
		// A FollowPauses that has missed this has come before the second reading.
		s.rt.somePaused.Store(true)
		types = s.rt.Paused()
	}
	changed := !slices.Equal(types, s.ledger.paused)
	s.ledger.paused = types
	if paused := slices.Contains(types, s.typ.Name); s.paused.Swap(paused) && !paused {
		s.graceUntil.Store(time.Now().Add(expiryGrace).UnixMilli())
	}
	return changed
}

// spares reports whether an entity whose time is up takes a message as if it were not. After a
// pause it takes the sends that were made in time, since those would have kept it alive.
func (s *Shard) spares(e *entity, m *message) bool {
	id := m.env.Delivery.ID
	return id != "" && m.began.UnixMilli() < s.graceUntil.Load() && record.MadeAt(id) < e.meta.Expires
}

// isPaused reports whether a message that has its place must wait all the same. The outbox does not know the steps of a transaction.
func (s *Shard) isPaused(m *record.Message) bool {
	s.mu.Lock()
	types := s.ledger.paused
	s.mu.Unlock()
	if len(types) == 0 {
		return false
	}
	return s.Paused() || !m.To.Service && slices.Contains(types, m.To.Type) ||
		slices.ContainsFunc(m.Steps(), func(step call.Step) bool { return slices.Contains(types, step.Name()) })
}
