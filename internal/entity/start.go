package entity

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// start readies an activation for its first message: it migrates the state and
// runs the start hook. After a failure the next message tries again.
func (s *Shard) start(e *entity, m *message) *call.Error {
	if e.started {
		return nil
	}
	if e.Version == "" && e.State != nil {
		// It stayed resident with what its last activation's start hook gave it.
		s.mu.Lock()
		s.setState(e, record.Entity{})
		s.setMeta(e, noMeta)
		s.mu.Unlock()
	}
	if e.Version != "" && e.StateVersion < s.typ.StateVersion {
		if err := s.migrate(e, m); err != nil {
			return s.cannotStart(e, err)
		}
	}
	if s.typ.OnStart == nil {
		return s.keepStart(e, m, Change{})
	}
	t := m.newTurn()
	t.hook, t.stores = true, !s.carries(e)
	if s.policy.permanent {
		t.tenure, t.endTenure = context.WithCancel(s.ctx)
		s.endStart = t.endTenure
	}
	err := s.runStartHook(e, t)
	if err != nil && t.endTenure != nil {
		t.endTenure() // the next try will start its children anew
	}
	return s.cannotStart(e, err)
}

// cannotStart passes an error on, and notes one that keeps a stored entity from every message.
func (s *Shard) cannotStart(e *entity, err *call.Error) *call.Error {
	if err != nil && err.IsFailure() && (e.Version != "" || s.policy.permanent) {
		s.cannotLoad(e.id, err.Why())
	}
	return err
}

func (s *Shard) migrate(e *entity, m *message) *call.Error {
	from, t := e.StateVersion, m.newTurn()
	t.hook = true
	state, _, err := s.invoke("the state migration", func(_ *Turn, old []byte) ([]byte, []byte, error) {
		state, err := s.typ.Migrate(t, from, old)
		if err == nil && state == nil {
			// Handlers would take it for an absent entity, and write over it.
			err = errors.New("it returned no state")
		}
		return state, nil, err
	}, t, e.State)
	if err != nil {
		return err
	}
	// Redis keeps the old form until a turn changes something.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setState(e, record.Entity{Version: e.Version, StateVersion: s.typ.StateVersion, State: state})
	e.migrated = true
	return nil
}

func (s *Shard) runStartHook(e *entity, t *Turn) *call.Error {
	m := t.message
	state, _, err := s.invoke("the start hook", s.typ.OnStart, t, e.State)
	if err = cmp.Or(err, s.checkStarted(state, e.State)); err != nil {
		return err
	}
	change := Change{State: state, Effects: t.effects, Entries: t.listing}
	if change.Effects != nil && !s.carries(e) {
		change.Timers = e.meta.timers.Declared(change.Timers, m.began)
		err = s.checkTimers(e, change.Effects)
		// A delivery's start hook is part of what drains a backlog.
		if err == nil && m.env.Delivery.ID == "" {
			err = s.admitSends(change.Sends)
		}
		if err != nil {
			return err
		}
	}
	return s.keepStart(e, m, change)
}

// carries reports whether an entity holds its start hook's change for its first command,
// since a hook does not create it. A singleton may never get one, so it does not wait.
func (s *Shard) carries(e *entity) bool { return e.Version == "" && !s.policy.permanent }

func (s *Shard) keepStart(e *entity, m *message, change Change) *call.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.stage != running {
		return errOverran
	}
	if change.Effects != nil && s.carries(e) {
		s.setMeta(e, &meta{carried: change.Effects})
		change.Effects = nil
	}
	if err := s.keepHookChange(e, change); err != nil {
		return err
	}
	e.started = true
	return nil
}

// checkStarted lets a start hook add a little to a state that is over a lowered limit, as
// a new field does by itself. No command could otherwise reach that state to shrink it.
func (s *Shard) checkStarted(state, before []byte) *call.Error {
	if limit := s.rt.limits.StateBytes; len(before) > limit && len(state) <= 2*len(before) && !call.TooDeep(state) {
		return nil
	}
	return s.checkState(state, before)
}

// keepHookChange applies what a hook changed, unless Redis would refuse that. The caller holds the lock.
func (s *Shard) keepHookChange(e *entity, change Change) *call.Error {
	if e.Version != "" && bytes.Equal(change.State, e.State) {
		change.State = nil
	}
	switch {
	case change.State == nil && change.Effects == nil, s.entities[e.id] != e:
	case e.Version == "" && change.Effects == nil:
		s.setState(e, record.Entity{State: change.State})
	default:
		needs := hookDemand(e, &change)
		if needs == reading && s.refuse(e.id, upkeep) != nil {
			return nil // it could still tidy what is stored, which the next turn does too
		}
		if err := s.refuse(e.id, needs); err != nil {
			return err
		}
		s.commitAlone(e, change, needs)
	}
	return nil
}
