package entity

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	errUnsendable = call.Errorf(call.CodeOutcomeUnknown, "the message took effect, but its result is too large or too deep to be sent back")
	errAskerGone  = &call.Error{
		Status: http.StatusGone, Code: "sender_gone", Rejected: true,
		Detail: "the entity that asked was deleted or has expired; a retry delivers the reply to its id all the same",
	}
)

// ReplyInput is the input of the command that a sender named for the reply.
type ReplyInput struct {
	MessageID string          `json:"message_id"`
	From      string          `json:"from"`
	Request   json.RawMessage `json:"request,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Rejection *store.Cause    `json:"rejection,omitempty"`
}

// replyTo makes the message that tells a sender how its request ended.
func (s *Shard) replyTo(m *store.Message, r call.Reply) *store.Message {
	input := ReplyInput{MessageID: m.MessageID(), From: m.To.ID, Request: m.Input, Result: r.Body, Rejection: causeOf(r.Err)}
	if call.TooDeep(m.Input) {
		input.Request = nil // the reply could not be read back
	}
	reply := &store.Message{
		Intent: digest(m.MessageID(), "reply"), To: s.address(m.From), Method: m.ReplyTo, Input: store.Line(input), Life: m.Life, Trace: m.Trace,
	}
	return s.stamp(reply, m.From, time.Time{}, 0)
}

// givenUp is the reply to a request that has become a dead letter. An entity's
// failed runs changed nothing, but no commit covers their calls, or what a routee did.
func givenUp(letter *store.Message) *call.Error {
	cause := cmp.Or(letter.Cause, new(store.Cause))
	detail := fmt.Sprintf("the request was given up after %s: %s", cause.Code, cause.Detail)
	if letter.To.Service || cause.Code == call.CodeOutcomeUnknown {
		return call.Errorf(call.CodeOutcomeUnknown, "its work may have been done, but %s", detail)
	}
	return &call.Error{Status: http.StatusGone, Code: "discarded", Detail: detail}
}

// openRequests counts a turn's requests, and marks each as this entity's.
func openRequests(asked *store.Asked, sends []*store.Message) {
	for _, m := range sends {
		if m.ReplyTo != "" {
			asked.Life, asked.Open = cmp.Or(asked.Life, m.ID), asked.Open+1
			m.Life = asked.Life
		}
	}
}

// closeRequest adds to the last run of a reply that its request is no longer open, so
// that an entity which waits for nothing stores nothing.
func (s *Shard) closeRequest(e *entity, m *message, fx *effect) {
	err := fx.reply.Err
	last := err == nil || err.Rejected || isFailure(err) && s.lastAttempt(m)
	if !last || fx.unrecorded || m.env.Delivery.Life != e.extra.Asked.Life {
		return
	}
	if fx.plan == nil {
		fx.plan = new(plan)
	}
	x := cmp.Or(fx.plan.extra, e.extra).Extra
	x.Asked.Open--
	if x.Asked.Open <= 0 {
		x.Asked = store.Asked{}
	}
	fx.plan.setExtra(e.id, x)
}
