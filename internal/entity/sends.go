package entity

import (
	"cmp"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// stepOutbox gives the outbox an input, and does what it asks. The caller holds the lock.
// A shard that drains leaves its sends to the next owner.
func (s *Shard) stepOutbox(in outbox.Input) {
	if s.serving.Err() != nil {
		return
	}
	l := s.ledger
	out := l.outbox.Step(time.Now(), in)
	s.rt.check(l.outbox)
	s.commitEdit(out.Edit)
	if out.Floor > 0 {
		s.journal.Submit(commit.Part{Floor: out.Floor}, nil)
	}
	for _, list := range out.Lists {
		l.list(list.Range, func(found storage.Ranged) { s.tellOutbox(outbox.Listed{List: list, Entries: found.Names}) })
	}
	for _, fetch := range out.Fetches {
		l.get(fetch.Fields, func(values [][]byte) { s.tellOutbox(fetch.Decode(values)) })
	}
	for _, a := range out.Attempts {
		// The age is read now, while the message is known not to be concluded.
		go s.attempt(a, l.journal.Seq())
	}
	l.outboxWake = out.Wake
	s.arm()
}

func (s *Shard) tellOutbox(in outbox.Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stepOutbox(in)
}

// attempt delivers a message once, or has some receipts dropped.
func (s *Shard) attempt(a *outbox.Attempt, age uint64) {
	var reply call.Reply
	if err := s.refuse("", attemptDemand(a.Message)); err != nil {
		reply.Err = err
	} else if a.Cancelled {
		reply = s.deliverCancelled(a, age)
	} else if a.Message != nil && s.isDoomed(a.Message) {
		reply = call.Reply{Err: errErasing, Receipt: call.Receipt{Pause: firstTellPause}}
	} else if a.Message != nil && s.isPaused(a.Message) {
		reply = call.Reply{Err: errPaused, Receipt: call.Receipt{Pause: firstTellPause}}
	} else if a.Message != nil && s.mayBeCancelled(a.Message) {
		reply = call.Reply{Err: errStillHeld, Receipt: call.Receipt{Pause: firstTellPause}}
	} else if a.Message != nil && s.followsAnotherName(a.Message) {
		reply = call.Reply{Err: errNotFirst, Receipt: call.Receipt{Pause: firstTellPause}}
	} else if a.Message != nil {
		reply = s.deliver(a, age)
	} else {
		req := s.requestTo(a.To, call.Forget, cmp.Or(a.Age, age))
		req.Input = []byte(strings.Join(a.Receipts, "\n"))
		reply = s.rt.Courier(s.serving, a.To, req)
	}
	told := s.companion != nil && a.Message != nil && a.Message.ReplyTo != "" && (reply.Err == nil || reply.Err.Rejected) && s.companion.Replied(a.Message, reply)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stepOutbox(outbox.Answered{Attempt: a, Reply: reply, Told: told, Seq: s.ledger.journal.Seq()})
}

var errNotFirst = call.Errorf(call.CodeUnavailable, "an earlier send to the entity, under another name of its type, is still waiting")

// followsAnotherName reports whether a message must wait for an earlier one to the same entity. The queue
// goes by the types' names, so it does not keep the sends from before a rename ahead of those after it.
func (s *Shard) followsAnotherName(m *record.Message) bool {
	for _, name := range s.rt.Names(m.To.Type).All {
		if name == m.To.Type {
			continue
		}
		s.mu.Lock()
		first, some := s.ledger.outbox.FirstOfPair(record.Address{Type: name, ID: m.To.ID}, m.From)
		if !some {
			s.mu.Unlock()
			continue
		}
		listed := make(chan []string, 1)
		s.ledger.list(first, func(found storage.Ranged) { listed <- found.Names })
		s.mu.Unlock()
		if entries, err := receive(s.serving, listed); err != nil || len(entries) > 0 && record.Entry(entries[0]).Before(m.Entry()) {
			return true
		}
	}
	return false
}

func (s *Shard) requestTo(to record.Address, kind call.Kind, age uint64) *call.Request {
	return &call.Request{
		Type: to.Type, ID: to.ID, Singleton: to.Singleton, Kind: kind, Method: kind.Method(),
		Delivery: call.Delivery{Source: s.ledger.name, Age: age}, Deadline: time.Now().Add(s.rt.limits.CallTimeout),
	}
}

func (s *Shard) deliver(a *outbox.Attempt, age uint64) call.Reply {
	m := a.Message
	span := s.rt.Telemetry.StartSpan(trace.SpanContext{}, "send", trace.SpanKindProducer)
	span.LinkTo(m.Trace)
	if span.Recording() {
		span.SetAttributes(attribute.String("shardkeel.type", m.To.Type), attribute.String("shardkeel.method", m.Method), attribute.String("shardkeel.message_id", m.MessageID()))
	}
	req := s.requestTo(m.To, call.Command, age)
	req.Method, req.Input, req.Caller, req.Trace = m.Method, m.Input, m.Caller, span.Context()
	req.Baggage, req.Claims = m.Baggage, m.Claims
	d := &req.Delivery
	d.ID, d.Intent, d.Round, d.Trail = m.ID, m.MessageID(), m.Round, m.Trail
	d.Awaited, d.External, d.Suspect = m.ReplyTo != "", m.External, a.Suspect
	d.Timer, d.TimerDue, d.Sender = m.Timer, m.TimerDue, call.SenderName(s.typ.Name, m.From)
	if m.To.Service {
		d.Failures, d.FailingFor = m.Failures, a.FailingFor
	}
	if m.Async {
		req.Target = m.MessageID()
	}
	if m.ReplyTo == "" {
		d.Life = m.Life
	}
	var reply call.Reply
	if steps := m.Steps(); steps != nil {
		req.Kind, req.Input, req.Transaction = call.Transact, nil, &call.Transaction{Steps: steps}
		reply = s.sendTransaction(m.To, req)
	} else {
		reply = s.rt.Courier(s.serving, m.To, req)
	}
	span.End(reply.Err)
	return reply
}

// The functions below decide messages that concern only a record, under the lock.

var (
	errNoLetter = call.Errorf(call.CodeNotFound, "there is no such dead letter; it may have been retried or discarded already")
	errReplied  = call.Errorf(call.CodeConflict, "the sender has been told that this request was given up, and may have undone its part, so it cannot be retried; discard it, and have the sender ask anew")
)

func (s *Shard) forget(m *message) outbox.Edit {
	ops := dedupe.Forget(m.record, &m.env.Request)
	if x := s.ledger.erasers[m.env.ID]; x != nil {
		for _, op := range ops {
			x.forgotten[op.Name] = op.Remove
		}
	}
	return outbox.Edit{Ops: ops}
}

func (s *Shard) prolong(m *message) outbox.Edit {
	return outbox.Edit{Ops: s.ledger.policy.Prolong(time.Now(), m.record, m.env.Key)}
}

func (s *Shard) refuseDelivery(m *message) (edit outbox.Edit) {
	// An erasure must not end while a step is on its way to its entity.
	if m.env.Target == call.CodeErased && s.ledger.underWay[m.record] != nil {
		m.result.Err = dedupe.ErrStarted
		return edit
	}
	m.result, edit.Ops = Withdraw(time.Now(), m.record, &m.env.Request)
	return edit
}

func (s *Shard) retryLetter(m *message) outbox.Edit {
	letter, err := record.DecodeMessage(m.record.Value)
	switch {
	case m.record.Value == nil:
		m.result.Err = errNoLetter
	case err != nil:
		m.result.Err = errDamaged
	case s.ledger.dooms(letter): // as a message it could slip past the eraser
		m.result.Err = errNoLetter
	case letter.Replied:
		m.result.Err = errReplied
	default:
		m.result.Err = s.ledger.outbox.Admit([]*record.Message{{From: letter.From, To: letter.To, Order: letter.ID}})
	}
	if m.result.Err != nil {
		return outbox.Edit{}
	}
	m.record.Value = nil
	s.acquit(letter)
	return s.ledger.sender.Retry(time.Now(), letter)
}

func (s *Shard) discardLetter(m *message) outbox.Edit {
	if m.record.Value == nil {
		m.result.Err = errNoLetter
		return outbox.Edit{}
	}
	letter, _ := record.DecodeMessage(m.record.Value) // a damaged one can be discarded too
	m.record.Value = nil
	s.acquit(letter)
	return s.ledger.sender.Discard(time.Now(), m.record.Field, letter)
}

// acquit lets a repeating timer run again whose ticks were set aside for ending workers.
func (s *Shard) acquit(letter *record.Message) {
	if letter != nil && letter.Timer != "" && letter.Cause != nil && letter.Cause.Code == suspect.Code {
		timer, _, _ := strings.Cut(letter.ID, ".")
		s.rt.Suspects.Acquit(timer)
	}
}
