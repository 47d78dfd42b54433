// Package flow is what gateways, clients and workers share of workflows: their
// names, their limits, a run's status, and the steps of its journal.
//
// A run is an entity, of a type whose name no user can declare.
package flow

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// The limits of one run.
const (
	// MaxPayload is the most bytes of an input, a signal or a result.
	MaxPayload = 200 << 10
	// MaxName is the most bytes of a step's name.
	MaxName = 200
	// MaxSteps and MaxJournalBytes bound the journal. A run that reaches either is parked.
	MaxSteps        = 50_000
	MaxJournalBytes = 32 << 20
	// MaxOpen is how many steps are under way at once. The next waits for one to end.
	MaxOpen = 256
	// MaxUnread and MaxUnreadBytes bound the signals that no wait has taken. Further ones are refused as busy.
	MaxUnread      = 1000
	MaxUnreadBytes = 8 << 20
	// MaxListeners is how many entities can be told of its end.
	MaxListeners = 16
)

const (
	typePrefix     = "workflow."
	schedulePrefix = "schedule."
	startSuffix    = "+start"
)

// Type returns the name of the entity type that has a workflow's runs.
func Type(name string) string { return typePrefix + name }

// Name undoes Type. It reports false for any other type.
func Name(typ string) (string, bool) {
	name, is := strings.CutPrefix(typ, typePrefix)
	return name, is && call.ValidName(name)
}

// ScheduleType returns the name of the singleton that starts a workflow's runs by the clock.
func ScheduleType(name string) string { return schedulePrefix + name }

// Own reports whether a type is one of those two.
func Own(typ string) bool {
	kind, name, _ := strings.Cut(typ, ".")
	return (kind+"." == typePrefix || kind+"." == schedulePrefix) && call.ValidName(name)
}

// The methods of a run, beside its view, its events, and one for each signal under the signal's name.
const (
	// Start takes the run's input. Like Cancel, a signal and WithStart it is answered with a Status.
	Start  = "start"
	Cancel = "cancel"
	// Await is the view as a query. With Wait it is answered when the run ends.
	Await = call.AwaitMethod

	// These are for operators. Resume takes a Resumption, and Inspect an Inspection.
	Kill    = "_kill"
	Resume  = "_resume"
	Rerun   = "_rerun"
	Inspect = "_inspect"

	// Begin is Start for a Beginning, and Stop takes a parent's Stopping.
	Begin = "_begin"
	Stop  = "_stop"
	// These bring a run the end of a call, the end of a child, and its timer.
	Replied    = "_replied"
	ChildEnded = "_child"
	Due        = "_due"
)

// StatusEvent is the event whose data is a Status. A large result is left out of it.
const StatusEvent = "status"

// WithStart returns the method that takes a Signalled.
func WithStart(signal string) string { return signal + startSuffix }

// SignalOf undoes WithStart.
func SignalOf(method string) (string, bool) { return strings.CutSuffix(method, startSuffix) }

// ValidSignal reports whether a signal can have a name.
func ValidSignal(name string) bool {
	return call.ValidName(name) && !slices.Contains([]string{Start, Cancel, call.ViewMethod, call.EventsMethod, call.DeleteMethod}, name)
}

// ValidEvent reports whether a workflow's event can have a name.
func ValidEvent(name string) bool {
	return call.ValidName(name) && !slices.Contains([]string{call.ViewEvent, call.ResetEvent, StatusEvent}, name)
}

// The statuses of a run.
const (
	Running   = "running"
	Waiting   = "waiting"
	Parked    = "parked"
	Done      = "done"
	Failed    = "failed"
	Cancelled = "cancelled"
)

// Statuses lists them.
var Statuses = []string{Running, Waiting, Parked, Done, Failed, Cancelled}

// Going reports whether a run with a status has yet to end.
func Going(status string) bool { return status == Running || status == Waiting || status == Parked }

// The codes that only workflows give.
const (
	CodeAlreadyEnded = "already_ended"
	CodeHasParent    = "has_parent"
	CodeTimedOut     = "timed_out"
	CodeStepFailed   = "step_failed"
	CodeKilled       = "killed"
)

// What a step that was cut short has as its error.
var (
	ErrCancelled = &call.Cause{Status: http.StatusGone, Code: call.Cancelled, Detail: "the run was cancelled"}
	ErrTimedOut  = &call.Cause{Status: http.StatusRequestTimeout, Code: CodeTimedOut, Detail: "the signal did not come in time"}
)

// AsError returns the problem of a failed run. Its outcome is unknown unless it is a rejection, after which all undos have run.
func AsError(problem *call.Cause) *call.Error {
	err := problem.Err()
	err.Rejected, err.Issued = err.Status < http.StatusInternalServerError, err.Status >= http.StatusInternalServerError || err.Code == CodeKilled
	return err
}

// Status is what a caller sees of a run.
type Status struct {
	Status  string          `json:"status"`
	Result  json.RawMessage `json:"result,omitempty"`
	Problem *call.Cause     `json:"problem,omitempty"`
	// Cancelling says that a cancel has been accepted, and the run has not ended.
	Cancelling bool      `json:"cancelling,omitzero"`
	StartedAt  time.Time `json:"started_at"`
	// UpdatedAt is when the status last changed.
	UpdatedAt time.Time `json:"updated_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// ExpiresAt is when an ended run is removed, and its id is free again.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Signalled starts a run, unless its id has one, and signals it.
type Signalled struct {
	Start  json.RawMessage `json:"start,omitempty"`
	Signal json.RawMessage `json:"signal,omitempty"`
}

// Ended tells an entity how a run has ended.
type Ended struct {
	ID      string          `json:"id"`
	Status  string          `json:"status"`
	Result  json.RawMessage `json:"result,omitempty"`
	Problem *call.Cause     `json:"problem,omitempty"`
}

// Resumption is the input of Resume. Force overrules the objection that the run is parked with.
type Resumption struct {
	Force bool `json:"force,omitzero"`
}

// Inspection asks for a History with up to Limit entries of the journal, from behind a cursor.
type Inspection struct {
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitzero"`
}

// Input returns the JSON of the Resumption.
func (r Resumption) Input() []byte { return encode(r) }

// Input returns the JSON of the Inspection.
func (i Inspection) Input() []byte { return encode(i) }

func encode(input any) []byte {
	data, _ := json.Marshal(input) // plain data
	return data
}

// Unknown refuses a name that no workflow has.
func Unknown(name string) *call.Error {
	return call.Errorf(call.CodeUnknownType, "the cluster has no workflow %.80q that can be reached from here; check the name, or start a worker that hosts it", name)
}

// UnknownSignal refuses a signal that a workflow lacks.
func UnknownSignal(name, signal string) *call.Error {
	return call.Errorf(call.CodeUnknownMethod, "workflow %q has no signal %.80q that can be sent from here; check the name", name, signal)
}

// Runs is the index of a workflow's runs. Its values are Listed.
var Runs = call.Index{Name: "runs", Version: 1, Form: "runs", Key: key.Shape{{Name: "status", Kind: key.String}, {Name: "started", Kind: key.Time}}}

// Listed is what the index has of a run.
type Listed struct {
	UpdatedAt time.Time `json:"updated_at"`
	// Code is that of a failed run's problem, or of what has parked a run.
	Code string `json:"code,omitempty"`
	// ByCode is that of Park.
	ByCode bool `json:"by_code,omitzero"`
}
