package store

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// Address is an entity, a singleton or a service.
type Address struct {
	Type string `json:"type"`
	// ID is an entity's id, or a service's routing key.
	ID        string `json:"id,omitempty"`
	Singleton bool   `json:"singleton,omitempty"`
	Service   bool   `json:"service,omitempty"`
}

// Cause is a rejection or a failure.
type Cause struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

// Message is a send or a dead letter, in its sender's shard. Times are Unix milliseconds.
type Message struct {
	// ID names one round of deliveries, and the receipt that they leave.
	ID string `json:"id"`
	// Intent is the id that handlers see, where that is not ID. See MessageID.
	Intent string `json:"intent,omitempty"`
	// Round counts the operator's retries.
	Round uint32 `json:"round,omitempty"`
	// From is the sender's id.
	From   string          `json:"from,omitempty"`
	To     Address         `json:"to"`
	Method string          `json:"method,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	// ReplyTo is the sender's command that takes the result.
	ReplyTo string `json:"reply_to,omitempty"`
	// Life is the sender's Asked.Life, on a request and on its reply.
	Life string `json:"life,omitempty"`
	// External says that it was asked for through the REST API, and Caller by whom.
	External bool   `json:"external,omitempty"`
	Caller   string `json:"caller,omitempty"`
	Trace    string `json:"trace,omitempty"`

	// Due is set while the message is delayed, and Order, its place in its queue, afterwards.
	Due   int64  `json:"due,omitempty"`
	Order string `json:"order,omitempty"`
	// Failures counts the failed runs of its handler.
	Failures int `json:"failures,omitempty"`
	// Done says that it is delivered, and stays only until its receipt is dropped.
	Done bool `json:"done,omitempty"`

	// A dead letter has these, and Timer if it was one's tick.
	Died  int64  `json:"died,omitempty"`
	Cause *Cause `json:"cause,omitempty"`
	Timer string `json:"timer,omitempty"`
	// Replied says that the dead letter is a request whose sender has been told so.
	Replied bool `json:"replied,omitempty"`
}

// MessageID is what users give an outside system as its idempotency key. It never changes.
func (m *Message) MessageID() string { return cmp.Or(m.Intent, m.ID) }

// Field is where the message is stored.
func (m *Message) Field() string {
	if m.Died != 0 {
		return DeadField(m.From, m.ID)
	}
	return MessageField(m.From, m.ID)
}

// Edit stores the message, and schedules it.
func (m *Message) Edit() Edit {
	score := max(m.Due, Admitted)
	if m.Died != 0 {
		score = -m.Died
	}
	return Edit{Field: m.Field(), Value: Line(m), Score: score}
}

// DecodeMessage reads what Edit wrote.
func DecodeMessage(value []byte) (*Message, error) {
	m := new(Message)
	if err := json.Unmarshal(value, m); err != nil {
		return nil, fmt.Errorf("read a stored message: %w", err)
	}
	return m, nil
}
