package outbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// What a message can hold.
const (
	// MaxInputBytes is the largest input of a timer or a send.
	MaxInputBytes = 1 << 20
	// MaxResultBytes is the largest result of a send. It leaves room for the request beside it.
	MaxResultBytes = call.MaxPayloadBytes - 2*MaxInputBytes
)

// Sender makes the messages of one shard, for one tenure. Any goroutine may use it.
type Sender struct {
	typ       string
	singleton bool
	token     string
	// first is the sequence at which it began. All its stamps are above that.
	first uint64
	last  atomic.Uint64
}

// NewSender returns the Sender of a shard that was acquired under a fence.
func NewSender(typ string, singleton bool, fence record.Fence) *Sender {
	s := &Sender{typ: typ, singleton: singleton, token: fence.Token, first: fence.Seq}
	s.last.Store(fence.Seq)
	return s
}

// Floor is the last stamp. A commit that stores a message must raise the shard's sequence
// to it. So the next owner stamps later messages later, however far its clock is behind.
func (s *Sender) Floor() uint64 { return s.last.Load() }

// Address is that of one of the shard's entities.
func (s *Sender) Address(id string) record.Address {
	return record.Address{Type: s.typ, ID: id, Singleton: s.singleton}
}

// Stamp gives a new message its id, its sender, and its place or its time.
func (s *Sender) Stamp(m *record.Message, from string, now time.Time, delay time.Duration) *record.Message {
	stamp := s.next(uint64(max(now.UnixMicro(), 0)))
	m.ID, m.From, m.Input, m.Due, m.Order = stamp+s.token, from, record.Compact(m.Input), 0, ""
	if delay > 0 {
		m.Due = record.Millis(now.Add(delay))
	} else {
		m.Order = stamp
	}
	return m
}

// stampOf undoes the making of an id.
func stampOf(m *record.Message) string { return m.ID[:min(len(m.ID), len(record.Stamp(0)))] }

// made reports whether this very Sender has stamped a message.
func (s *Sender) made(m *record.Message) bool {
	return m.ID == stampOf(m)+s.token && record.ReadStamp(stampOf(m)) > s.first
}

func (s *Sender) next(least uint64) string {
	for {
		last := s.last.Load()
		if next := max(least, last+1); s.last.CompareAndSwap(last, next) {
			return record.Stamp(next)
		}
	}
}

// ReplyInput is the input of the command that a sender named for the reply.
type ReplyInput struct {
	MessageID string          `json:"message_id"`
	From      string          `json:"from"`
	Request   json.RawMessage `json:"request,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Rejection *call.Cause     `json:"rejection,omitempty"`
	// Only a workflow's run is told these: whether the request is a dead letter, and its Round.
	GivenUp bool   `json:"given_up,omitempty"`
	Round   uint32 `json:"round,omitempty"`
}

// reply makes the message that tells a sender how its request ended.
func (s *Sender) reply(now time.Time, m *record.Message, r call.Reply) *record.Message {
	input := ReplyInput{MessageID: m.MessageID(), From: m.To.ID, Request: m.Input, Result: r.Body, Rejection: r.Err.Cause()}
	if m.ReplyTo == flow.Replied {
		input.GivenUp, input.Round = m.Died != 0, m.Round
	}
	if call.TooDeep(m.Input) {
		input.Request = nil // the reply could not be read back
	}
	return s.Stamp(&record.Message{
		Intent: record.Digest(m.MessageID(), "reply"), To: s.Address(m.From), Method: m.ReplyTo,
		Input: record.Line(input), Life: m.Life, Trace: m.Trace, Baggage: m.Baggage, Trail: m.Trail,
	}, m.From, now, 0)
}

// endOfUnstarted returns what tells a sender that the run which it has asked for will not start, or nil if the message is no such request.
func (s *Sender) endOfUnstarted(now time.Time, m *record.Message) *record.Message {
	var begin struct{ Listener struct{ Method string } }
	if m.Method != flow.Begin || m.ReplyTo != "" || json.Unmarshal(m.Input, &begin) != nil {
		return nil
	}
	return s.Stamp(&record.Message{
		Intent: record.Digest(m.MessageID(), "reply"), To: s.Address(m.From), Method: begin.Listener.Method, Trace: m.Trace, Baggage: m.Baggage,
		Input: record.Line(flow.Ended{ID: m.To.ID, Status: flow.Failed, Problem: ErrErased.Cause()}),
	}, m.From, now, 0)
}

// Letter makes a dead letter of a message.
func Letter(now time.Time, m record.Message, cause *call.Error) *record.Message {
	m.Order, m.Died, m.Cause = "", now.UnixMilli(), cause.Cause()
	m.Fault, m.Rejected = cause.Fault, cause.Rejected
	m.Failing, m.Retry, m.Name, m.Cancelled = 0, 0, "", false
	return &m
}

// givenUp is the reply to a request that has become a dead letter. An entity's
// failed runs changed nothing, but no commit covers their calls, or what a routee did.
func givenUp(letter *record.Message) call.Reply {
	cause := cmp.Or(letter.Cause, new(call.Cause))
	detail := fmt.Sprintf("the request was given up after %s: %s", cause.Code, cause.Detail)
	if letter.To.Service || cause.Status == http.StatusGatewayTimeout {
		return call.Reply{Err: call.Errorf(call.CodeOutcomeUnknown, "its work may have been done, but %s", detail)}
	}
	return call.Reply{Err: &call.Error{Status: http.StatusGone, Code: "discarded", Detail: detail, Step: cause.Step}}
}

// Retry replaces a dead letter by a message. Its receiver has a receipt for the old id, so only the intent stays.
func (s *Sender) Retry(now time.Time, letter *record.Message) (e Edit) {
	e.DropLetter(letter.Field())
	m := *letter
	m.Intent, m.Round, m.Trail = m.MessageID(), m.Round+1, 0
	m.Died, m.Cause, m.Fault, m.Rejected, m.Failures = 0, nil, nil, false, 0
	if m.ReplyTo == "" {
		m.Life = "" // a reply now goes to whoever has the id
	}
	e.Keep(s.Stamp(&m, m.From, now, 0))
	if m.Async {
		field := record.StatusField(m.From, m.MessageID())
		pending := record.Progress{Progress: call.Progress{Status: call.Pending}, External: m.External, Caller: m.Caller, Message: m.ID}
		e.Ops = append(e.Ops, record.Put(field, record.Line(pending)), record.Unschedule(field))
	}
	return e
}

// Discard drops a dead letter, which is nil if it cannot be read. A request that has had no reply gets one.
func (s *Sender) Discard(now time.Time, field string, letter *record.Message) (e Edit) {
	e.DropLetter(field)
	if letter != nil && letter.ReplyTo != "" && !letter.Replied {
		e.Keep(s.reply(now, letter, givenUp(letter)))
	}
	return e
}
