package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Meta is what an entity has beside its state. Times are Unix milliseconds.
type Meta struct {
	// Erasure comes first, where IsErasure looks for it. An entity that has one has no state.
	Erasure *Erasure `json:"erasure,omitempty"`
	// Expires is when the entity is removed, or zero.
	Expires int64 `json:"expires,omitempty"`
	// Used is the time of the last command, if Expires follows from that and the type's TTL.
	Used  int64 `json:"used,omitempty"`
	Log   Log   `json:"log,omitzero"`
	Asked Asked `json:"asked,omitzero"`
	// Pages counts the fields that hold more timers. Any of them may be absent.
	Pages int `json:"pages,omitempty"`
	// Tables are by name, and Entries in their order. Neither list is ever changed in place.
	Tables  []Table      `json:"tables,omitempty"`
	Entries []IndexEntry `json:"entries,omitempty"`
	// Timers are those that are stored in this field. They are never changed.
	Timers []*Timer `json:"-"`
}

// RowsExpire is when the entity should next remove expired rows, or zero. It is a whole
// second, so that rows which expire one after another are removed together.
func (m *Meta) RowsExpire() (at int64) {
	for i := range m.Tables {
		at = Sooner(at, m.Tables[i].Expires)
	}
	return (at + 999) / 1000 * 1000
}

// Asked is what an entity that waits for replies knows of them. A delete or an
// expiry removes it, and with it the entity's claim to those replies.
type Asked struct {
	// Life is never used twice for one id.
	Life string `json:"life"`
	// Open counts the requests that have had no reply.
	Open int `json:"open"`
}

// Log says which of an entity's events are stored: those after Trimmed, up to Last.
type Log struct {
	Trimmed uint64 `json:"trimmed,omitempty"`
	Last    uint64 `json:"last,omitempty"`
	// Cursor is the id of the last event, or before the first one an id for the log itself.
	Cursor string `json:"cursor"`
}

// Event is an event as it is stored. It names the cursor before it, which tells
// a cursor of this log from one of a deleted entity's.
type Event struct {
	call.Event
	Prev string `json:"prev"`
}

// Timer is a command that an entity has scheduled for itself.
type Timer struct {
	Name   string          `json:"name"`
	ID     string          `json:"id"`
	Method string          `json:"method"`
	Input  json.RawMessage `json:"input"`
	Due    int64           `json:"due"`
	// After is how far ahead a timer that runs once was set. One of format 1 lacks it.
	After *time.Duration `json:"after_ns,omitempty"`
	// Relative says that Due may have been counted from the turn's time. Only that turn knows.
	Relative bool `json:"-"`
	// At most one of these two is set, and makes the timer repeat.
	Every time.Duration `json:"every_ns,omitempty"`
	Cron  string        `json:"cron,omitempty"`
	// Failures counts the failed runs of this tick, of which the first was at Failing. Retry is when it runs next.
	Failures int    `json:"failures,omitempty"`
	Failing  int64  `json:"failing,omitempty"`
	Retry    int64  `json:"retry,omitempty"`
	Trace    string `json:"trace,omitempty"`
	// Then takes the timer's place after this tick.
	Then *Timer `json:"then,omitempty"`
	// Serial orders an entity's timers that are due at the same time.
	Serial uint64 `json:"serial,omitempty"`
	// Letters has the due times of the last ticks that became dead letters.
	Letters []int64 `json:"letters,omitempty"`
	// Suspect says that the last tick kept ending its worker's process.
	Suspect bool `json:"suspect,omitempty"`

	line []byte
}

// Seal returns the timer in the form that a Meta holds.
func (t Timer) Seal() *Timer {
	t.line = Line(&t)
	return &t
}

// Next is when the timer should run.
func (t *Timer) Next() int64 { return max(t.Due, t.Retry) }

// Bytes is the stored size of a sealed timer.
func (t *Timer) Bytes() int { return len(t.line) + 1 }

// TickID is the message id of the tick that is due at a time. It leaves the time out for a timer
// that runs once, since that may depend on when the turn that set it happened to run.
func (t *Timer) TickID(due int64) string {
	if t.After != nil {
		return t.ID
	}
	return t.ID + "." + strconv.FormatInt(due, 36)
}

// PageFields names the fields that hold an entity's other timers.
func (m *Meta) PageFields(id string) (fields []string) {
	for n := range m.Pages {
		fields = append(fields, PageField(id, n+1))
	}
	return fields
}

// Encode returns a line for m and one for each of its timers, or nil if there is nothing to store.
func (m *Meta) Encode() []byte {
	if m.Erasure == nil && m.Expires == 0 && m.Log == (Log{}) && m.Asked == (Asked{}) && m.Pages == 0 && len(m.Timers)+len(m.Tables)+len(m.Entries) == 0 {
		return nil
	}
	value := Line(m)
	for _, t := range m.Timers {
		value = append(append(value, '\n'), t.line...)
	}
	return value
}

// DecodeMeta reads what Encode wrote.
func DecodeMeta(value []byte) (m Meta, err error) {
	if len(value) == 0 {
		return m, nil
	}
	head, timers, _ := bytes.Cut(value, []byte{'\n'})
	if err := json.Unmarshal(head, &m); err != nil {
		return Meta{}, fmt.Errorf("read an entity's timers: %w", err)
	}
	m.Timers, err = DecodeTimers(timers)
	return m, err
}

// MetaBytes estimates what a stored Meta takes with its other pages, by the size of its own. It decodes no timer.
func MetaBytes(value []byte) int {
	var m Meta
	if head, _, _ := bytes.Cut(value, []byte{'\n'}); bytes.Contains(head, []byte(`"pages"`)) {
		_ = json.Unmarshal(head, &m) // DecodeMeta reports damage
	}
	return len(value) * (1 + max(m.Pages, 0))
}

// EncodeTimers returns a page: a line for each timer.
func EncodeTimers(timers []*Timer) []byte {
	lines := make([][]byte, len(timers))
	for i, t := range timers {
		lines[i] = t.line
	}
	return bytes.Join(lines, []byte{'\n'})
}

// DecodeTimers reads what EncodeTimers wrote.
func DecodeTimers(page []byte) (timers []*Timer, err error) {
	for line := range bytes.Lines(page) {
		t := &Timer{line: bytes.TrimSuffix(line, []byte{'\n'})}
		if err := json.Unmarshal(line, t); err != nil {
			return nil, fmt.Errorf("read an entity's timers: %w", err)
		}
		timers = append(timers, t)
	}
	return timers, nil
}
