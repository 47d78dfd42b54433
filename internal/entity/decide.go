package entity

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errAskerGone = &call.Error{
	Status: http.StatusGone, Code: outbox.CodeSenderGone, Rejected: true,
	Detail: "the entity that asked was deleted or has expired; a retry delivers the reply to its id all the same",
}

// decide works out a message's change. It changes nothing itself but the activation, and an expiry that is due.
func (s *Shard) decide(e *entity, m *message) Change {
	kind := handlingOf(m.env.Kind)
	change, ends := s.prepare(e, m, kind)
	if !ends {
		change, ends = s.screen(e, m)
	}
	if !ends {
		change = kind.turn(s, e, m)
	}
	change.ID, change.Base = e.id, e.Version
	return change
}

// prepare makes the entity ready to be judged by: readable, and gone if its time is up.
func (s *Shard) prepare(e *entity, m *message, kind handling) (change Change, ends bool) {
	if e.StateVersion > s.typ.StateVersion && !kind.anyVersion {
		err := call.Errorf(call.CodeUnavailable,
			"the entity is stored in state version %d, and its worker reads only up to %d; deploy the newer code", e.StateVersion, s.typ.StateVersion)
		s.cannotLoad(e.id, err.Detail)
		return unloadable(m, err), true
	}
	switch err := s.readMeta(e, m); {
	case err == errDamaged && kind.removes:
	case err == errDamaged:
		return unloadable(m, err), true
	case err != nil:
		return failed(err), true
	}
	switch {
	case e.meta.Erasure != nil:
		return s.whileClosed(e, m)
	case !e.meta.expired(m.began) || m.aborted != nil || s.spares(e, m):
	case m.env.Kind == call.Wake && m.began.UnixMilli() < s.graceUntil.Load() && e.meta.dueTimer(m.began) == nil:
		return Change{Effects: &Effects{WakeAt: s.graceUntil.Load()}}, true
	case kind.removes || e.meta.dueTimer(m.began) == nil:
		if err := s.refuse(e.id, upkeep); err != nil {
			return failed(err), true
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.entities[e.id] == e {
			s.commitAlone(e, Change{Remove: true}, upkeep)
		}
		if e.retiring && m.stage == running {
			// The activation ends first, and the message begins the next one.
			m.stage, m.putBack, e.mailbox = queued, true, slices.Insert(e.mailbox, 0, m)
			return Change{}, true
		}
	case m.env.Kind != call.Wake && m.env.Kind != call.GiveUpTick && m.env.Kind != call.Fire:
		if s.Paused() {
			return failed(errExpiringInPause), true
		}
		return failed(errExpiring), true
	}
	return Change{}, false
}

// screen ends a message that has had its answer already, or that may not run.
func (s *Shard) screen(e *entity, m *message) (change Change, ends bool) {
	env := m.env
	recalled, found := s.recall(m)
	// A caller gets its own answer again even if that call has cost it its access.
	// A transaction's caller is judged for each step.
	if env.External && !recalled.Replayed && m.txn == nil {
		if err := s.authorize(e, m); err != nil {
			m.unrecorded = true // a refusal of the caller is no answer to the request
			return failed(err), true
		}
	}
	if found {
		m.unrecorded = true
		return Change{Answer: recalled}, true
	}
	if env.Delivery.Suspect {
		if refusal := s.watchSuspect(m, env.Delivery.ID); refusal.Err != nil {
			return Change{Answer: refusal}, true
		}
	}
	// A stored command may run long after its caller has lost access, or on another owner's entity.
	if env.Delivery.External {
		if err := s.authorize(e, m); err != nil {
			return failed(err), true
		}
	}
	if env.Delivery.Life != "" && env.Delivery.Life != e.meta.Asked.Life {
		return failed(errAskerGone), true
	}
	return Change{}, false
}

// recall returns the answer in a message's record. If there is none, the record counts as running from now on.
func (s *Shard) recall(m *message) (reply call.Reply, found bool) {
	if m.record == nil {
		return reply, false
	}
	m.request.Print() // costly, so not under the lock
	s.mu.Lock()
	defer s.mu.Unlock()
	reply, found = m.record.Recall(m.began, &m.request)
	if !found {
		reply, found = m.request.Resting(m.began)
	}
	m.record.Running = !found
	if reply.Err == dedupe.ErrDamaged {
		s.rt.Log.Error("a recorded answer cannot be read", "type", s.typ.Name, "id", m.env.ID, "field", m.record.Field)
	}
	return reply, found
}

// watchSuspect lets a message run that may have ended a worker before, or returns its refusal.
func (s *Shard) watchSuspect(m *message, id string) call.Reply {
	if m.cleared != nil {
		return call.Reply{}
	}
	cleared, refusal := s.rt.Suspects.Enter(s.ctx, id, m.method.Timeout)
	if refusal.Err == nil {
		m.cleared = cleared
		s.restartClock(m, time.Now())
	}
	return refusal
}

// authorize asks the type, if it judges callers, whether this one may make its call.
func (s *Shard) authorize(e *entity, m *message) *call.Error {
	if s.typ.Authorize == nil {
		return nil
	}
	if err := s.start(e, m); err != nil {
		return err
	}
	t := m.newTurn()
	t.judging = true
	_, _, err := s.invoke("the authorization", s.typ.Authorize, t, e.State)
	return err
}

func (s *Shard) remove(e *entity, m *message) Change {
	if judged, ends := checkConditions(&m.env.Request, e.Version); ends {
		return judged
	}
	if s.typ.Removable != nil && e.meta.unread == nil && e.StateVersion <= s.typ.StateVersion {
		if err := s.typ.Removable(e.State); err != nil {
			return failed(err)
		}
	}
	return Change{Remove: true}
}

// call is the turn of a command, a query, a view or a start.
func (s *Shard) call(e *entity, m *message) Change {
	env := m.env
	if env.Kind == call.Command {
		// Its handler is spared a run whose effects outside would stay.
		if err := s.refuse(e.id, growth); err != nil {
			return failed(err)
		}
	}
	if env.Async {
		return s.postpone(e, m)
	}
	if err := s.start(e, m); err != nil {
		return failed(err)
	}
	judged, ends := checkConditions(&env.Request, e.Version)
	unchanged := judged.Answer.NotModified
	// A query runs all the same, since its input may be refused.
	if ends && (!unchanged || !m.method.MayVary && env.Kind == call.View) || env.Kind == call.Start {
		return judged
	} else if env.Kind == call.Command {
		if err := s.payForRows(e, m); err != nil {
			return failed(err)
		}
	}
	t := m.newTurn()
	t.Input, t.FromURL, t.Stored = env.Input, env.FromURL, m.durable()
	if env.Kind == call.Command {
		t.before = s.beforeCommand(e, m)
	}
	change := s.run(e, env.Method, m.method, t)
	if unchanged && change.Answer.Err == nil && sameResult(m, t) {
		return judged
	}
	return change
}

// beforeCommand returns the effects that commit ahead of a command's own, or nil.
func (s *Shard) beforeCommand(e *entity, m *message) *Effects {
	if s.typ.TTL > 0 {
		return (&Effects{Expiry: &Expiry{At: record.Millis(m.began.Add(s.typ.TTL)), Used: record.Millis(m.began)}}).then(e.meta.carried)
	} else if e.meta.outdated {
		return new(Effects)
	}
	return e.meta.carried
}

// sameResult reports whether a read whose If-None-Match matched may answer 304. A result that
// depends on more than the state can change under one version, which matters to all but a star.
func sameResult(m *message, t *Turn) bool {
	return m.method.MayVary && !t.varies.Load() || slices.Contains(m.env.IfNoneMatch, call.AnyVersion)
}

// run runs a method's handler, and checks what it leaves against the limits.
func (s *Shard) run(e *entity, name string, method Method, t *Turn) Change {
	m := t.message
	if method.Needs == Present && !t.existed || method.Needs == Absent && t.existed {
		return failed(method.Needs.Refusal())
	}
	if method.Timeout > 0 {
		s.startOwnClock(t, method.Timeout)
	}
	t.stores = method.Kind == call.Command
	state, result, err := s.invoke(name, method.Run, t, e.State)
	if m.durable() && !time.Now().Before(t.deadline) && err != errStalled && err != errReadsTooSlow {
		own := err
		if err = m.tooSlow(name); own != nil && own.Fault != nil {
			err.Fault = &call.Fault{Error: call.Clip(err.Detail + ": " + own.Why())}
		}
		if t.delayed.Load() {
			err = errStalled
		}
	}
	change := Change{Answer: call.Reply{Body: result}}
	if err == nil && t.removes {
		change.Remove, change.Effects = true, t.before.then(t.effects).outlasting()
	} else if err == nil && method.Kind == call.Command {
		if e.Version == "" || !bytes.Equal(state, e.State) {
			change.State = state
		}
		change.Effects, change.Entries = t.before.then(t.effects), t.listing
		err = cmp.Or(s.checkState(change.State, e.State), s.checkTimers(e, change.Effects))
	}
	if err = cmp.Or(err, checkResult(m, result)); err == nil && t.erases != 0 {
		change, _ = s.close(e, m, change, t.erases == erasingByForce)
		err = change.Answer.Err
	}
	if err != nil {
		change = failed(err)
	} else if refusal := s.checkSends(m, change.Effects); refusal.Err != nil {
		change = Change{Answer: refusal}
	} else if t.step == nil {
		change = s.complete(m, change)
	}
	m.passivate = change.Answer.Err == nil && t.passivate.Load()
	if change.Answer.Err == nil {
		m.applied = t.applied
		if t.attends && m.env.Wait {
			m.follow = &follow{parks: announcements(e.id)}
		}
	}
	change.Answer.Err = s.keepAsks(t, change.Answer.Err)
	return change
}

// complete reads what it takes to apply a change that has succeeded.
func (s *Shard) complete(m *message, change Change) Change {
	if len(change.Answer.Body) > call.LargeResult && m.record != nil {
		change = s.countResult(m, change)
	}
	if change.Effects != nil && len(change.CancelSends) > 0 {
		change = s.claimSends(m, change)
	}
	return change
}

// postpone stores a command as a message from its entity to itself.
func (s *Shard) postpone(e *entity, m *message) Change {
	env, check := m.env, m.method.Check
	input := bytes.TrimSpace(env.Input)
	if check == nil || len(input) > 0 && !json.Valid(input) {
		return failed(call.Errorf(call.CodeInvalidRequest, "only a command with a JSON input can be answered before it has run"))
	}
	if call.TooDeep(input) {
		return failed(tooDeep("the input"))
	}
	// Decoding can run the user's code.
	_, _, err := s.invoke(env.Method, func(*Turn, []byte) (_, _ []byte, err error) {
		if env.FromHandler {
			return nil, nil, nil
		} else if refusal := check(env.Input); refusal != nil {
			err = refusal
		}
		return nil, nil, err
	}, m.newTurn(), nil)
	if err != nil {
		return failed(err)
	}
	sender := s.ledger.sender
	sends := []*record.Message{sender.Stamp(&record.Message{
		To: sender.Address(e.id), Method: env.Method, Input: input, Async: true, External: env.External, Caller: env.Caller, Claims: env.Claims,
		Trace: m.handler.Origin(), Baggage: telemetry.StoredBaggage(env.Baggage),
	}, e.id, m.began, env.Delay)}
	if err := s.admitSends(sends); err != nil {
		return failed(err)
	}
	return Change{Effects: &Effects{Sends: sends}, Answer: call.Reply{Body: []byte(`{"message_id":"` + sends[0].ID + `"}`)}}
}

// noteReply adds to the last run of a reply that its request is no longer open.
func (s *Shard) noteReply(e *entity, m *message, change *Change) {
	if m.unrecorded || m.env.Delivery.Life != e.meta.Asked.Life || !m.request.Ends(change.Answer) {
		return
	}
	change.Effects = new(Effects).then(change.Effects)
	change.Replied = true
}
