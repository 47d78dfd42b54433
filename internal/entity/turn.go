package entity

import (
	"bytes"
	"encoding/json"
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
	plan      *plan
	watch     *watch
	// unrecorded says that the reply is not to be kept in the message's record.
	unrecorded bool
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

	if m.durable() {
		s.extend(m, now)
	}
	span := s.startStep(m, "handler")
	fx := s.decide(e, m, now, span)
	span.End(fx.reply.Err)
	if !m.durable() && !time.Now().Before(m.env.Deadline) {
		s.giveUp(m, errOverran)
	} else if !s.submit(e, m, fx, now) {
		s.giveUp(m, errMoved)
	} else if m.env.Kind == call.Wake && fx.reply.Err == nil {
		s.wakeAgain(e, now)
	}
}

// extend gives the handler of a timer or a send its whole time, however long the
// message has waited. Otherwise a busy entity would fail each one that it reached
// late. A sender that stops waiting meanwhile learns the answer from the receipt.
func (s *Shard) extend(m *message, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.deadline = now.Add(s.rt.limits.CallTimeout); m.stage == running {
		m.expiry.Reset(s.rt.limits.CallTimeout)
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
func (s *Shard) submit(e *entity, m *message, fx effect, now time.Time) bool {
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
		s.vanish(e)
	}
	m.result, m.plan, m.watch = fx.reply, fx.plan, fx.watch
	if m.result.Err == nil && !fx.unrecorded {
		m.result.Version = e.Version
	}
	if m.record != nil && !fx.unrecorded {
		m.plan = s.remember(m, m.plan, now)
	}
	m.wrote = write != nil || m.plan != nil && len(m.plan.edits) > 0
	m.step = s.startStep(m, "commit")
	// A journal that refuses is closed, and its shard's memory is about to go.
	if !s.hand(e, write, m.plan, len(m.result.Body), m) {
		return false
	}
	m.stage, e.retiring = committing, e.retiring || fx.passivate
	if m.env.Parent != nil && m.result.Err == nil {
		s.tie(e, m.env.Parent)
	}
	return true
}

// vanish empties an entity that is deleted or has expired. Its start hook may have
// made what is now gone, so its activation ends too. The caller holds the lock.
func (s *Shard) vanish(e *entity) {
	s.setState(e, store.Entity{})
	e.retiring = e.retiring || e.started && s.typ.OnStart != nil && s.typ.Shape != store.Singleton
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

// decide works out a message's effect, and changes nothing that is not the
// activation's own or an expiry.
func (s *Shard) decide(e *entity, m *message, now time.Time, span telemetry.Span) effect {
	env := m.env
	// A delete needs no state, so it works even where reading or starting fails.
	deletes := env.Kind == call.Delete || env.Kind == call.Remove
	if e.StateVersion > s.typ.StateVersion && env.Kind != call.Remove {
		return failed(call.Errorf(call.CodeUnavailable,
			"the entity is stored in state version %d, and its worker reads only up to %d; deploy the newer code", e.StateVersion, s.typ.StateVersion))
	}
	if err := s.readExtra(e); err != nil && !deletes {
		return failed(err)
	}
	if x := e.extra; x.Expires != 0 && x.Expires <= now.UnixMilli() && (env.Kind != call.Wake || x.dueTimer(now) == nil) {
		s.expireEntity(e)
	}
	if env.External && s.typ.Authorize != nil {
		if err := s.authorize(e, m, now, span); err != nil {
			// A refusal of the caller is no answer to the request, so no key keeps it.
			return effect{reply: call.Reply{Err: err}, unrecorded: true}
		}
	}
	if m.record != nil {
		if reply, ends := s.recall(m, now); ends {
			return effect{reply: reply, unrecorded: true}
		}
	}
	switch {
	case env.Kind == call.Wake:
		return s.tick(e, m, now, span)
	case env.Kind == call.Watch:
		return s.look(e, m, now, span)
	case env.Async:
		return s.postpone(e, m, now, span)
	case !e.started && !deletes:
		if err := s.start(e, m, now, span); err != nil {
			return failed(err)
		}
	}
	if fx, ends := checkConditions(&env.Request, e.Version); ends || env.Kind == call.Start {
		return fx
	}
	if deletes {
		return effect{delete: true, plan: removal(e)}
	}
	t := s.newTurn(e, m.slot, now, m.deadline, span)
	t.Input, t.FromURL, t.Stored, t.message = env.Input, env.FromURL, m.durable(), m
	if env.Kind == call.Command {
		t.before = e.extra.carried
		if s.typ.TTL > 0 {
			t.before = (&effects{expires: new(Millis(now.Add(s.typ.TTL)))}).then(t.before)
		}
	}
	return s.run(e, env.Method, m.method, t)
}

// authorize asks the type whether the caller may make a call.
func (s *Shard) authorize(e *entity, m *message, now time.Time, span telemetry.Span) *call.Error {
	if !e.started {
		if err := s.start(e, m, now, span); err != nil {
			return err
		}
	}
	t := s.newTurn(e, m.slot, now, m.deadline, span)
	t.message, t.judging = m, true
	_, _, err := s.invoke("the authorization", s.typ.Authorize, t, e.State)
	return err
}

// run runs a method's handler, and checks what it leaves against the limits.
func (s *Shard) run(e *entity, name string, method Method, t *Turn) effect {
	state, result, err := s.invoke(name, method.Run, t, e.State)
	if t.message.durable() && !time.Now().Before(t.deadline) {
		err = call.Errorf(call.CodeHandlerFailed, "%s of %s did not finish within SHARDKEEL_CALL_TIMEOUT", name, s.typ.Name)
	}
	limit, room := call.MaxPayloadBytes, int64(1)
	if t.message.env.Delivery.ID != "" {
		limit, room = maxReplyBytes, relayRoom
	}
	if err == nil && len(result) > limit {
		err = call.Errorf(call.CodeTooLarge, "the result has %d bytes, and the limit is %d; ask for less", len(result), limit)
	}
	if method.Kind != call.Command || e.Version != "" && bytes.Equal(state, e.State) {
		state = nil
	}
	if err == nil {
		err = s.checkSize(state)
	}
	var p *plan
	if err == nil && method.Kind == call.Command {
		p, err = s.planWithin(e, t.before.then(t.effects), room)
	}
	if err != nil {
		return failed(err)
	}
	return effect{reply: call.Reply{Body: result}, state: state, plan: p, passivate: t.passivate.Load()}
}

// postpone stores a command as a message from its entity to itself.
func (s *Shard) postpone(e *entity, m *message, now time.Time, span telemetry.Span) effect {
	env := m.env
	input := bytes.TrimSpace(env.Input)
	if m.method.Check == nil || len(input) > 0 && !json.Valid(input) {
		return failed(call.Errorf(call.CodeInvalidRequest, "only a command with a JSON input can be answered before it has run"))
	}
	if err := m.method.Check(env.Input); err != nil {
		return failed(err)
	}
	stored := s.stamp(&store.Message{To: s.address(e.id), Method: env.Method, Input: input, Caller: env.Caller, Trace: span.Origin()}, e.id, now, env.Delay)
	p := new(plan)
	p.keep(stored)
	if err := s.checkBacklog(p.due, 1); err != nil {
		return failed(err)
	}
	return effect{plan: p, reply: call.Reply{Body: []byte(`{"message_id":"` + stored.ID + `"}`)}}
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

func (s *Shard) newTurn(e *entity, slot *dispatch.Slot, now, deadline time.Time, span telemetry.Span) *Turn {
	return &Turn{ID: e.id, entity: e, extra: e.extra, tenure: s.ctx, now: now, deadline: deadline, span: span, slot: slot}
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
	if t.effects != nil && err == nil {
		err = t.effects.err
	}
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
