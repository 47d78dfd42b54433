package entity

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/dispatch"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// effect is what a turn decided. A handler works on a decoded copy of the
// state, so leaving an effect unapplied is all that a rollback takes.
type effect struct {
	reply     call.Reply
	state     []byte // the new state, or nil for no change
	delete    bool
	passivate bool
}

func failed(err *call.Error) effect { return effect{reply: call.Reply{Err: err}} }

// turn runs one message. Every answer that it decides on, a refusal by the
// handler included, goes through the journal, since each depends on the state.
func (s *Shard) turn(e *entity, m *message) {
	now := time.Now()
	s.rt.tel.MailboxWait(s.typ.Name, now.Sub(s.rt.began)-m.arrived)
	if !now.Before(m.env.Deadline) {
		s.giveUp(m, errNotStarted)
		return
	}
	if err := refusal(s.journal.Admit()); err != nil {
		s.giveUp(m, err)
		return
	}

	span := s.startStep(m, "handler")
	fx := s.decide(e, m, span)
	span.End(fx.reply.Err)
	if !time.Now().Before(m.env.Deadline) {
		s.giveUp(m, errOverran)
	} else if !s.submit(e, m, fx) {
		s.giveUp(m, errMoved)
	}
}

// giveUp answers a running message, unless somebody else has.
func (s *Shard) giveUp(m *message, err *call.Error) {
	s.mu.Lock()
	mine := m.stage == running
	m.stage = answered
	s.mu.Unlock()
	if mine {
		m.answer(call.Reply{Err: err})
	}
}

// submit applies an effect in memory and hands it to the journal. The entity
// goes straight on; only the reply waits.
func (s *Shard) submit(e *entity, m *message, fx effect) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.stage != running || m.unsound {
		return false
	}
	m.base = e.Version
	var write *store.Write
	switch {
	case fx.state != nil:
		write = s.write(e, fx.state)
	case fx.delete:
		if e.Version != "" {
			write = &store.Write{ID: e.id}
		}
		s.setState(e, store.Entity{})
	}
	m.result, m.wrote = fx.reply, write != nil
	if m.result.Err == nil {
		m.result.Version = e.Version
	}
	m.step = s.startStep(m, "commit")
	// A journal that refuses is closed, and its shard's memory is about to go.
	if !s.journal.Submit(write, len(m.result.Body), m) {
		return false
	}
	m.stage, e.retiring = committing, e.retiring || fx.passivate
	if m.env.Parent != nil && m.result.Err == nil {
		s.tie(e, m.env.Parent)
	}
	e.unsettled++
	s.unsettled++
	return true
}

// write gives the entity a new state under a new version. The caller holds the
// lock, and hands the write to the journal before it lets go.
func (s *Shard) write(e *entity, state []byte) *store.Write {
	s.turns++
	var buf [32]byte
	version := strconv.AppendUint(append(append(buf[:0], s.token...), '.'), s.turns, 36)
	s.setState(e, store.Entity{Version: string(version), StateVersion: s.typ.StateVersion, State: state})
	return &store.Write{ID: e.id, Entity: e.Entity}
}

// decide runs the conditions and the handler.
func (s *Shard) decide(e *entity, m *message, span telemetry.Span) effect {
	env := m.env
	if e.StateVersion > s.typ.StateVersion {
		return failed(call.Errorf(call.CodeUnavailable,
			"the entity is stored in state version %d, and its worker reads only up to %d; deploy the newer code", e.StateVersion, s.typ.StateVersion))
	}
	// A delete needs no state, so it works even where starting fails.
	if !e.started && env.Kind != call.Delete {
		if err := s.start(e, m, span); err != nil {
			return failed(err)
		}
	}
	if fx, ends := checkConditions(&env.Request, e.Version); ends {
		return fx
	}
	if env.Kind == call.Delete || env.Kind == call.Start {
		return effect{delete: env.Kind == call.Delete}
	}

	t := s.newTurn(e, m.slot, env.Deadline, span)
	t.Input, t.FromURL, t.message = env.Input, env.FromURL, m
	state, result, err := s.invoke(env.Method, m.method.Run, t, e.State)
	if err == nil && len(result) > call.MaxPayloadBytes {
		err = call.Errorf(call.CodeTooLarge, "the result has %d bytes, and the limit is %d; ask for less", len(result), call.MaxPayloadBytes)
	}
	if env.Kind != call.Command || e.Version != "" && bytes.Equal(state, e.State) {
		state = nil
	}
	if err == nil {
		err = s.checkSize(state)
	}
	if err != nil {
		return failed(err)
	}
	return effect{reply: call.Reply{Body: result}, state: state, passivate: t.passivate.Load()}
}

// checkConditions evaluates a request's preconditions in the order of RFC 9110.
func checkConditions(r *call.Request, version string) (fx effect, ends bool) {
	switch {
	case r.Kind == call.View && version == "":
		return failed(call.Errorf(call.CodeNotFound, "nothing is stored here yet; a command creates it")), true
	case len(r.IfMatch) > 0 && !r.IfMatch.Matches(version):
		return failed(call.Errorf(call.CodePreconditionFailed, "If-Match does not name the entity's current version; read it again for its ETag")), true
	case r.Kind == call.Query || !r.IfNoneMatch.Matches(version):
		return effect{}, false
	case r.Kind == call.View:
		return effect{reply: call.Reply{NotModified: true}}, true
	}
	return failed(call.Errorf(call.CodePreconditionFailed, "If-None-Match matches the stored entity; leave the header out to change it anyway")), true
}

func (s *Shard) checkSize(state []byte) *call.Error {
	if limit := s.rt.limits.StateBytes; len(state) > limit {
		return call.Errorf(call.CodeTooLarge, "the entity's state would have %d bytes, and the limit is %d; store less under one id", len(state), limit)
	}
	return nil
}

func (s *Shard) newTurn(e *entity, slot *dispatch.Slot, deadline time.Time, span telemetry.Span) *Turn {
	return &Turn{ID: e.id, entity: e, tenure: s.ctx, deadline: deadline, span: span, slot: slot}
}

// invoke runs user code, and keeps its errors and panics from the caller.
func (s *Shard) invoke(name string, h Handler, t *Turn, state []byte) (newState, result []byte, failure *call.Error) {
	fail := func(cause error, attrs ...any) {
		s.rt.log.ErrorContext(t.span.Into(s.ctx), "a handler failed",
			append([]any{"type", s.typ.Name, "id", t.ID, "method", name, "error", cause}, attrs...)...)
		failure = call.Errorf(call.CodeHandlerFailed, "%s of %s failed and changed nothing; the worker's log has the cause under this trace id", name, s.typ.Name)
	}
	defer func() {
		t.end()
		if p := recover(); p != nil {
			fail(fmt.Errorf("panic: %v", p), "stack", string(debug.Stack()))
		}
	}()
	newState, result, err := h(t, state)
	if err == nil {
		return newState, result, nil
	}
	// An error that merely wraps one is about some other call.
	failure, _ = err.(*call.Error) //nolint:errorlint // see above
	if failure == nil {
		fail(err)
	}
	return nil, nil, failure
}
