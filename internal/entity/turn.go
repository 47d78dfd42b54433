package entity

import (
	"cmp"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// turn runs one message. Every answer that it decides on, a refusal by the
// handler included, goes through the journal, since each depends on the state.
func (s *Shard) turn(e *entity, m *message) {
	s.rt.Telemetry.MailboxWait(s.typ.Name, m.began.Sub(s.rt.began)-m.arrived)
	m.deadline = m.env.Deadline
	if !m.began.Before(m.deadline) {
		s.giveUp(m, errNotStarted)
		return
	}
	err := refusal(s.journal.Admit())
	if err == errCommitsBusy {
		s.mu.Lock()
		err = s.admit(e.id)
		s.mu.Unlock()
	}
	if err != nil {
		s.giveUp(m, err)
		return
	}
	// A call's deadline includes its method's own time, which is not for the hooks.
	if m.durable() || m.method.Timeout > 0 {
		s.restartClock(m, m.began)
	}
	m.handler = s.startStep(m, "handler")
	s.perform(e, m)
}

// admit returns why the journal takes nothing more of an entity. The caller holds the lock.
func (s *Shard) admit(id string) *call.Error {
	if e := s.entities[id]; e != nil && e.unsettled > 0 {
		return refusal(s.journal.Admit())
	}
	return refusal(s.journal.AdmitSpare())
}

// restartClock gives the handler of a timer or a send its whole time, however long the
// message has waited. Otherwise a busy entity would fail each one that it reached
// late. A sender that stops waiting meanwhile learns the answer from the receipt.
// A call gets no more than its caller's deadline.
func (s *Shard) restartClock(m *message, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.setDeadline(now.Add(m.allowance()))
}

// resumeClock follows a step that has had a time of its own. The others share what was left before it.
func (s *Shard) resumeClock(m *message, left time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.ownTime = 0
	m.setDeadline(time.Now().Add(left))
}

// setDeadline is called under the shard's lock.
func (m *message) setDeadline(at time.Time) {
	m.deadline = at
	if !m.durable() && m.env.Deadline.Before(m.deadline) {
		m.deadline = m.env.Deadline
	}
	if m.stage == running {
		m.expiry.Reset(time.Until(m.deadline))
	}
}

// startOwnClock gives a handler its method's own time. Hooks have run by then, under the usual one.
func (s *Shard) startOwnClock(t *Turn, own time.Duration) {
	m, now := t.message, time.Now()
	if !now.Before(m.deadline) {
		return
	}
	s.mu.Lock()
	m.ownTime = own
	s.mu.Unlock()
	s.restartClock(m, now)
	t.deadline = m.deadline
	if t.rows != nil { // an earlier step's
		t.rows.reader.deadline = t.deadline
	}
}

// allowance is the time that a message's user code has, if no caller's deadline comes first.
func (m *message) allowance() time.Duration {
	return cmp.Or(m.ownTime, m.shard.rt.limits.CallTimeout)
}

// perform decides a message's change, and submits it.
func (s *Shard) perform(e *entity, m *message) {
	change := s.decide(e, m)
	m.handler.End(change.Answer.Err)
	if m.putBack {
		m.putBack = false
		return
	}
	if m.cleared != nil {
		// These two refuse a message before its handler runs, so they prove nothing about it.
		m.cleared(change.Answer.Err != errRedisFull && change.Answer.Err != errRedisRefuses)
	}
	if m.env.Delivery.Life != "" {
		s.noteReply(e, m, &change)
	}
	err := s.submit(e, m, change)
	if err != nil {
		s.releaseSends(change.Cancelled)
		s.giveUp(m, err)
	} else if m.env.Kind == call.Wake && ticked(change.Answer) {
		s.wakeAgain(e, m.began)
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

// submit applies a change in memory and hands it to the journal. The entity
// goes straight on; only the reply waits.
func (s *Shard) submit(e *entity, m *message, change Change) *call.Error {
	now := time.Now()
	overran := !m.durable() && !now.Before(m.deadline)
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.record != nil {
		m.record.Running = false
	}
	if overran {
		return m.overran()
	} else if m.stage != running || m.unsound {
		return errMoved
	}
	needs := demandOf(e, m, &change)
	if err := s.refuse(e.id, needs); err != nil {
		return err
	}
	var st staged
	if m.txn == nil {
		st = s.apply(e, change)
	} else if staging, err := s.stageTransaction(now, e, m, change); err != nil {
		return err
	} else {
		st = staging
	}
	st.grows = needs == growth
	s.noteLoaded(e, m, &change)
	m.result = change.Answer
	if err := m.result.Err; err != nil && m.env.Delivery.ID != "" && !m.unrecorded && (err.Rejected || err.IsFailure()) {
		m.result.Err = s.rt.Failures.Place(err, m.serve) // for its dead letter
	} else if err == nil && m.erasure != nil {
		s.answerAfterErasure(m)
	}
	if m.result.Err == nil && !m.unrecorded && m.txn == nil {
		m.result.Version = e.Version
	}
	if m.record != nil && !m.unrecorded {
		var ops []record.Op
		m.result, ops = s.ledger.policy.Remember(now, m.record, &m.request, m.result, m.issued > 0)
		st.Ops = append(st.Ops, ops...)
	}
	st.replyBytes = len(m.result.Body)
	m.after, m.wrote, m.step = st.aftermath(), st.write != nil || len(st.Ops) > 0, s.startStep(m, "commit")
	// A journal that refuses is closed, and its shard's memory is about to go.
	if !s.hand(e, &st, m) {
		return errMoved
	}
	m.stage, e.retiring = committing, e.retiring || m.passivate
	if m.applied != nil {
		m.applied()
	}
	if m.env.Parent != nil && m.result.Err == nil {
		s.linkParent(e, m.env.Parent)
	}
	return nil
}

// hand gives the journal what is staged, for an entity or for none. The caller
// holds the lock, and its waiter calls publish and settled.
func (s *Shard) hand(e *entity, st *staged, w commit.Waiter) bool {
	part := commit.Part{Base: st.base, Write: st.write, Ops: st.Ops, Forced: !st.grows, ReplyBytes: st.replyBytes}
	if e != nil {
		part.ID = e.id
	}
	if len(st.Ops) > 0 {
		part.Floor = s.ledger.sender.Floor()
	}
	if !s.submitPart(part, st, w) {
		return false
	}
	if len(st.Ops) > 0 {
		s.ledger.alarm.Expect(st.Ops)
		s.ledger.delays.Expect(st.Ops)
		s.noteRows(st.Ops)
		s.arm()
	}
	if e != nil {
		e.unsettled++
		s.unsettled++
	}
	return true
}

// commitAlone applies and commits a change that has no caller to answer. The caller holds the lock.
func (s *Shard) commitAlone(e *entity, change Change, needs demand) {
	st := s.apply(e, change)
	st.grows = needs == growth
	s.hand(e, &st, commit.WaiterFunc(func(o commit.Outcome) {
		s.publish(st.aftermath(), o)
		s.settled(e, o)
	}))
}

// settled notes that a turn has left the journal. It has no entity if it
// concerned only a record.
func (s *Shard) settled(e *entity, o commit.Outcome) {
	if e == nil {
		return
	}
	var refused []*message
	s.mu.Lock()
	e.unsettled--
	s.unsettled--
	if o != commit.Applied && !s.policy.fenced && s.entities[e.id] == e {
		// No fence will close the shard, so this entity alone forgets what Redis lacks.
		refused = s.drop(e)
	}
	s.reap(e)
	s.noteDrained()
	s.mu.Unlock()
	refuseAll(refused, errMoved)
}
