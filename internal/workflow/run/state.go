// Package run decides what becomes of a workflow's run in one turn of its entity.
//
// The state has the steps that are under way. A step that has ended is appended to the journal, and
// is never written again, so a turn costs the same however long the run is. The workflow's
// function is elsewhere: it says what it wants in a Batch, and learns from the state and the new entries.
package run

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// State is a run's, as it is stored.
type State struct {
	Status string `json:"status"`
	// Key is new for each start and each continuation. Print stands for the input of the start.
	Key   string `json:"key"`
	Print string `json:"print"`
	// Starter is the caller of the start, and Trace and Baggage are its own.
	Starter string `json:"starter,omitempty"`
	Trace   string `json:"trace,omitempty"`
	Baggage string `json:"baggage,omitempty"`
	// Owner names the shard's tenure under which a running run last made progress.
	Owner string `json:"owner,omitempty"`

	StartedAt time.Time `json:"started_at"`
	UpdatedAt time.Time `json:"updated_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Continued counts its continuations, and Round an operator's resumes and reruns.
	Continued int    `json:"continued,omitzero"`
	Round     uint32 `json:"round,omitzero"`

	// Begun is the last flow.Step.N. The others measure the journal.
	Begun   int `json:"begun"`
	Entries int `json:"entries"`
	Bytes   int `json:"bytes"`
	Largest int `json:"largest"`

	Open []*Open `json:"open,omitempty"`
	// Awaits has the steps for any of which the function is waiting. Only such a wait takes a signal or times out.
	Awaits []string `json:"awaits,omitempty"`
	// Retry is when a waiting or a parked run is to be looked at again, and Alarm is when its timer is due.
	Retry time.Time `json:"retry,omitzero"`
	Alarm time.Time `json:"alarm,omitzero"`

	// Inbox has the signals that no wait has taken, by name. Closed has those that are refused, each with the wait that has closed it.
	Inbox       map[string]Queue  `json:"inbox,omitempty"`
	UnreadBytes int               `json:"unread_bytes,omitzero"`
	Closed      map[string]string `json:"closed,omitempty"`

	// Recalled says that only its parent has asked for the Cancel.
	Cancel   bool       `json:"cancel,omitzero"`
	Recalled bool       `json:"recalled,omitzero"`
	Park     *flow.Park `json:"park,omitempty"`
	// Ending is set once the function has failed or was cancelled, before the first undo runs.
	Ending    *Ending         `json:"ending,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Listeners []Listener      `json:"listeners,omitempty"`
}

// Open is a step that is under way.
type Open struct {
	flow.Step
	// Running says that an attempt has been allowed, and its end is not recorded. Acted says that an earlier one may have had an effect.
	Running bool `json:"running,omitzero"`
	Acted   bool `json:"acted,omitzero"`
	// Failing is the time of its first failure.
	Failing time.Time `json:"failing,omitzero"`
	// Round is the run's when its message was sent, or became a dead letter with the reply Lost. A later round sends that again.
	Lost  *call.Cause `json:"lost,omitempty"`
	Round uint32      `json:"round,omitzero"`
	// Firm says that a cancel does not stop it, since the function has yet to reach an undo that the run owes.
	Firm bool `json:"firm,omitzero"`

	// Last says that the end of this wait closes its signal. A Transient wait is open only while it is awaited.
	Last      bool `json:"last,omitzero"`
	Transient bool `json:"transient,omitzero"`

	// Child is the run that it has started. Stopped says that this has been cancelled.
	Child    record.Address `json:"child,omitzero"`
	Detached bool           `json:"detached,omitzero"`
	Stopped  bool           `json:"stopped,omitzero"`
}

// Ending is how a run will end once its undos have run.
type Ending struct {
	// Status is flow.Failed or flow.Cancelled. Callers see Problem, and only operators see Cause.
	Status  string      `json:"status"`
	Problem *call.Cause `json:"problem,omitempty"`
	Cause   string      `json:"cause,omitempty"`
	// Failed has the steps that a rerun runs again.
	Failed []string `json:"failed,omitempty"`
}

// Listener is an entity, or a parent run, that is told of a run's end.
type Listener struct {
	To     record.Address `json:"to"`
	Method string         `json:"method"`
	// Key is that of a parent's step, and First is what that was before any undo. Round is the parent's.
	First string `json:"first,omitempty"`
	Key   string `json:"key,omitempty"`
	Round uint32 `json:"round,omitzero"`
	// Detached says that the parent does not depend on how the run ends.
	Detached bool `json:"detached,omitzero"`
}

// Queue is the numbers of one signal's rows: from First, and below Next.
type Queue struct {
	First int `json:"first,omitzero"`
	Next  int `json:"next"`
}

// Clone returns a copy that a turn can change.
func (s *State) Clone() *State {
	c := *s
	c.Open, c.Listeners, c.Inbox, c.Closed = slices.Clone(s.Open), slices.Clone(s.Listeners), maps.Clone(s.Inbox), maps.Clone(s.Closed)
	for i, o := range s.Open {
		c.Open[i] = new(*o)
		c.Open[i].Failures = slices.Clip(o.Failures)
	}
	return &c
}

// Find returns a step that is under way, or nil.
func (s *State) Find(name string) *Open {
	return s.first(func(o *Open) bool { return o.Name == name })
}

func (s *State) first(is func(*Open) bool) *Open {
	if i := slices.IndexFunc(s.Open, is); i >= 0 {
		return s.Open[i]
	}
	return nil
}

// Parent returns the run that has started this one, or nil.
func (s *State) Parent() *Listener {
	if len(s.Listeners) > 0 && s.Listeners[0].Key != "" {
		return &s.Listeners[0]
	}
	return nil
}

// Unread counts the signals in the inbox.
func (s *State) Unread() (n int) {
	for _, q := range s.Inbox {
		n += q.Next - q.First
	}
	return n
}

// Shown is the run as its callers see it.
func (s *State) Shown() flow.Status {
	shown := flow.Status{Status: s.Status, StartedAt: s.StartedAt, UpdatedAt: s.UpdatedAt}
	if flow.Going(s.Status) {
		shown.Cancelling = s.Cancel
		return shown
	}
	shown.Result, shown.EndedAt, shown.ExpiresAt = s.Result, s.UpdatedAt, s.ExpiresAt
	if s.Ending != nil {
		shown.Problem = s.Ending.Problem
	}
	return shown
}

// Check returns what does not hold of a state between two turns.
func (s *State) Check() error {
	var faults []error
	must := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	must((s.Status == flow.Parked) == (s.Park != nil), "the run is %s, and its reason to be parked is %v", s.Status, s.Park)
	must(s.Status != flow.Waiting || len(s.Awaits) > 0, "the run waits for nothing")
	must(flow.Going(s.Status) == s.ExpiresAt.IsZero(), "the run is %s, and expires at %v", s.Status, s.ExpiresAt)
	must(flow.Going(s.Status) || s.Alarm.IsZero(), "an ended run has a timer")
	must(s.Unread() <= flow.MaxUnread && (s.Unread() == 0) == (s.UnreadBytes == 0), "%d unread signals have %d bytes", s.Unread(), s.UnreadBytes)
	for _, name := range s.Awaits {
		o := s.Find(name)
		must(o != nil, "the awaited step %q is not under way", name)
		must(o == nil || o.Lost == nil, "the awaited step %q is a dead letter", name)
		must(o == nil || o.Kind != flow.KindSignal || s.Inbox[o.Target] == Queue{}, "the wait %q has left a signal unread", name)
	}
	for _, o := range s.Open {
		must(s.Find(o.Name) == o, "the step %q is under way twice", o.Name)
	}
	return errors.Join(faults...)
}

// StepKey is the key of a run's step, which has been undone so often.
func StepKey(run, step string, undone int) string {
	return record.Digest(run, strconv.Itoa(undone), step)
}

// CheckPayload refuses an input, a signal or a result that a journal cannot hold.
func CheckPayload(what string, payload []byte) *call.Error {
	const wrapped = "[[[[[[[[" // the levels that a state or a message adds
	if len(payload) > flow.MaxPayload {
		return call.Errorf(call.CodeTooLarge, "%s has %d bytes, and a workflow's limit is %d; store it in an entity, and pass its id", what, len(payload), flow.MaxPayload)
	} else if len(payload) > call.MaxDepth && call.TooDeep(append([]byte(wrapped), payload...)) {
		return call.Errorf(call.CodeTooLarge, "%s is nested more than %d levels deep; make it flatter", what, call.MaxDepth-len(wrapped))
	}
	return nil
}

// Clip cuts a text to some bytes of UTF-8.
func Clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
