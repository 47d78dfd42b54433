package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Address is an entity, a singleton or a service.
type Address struct {
	Type string `json:"type"`
	// ID is an entity's id, or a service's routing key.
	ID        string `json:"id,omitempty"`
	Singleton bool   `json:"singleton,omitempty"`
	Service   bool   `json:"service,omitempty"`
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
	// Claims are those of that caller's JWT, as they were when it asked.
	Claims  string `json:"claims,omitempty"`
	Trace   string `json:"trace,omitempty"`
	Baggage string `json:"baggage,omitempty"`

	// Async says that the message is an async command, whose end is kept as a Progress.
	Async bool `json:"async,omitempty"`
	// Trail is a Bloom filter of the deliveries that have led to this message.
	Trail uint64 `json:"trail,omitempty"`

	// A message that is due at once has an Order: a Stamp of when it was sent, in
	// microseconds. A delayed one has none, and takes its place at Due.
	Due   int64  `json:"due,omitempty"`
	Order string `json:"order,omitempty"`
	// Failures counts the failed runs of its handler.
	Failures int `json:"failures,omitempty"`
	// Failing is the time of the first of those at a service, and Retry the earliest for the next attempt.
	Failing int64 `json:"failing,omitempty"`
	Retry   int64 `json:"retry,omitempty"`
	// Name is what its sender can cancel it by. Cancelled says that it has, which also frees the name.
	Name      string `json:"name,omitempty"`
	Cancelled bool   `json:"cancelled,omitempty"`
	// Done says that it is delivered, and stays only until its receipt is dropped.
	Done bool `json:"done,omitempty"`
	// Age is a sequence of the shard that no delivery of a message that is done has had.
	Age uint64 `json:"age,omitempty"`

	// A dead letter has these, and Timer and TimerDue if it was one's tick.
	Died     int64       `json:"died,omitempty"`
	Cause    *call.Cause `json:"cause,omitempty"`
	Timer    string      `json:"timer,omitempty"`
	TimerDue int64       `json:"timer_due,omitempty"`
	// Fault is nil where no handler has run.
	Fault *call.Fault `json:"fault,omitempty"`
	// Rejected says that its last run was no failure, but was refused by the handler.
	Rejected bool `json:"rejected,omitempty"`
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

// DecodeMessage reads what Store wrote.
func DecodeMessage(value []byte) (*Message, error) {
	m := new(Message)
	if err := json.Unmarshal(value, m); err != nil {
		return nil, fmt.Errorf("read a stored message: %w", err)
	}
	return m, nil
}

// Steps returns those of a message that starts a transaction, and nil for any other. To is then the entity that decides.
func (m *Message) Steps() []call.Step {
	var input call.Steps
	if m.Method != call.Transact.Method() || json.Unmarshal(m.Input, &input) != nil {
		return nil
	}
	return input.Steps
}

// Since is when the message became due, or will.
func (m *Message) Since() int64 { return cmp.Or(m.Due, int64(ReadStamp(m.Order)/1000)) }

// HoldsName reports whether the NameField of its name leads to the message.
func (m *Message) HoldsName() bool { return m.Name != "" && !m.Cancelled }

// Queued reports whether storing the message puts it straight in the queue.
func (m *Message) Queued() bool { return m.Died == 0 && (m.Done || m.Order != "") }

// Index gives the message its place in the queue or the schedule.
func (m *Message) Index() Op {
	switch {
	case m.Queued():
		return Append(m.Entry())
	case m.Died != 0:
		return Schedule(m.Field(), -m.Died)
	}
	return Schedule(m.Entry().Delayed(), DelayedBand+max(m.Due, Earliest))
}

// Store returns what stores the message and gives it its place.
func (m *Message) Store() []Op { return []Op{Put(m.Field(), Line(m)), m.Index()} }

// Compact returns valid JSON as a message stores it, so that its Entry stays the same.
func Compact(input []byte) json.RawMessage {
	var b bytes.Buffer
	if json.Compact(&b, input) != nil || b.Len() == len(input) {
		return input
	}
	return b.Bytes()
}

// Progress is what is kept of an async command once it has ended, or has been
// sent again under another id. Until then its Message tells all.
type Progress struct {
	call.Progress
	External bool   `json:"external,omitempty"`
	Caller   string `json:"caller,omitempty"`
	// Message is the id under which a pending command is stored.
	Message string `json:"message,omitempty"`
	// Expires is when that of an ended command is removed.
	Expires int64 `json:"expires,omitempty"`
	// Erased says that its result or its problem has gone with its entity.
	Erased bool `json:"erased,omitempty"`
}
