package run

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// The state shows an open step's input if that is small, and its last failures.
	inputBytes, keptFailures, failureBytes = 1 << 10, 5, 400
	// Once so many steps are open it shows less of each, to stay small itself.
	crowd, crowdedInputBytes, crowdedFailures = 16, 128, 1
)

// Batch is what a run's function wants of one turn. A turn does not change it, so it can be tried again.
type Batch struct {
	// Key is the run's, or empty for whichever run has the id.
	Key string
	Ops []Op
	// Awaits are the steps for any of which the function now waits, and Transient has those of them that are
	// open only meanwhile. Both hold only if the journal has no more than Seen entries, since the function may not wait after all,
	// and if the run is still in this Round, since a resume has work for it.
	Awaits    []string
	Transient []Open
	Seen      int
	Round     uint32
	// Rest says that the function has nothing to do until one of those ends, or until Retry if that is set.
	Rest  bool
	Retry time.Time
	// Park parks the run. Unpark says that the code now fits a run that was parked.
	Park   *flow.Park
	Unpark bool
}

// Op is one thing in a Batch.
type Op interface{ apply(*Turn) }

// ErrStale refuses a batch whose run has been killed, removed or replaced.
var ErrStale = reject(http.StatusConflict, call.CodeConflict, "the run has ended")

// Apply takes a batch.
func (t *Turn) Apply(b *Batch) *call.Error {
	if t.State == nil || b.Key != "" && b.Key != t.Key || !flow.Going(t.Status) {
		return ErrStale
	}
	current := t.Entries == b.Seen && t.Round == b.Round
	if b.Unpark && t.Park != nil && t.Park.ByCode {
		t.unpark()
	}
	t.wake()
	t.Awaits, t.Owner = nil, t.Tenure
	for _, op := range b.Ops {
		op.apply(t)
	}
	switch {
	case !flow.Going(t.Status):
	case b.Park != nil && (t.Park == nil || t.Park.ByCode):
		t.park(*b.Park)
	case current && t.Park == nil:
		t.arm(b)
	}
	return nil
}

func (t *Turn) arm(b *Batch) {
	for _, wait := range b.Transient {
		if t.Find(wait.Name) == nil {
			Begin{Open: wait}.apply(t)
		}
	}
	if len(b.Awaits) == 0 || slices.ContainsFunc(b.Awaits, func(name string) bool { return t.Find(name) == nil }) {
		return
	}
	t.Awaits = b.Awaits
	if b.Rest {
		t.Status, t.Retry = flow.Waiting, b.Retry
	}
}

// Outcomes returns those of some ops that tell how an attempt has ended. They hold whatever becomes of the function.
func Outcomes(ops []Op) []Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op Op) bool {
		switch op.(type) {
		case Ended, Failed, Released:
			return false
		}
		return true
	})
}

// Bytes is about the size of what an op stores.
func Bytes(op Op) int {
	switch op := op.(type) {
	case Begin:
		return len(op.Payload)
	case Send:
		return len(op.Payload)
	case Record:
		return len(op.Input)
	case Ended:
		return len(op.Result) + MaxDetail
	}
	return 0
}

// Begin begins a step. One that has an Error cannot be sent, and ends with that.
type Begin struct {
	Open
	// After, if set, makes a wait's DueAt count from the turn.
	After *time.Duration
	Send
}

// Send is a step's message: a request, a transaction's steps, or the start of a child. By itself it sends a lost one again.
type Send struct {
	Step    string
	To      record.Address
	Method  string
	Payload json.RawMessage
	Steps   []call.Step
	// Retry is that of Beginning.
	Retry bool
}

func (b Begin) apply(t *Turn) {
	t.Begun++
	o := &b.Open
	o.N, o.BeganAt = t.Begun, t.Now
	if b.After != nil {
		o.DueAt = Instant(t.Now.Add(max(*b.After, 0)))
	}
	o.Input = b.Payload
	if len(o.Input) > inputBytes || len(o.Input) > crowdedInputBytes && len(t.Open) >= crowd {
		o.Input, o.InputBytes = nil, len(o.Input)
	}
	if t.Closed[o.Target] == o.Name {
		delete(t.Closed, o.Target) // it is being run again
	}
	t.Open = append(t.Open, o)
	switch {
	case t.stops(o):
		t.cancelStep(o)
	case o.Error != nil:
		t.end(o, nil, o.Error)
	case o.Kind.Sends():
		t.send(o, b.Send)
	}
}

func (s Send) apply(t *Turn) {
	if o := t.Find(s.Step); o != nil && o.Lost != nil && o.Round < t.Round {
		o.Lost, o.Stopped = nil, false
		t.send(o, s)
	}
}

// send gives the message the step's key as its id. With the round, sending it again is as an operator's retry of its dead letter.
func (t *Turn) send(o *Open, s Send) {
	m := record.Message{Intent: o.Key, Round: t.Round, To: s.To, Method: s.Method, Input: s.Payload, ReplyTo: flow.Replied}
	if o.Kind == flow.KindChild {
		parent := Listener{To: t.Self, Method: flow.ChildEnded, Key: o.Key, First: StepKey(t.Key, o.Name, 0), Round: t.Round, Detached: o.Detached}
		m.Method, m.Input = flow.Begin, record.Line(Beginning{s.Payload, parent, s.Retry})
	}
	o.Attempts, o.Round = o.Attempts+1, t.Round
	t.Send(m, s.Steps)
}

// Instant is a time as a run stores it. It is never earlier.
func Instant(at time.Time) time.Time { return time.UnixMilli(record.Millis(at)).UTC() }

// Record journals a note, or a step that ends as it begins. That of an event emits its Input.
type Record flow.Step

func (r Record) apply(t *Turn) {
	if r.Kind == flow.KindEvent {
		t.Emit(r.Target, r.Input)
	}
	if len(r.Input) > inputBytes {
		r.Input, r.InputBytes = nil, len(r.Input)
	}
	t.append(flow.Step(r))
}

// Attempt allows the next attempt at the step of that name, unless a cancel has ended it.
type Attempt string

func (a Attempt) apply(t *Turn) {
	if o := t.Find(string(a)); o != nil && (o.Acted || !t.stops(o)) {
		o.Running, o.DueAt = true, time.Time{}
		o.Attempts++
	}
}

// Ended ends a step with its last attempt.
type Ended struct {
	Step   string
	Result json.RawMessage
	Error  *call.Cause
}

func (e Ended) apply(t *Turn) {
	o := t.Find(e.Step)
	if o == nil {
		return
	} else if e.Error != nil && e.Error.Code == flow.CodeStepFailed {
		t.noteFailure(o, e.Error.Detail)
	}
	t.end(o, e.Result, e.Error)
}

// Failed ends an attempt after which another is due.
type Failed struct {
	Step, Detail string
	Due          time.Time
	// Excused moves the time of the step's first failure on.
	Excused time.Duration
}

func (f Failed) apply(t *Turn) {
	if o := t.Find(f.Step); o != nil {
		o.Running, o.Acted, o.DueAt, o.Failing = false, true, f.Due, o.Failing.Add(f.Excused)
		t.noteFailure(o, f.Detail)
	}
}

func (t *Turn) noteFailure(o *Open, detail string) {
	if o.Failing.IsZero() {
		o.Failing = t.Now
	}
	kept := keptFailures
	if len(t.Open) > crowd {
		kept = crowdedFailures
	}
	o.Failures = append(o.Failures, flow.Failure{Attempt: o.Attempts, At: t.Now, Detail: Clip(detail, failureBytes)})
	o.Failures = o.Failures[max(len(o.Failures)-kept, 0):]
}

// Released puts a step off, and takes back an attempt that was allowed. Acted says that this may have had an effect.
type Released struct {
	Step  string
	Acted bool
	Due   time.Time
}

func (r Released) apply(t *Turn) {
	o := t.Find(r.Step)
	if o == nil {
		return
	} else if o.Running {
		o.Attempts--
	}
	o.Running, o.Acted, o.DueAt = false, o.Acted || r.Acted, r.Due
}

// Wind follows the return of the function, or of the undo of a step. It drops their waits and the steps that the
// code no longer has, and cancels their children.
type Wind struct {
	Undoes  string
	Ending  *Ending
	Unknown []string
}

func (w Wind) apply(t *Turn) {
	if t.Ending == nil {
		t.Ending = w.Ending
	}
	for _, o := range slices.Clone(t.Open) {
		switch {
		case o.Undoes != w.Undoes:
		case o.Kind.Waits(), slices.Contains(w.Unknown, o.Name) && (o.Kind == flow.KindRun || o.Lost != nil):
			t.drop(o)
		default:
			t.stopChild(o, false)
		}
	}
}

// End ends the run: as its Ending says, or else with a result.
type End struct{ Result json.RawMessage }

func (e End) apply(t *Turn) {
	t.Status, t.Result, t.Park = flow.Done, e.Result, nil
	if t.Ending != nil {
		t.Status, t.Result = t.Ending.Status, nil
	}
}

// Continue starts the run anew with an empty journal. It keeps its unread signals and its listeners.
type Continue struct{ Input json.RawMessage }

func (c Continue) apply(t *Turn) {
	if t.Cancel {
		return // it has come since the function returned, which now runs again, to be undone
	}
	t.ClearJournal()
	t.Key, t.Continued, t.Open, t.Closed = record.Digest(t.Key, "continued"), t.Continued+1, nil, nil
	t.Begun, t.Entries, t.Bytes, t.Largest, t.Appended = 0, 0, 0, 0, nil
	t.append(flow.Step{Name: string(flow.KindStart), Kind: flow.KindStart, Result: c.Input})
}
