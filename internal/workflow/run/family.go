package run

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// These are the messages between a run and the entities and runs round it.

// shownInput is the largest input that a call's entry shows.
const shownInput = 4 << 10

// Beginning starts a run for a listener.
type Beginning struct {
	Input    json.RawMessage `json:"input"`
	Listener Listener        `json:"listener"`
	// Retry says that the run has failed under this very step of its parent.
	Retry bool `json:"retry,omitzero"`
}

// Stopping cancels or kills a run. With a Key it does so only if the parent's step has that.
type Stopping struct {
	Key  string `json:"key,omitempty"`
	Kill bool   `json:"kill,omitzero"`
}

// ChildEnded tells a parent's step how its child has ended.
type ChildEnded struct {
	flow.Ended
	Key string `json:"key"`
}

// Reply is what a run needs of the reply to one of its messages.
type Reply struct {
	// Key is the step's.
	Key       string          `json:"message_id"`
	Request   json.RawMessage `json:"request"`
	Result    json.RawMessage `json:"result"`
	Rejection *call.Cause     `json:"rejection"`
	GivenUp   bool            `json:"given_up"`
	Round     uint32          `json:"round"`
}

var errRemoved = reject(http.StatusGone, call.CodeNotFound, "the child that failed has been removed, so what it had done is not known, and it cannot be run again")

var errListeners = reject(http.StatusConflict, call.CodeConflict, fmt.Sprintf("%d entities wait for the run's end already", flow.MaxListeners))

// Begin is Start for a listener. A run has one parent, so it is never cancelled for another's sake.
func (t *Turn) Begin(as State, b Beginning) *call.Error {
	l := b.Listener
	if t.State == nil && b.Retry {
		return errRemoved
	} else if t.State != nil && t.replacedBy(l) {
		t.ClearJournal()
		t.ClearSignals()
		t.State = nil
	}
	existed := t.State != nil
	err := t.Start(as, b.Input)
	if l.Key == "" {
		t.listen(l, err)
		return nil
	}
	switch parent := t.Parent(); {
	case err != nil:
		return err
	case !existed:
		t.Listeners = []Listener{l}
	case parent == nil || parent.Key != l.Key:
		return errOtherRun
	case t.Status == flow.Failed && l.Round > parent.Round && !t.killed():
		parent.Round = l.Round // the parent is being run again from this step
		t.Cancel, t.Recalled = t.Cancel && !t.Recalled, false
		t.rerun()
	case !flow.Going(t.Status):
		t.tell(l, t.ended())
	}
	return nil
}

// replacedBy reports whether the run has ended, and its parent has undone or cancelled the step and now makes it anew.
func (t *Turn) replacedBy(l Listener) bool {
	parent := t.Parent()
	return parent != nil && parent.First == l.First && parent.Key != l.Key && !flow.Going(t.Status)
}

// listen has an entity told of the run's end, or else of why it was not started.
func (t *Turn) listen(l Listener, refusal *call.Error) {
	if refusal == nil && flow.Going(t.Status) && len(t.Listeners) >= flow.MaxListeners {
		refusal = errListeners
	}
	switch {
	case refusal != nil:
		t.tell(l, flow.Ended{ID: t.Self.ID, Status: flow.Failed, Problem: refusal.Cause()})
	case flow.Going(t.Status):
		t.Listeners = append(t.Listeners, l)
	default:
		t.tell(l, t.ended())
	}
}

func (t *Turn) ended() flow.Ended {
	shown := t.Shown()
	return flow.Ended{ID: t.Self.ID, Status: shown.Status, Result: shown.Result, Problem: shown.Problem}
}

func (t *Turn) tellListeners() {
	for _, l := range t.Listeners {
		t.tell(l, t.ended())
	}
}

func (t *Turn) tell(l Listener, e flow.Ended) {
	input := record.Line(e)
	if l.Key != "" {
		input = record.Line(ChildEnded{e, l.Key})
	}
	t.Send(record.Message{To: l.To, Method: l.Method, Input: input}, nil)
}

// stopChild does nothing to a step that is no child, or a detached one.
func (t *Turn) stopChild(o *Open, kill bool) {
	if o.Kind == flow.KindChild && !o.Detached && (kill || !o.Stopped) {
		o.Stopped = true
		t.Send(record.Message{To: o.Child, Method: flow.Stop, Input: record.Line(Stopping{o.Key, kill})}, nil)
	}
}

// Stop takes the cancel of a parent or of an entity, or a parent's kill. One that comes too late is no error.
func (t *Turn) Stop(s Stopping) {
	switch {
	case t.State == nil || s.Key != "" && (t.Parent() == nil || t.Parent().Key != s.Key):
	case s.Kill:
		_ = t.Kill()
	case s.Key == "":
		_ = t.CancelRun()
	case !t.Cancel:
		t.Recalled = t.CancelRun() == nil
	}
}

// CheckRemoval refuses to delete a run that has yet to tell a listener or a child of its end, since those would wait for ever.
func (s *State) CheckRemoval() *call.Error {
	child := s.first(func(o *Open) bool { return o.Kind == flow.KindChild && !o.Detached })
	if flow.Going(s.Status) && (len(s.Listeners) > 0 || child != nil) {
		return call.Errorf(call.CodeConflict, "the run has not ended, and has a parent, a child or an entity that waits for it; cancel or kill it first, which tells them")
	}
	return nil
}

func (t *Turn) byKey(key string) *Open {
	if t.State == nil {
		return nil
	}
	return t.first(func(o *Open) bool { return o.Key == key })
}

// EndChild takes the end of a child.
func (t *Turn) EndChild(e ChildEnded) {
	o := t.byKey(e.Key)
	if o == nil {
		return
	}
	o.TookPlace = true
	switch {
	case e.Status == flow.Cancelled && o.Stopped:
		t.cancelStep(o)
	case e.Status == flow.Cancelled:
		t.end(o, nil, &call.Cause{Status: http.StatusGone, Code: call.Cancelled, Detail: "the child run was cancelled"})
	default:
		t.end(o, e.Result, e.Problem)
	}
}

// Replied takes the reply to a call, to a transaction, or to the start of a child. It may come twice, even once the step has been sent again.
func (t *Turn) Replied(r Reply) {
	o := t.byKey(r.Key)
	if o == nil || o.Lost != nil || o.Round != r.Round {
		return
	}
	if o.Kind != flow.KindChild && o.InputBytes > 0 && len(r.Request) <= shownInput {
		o.Input, o.InputBytes = r.Request, 0
	}
	switch tooLarge := CheckPayload("its result", r.Result); {
	case r.GivenUp:
		o.Lost, o.Round = &call.Cause{Status: r.Rejection.Status, Code: r.Rejection.Code, Detail: Clip(r.Rejection.Detail, failureBytes)}, t.Round
		o.Acted = o.Acted || r.Rejection.Status != http.StatusGone
		t.noteFailure(o, r.Rejection.Detail)
	case r.Rejection != nil:
		t.end(o, nil, r.Rejection)
	case o.Kind == flow.KindChild:
	case tooLarge != nil:
		// The function would take an error for a call that had no effect, so an operator must look first.
		o.TookPlace = true
		t.end(o, nil, call.Errorf(call.CodeOutcomeUnknown, "the call took effect, but %s", tooLarge.Detail).Cause())
		if flow.Going(t.Status) {
			t.park(flow.Park{Code: flow.ParkTooLarge, Step: o.Name, Detail: o.Error.Detail + ". A resume gives the function this as the step's error"})
		}
	default:
		t.end(o, r.Result, nil)
	}
}
