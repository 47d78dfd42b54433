package call

import (
	"fmt"
	"net/http"
	"time"
)

// The runtime's own error codes. Handlers add theirs, so the set is open.
const (
	CodeInvalidID           = "invalid_id"
	CodeInvalidInput        = "invalid_input"
	CodeInvalidRequest      = "invalid_request"
	CodeUnauthenticated     = "unauthenticated"
	CodeForbidden           = "forbidden"
	CodeUnknownType         = "unknown_type"
	CodeUnknownMethod       = "unknown_method"
	CodeUnknownIndex        = "unknown_index"
	CodeNotFound            = "not_found"
	CodeMethodNotAllowed    = "method_not_allowed"
	CodeConflict            = "conflict"
	CodeAlreadyStarted      = "already_started"
	CodeAlreadyExists       = "already_exists"
	CodeCallCycle           = "call_cycle"
	CodePreconditionFailed  = "precondition_failed"
	CodeTooLarge            = "too_large"
	CodeUnsupportedEncoding = "unsupported_encoding"
	CodeIdempotencyMismatch = "idempotency_mismatch"
	CodeBusy                = "busy"
	CodeHandlerFailed       = "handler_failed"
	CodeUnavailable         = "unavailable"
	CodeIndexBuilding       = "index_building"
	CodeStopped             = "stopped"
	CodeOutcomeUnknown      = "outcome_unknown"
)

var statuses = map[string]int{
	CodeInvalidID:           http.StatusBadRequest,
	CodeInvalidInput:        http.StatusBadRequest,
	CodeInvalidRequest:      http.StatusBadRequest,
	CodeUnauthenticated:     http.StatusUnauthorized,
	CodeForbidden:           http.StatusForbidden,
	CodeUnknownType:         http.StatusNotFound,
	CodeUnknownMethod:       http.StatusNotFound,
	CodeUnknownIndex:        http.StatusNotFound,
	CodeNotFound:            http.StatusNotFound,
	CodeMethodNotAllowed:    http.StatusMethodNotAllowed,
	CodeConflict:            http.StatusConflict,
	CodeAlreadyStarted:      http.StatusConflict,
	CodeAlreadyExists:       http.StatusConflict,
	CodeCallCycle:           http.StatusConflict,
	CodePreconditionFailed:  http.StatusPreconditionFailed,
	CodeTooLarge:            http.StatusRequestEntityTooLarge,
	CodeUnsupportedEncoding: http.StatusUnsupportedMediaType,
	CodeIdempotencyMismatch: http.StatusUnprocessableEntity,
	CodeBusy:                http.StatusTooManyRequests,
	CodeHandlerFailed:       http.StatusInternalServerError,
	CodeUnavailable:         http.StatusServiceUnavailable,
	CodeIndexBuilding:       http.StatusServiceUnavailable,
	CodeStopped:             http.StatusServiceUnavailable,
	CodeOutcomeUnknown:      http.StatusGatewayTimeout,
}

// The outcomes of a failed call.
const (
	NotApplied = "not_applied"
	Unknown    = "unknown"
)

// What an error can say of its call's idempotency key.
const (
	// KeyRefused says that only the key is in the way: the same call with none would be taken.
	KeyRefused = "refused"
	// KeyNeeded says that the handler has made calls which a repeat would make again, unless it has the same key.
	KeyNeeded = "needed"
)

// Error is a failed call. All but its Fault is shown to the caller, so Detail holds
// no stack, secret or internal address. It is not changed once made.
type Error struct {
	Status int
	Code   string
	Detail string
	// Resend says that the call was not applied for a reason that passes, such
	// as a shard on the move. The caller holds it and sends it again.
	Resend bool
	// Rejected says that a handler refused the call, which is an answer like a result.
	Rejected bool
	// Issued says that the handler failed after commands of its own, which a repeat would make again.
	Issued bool
	// Acted says the same of a call whose own repeat would not. A handler that made that call must not be repeated lightly.
	// From a routee it says that a send which only has to wait may have run all the same.
	Acted bool
	// Key is KeyRefused, KeyNeeded or empty. Only the runtime sets it, for the call that it answers, and it is never stored.
	Key string
	// After, if set, is when a busy message is worth trying again. Its receiver is not busy for others.
	After time.Duration
	// Away says that the handler is in another program, which cannot run it just now. It does not cross a link.
	Away bool
	// Final says that the handler wants no other run. It does not cross a link, as Receipt.Final does.
	Final bool
	// Step, if set, is the index of the transaction's step that has failed.
	Step *int
	// Fault is for operators alone. No answer to a caller may show it.
	Fault *Fault
}

// At returns the error as that of a transaction's step, unless it names one already.
func (e *Error) At(step int) *Error {
	if e == nil || e.Step != nil {
		return e
	}
	named := *e
	named.Step = &step
	return &named
}

// Errorf returns an error with one of the runtime's codes and its status.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Status: statuses[code], Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Resendf returns an "unavailable" error that the caller may resend.
func Resendf(format string, args ...any) *Error {
	e := Errorf(CodeUnavailable, format, args...)
	e.Resend = true
	return e
}

// Outcome is Unknown where the call may have taken effect, else NotApplied.
// It goes by the status, which a handler cannot forge as it can a code.
func (e *Error) Outcome() string {
	if e.Status == http.StatusGatewayTimeout || e.Issued {
		return Unknown
	}
	return NotApplied
}

// Passing reports whether the error's status is that of a refusal which may be over soon, so that a read is worth repeating.
func (e *Error) Passing() bool {
	return e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable || e.Status == http.StatusGatewayTimeout
}

func (e *Error) Error() string { return e.Code + ": " + e.Detail }

// Cause returns the error as it is stored, or nil for nil.
func (e *Error) Cause() *Cause {
	if e == nil {
		return nil
	}
	return &Cause{Status: e.Status, Code: e.Code, Detail: e.Detail, Step: e.Step}
}

// Err undoes Error.Cause.
func (c *Cause) Err() *Error {
	return &Error{Status: c.Status, Code: c.Code, Detail: c.Detail, Step: c.Step}
}

// IsFailure reports whether the error counts against a timer or a send. A
// rejection is an answer, and what is busy or unavailable only has to wait.
func (e *Error) IsFailure() bool {
	return !e.Rejected && e.Status != http.StatusTooManyRequests && e.Status <= http.StatusInternalServerError
}
