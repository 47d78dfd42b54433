package entity

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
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
	if e.extra.expired(now) {
		if deletes || e.extra.dueTimer(now) == nil {
			s.expireEntity(e)
		} else if env.Kind != call.Wake {
			return failed(errExpiring)
		}
	}
	var recalled call.Reply
	var ends bool
	if m.record != nil {
		recalled, ends = s.recall(m, now)
	}
	// A caller gets its own answer again even if that call has cost it its access.
	if env.External && s.typ.Authorize != nil && !recalled.Replayed {
		if err := s.authorize(e, m, now, span); err != nil {
			// A refusal of the caller is no answer to the request, so no key keeps it.
			return effect{reply: call.Reply{Err: err}, unrecorded: true}
		}
	}
	// A stored command may run long after its caller has lost access, or on another owner's entity.
	if env.Delivery.External && s.typ.Authorize != nil && !ends {
		if err := s.authorize(e, m, now, span); err != nil {
			return failed(err)
		}
	}
	switch {
	case ends:
		return effect{reply: recalled, unrecorded: true}
	case env.Delivery.Life != "" && env.Delivery.Life != e.extra.Asked.Life:
		return failed(errAskerGone)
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
	judged, ends := checkConditions(&env.Request, e.Version)
	unchanged := judged.reply.NotModified
	if ends && (!unchanged || !m.method.MayVary) || env.Kind == call.Start {
		return judged
	}
	if deletes {
		return effect{delete: true, plan: removal(e)}
	}
	t := s.newTurn(e, m.slot, now, m.deadline, span)
	t.Input, t.FromURL, t.Stored, t.message = env.Input, env.FromURL, m.durable(), m
	if env.Kind == call.Command {
		t.before = e.extra.carried
		if s.typ.TTL > 0 {
			t.before = (&effects{expiry: &expiry{at: Millis(now.Add(s.typ.TTL)), used: Millis(now)}}).then(t.before)
		}
	}
	fx := s.run(e, env.Method, m.method, t)
	if unchanged && !t.varies.Load() {
		return judged
	}
	return fx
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
	err := errExited // stands if the handler ends its goroutine
	defer func() { s.keepAsks(t, err) }()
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
	} else if err == nil && call.TooDeep(result) {
		err = tooDeep("the result")
	}
	if method.Kind != call.Command || e.Version != "" && bytes.Equal(state, e.State) {
		state = nil
	}
	if err == nil {
		err = s.checkState(state, e.State)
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
	if call.TooDeep(input) {
		return failed(tooDeep("the input"))
	}
	// Decoding can run the user's code.
	check := func(*Turn, []byte) (_, _ []byte, err error) {
		if refusal := m.method.Check(env.Input); refusal != nil {
			err = refusal
		}
		return nil, nil, err
	}
	t := s.newTurn(e, m.slot, now, m.deadline, span)
	t.message = m
	if _, _, err := s.invoke(env.Method, check, t, nil); err != nil {
		return failed(err)
	}
	stored := s.stamp(&store.Message{To: s.address(e.id), Method: env.Method, Input: input, External: env.External, Caller: env.Caller, Trace: span.Origin()}, e.id, now, env.Delay)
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

// checkState holds a new state to the limits. One that was stored under higher
// limits may stay as large, or it could never shrink step by step.
func (s *Shard) checkState(state, before []byte) *call.Error {
	if limit := s.rt.limits.StateBytes; len(state) > max(limit, len(before)) {
		return call.Errorf(call.CodeTooLarge, "the entity's state would have %d bytes, and the limit is %d; store less under one id", len(state), limit)
	}
	if call.TooDeep(state) && !call.TooDeep(before) {
		return tooDeep("the state")
	}
	return nil
}
