package entity

import (
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// While others wait for its dispatcher, an entity keeps its slot for at most
// this many turns, and starts none after this time.
const (
	quantumTurns = 16
	quantumTime  = time.Millisecond
)

// Run takes a busy entity's turns, until it has none or should let others run.
func (e *entity) Run(slot *dispatch.Slot) {
	s := e.shard
	began := s.rt.now()
	for turns := 0; ; turns++ {
		spent := turns > 0 && s.dispatcher.Contended() && (turns >= quantumTurns || s.rt.now()-began >= quantumTime)
		m := s.nextMessage(e, slot, turns == 0, spent)
		if m == nil {
			return
		}
		s.turn(e, m)
	}
}

// nextMessage takes the head of the mailbox, or else lets the entity rest or
// sends it to the back of the dispatcher's queue.
func (s *Shard) nextMessage(e *entity, slot *dispatch.Slot, first, spent bool) *message {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first && !e.queued {
		return nil // a drain did not wait for it
	}
	e.current, e.queued = nil, false
	if s.entities[e.id] != e {
		return nil
	}
	if e.retiring {
		s.passivate(e)
		return nil
	}
	if len(e.mailbox) == 0 || spent || slot.Spent() {
		s.carryOn(e)
		return nil
	}
	m := e.mailbox[0]
	e.mailbox[0], e.mailbox = nil, e.mailbox[1:]
	m.stage, m.slot, e.current = running, slot, m
	m.step.End(nil)
	m.step = telemetry.Span{}
	return m
}

// The functions below are called under the shard's lock.

// schedule makes a loaded entity busy, unless its dispatcher refuses.
func (s *Shard) schedule(e *entity) *call.Error {
	switch err := s.dispatcher.Submit(e); {
	case errors.Is(err, dispatch.ErrFull):
		return call.Errorf(call.CodeBusy, "too many calls are waiting for the dispatcher %q; slow down and try again", s.dispatcher.Name())
	case err != nil:
		return errMoved
	}
	s.idle.remove(e)
	e.busy, e.queued = true, true
	return nil
}

// carryOn takes a busy entity that is not running. Its mailbox was admitted, so
// the dispatcher's limit does not apply again.
func (s *Shard) carryOn(e *entity) {
	if e.queued = len(e.mailbox) > 0; e.queued {
		s.dispatcher.Resubmit(e)
		return
	}
	e.mailbox, e.busy = nil, false
	s.rest(e)
}
