package entity

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// These are the turns that only an operator asks for.

// fire runs the next tick of a timer now, under the id that it would have had at its time. So it happens once, and the tick
// after it keeps its own time. A failure leaves the timer as it was.
func (s *Shard) fire(e *entity, m *message) Change {
	if err := cmp.Or(s.refuse(e.id, growth), s.start(e, m)); err != nil {
		return failed(err)
	}
	if judged, ends := checkConditions(&m.env.Request, e.Version); ends {
		return judged
	}
	timer := e.meta.timers.Get(m.env.Target)
	if timer == nil {
		return failed(call.Errorf(call.CodeNotFound, "the entity has no timer %.80q; the timer may have run meanwhile, or nothing may be stored under this id", m.env.Target))
	}
	if m.method = s.typ.Methods[timer.Method]; m.method.Kind != call.Command {
		return failed(lacksMethod(timer.Method))
	}
	m.serve.LinkTo(timer.Trace)
	m.trial = call.Trial | uint32(s.rt.Seed())
	t := m.newTurn()
	t.Input, t.Stored, t.tick = timer.Input, true, timer
	t.before = &Effects{Timers: []timers.Change{timers.Ticked(timer, time.UnixMilli(max(m.began.UnixMilli(), timer.Due)))}}
	return s.run(e, timer.Method, m.method, t)
}

// repair replaces a state that this code may be unable to read. The new one has the state
// version Target, and is migrated like a stored one. It runs no hook.
func (s *Shard) repair(e *entity, m *message) Change {
	if judged, ends := checkConditions(&m.env.Request, e.Version); ends {
		return judged
	} else if e.Version == "" {
		return failed(errAbsent)
	} else if string(bytes.TrimSpace(m.env.Input)) == "null" {
		return failed(call.Errorf(call.CodeInvalidInput, "the state is null, which would load as an empty one; write that out if you mean it"))
	}
	version, _ := strconv.Atoi(m.env.Target) // zero is refused
	if version < 1 || version > s.typ.StateVersion {
		return failed(call.Errorf(call.CodeInvalidInput, "the state version is %d, and the entity's worker reads 1 to %d; give the one that the new state has", version, s.typ.StateVersion))
	}
	t := m.newTurn()
	t.stores = true
	state, _, refusal := s.invoke("the repair", func(t *Turn, _ []byte) (state, _ []byte, err error) {
		state = record.Compact(m.env.Input)
		if version < s.typ.StateVersion {
			t.hook = true
			state, err = s.typ.Migrate(t, version, state)
			t.hook = false
		}
		if err == nil && s.typ.Restate != nil {
			state, err = s.typ.Restate(state, e.State)
		}
		if _, shown := errors.AsType[*call.Error](err); err != nil && !shown {
			err = call.Errorf(call.CodeInvalidInput, "the entity's code could not load this state: %v", err)
		}
		return state, nil, err
	}, t, nil)
	if refusal = cmp.Or(refusal, s.checkState(state, e.State)); refusal != nil {
		return failed(refusal)
	}
	return Change{State: state, Entries: t.listing}
}
