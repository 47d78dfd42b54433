package httpapi

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const eventStreamType = "text/event-stream"

// An EventSource is told to come back after leastRetryMillis and up to retrySpreadMillis
// more, so that those that were refused together do not return together.
const (
	leastRetryMillis  = 1000
	retrySpreadMillis = 2000
)

// fromEventSource reports whether the request asks for a stream as a browser's EventSource
// does. Such a client accepts nothing else, so it cannot read a problem.
func (x *exchange) fromEventSource() bool {
	accept := x.r.Header["Accept"]
	return x.r.Method == http.MethodGet && x.route != nil && x.route.get.stream && len(accept) == 1 && strings.EqualFold(accept[0], eventStreamType)
}

func (x *exchange) writeStreamHeader() {
	h := x.w.Header()
	h.Set("Content-Type", eventStreamType)
	h["Cache-Control"] = cacheControl[call.Watch]
	h.Set("X-Accel-Buffering", "no") // or nginx would hold events back
	x.writeStatus(http.StatusOK)
}

// putOff answers an EventSource whose refusal may pass, and reports whether it has. Any status
// but 200 would end it for good, so it gets a stream with no event, after which it reconnects.
func (x *exchange) putOff() bool {
	if !x.err.Passing() || !x.fromEventSource() {
		return false
	}
	x.writeStreamHeader()
	// Quoting keeps a handler's text on the comment's line. A failure means that the client has gone.
	_, _ = fmt.Fprintf(x.w, ": %d %q\nretry: %d\n\n", x.err.Status, x.err.Code, leastRetryMillis+rand.N(retrySpreadMillis))
	return true
}
