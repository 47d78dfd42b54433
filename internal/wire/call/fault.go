package call

import "strings"

// MaxFaultBytes is how much of an error's text a Fault keeps.
const MaxFaultBytes = 2 << 10

// Fault is what only operators learn of an error.
type Fault struct {
	// Error is the handler's own text, where the caller gets another in its place.
	Error string `json:"error,omitempty"`
	// Worker is the name of the one that ran the handler, and TraceID is on its log's lines about that run.
	Worker  string `json:"worker,omitempty"`
	TraceID string `json:"trace_id,omitempty"`
}

// Hiding returns the failure that a caller gets in place of a handler's error.
func Hiding(cause error, format string, args ...any) *Error {
	shown := Errorf(CodeHandlerFailed, format, args...)
	shown.Final, shown.Fault = IsFinal(cause), &Fault{Error: Clip(cause.Error())}
	return shown
}

// Clip returns the start of a text that fits a Fault, as valid UTF-8.
func Clip(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), MaxFaultBytes)], ""))
}

// Why is the real cause of an error, which only operators may read.
func (e *Error) Why() string {
	if e.Fault != nil && e.Fault.Error != "" {
		return e.Fault.Error
	}
	return e.Detail
}

// On returns the error with the worker and the trace in which it has come about.
func (e *Error) On(worker, traceID string) *Error {
	placed := *e
	placed.Fault = &Fault{Worker: worker, TraceID: traceID}
	if e.Fault != nil {
		placed.Fault.Error = e.Fault.Error
	}
	return &placed
}
