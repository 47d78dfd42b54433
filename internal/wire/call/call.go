// Package call is the vocabulary that every hop shares: a request to an
// entity, its reply, and the errors that say whether it was applied.
package call

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Method describes one method of a type, as the catalog stores it.
type Method struct {
	Name   string `json:"name"`
	Kind   Kind   `json:"kind"`
	Public bool   `json:"public,omitempty"`
	// Timeout is the handler's own, or zero.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// NullsAreData says that a null in its input may mean more than an absent field.
	NullsAreData bool `json:"nulls_are_data,omitempty"`
}

// Request is one call to one entity.
type Request struct {
	Type   string
	ID     string
	Method string // ViewMethod and DeleteMethod for those kinds
	Kind   Kind
	// Singleton says that Type names one. ID is then empty.
	Singleton bool
	// ByPrefix says that Type is a storage prefix, and no name.
	ByPrefix bool

	// Input is JSON, or a URL's raw query where FromURL is set. Empty means
	// that none was given.
	Input   []byte
	FromURL bool

	// External marks a call from the REST API, which reaches only public methods.
	External bool
	// Caller is who made it there, if the gateway knows.
	Caller string
	// Claims are those of the caller's JWT, as a JSON object, or empty.
	Claims string

	// Key is for a command or a delete.
	Key Key
	// Async stores a command as a message, to run after Delay.
	Async bool
	Delay time.Duration
	// FromHandler says that a webhook's handler has made the async command. Like a send, it may
	// be of another version than its receiver, so its input is judged only when it runs.
	FromHandler bool
	// AnyRoutee lets a worker give an ask to another of its routees than the one that is named.
	AnyRoutee bool
	// Delivery is set on a durable message, on a Forget and on a Withdraw.
	Delivery Delivery

	// Cursor is where a Watch begins, and Wait has it wait for an event, or a Status for the command's end.
	Cursor string
	Wait   bool
	// NoView has a Watch leave out the view, which its caller may not read.
	NoView bool
	// Target is the id of the message that the request is about. In a delivery
	// it says that the message is an async command, whose status will keep the result.
	Target string

	Transaction *Transaction
	Ruling      *Ruling

	IfMatch     Condition
	IfNoneMatch Condition

	// Chain is empty unless a handler is waiting for the call.
	Chain Chain

	// Deadline ends the call. The zero time stands for the configured call timeout.
	Deadline time.Time
	// Trace is the span that the next hop continues.
	Trace trace.SpanContext
	// Baggage is the caller's, as in the W3C's header, or empty.
	Baggage string
}

// InputBytes is the size of the request's input, or of its steps'.
func (r *Request) InputBytes() int { return len(r.Input) + r.Transaction.Bytes() }

// Reply is the answer to a Request. Where Err is set it has no Body and no Version.
type Reply struct {
	// Body is the JSON result. A delete and an unmodified view have none.
	Body []byte
	// Version is the entity's version after the turn, without quotes, or empty
	// when nothing is stored.
	Version string
	// NotModified says that a read's IfNoneMatch matched.
	NotModified bool
	Err         *Error
	// Replayed says that this is the recorded answer to an earlier request.
	Replayed bool
	Receipt  Receipt
	// Vote answers a Prepare, and Verdict an Inquire.
	Vote    *Vote
	Verdict Verdict
}

// Code is the reply's error code, or "ok".
func (r Reply) Code() string {
	if r.Err != nil {
		return r.Err.Code
	}
	return "ok"
}

// AnyVersion is the member of a Condition that matches every stored entity.
const AnyVersion = "*"

// Condition lists versions without quotes, as in If-Match. An empty one sets
// no condition.
type Condition []string

// Matches reports whether version, which is empty for an absent entity, is listed.
func (c Condition) Matches(version string) bool {
	return version != "" && (slices.Contains(c, version) || slices.Contains(c, AnyVersion))
}

// Envelope is a Request on its way to an owner, with the route that it was
// sent by. Its Deadline is always set.
type Envelope struct {
	Request
	// Prefix names the shard space. Owners go by it and not by Type, so that
	// workers on both sides of a rename serve both names.
	Prefix string
	// Epoch is that of the assignment which the sender knew.
	Epoch uint64
	// Parent may be set on a Start.
	Parent *Parent
}

// Parent is what an entity is started as a child of.
type Parent struct {
	// Life passivates the entity when it ends.
	Life context.Context
	// Gone is called once a child that did start has stopped. It must not block.
	Gone func()
}

// Server takes calls for the entities of one worker. Serve does not block, and
// calls reply exactly once, possibly before it returns; reply must not block.
type Server interface {
	Serve(env *Envelope, reply func(Reply))
}
