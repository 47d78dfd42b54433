package entity

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxStopHooks is how many stop hooks are queued or running in one shard; further
// entities stay in the idle list until one returns.
const maxStopHooks = 256

// idleList holds the entities that wait for a message, least recently used first.
type idleList struct{ first, last *entity }

func (l *idleList) push(e *entity) {
	if e.prev = l.last; e.prev == nil {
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

// The functions below are called under the shard's lock.

func (s *Shard) count(entities, bytes int) {
	s.active, s.activeBytes = s.active+int64(entities), s.activeBytes+int64(bytes)
	s.rt.entities.Add(int64(entities))
	s.rt.bytes.Add(int64(bytes))
}

func (s *Shard) activate(e *entity) {
	if e.passive {
		e.passive = false
		s.count(1, len(e.State)+len(e.extra.stored))
	}
}

func (s *Shard) deactivate(e *entity) {
	if !e.passive {
		e.passive = true
		s.count(-1, -len(e.State)-len(e.extra.stored))
	}
}

func (s *Shard) setState(e *entity, to store.Entity) {
	if growth := len(to.State) - len(e.State); growth != 0 && !e.passive {
		s.count(0, growth)
	}
	e.Entity = to
}

func (s *Shard) setExtra(e *entity, to *extra) {
	if !e.passive {
		s.count(0, len(to.stored)-len(e.extra.stored))
	}
	e.extra = to
}

// rest takes an entity that has nothing to do.
func (s *Shard) rest(e *entity) {
	if e.passive {
		s.reap(e)
	} else if s.typ.Shape != store.Singleton || s.drained != nil {
		e.idleSince = s.rt.now()
		s.idle.push(e)
	}
	if s.sweeper == nil || s.drained != nil {
		s.sweep()
	}
	s.rt.checkCaps()
}

// sweep passivates the entities that are due, and sets a timer for the next, so
// that a shard with no idle entity costs nothing. It sets none while the stop
// hooks are at their limit: each of them ends in rest, which sweeps again.
func (s *Shard) sweep() {
	for e := s.idle.first; e != nil; e = s.idle.first {
		if wait := s.typ.MaxIdle - (s.rt.now() - e.idleSince); wait > 0 && s.drained == nil {
			s.sweeper = time.AfterFunc(wait, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.sweeper = nil
				s.sweep()
			})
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
	if e.started && s.typ.OnStop != nil && s.hooks >= maxStopHooks {
		return false
	}
	s.passivate(e)
	return true
}

// passivate ends the activation of an entity that is not running.
func (s *Shard) passivate(e *entity) {
	hooked := e.started && s.typ.OnStop != nil
	s.idle.remove(e)
	gone := s.untie(e)
	if len(e.mailbox) == 0 {
		s.deactivate(e)
	}
	e.started, e.retiring = false, false
	if !hooked {
		gone()
		s.stopped(e)
		return
	}
	s.hooks++
	e.busy = true
	go func() {
		s.runStopHook(e)
		gone()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hooks--
		if s.sweeper == nil {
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
	if s.typ.Shape == store.Local {
		s.setState(e, store.Entity{})
	}
	if e.busy {
		s.carryOn(e)
	} else {
		s.reap(e)
	}
}

// bond ties an entity to its parent.
type bond struct {
	parent *call.Parent
	cut    func() bool
}

// tie passivates an entity when its parent stops, in place of any earlier parent.
func (s *Shard) tie(e *entity, parent *call.Parent) {
	s.untie(e)()
	if s.bonds == nil {
		s.bonds = map[*entity]bond{}
	}
	s.bonds[e] = bond{parent, context.AfterFunc(parent.Life, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.bonds[e].parent != parent {
			return
		}
		if e.retiring = e.busy; !e.busy {
			s.passivate(e)
		}
	})}
}

// untie returns the way to tell the entity's parent, if any, that it is gone.
func (s *Shard) untie(e *entity) (gone func()) {
	b, tied := s.bonds[e]
	if !tied {
		return func() {}
	}
	b.cut()
	delete(s.bonds, e)
	return b.parent.Gone
}

// reap forgets a passivated entity once its turns are durable.
func (s *Shard) reap(e *entity) {
	if e.passive && !e.busy && e.unsettled == 0 && s.entities[e.id] == e {
		delete(s.entities, e.id)
		s.noteDrained()
	}
}
