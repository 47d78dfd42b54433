package httpapi

import (
	"net/http"
)

func (x *exchange) writeProblem() {
	x.startSpan() // for the trace id, on a route that has had no span so far

	p := x.err.Problem(x.span.Context().TraceID())
	h := x.w.Header()
	h.Set("X-Content-Type-Options", "nosniff") // the detail can quote the request
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", challenge(x.err))
	case http.StatusMethodNotAllowed:
		h.Set("Allow", x.allowed())
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		// The least that the header can say short of "at once"; a full mailbox
		// or a moving shard is over sooner.
		h.Set("Retry-After", "1")
	}
	x.writeValue(p.Status, problemType, p)
}
