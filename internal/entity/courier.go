package entity

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A message whose receiver is unavailable is tried again after a pause between these.
	firstPause = 10 * time.Millisecond
	lastPause  = 4 * time.Second
	// A receipt is dropped this long after its message. Sooner, the floor that
	// it raises would catch other deliveries on their way, and cost them a retry.
	forgetAfter = 250 * time.Millisecond

	// maxReplyBytes is the largest result of a send. It leaves room for the request beside it.
	maxReplyBytes = call.MaxPayloadBytes - 2*maxMessageBytes
)

// Courier makes one attempt to take a request, whose deadline is set, to an address.
type Courier func(ctx context.Context, to store.Address, req *call.Request) call.Reply

// carry sends the heads of a lane's queues, beginning with q, until none is ready.
func (s *Shard) carry(q *queue) {
	l := q.lane
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.serving.Err() == nil {
		m := q.messages[0]
		s.mu.Unlock()
		reply := s.attempt(m, q.age)
		s.mu.Lock()
		if s.serving.Err() != nil {
			break
		}
		if pause, again := s.judge(q, m, reply); again {
			waiting := q
			time.AfterFunc(pause, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.ready(waiting)
			})
		} else if q.messages[0], q.messages, q.pause = nil, q.messages[1:], 0; len(q.messages) > 0 {
			l.ready = append(l.ready, q)
		} else if !m.Done {
			delete(s.outbox.queues, q.pair)
		}
		if len(l.ready) == 0 {
			break
		}
		q, l.ready[0], l.ready = l.ready[0], nil, l.ready[1:]
	}
	l.flying--
}

// attempt delivers a message once, or has the receipt of a delivered one dropped.
func (s *Shard) attempt(m *store.Message, age uint64) call.Reply {
	req := &call.Request{
		Type: m.To.Type, ID: m.To.ID, Singleton: m.To.Singleton, Kind: call.Forget, Method: call.ForgetMethod,
		Delivery: call.Delivery{ID: m.ID, Source: s.name, Age: cmp.Or(age, s.ledger.Seq())},
		Deadline: time.Now().Add(s.rt.limits.CallTimeout),
	}
	if m.Done {
		return s.rt.Courier(s.serving, m.To, req)
	}
	span := s.rt.tel.StartSpan(trace.SpanContext{}, "send", trace.SpanKindProducer)
	if span.LinkTo(m.Trace); span.Recording() {
		span.SetAttributes(attribute.String("shardkeel.type", m.To.Type), attribute.String("shardkeel.method", m.Method), attribute.String("shardkeel.message_id", m.MessageID()))
	}
	req.Kind, req.Method, req.Input, req.Caller, req.Trace = call.Command, m.Method, m.Input, m.Caller, span.Context()
	req.Delivery.Intent, req.Delivery.Round, req.Delivery.Awaited = m.MessageID(), m.Round, m.ReplyTo != ""
	req.Delivery.External = m.External
	if m.ReplyTo == "" {
		req.Delivery.Life = m.Life
	}
	reply := s.rt.Courier(s.serving, m.To, req)
	span.End(reply.Err)
	return reply
}

// judge acts on the reply to an attempt, and says whether and when to make another.
// The caller holds the lock.
func (s *Shard) judge(q *queue, m *store.Message, r call.Reply) (pause time.Duration, again bool) {
	limits := &s.rt.limits
	switch {
	case m.Done && (r.Err == nil || r.Err.Code == call.CodeUnknownType):
		s.handAlone(&plan{edits: []store.Edit{{Field: m.Field()}}}, nil)
		return 0, false
	case m.Done:
	case r.Err == nil || r.Err.Rejected || r.Receipt.Final:
		m.Failures = max(m.Failures, r.Receipt.Failures)
		s.conclude(m, r)
		return 0, false
	case r.Receipt.Failures > 0:
		return limits.backoff(r.Receipt.Failures), true
	case r.Receipt.Floor > 0:
		// The floor is above the sequence only if Redis has set this shard back.
		s.ledger.Advance(r.Receipt.Floor)
	case m.To.Service && (r.Err.Code == call.CodeHandlerFailed || r.Err.Code == call.CodeInvalidInput || r.Err.Outcome() == call.Unknown):
		// A routee records nothing, so here the sender counts. No answer counts too, or
		// a handler that always hangs, or ends its process, would be tried for ever.
		if m.Failures++; m.Failures >= limits.Attempts {
			s.conclude(m, r)
			return 0, false
		}
		s.handAlone(&plan{edits: []store.Edit{m.Edit()}}, nil)
		return limits.backoff(m.Failures), true
	}
	q.pause = min(max(2*q.pause, firstPause), lastPause)
	return q.pause/2 + rand.N(q.pause/2), true
}

// conclude replaces a message that has had its last answer by what follows from that.
func (s *Shard) conclude(m *store.Message, r call.Reply) {
	s.lane(m.To).count(m, -1)
	var p plan
	if m.ReplyTo != "" && (len(r.Body) > maxReplyBytes || call.TooDeep(r.Body)) {
		r = call.Reply{Err: errUnsendable}
	}
	switch {
	case m.ReplyTo != "" && (r.Err == nil || r.Err.Rejected):
		p.keep(s.replyTo(m, r))
	case m.ReplyTo != "":
		letter := s.bury(*m, r.Err)
		letter.Replied = true
		p.keep(letter)
		p.keep(s.replyTo(m, call.Reply{Err: givenUp(letter)}))
	case r.Err != nil:
		p.keep(s.bury(*m, r.Err))
	}
	if m.To.Service {
		p.remove(m.Field())
		s.handAlone(&p, nil)
		return
	}
	done := &store.Message{ID: m.ID, From: m.From, To: m.To, Done: true}
	p.keep(done)
	s.handAlone(&p, func() {
		q := &queue{lane: s.lane(m.To), messages: []*store.Message{done}, age: s.ledger.Seq()}
		time.AfterFunc(forgetAfter, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.ready(q)
		})
	})
}

func causeOf(err *call.Error) *store.Cause {
	if err == nil {
		return nil
	}
	return &store.Cause{Status: err.Status, Code: err.Code, Detail: err.Detail}
}

// bury makes a dead letter of a message.
func (s *Shard) bury(m store.Message, cause *call.Error) *store.Message {
	m.Order, m.Died, m.Cause = "", time.Now().UnixMilli(), causeOf(cause)
	s.rt.log.Warn("a message has become a dead letter", "type", s.typ.Name, "id", m.From, "to", m.To.Type, "method", m.Method, "message_id", m.MessageID(), "code", cause.Code)
	return &m
}
