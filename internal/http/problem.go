package httpapi

import (
	"cmp"
	"net/http"
)

// problem is the body of every error, as RFC 9457 lays it out. Its type is
// always about:blank, because code already tells one problem from another.
type problem struct {
	Type    string `json:"type"`
	Title   string `json:"title"`
	Status  int    `json:"status"`
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail"`
	TraceID string `json:"trace_id"`
}

func (x *exchange) writeProblem() {
	x.startSpan() // for the trace id, on a route that has had no span so far

	status := x.err.Status
	if status < 400 || status > 599 {
		status = http.StatusInternalServerError // an error must never read as a success
	}
	h := x.w.Header()
	h.Set("X-Content-Type-Options", "nosniff") // the detail can quote the request
	switch status {
	case http.StatusMethodNotAllowed:
		h.Set("Allow", x.allowed())
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		// The least that the header can say short of "at once"; a full mailbox
		// or a moving shard is over sooner.
		h.Set("Retry-After", "1")
	}
	x.writeValue(status, problemType, problem{
		Type:    "about:blank",
		Title:   cmp.Or(http.StatusText(status), "Rejected"),
		Status:  status,
		Code:    x.err.Code,
		Outcome: x.err.Outcome(),
		Detail:  x.err.Detail,
		TraceID: x.span.Context().TraceID().String(),
	})
}
