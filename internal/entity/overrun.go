package entity

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// overrunGrace is how long after its time is up a handler is left behind.
	overrunGrace = 2 * time.Second
	// An entity waits for its handlers that were left behind once it has maxLeftBehind of them, or
	// maxSlotsLost that still hold their slots. So it cannot use up a dispatcher that others share.
	maxLeftBehind = 16
	maxSlotsLost  = 2
)

// overrun takes a message that is running at its deadline. A short deadline of
// its caller's does not make a handler count as hung. The caller holds the lock.
func (s *Shard) overrun(m *message) {
	s.rt.Log.WarnContext(m.serve.Into(s.ctx), "a handler has passed its deadline, so its changes will be discarded",
		"type", s.typ.Name, "id", m.env.ID, "method", m.env.Method)
	m.slot.Abandon()
	if time.Since(m.began) >= longTurn {
		s.overranAt = time.Now()
	}
	time.AfterFunc(max(time.Until(m.began.Add(m.allowance())), 0)+overrunGrace, func() { s.leaveBehind(m) })
}

// leaveBehind ends a turn without its handler, which can no longer change anything.
func (s *Shard) leaveBehind(m *message) {
	s.mu.Lock()
	e := m.entity
	stuck := e.current == m && s.entities[e.id] == e
	if stuck {
		s.leftBehind[e.id] = append(s.leftBehind[e.id], m.slot)
	}
	s.mu.Unlock()
	if !stuck {
		return
	}
	t := m.turn.Load()
	if t == nil || !t.end() {
		// No user code is running just now.
		s.freeSlot(e.id, m.slot)
		time.AfterFunc(overrunGrace, func() { s.leaveBehind(m) })
		return
	}
	s.rt.Log.ErrorContext(m.serve.Into(s.ctx), "a handler ignores its context and has not returned; its entity goes on without it",
		"type", s.typ.Name, "id", e.id, "method", t.Method())
	s.abort(t, m.tooSlow(t.Method()))
}

func (m *message) tooSlow(method string) *call.Error {
	limit := "SHARDKEEL_CALL_TIMEOUT"
	if own := m.ownTime; own > 0 {
		limit = "its time-out of " + own.String()
	}
	return call.Errorf(call.CodeHandlerFailed, "%s of %s did not finish within %s", method, m.shard.typ.Name, limit)
}

// abort ends the turn of user code that will not return to it. The turn goes the
// way of any failure, with no user code run again, and the entity goes on in another task.
func (s *Shard) abort(t *Turn, failure *call.Error) {
	e, m := t.entity, t.message
	_ = s.keepAsks(t, failure) // it asks for no pause
	if t.endTenure != nil {
		t.endTenure()
	}
	m.aborted = failure
	s.perform(e, m)
	s.mu.Lock()
	defer s.mu.Unlock()
	e.current, e.stalled = nil, true
	e.releaseTurn()
	s.resume(e)
}

// resume lets a stalled entity go on, or looks again later. The caller holds the lock.
func (s *Shard) resume(e *entity) {
	if !e.stalled || s.entities[e.id] != e {
		return
	}
	lost := 0
	for _, slot := range s.leftBehind[e.id] {
		if slot.Held() {
			lost++
		}
	}
	if lost < maxSlotsLost && len(s.leftBehind[e.id]) < maxLeftBehind {
		e.stalled = false
		s.betweenTurns(e)
	} else if len(s.leftBehind[e.id]) < maxLeftBehind {
		// The dispatcher may yet free one of those slots, and does not say so.
		time.AfterFunc(overrunGrace, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.resume(e)
		})
	}
}

// cameBack notes that a handler which was left behind has ended.
func (s *Shard) cameBack(t *Turn) { s.freeSlot(t.ID, t.slot) }

func (s *Shard) freeSlot(id string, slot *dispatch.Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leftBehind[id] = slices.DeleteFunc(s.leftBehind[id], func(other *dispatch.Slot) bool { return other == slot })
	if len(s.leftBehind[id]) == 0 {
		delete(s.leftBehind, id)
	}
	if e := s.entities[id]; e != nil {
		s.resume(e)
	}
}
