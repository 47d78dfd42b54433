package entity

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/room"
	"github.com/shardkeel/shardkeel/internal/entity/txn"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An entity that a transaction holds stays busy, and has no task. So its messages wait in its mailbox, and it is never idle.

var errStillHeld = call.Errorf(call.CodeUnavailable, "the entity has not applied its part of the transaction yet; ask again")

// hold is an entity's part of a transaction that is not settled. The shard's lock guards it.
type hold struct {
	intent *record.Intent
	// encoded is the intent, until it is handed to the journal.
	encoded []byte
	// change is nil for an intent that was loaded, until that is decoded.
	change  *Change
	counted room.Entry
	// suspended says that the entity's task has ended, and reading that what it takes to apply the change is being read.
	suspended, reading bool
}

// mayCancel reports whether the intent may cancel some send.
func (h *hold) mayCancel() bool {
	return h.change == nil || h.change.Effects != nil && len(h.change.CancelSends) > 0
}

// vote is the turn of a Prepare.
func (s *Shard) vote(e *entity, m *message) Change {
	change, results := s.runSteps(e, m)
	if change.Answer.Err != nil {
		if m.unrecorded {
			change.Answer.Vote = &call.Vote{Unauthorized: true}
		}
		return change
	} else if err := checkResults(m, results); err != nil {
		return failed(err)
	}
	if change.Remove && e.Version == "" && change.Effects == nil {
		change = Change{} // there is nothing to remove
	}
	if e.meta.outdated && change.Effects != nil && change.Expiry == nil && !change.Remove && !change.Anew {
		// The next owner's code may not find the stored expiry outdated.
		change.Effects = new(*change.Effects)
		change.Expiry = &Expiry{At: e.meta.Expires, Used: e.meta.Used}
	}
	t := m.env.Transaction
	in := &record.Intent{
		ID: s.newID(), Attempt: t.Attempt, Last: t.Last, Since: m.began.UnixMilli(), Indexed: change.Entries != nil && len(*change.Entries) > 0,
		Entity: record.Entity{Version: change.Version, StateVersion: change.StateVersion, State: change.State},
	}
	if change.Remove || change.Anew || change.Effects != nil || change.Entries != nil {
		in.Change = record.Line(Change{Remove: change.Remove, Anew: change.Anew, Effects: change.Effects, Entries: change.Entries})
	}
	h := &hold{intent: in, encoded: in.Encode(), change: new(change)}
	bytes := len(e.State) + len(h.encoded)
	// Beyond that its own holds could leave the transaction no room, however long it waited.
	if limit := s.rt.load.Assured(); t.HeldBytes > 0 && t.HeldBytes+bytes > limit {
		return failed(call.Errorf(call.CodeTooLarge,
			"the entities that the transaction holds would have %d bytes with their changes, and the limit is %d; change fewer at once", t.HeldBytes+bytes, limit))
	}
	m.txn.hold, change.Answer.Vote = h, &call.Vote{
		Intent: in.ID, Writes: change.State != nil || in.Change != nil, Indexed: len(s.typ.Indexes) > 0,
		Results: results, Bytes: bytes,
	}
	return change
}

// The functions below are called under the shard's lock, unless they take it.

// overtake moves a mailbox's last message, whose transaction holds other entities, ahead of those that hold none yet.
// Otherwise a line at one busy entity would stop every entity before it. It passes no other message, and none that has waited long.
func (s *Shard) overtake(mailbox []*message) {
	at := len(mailbox) - 1
	m, longAgo := mailbox[at], s.rt.now()-s.rt.limits.CallTimeout/20
	for ; at > 0; at-- {
		ahead := mailbox[at-1]
		if ahead.env.Kind != call.Prepare || len(ahead.env.Transaction.Parts) > 1 || ahead.arrived < longAgo {
			break
		}
		mailbox[at] = ahead
	}
	mailbox[at] = m
}

// take holds an entity in place of applying its turn's change.
func (s *Shard) take(now time.Time, e *entity, h *hold) (st staged, _ *call.Error) {
	var fits bool
	if h.counted, fits = s.rt.load.Enter(s.typ.Name, len(e.State)+len(h.encoded)); !fits {
		s.rt.load.Leave(s.typ.Name, h.counted)
		return st, errWorkerBusy
	}
	st.Ops = s.ledger.holds.Take(now, e.id, h.intent, h.encoded)
	e.hold, h.encoded = h, nil
	s.rt.check(&s.ledger.holds)
	return st, nil
}

// inherit holds an entity that has been loaded with an intent.
func (s *Shard) inherit(e *entity, in *record.Intent) {
	e.hold, e.busy = &hold{intent: in}, true
	e.hold.counted, _ = s.rt.load.Enter(s.typ.Name, len(e.State)+len(in.Change)+len(in.Entity.State)) // it cannot be refused
	s.ledger.holds.Inherit(time.Now(), e.id, in)
	s.arm()
	s.suspend(e)
}

// suspend takes a held entity that has no task. It gives its room back, since the transaction's next entity may need that.
func (s *Shard) suspend(e *entity) {
	e.hold.suspended = true
	e.releaseClaims()
	if s.drained != nil {
		s.hastenHold(e)
	}
}

// hastenHold takes a suspended entity of a shard that drains. Its intent is stored, so only a stop hook is worth waiting for.
func (s *Shard) hastenHold(e *entity) {
	if e.started && s.typ.OnStop != nil && !s.ledger.outwaited {
		go s.inquire(s.ledger.holds.Ask(e.id, call.HandOffWaits))
	} else if refused := s.drop(e); len(refused) > 0 {
		go refuseAll(refused, errMoved)
	}
}

// unhand ends an entity's hold in memory, and returns what removes its intent.
func (s *Shard) unhand(e *entity) []record.Op {
	s.rt.load.Leave(s.typ.Name, e.hold.counted)
	e.hold = nil
	return s.ledger.holds.Release(e.id)
}

// askAboutHolds has the holders ask that have heard nothing for too long.
func (s *Shard) askAboutHolds(now time.Time) {
	holds := &s.ledger.holds
	if next := holds.Next(); next.IsZero() || now.Before(next) {
		return
	}
	for _, q := range holds.Due(now, func(id string) call.Urgency { return s.entities[id].urgency() }) {
		go s.inquire(q)
	}
	s.rt.check(holds)
}

func (e *entity) urgency() (u call.Urgency) {
	for _, m := range e.mailbox {
		if len(m.env.Chain) > 0 {
			return call.HandlerWaits
		}
		u = call.MessageWaits
	}
	return u
}

// inquire takes the lock.
func (s *Shard) inquire(q txn.Question) {
	reply := s.callMember(s.ctx, q.To, &call.Request{Kind: call.Inquire, Ruling: new(q.Ruling), Deadline: time.Now().Add(longestWord)})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.holds.Answered(time.Now(), q, reply.Err == nil && reply.Verdict == call.Undecided)
	s.arm()
	if q.Verdict = reply.Verdict; s.ledger.holds.Ends(q.ID, q.Ruling) {
		_ = s.resolve(s.entities[q.ID], q.Verdict, func(*call.Error) {}) // after a refusal it asks again
	}
}

// settle takes a coordinator's word. A commit is confirmed only once the intent is durably gone. It takes the lock.
func (s *Shard) settle(env *call.Envelope, reply func(call.Reply)) {
	span := s.rt.Telemetry.StartSpan(env.Trace, "settle", trace.SpanKindServer)
	done := func(err *call.Error) {
		span.End(err)
		reply(call.Reply{Err: err})
	}
	var err *call.Error
	s.mu.Lock()
	ends := s.ledger.holds.Ends(env.ID, *env.Ruling)
	if ends {
		err = s.resolve(s.entities[env.ID], env.Ruling.Verdict, done)
	}
	s.mu.Unlock()
	switch {
	case ends && err == nil:
	case ends || env.Ruling.Verdict != call.Committed:
		done(err)
	default:
		go func() {
			stored, err := s.readField(env, record.IntentField(env.ID))
			if err == nil && !txn.Gone(stored, env.Ruling.Intent) {
				err = errStillHeld // its entity is being loaded
			}
			done(err)
		}()
	}
}

// readField reads behind the fence, for a request. It is called without the lock.
func (s *Shard) readField(env *call.Envelope, field string) ([]byte, *call.Error) {
	if err := s.journal.AdmitSpare(); err != nil {
		return nil, refusal(err)
	}
	ctx, cancel := context.WithDeadline(s.ctx, env.Deadline)
	defer cancel()
	values, err := s.ledger.await(ctx, []string{field})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// resolve applies or drops an entity's intent. Unless it returns an error, done is told later whether that is durable.
// No limit refuses it, and a full Redis is made to take it.
func (s *Shard) resolve(e *entity, verdict call.Verdict, done func(*call.Error)) *call.Error {
	h := e.hold
	switch err := s.refuse(e.id, upkeep); {
	case err != nil:
		return err
	case h.reading:
		return errStillHeld
	case verdict == call.Aborted:
		return s.release(e, Change{}, done)
	case !h.mayCancel():
		return s.release(e, *h.change, done)
	}
	h.reading = true
	go func() {
		change, err := s.readToApply(e, h)
		s.mu.Lock()
		if h.reading = false; err == nil && e.hold != h {
			err = errMoved
		} else if err == nil {
			err = s.release(e, change, done)
		}
		s.mu.Unlock()
		if err != nil {
			s.releaseSends(change.Cancelled)
			done(err)
		}
	}()
	return nil
}

// readToApply returns an intent's change with the sends that it cancels, and readies its entity's meta. It is called without the lock.
func (s *Shard) readToApply(e *entity, h *hold) (change Change, _ *call.Error) {
	if in := h.intent; h.change != nil {
		change = *h.change
	} else if len(in.Change) == 0 || json.Unmarshal(in.Change, &change) == nil {
		change.State, change.Version, change.StateVersion = in.Entity.State, in.Entity.Version, in.Entity.StateVersion
		if change.Effects != nil && change.Expiry != nil { // it follows from the TTL of the code that made it
			today := underTTL(record.Meta{Expires: change.Expiry.At, Used: change.Expiry.Used}, s.typ.TTL)
			change.Expiry = &Expiry{At: today.Expires, Used: today.Used}
		}
	} else {
		s.rt.Log.Error("a transaction's intent cannot be read", "type", s.typ.Name, "id", e.id)
		return Change{}, errDamaged
	}
	m := &message{shard: s, env: &call.Envelope{Request: call.Request{ID: e.id}}}
	m.deadline = time.Now().Add(s.rt.limits.CallTimeout)
	if err := s.readMeta(e, m); err != nil && (err != errDamaged || !change.Remove && !change.Anew) {
		return Change{}, err
	}
	if change.Effects != nil && len(change.CancelSends) > 0 {
		change = s.claimSends(m, change)
	}
	return change, change.Answer.Err
}

// release ends a hold with one commit. The entity goes on at once, as after any turn.
func (s *Shard) release(e *entity, change Change, done func(*call.Error)) *call.Error {
	suspended, st := e.hold.suspended, s.apply(e, change)
	st.fed.Transaction = e.hold.intent.Attempt
	st.Ops = slices.Concat(st.Ops, s.unhand(e), s.takeSpent())
	after := st.aftermath()
	handed := s.hand(e, &st, commit.WaiterFunc(func(o commit.Outcome) {
		s.publish(after, o)
		s.settled(e, o)
		if o == commit.Applied {
			done(nil)
		} else {
			done(errMoved)
		}
	}))
	if suspended {
		s.betweenTurns(e)
	}
	if !handed {
		return errMoved
	}
	return nil
}

// mayBeCancelled reports whether a transaction that has committed may have cancelled a send, which must then wait until that is applied.
func (s *Shard) mayBeCancelled(m *record.Message) bool {
	if !m.HoldsName() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, inherited := s.entities[m.From], s.ledger.inherited
	return inherited == nil || inherited[m.From] || e != nil && e.hold != nil && e.hold.mayCancel()
}
