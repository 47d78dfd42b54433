package entity

import (
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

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
	defer func() {
		if m.exited != nil {
			// The goroutine is ending. The turn goes the way of any failure, with no
			// user code run again, and the entity goes on in another.
			s.perform(e, m, now, span)
			s.nextMessage(e, m.slot, false, true)
		}
	}()
	s.perform(e, m, now, span)
}

// perform decides a message's effect, and submits it.
func (s *Shard) perform(e *entity, m *message, now time.Time, span telemetry.Span) {
	fx := s.decide(e, m, now, span)
	span.End(fx.reply.Err)
	if m.env.Delivery.Life != "" {
		s.closeRequest(e, m, &fx)
	}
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
