package httpapi

import (
	"math"
	"net/http"
	"strconv"
)

func (x *exchange) writeProblem() {
	x.startSpan() // for the trace id, on a route that has had no span so far

	if x.putOff() {
		return
	}
	p := x.err.Problem(x.span.Context().TraceID())
	h := x.w.Header()
	h.Set("X-Content-Type-Options", "nosniff") // the detail can quote the request
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", x.challenge())
	case http.StatusForbidden:
		if x.lacks != 0 { // another token would not mend a handler's refusal, or a foreign page's
			h.Set("WWW-Authenticate", x.challenge())
		}
	case http.StatusMethodNotAllowed:
		h.Set("Allow", x.allowed())
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		// The header counts whole seconds. A full mailbox or a shard's move usually takes less.
		h.Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(x.err.After.Seconds())))))
	}
	x.writeValue(p.Status, problemType, p)
}
