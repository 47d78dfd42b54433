package run

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// A run that other code may mend is tried again after as long as it has been parked, within these.
	firstProbe, lastProbe = 10 * time.Second, time.Hour
	// MaxDetail is the most bytes that are kept of an error's text.
	MaxDetail = 4 << 10
)

// World is the rest of the turn's commit. If one of its methods fails, the turn does.
type World interface {
	// Append adds an entry to the journal, and returns its bytes.
	Append(*flow.Step) int
	ClearJournal()
	ClearSignals()
	PutSignal(key string, s Signal)
	Signal(key string) Signal
	DeleteSignal(key string)
	// Send makes a transaction of a message that has steps.
	Send(m record.Message, steps []call.Step)
	Emit(name string, data json.RawMessage)
}

// Turn is one turn of a run's entity. After any of its methods has succeeded, Settle must follow.
type Turn struct {
	// State is nil for an absent run.
	*State
	World
	Self record.Address
	// Now is in UTC and whole milliseconds. Tenure names that of the shard.
	Now    time.Time
	Tenure string
	// Keep is how long an ended run stays.
	Keep time.Duration

	// Appended has the entries that the turn has added to the journal.
	Appended []*flow.Step
	// Restart says that the function must run from its start again. Probe asks that of a parked run.
	Restart, Probe bool
}

func (t *Turn) append(entry flow.Step) {
	if entry.N == 0 {
		t.Begun++
		entry.N, entry.BeganAt = t.Begun, t.Now
	}
	entry.EndedAt = t.Now
	size := t.Append(&entry)
	t.Entries, t.Bytes, t.Largest = t.Entries+1, t.Bytes+size, max(t.Largest, size)
	t.Appended = append(t.Appended, &entry)
}

// end journals a step that was under way, and wakes a function that waits for it.
func (t *Turn) end(o *Open, result json.RawMessage, failure *call.Cause) {
	o.Result, o.Error = result, clipCause(failure)
	if o.Kind == flow.KindRun {
		o.DueAt = time.Time{}
	}
	if t.Begun > o.N {
		o.EndedAfter = t.Begun
	}
	if o.Last && t.Closed == nil {
		t.Closed = map[string]string{o.Target: o.Name}
	} else if o.Last {
		t.Closed[o.Target] = o.Name
	}
	t.append(o.Step)
	t.drop(o)
}

func (t *Turn) drop(o *Open) {
	t.Open = slices.DeleteFunc(t.Open, func(other *Open) bool { return other == o })
	if slices.Contains(t.Awaits, o.Name) {
		t.Awaits = nil
		t.wake()
	}
}

func (t *Turn) wake() {
	if t.Status == flow.Waiting {
		t.Status = flow.Running
	}
}

func clipCause(c *call.Cause) *call.Cause {
	if c == nil {
		return nil
	}
	return &call.Cause{Status: c.Status, Code: c.Code, Detail: Clip(c.Detail, MaxDetail), Step: c.Step}
}

func (t *Turn) park(p flow.Park) {
	p.Detail = Clip(p.Detail, MaxDetail)
	t.Status, t.Park, t.Awaits = flow.Parked, &p, nil
}

func (t *Turn) unpark() { t.Status, t.Park, t.Retry = flow.Running, nil, time.Time{} }

// Due takes the run's timer.
func (t *Turn) Due() {
	t.Alarm = time.Time{}
	if !t.Retry.IsZero() && !t.Now.Before(t.Retry) {
		t.Retry, t.Probe = time.Time{}, t.Status == flow.Parked
		t.wake()
	}
}

// Settle draws the consequences of what the turn has done to a run that had a status.
func (t *Turn) Settle(was string) {
	if flow.Going(t.Status) {
		t.interrupt()
		t.parkForLosses()
		t.settleWaits()
	}
	if t.Status != was {
		t.UpdatedAt = t.Now
	}
	switch {
	case t.Status != flow.Running:
		t.Owner = ""
	case was != flow.Running:
		t.Owner = t.Tenure
	}
	t.setAlarm()
	switch ended := !flow.Going(t.Status); {
	case !ended:
		t.ExpiresAt = time.Time{}
	case t.Status != was:
		t.ExpiresAt = t.Now.Add(t.Keep)
		t.tellListeners()
	}
}

func (t *Turn) setAlarm() {
	switch {
	case t.Status == flow.Waiting:
	case t.Status != flow.Parked || !t.Park.ByCode:
		t.Retry = time.Time{}
	case t.Retry.IsZero():
		t.Retry = t.Now.Add(min(max(t.Now.Sub(t.UpdatedAt), firstProbe), lastProbe))
	}
	t.Alarm = t.Retry
	for _, name := range t.Awaits {
		if o := t.Find(name); o.Kind.Waits() && !o.DueAt.IsZero() && (t.Alarm.IsZero() || o.DueAt.Before(t.Alarm)) {
			t.Alarm = o.DueAt
		}
	}
}

// stops reports whether a cancel or a failure of the run keeps a step from beginning.
func (t *Turn) stops(o *Open) bool { return (t.Cancel || t.Ending != nil) && o.Undoes == "" && !o.Firm }

// interrupt ends the steps of a cancelled or failed run that have had no effect. The others go on to their
// outcome, through their retries too, or their undos would be lost.
func (t *Turn) interrupt() {
	for _, o := range slices.Clone(t.Open) {
		switch {
		case !t.stops(o):
		case o.Kind.Waits(), !o.Acted && (o.Kind == flow.KindRun && !o.Running || o.Lost != nil):
			t.cancelStep(o)
		case o.Detached && t.Cancel:
			o.TookPlace = true
			t.cancelStep(o)
		default:
			t.stopChild(o, false)
		}
	}
}

func (t *Turn) cancelStep(o *Open) {
	o.Cancelled = true
	t.end(o, nil, flow.ErrCancelled)
}

// parkForLosses keeps a run parked for as long as one of its messages is a dead letter that no operator has seen to.
func (t *Turn) parkForLosses() {
	lost := t.first(func(o *Open) bool { return o.Lost != nil && o.Round == t.Round })
	switch {
	case lost != nil && (t.Park == nil || t.Park.ByCode || t.Park.Code == flow.ParkDeadLetter):
		t.park(flow.Park{Code: flow.ParkDeadLetter, Step: lost.Name, Detail: fmt.Sprintf(
			"to %s, %s; mend that, and resume the run to send it again", cmp.Or(lost.Target, "its transaction's entities"), lost.Lost.Detail)})
	case lost == nil && t.Park != nil && t.Park.Code == flow.ParkDeadLetter:
		t.unpark()
		t.Restart = true
	}
}

func reject(status int, code, detail string) *call.Error {
	return &call.Error{Status: status, Code: code, Detail: detail, Rejected: true}
}

// ErrAbsent answers whatever needs a run, where there is none.
var ErrAbsent = reject(http.StatusNotFound, call.CodeNotFound, "there is no run with this id; it was never started, or it has ended and been removed")

func (t *Turn) errEnded() *call.Error {
	return reject(http.StatusConflict, flow.CodeAlreadyEnded, "the run has ended, and its status is "+t.Status)
}
