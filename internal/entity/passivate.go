package entity

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxStopHooks is how many stop hooks are queued or running in one shard; further
// entities stay in the idle list until one returns.
const maxStopHooks = 256

// idleList holds the entities that wait for a message, least recently used first.
type idleList struct{ first, last *entity }

func (l *idleList) push(e *entity) {
	e.prev = l.last
	if e.prev == nil {
		l.first = e
	} else {
		e.prev.next = e
	}
	l.last = e
}

// remove does nothing to an entity that is not in the list.
func (l *idleList) remove(e *entity) {
	if e.prev == nil && l.first != e {
		return
	}
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
}

// The functions below are called under the shard's lock.

func (s *Shard) count(entities, bytes int) {
	s.active, s.activeBytes = s.active+int64(entities), s.activeBytes+int64(bytes)
	s.rt.entities.Add(int64(entities))
	s.rt.bytes.Add(int64(bytes))
}

func (s *Shard) activate(e *entity) {
	if e.passive {
		e.passive = false
		s.count(1, len(e.State)+e.meta.bytes)
	}
}

func (s *Shard) deactivate(e *entity) {
	if !e.passive {
		e.passive = true
		s.count(-1, -len(e.State)-e.meta.bytes)
	}
}

func (s *Shard) setState(e *entity, to record.Entity) {
	if growth := len(to.State) - len(e.State); growth != 0 && !e.passive {
		s.count(0, growth)
	}
	e.Entity = to
}

// rest takes an entity that has nothing to do.
func (s *Shard) rest(e *entity) {
	if e.passive {
		s.reap(e)
	} else if !s.policy.permanent || s.drained != nil {
		e.idleSince = s.rt.now()
		s.idle.push(e)
	}
	if s.sweepAt.IsZero() || s.drained != nil {
		s.sweep()
	}
	s.rt.checkCaps()
}

// sweep passivates the entities that are due, and has the shard's timer come back for the
// next, so that a shard with no idle entity costs nothing. It sets no time while the
// stop hooks are at their limit: each of them ends in rest, which sweeps again.
func (s *Shard) sweep() {
	s.sweepAt = time.Time{}
	for e := s.idle.first; e != nil; e = s.idle.first {
		if wait := s.typ.MaxIdle - (s.rt.now() - e.idleSince); wait > 0 && s.drained == nil {
			s.sweepAt = time.Now().Add(wait)
			s.arm()
			return
		}
		if !s.passivateOldest() {
			return
		}
	}
}

// passivateOldest returns false if there is no idle entity, or no room for its stop hook.
func (s *Shard) passivateOldest() bool {
	e := s.idle.first
	if e == nil {
		return false
	}
	if e.started && s.typ.OnStop != nil && s.stopHooks >= maxStopHooks {
		return false
	}
	s.passivate(e)
	return true
}

// passivate ends the activation of an entity that is not running.
func (s *Shard) passivate(e *entity) {
	hooked := e.started && s.typ.OnStop != nil
	s.idle.remove(e)
	gone := s.unlinkParent(e)
	if len(e.mailbox) == 0 {
		s.deactivate(e)
	}
	e.started, e.retiring = false, false
	if !hooked {
		gone()
		s.stopped(e)
		return
	}
	s.stopHooks++
	e.busy = true
	go func() {
		s.runStopHook(e)
		gone()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stopHooks--
		if s.sweepAt.IsZero() {
			s.sweep()
		}
		if s.entities[e.id] == e {
			s.stopped(e)
		}
	}()
}

// stopped follows the stop hook. A message that came meanwhile starts the
// entity again, so none is lost to the race.
func (s *Shard) stopped(e *entity) {
	if s.policy.volatile {
		s.setState(e, record.Entity{})
	}
	if e.busy {
		s.carryOn(e)
	} else {
		s.reap(e)
	}
}

// reap forgets a passivated entity once its turns are durable.
func (s *Shard) reap(e *entity) {
	if e.passive && !e.busy && e.unsettled == 0 && s.entities[e.id] == e {
		delete(s.entities, e.id)
		s.noteDrained()
	}
}

// parentLink ties a child to the entity that started it.
type parentLink struct {
	parent *call.Parent
	cut    func() bool
}

// linkParent passivates an entity when its parent stops, in place of any earlier parent.
func (s *Shard) linkParent(e *entity, parent *call.Parent) {
	s.unlinkParent(e)()
	s.parents[e] = parentLink{parent, context.AfterFunc(parent.Life, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.parents[e].parent != parent {
			return
		}
		e.retiring = e.busy
		if !e.busy {
			s.passivate(e)
		}
	})}
}

// unlinkParent returns the way to tell the entity's parent, if any, that it is gone.
func (s *Shard) unlinkParent(e *entity) (gone func()) {
	link, linked := s.parents[e]
	if !linked {
		return func() {}
	}
	link.cut()
	delete(s.parents, e)
	return link.parent.Gone
}
