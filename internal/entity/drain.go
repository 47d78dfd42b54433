package entity

import (
	"context"
	"time"
)

// Quiesce refuses, from now on, the calls that no handler is waiting for, and
// reports whether any entity is still busy. It lets shards that have no next
// owner finish their calls to each other before any of them drains.
func (s *Shard) Quiesce() (busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quiet = true
	for _, e := range s.entities {
		if e.busy {
			return true
		}
	}
	return false
}

// Drain ends the shard in good order, and closes it. It refuses the calls that
// have not started, lets the running turns finish, runs the stop hooks, and
// waits for their commits. A turn that takes longer than the type's stop
// timeout is given up, and so is everything else when ctx ends.
func (s *Shard) Drain(ctx context.Context) {
	defer s.Close()
	if s.companion != nil {
		s.companion.Stop(ctx)
	}
	drained := make(chan struct{})
	var refused []*message
	s.mu.Lock()
	if s.drained == nil {
		close(s.draining)
	}
	s.drained = drained
	s.stopServing()
	refused = s.takeHeld()
	for _, e := range s.entities {
		refused = append(refused, e.takeMailbox()...)
		if !e.loaded || e.stalled {
			// Nobody wants its load now, and a closed journal never answers it. A stalled one may never go on.
			s.drop(e)
		} else if e.hold != nil && e.hold.suspended {
			s.hastenHold(e)
		} else if e.queued {
			// It has nothing to run now, and a slot may be long in coming.
			s.carryOn(e)
		} else if s.policy.permanent && !e.busy && !e.passive {
			s.idle.push(e)
		}
	}
	s.sweep()
	s.noteDrained()
	s.mu.Unlock()
	refuseAll(refused, errMoved)
	s.closeAttendance()

	defer time.AfterFunc(s.typ.StopTimeout, s.giveUpTurns).Stop()
	defer time.AfterFunc(drainPatience, s.leaveTransactions).Stop()
	select {
	case <-drained:
		s.flushSpent(ctx)
		if s.feed != nil {
			s.feed.Drain(ctx)
		}
	case <-s.ctx.Done():
	case <-ctx.Done():
		s.rt.Log.Warn("a shard did not drain in time; dropping what is left", "type", s.typ.Name)
	}
}

// giveUpTurns keeps a handler that never returns from pinning the shard.
func (s *Shard) giveUpTurns() {
	var refused []*message
	s.mu.Lock()
	s.gaveUp = true
	for _, e := range s.entities {
		if m := e.current; e.stalled {
			refused = append(refused, s.drop(e)...)
		} else if m != nil && m.stage != committing {
			s.rt.Log.Warn("a handler is holding up a hand-off; its turn is given up", "type", s.typ.Name, "id", e.id, "method", m.env.Method)
			refused = append(refused, s.drop(e)...)
		}
	}
	s.mu.Unlock()
	refuseAll(refused, errMoved)
}

// Close drops the shard's memory at once, and runs no hooks. That is safe at
// any moment, because no answer has left without passing the fence.
func (s *Shard) Close() {
	s.mu.Lock()
	s.stopServing()
	refused := s.takeHeld()
	for _, e := range s.entities {
		refused = append(refused, s.drop(e)...)
	}
	s.entities, s.idle = nil, idleList{}
	if s.timer != nil {
		s.timer.Stop()
	}
	s.mu.Unlock()

	s.cancel()
	if s.feed != nil {
		s.feed.Close()
	}
	s.journal.Close()
	refuseAll(refused, errMoved)
	s.closeAttendance()
	s.leaveTransactions()
	s.rt.mu.Lock()
	defer s.rt.mu.Unlock()
	delete(s.rt.shards, s)
}

// drop forgets an entity whatever it is doing, and returns the messages that
// the caller must refuse, outside the lock.
func (s *Shard) drop(e *entity) []*message {
	refused := e.takeMailbox()
	if m := e.current; m != nil && m.stage == running {
		m.stage = answered
		m.slot.Abandon()
		refused = append(refused, m)
	}
	if e.hold != nil {
		s.unhand(e) // the intent stays stored
	}
	e.releaseClaims()
	s.idle.remove(e)
	s.unlinkParent(e)()
	s.deactivate(e)
	delete(s.entities, e.id)
	s.noteDrained()
	return refused
}

func (e *entity) takeMailbox() []*message {
	taken := e.mailbox
	e.mailbox = nil
	for _, m := range taken {
		m.stage = answered
	}
	return taken
}

func (s *Shard) noteDrained() {
	if s.drained == nil || len(s.entities) > 0 || s.unsettled > 0 {
		return
	}
	select {
	case <-s.drained:
	default:
		close(s.drained)
	}
}
