package call

import (
	"cmp"
	"net/http"

	"go.opentelemetry.io/otel/trace"
)

// ProblemType is the media type of a Problem.
const ProblemType = "application/problem+json"

// Problem is the HTTP body of every error, as RFC 9457 lays it out. Its type is
// always about:blank, because code already tells one problem from another.
type Problem struct {
	Type    string `json:"type"`
	Title   string `json:"title"`
	Status  int    `json:"status"`
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail"`
	TraceID string `json:"trace_id"`
	Key     string `json:"key,omitempty"`
	Step    *int   `json:"step,omitempty"`
}

// Problem returns the error as HTTP shows it.
func (e *Error) Problem(traceID trace.TraceID) Problem {
	status := e.Status
	if status < 400 || status > 599 {
		status = http.StatusInternalServerError // an error must never read as a success
	}
	detail, key := e.Detail, e.Key
	if e.Rejected || e.Outcome() == Unknown {
		key = "" // a rejection is the call's answer, and a call that may have been applied must keep its key
	}
	if key == KeyNeeded {
		detail += "; its handler had made calls of its own, so repeat it only with the same idempotency key"
	}
	return Problem{
		Type:    "about:blank",
		Title:   cmp.Or(http.StatusText(status), "Rejected"),
		Status:  status,
		Code:    e.Code,
		Outcome: e.Outcome(),
		Detail:  detail,
		TraceID: traceID.String(),
		Key:     key,
		Step:    e.Step,
	}
}
