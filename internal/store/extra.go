package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Extra is what an entity has beside its state. Times are Unix milliseconds.
type Extra struct {
	// Expires is when the entity is removed, or zero.
	Expires int64 `json:"expires,omitempty"`
	// Used is the time of the last command, if Expires follows from that and the type's TTL.
	Used  int64 `json:"used,omitempty"`
	Log   Log   `json:"log,omitzero"`
	Asked Asked `json:"asked,omitzero"`
	// Timers are in the order in which they were set, and are never changed.
	Timers []*Timer `json:"-"`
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
	// Failures counts the failed runs of this tick, and Retry is when it runs next.
	Failures int    `json:"failures,omitempty"`
	Retry    int64  `json:"retry,omitempty"`
	Trace    string `json:"trace,omitempty"`
	// Then takes the timer's place after this tick.
	Then *Timer `json:"then,omitempty"`

	line []byte
}

// Seal returns the timer in the form that an Extra holds.
func (t Timer) Seal() *Timer {
	t.line = Line(&t)
	return &t
}

// Next is when the timer should run.
func (t *Timer) Next() int64 { return max(t.Due, t.Retry) }

// Wake is when the entity next needs a turn of its own, or zero for never.
func (x *Extra) Wake() int64 {
	wake := x.Expires
	for _, t := range x.Timers {
		if wake == 0 || t.Next() < wake {
			wake = t.Next()
		}
	}
	return wake
}

// Encode returns a line for x and one for each timer, or nil if there is nothing to store.
func (x *Extra) Encode() []byte {
	if x.Expires == 0 && x.Log == (Log{}) && x.Asked == (Asked{}) && len(x.Timers) == 0 {
		return nil
	}
	lines := append(make([][]byte, 0, 1+len(x.Timers)), Line(x))
	for _, t := range x.Timers {
		lines = append(lines, t.line)
	}
	return bytes.Join(lines, []byte{'\n'})
}

// DecodeExtra reads what Encode wrote.
func DecodeExtra(value []byte) (x Extra, err error) {
	if len(value) == 0 {
		return x, nil
	}
	lines := bytes.Split(value, []byte{'\n'})
	err = json.Unmarshal(lines[0], &x)
	for i := 1; i < len(lines) && err == nil; i++ {
		t := &Timer{line: lines[i]}
		x.Timers, err = append(x.Timers, t), json.Unmarshal(lines[i], t)
	}
	if err != nil {
		return Extra{}, fmt.Errorf("read an entity's timers: %w", err)
	}
	return x, nil
}
