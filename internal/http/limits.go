package httpapi

import (
	"cmp"
	"io"
	"net/http"
	"net/netip"
	"sync"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// The bodies in flight may add up to this, or to leastBodies of the largest size if that is more.
	bytesInFlight = 256 << 20
	leastBodies   = 64
	// Up to this length, dropping a refused body is cheaper than a new connection.
	skippedBytes = 16 << 10
	// maxWaits is how many requests may wait for the end of an async command.
	maxWaits = 10_000
)

var (
	errFull  = call.Errorf(call.CodeBusy, "this gateway has its limit of requests in flight; wait and send it again, or use another gateway")
	errWaits = call.Errorf(call.CodeBusy, "this gateway has its limit of requests that wait; ask without Prefer: wait, or use another gateway")
)

// limits keep one caller, or all together, from taking more than a gateway has.
// They come after authentication, so that unauthenticated requests count against no limit.
type limits struct {
	rate    *auth.Limiter // nil where there is no limit
	errRate *call.Error
	waits   chan struct{} // has an element for each request that waits

	mu sync.Mutex
	// What is still free.
	calls int
	bytes int64
}

func newLimits(o *Options) *limits {
	l := &limits{calls: o.MaxInFlight, bytes: max(bytesInFlight, leastBodies*o.MaxBodyBytes), waits: make(chan struct{}, maxWaits)}
	if o.RateLimit > 0 {
		// The rate is at least one a second, so the usual Retry-After of 1 is enough.
		l.rate = auth.NewLimiter(o.RateLimit, cmp.Or(o.RateBurst, o.RateLimit))
		l.errRate = call.Errorf(call.CodeBusy, "this caller is over its rate limit of %d requests a second; wait and send it again", o.RateLimit)
	}
	return l
}

// serve runs e, or refuses with the body unread. Nothing waits for a place: a
// queue would only make every answer late.
func (l *limits) serve(x *exchange, e endpoint) *call.Error {
	if l.rate != nil && !l.rate.Allow(x.limitedAs()) {
		x.skipBodyAfterAnswer()
		return l.errRate
	}
	if e.stream {
		return e.serve(x) // MaxStreams bounds these
	}
	if e.waits {
		if seconds, _ := preferredWait(x.r.Header["Prefer"]); seconds > 0 { // the handler refuses a malformed one
			return l.serveWait(x, e)
		}
	}
	size := x.r.ContentLength
	if size < 0 {
		size = x.opts.MaxBodyBytes
	} else if size > x.opts.MaxBodyBytes {
		size = 0 // it is refused unread
	}
	if !l.enter(size) {
		x.skipBodyAfterAnswer()
		return errFull
	}
	defer l.leave(size)
	return e.serve(x)
}

// serveWait counts a long wait apart, so that waits never crowd out the calls that they wait for.
func (l *limits) serveWait(x *exchange, e endpoint) *call.Error {
	select {
	case l.waits <- struct{}{}:
		defer func() { <-l.waits }()
		return e.serve(x)
	default:
		x.skipBodyAfterAnswer()
		return errWaits
	}
}

func (l *limits) enter(size int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls == 0 || l.bytes < size {
		return false
	}
	l.calls, l.bytes = l.calls-1, l.bytes-size
	return true
}

func (l *limits) leave(size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls, l.bytes = l.calls+1, l.bytes+size
}

// limitedAs is the caller, or on a gateway without credentials the address that it calls from.
func (x *exchange) limitedAs() auth.Identity {
	if x.caller.Name != "" {
		return x.caller
	}
	peer, _ := netip.ParseAddrPort(x.r.RemoteAddr) // all that have no address share the zero one
	return auth.Identity{Name: peer.Addr().String()}
}

// closeAfterAnswer lets a refusal go out with the body unread. To keep the
// connection, net/http would wait for the body first. HTTP/2 resets the one stream.
func (x *exchange) closeAfterAnswer() {
	if x.r.ContentLength != 0 && x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

// skipBodyAfterAnswer also answers at once, but keeps the connection if the body is
// small: under overload, a new handshake for each refusal would use up the CPU.
func (x *exchange) skipBodyAfterAnswer() {
	r := x.r
	x.skipsBody = r.ProtoMajor == 1 && r.ContentLength > 0 && r.ContentLength <= skippedBytes && r.Header["Expect"] == nil &&
		http.NewResponseController(x.w).EnableFullDuplex() == nil
	if !x.skipsBody {
		x.closeAfterAnswer()
	}
}

// skipBody sends the answer, and only then takes the body off the connection.
func (x *exchange) skipBody() {
	_ = http.NewResponseController(x.w).Flush() // the copy fails too if the client has gone
	if _, err := io.Copy(io.Discard, x.r.Body); err != nil {
		// What comes late of this body must not be read as a request.
		panic(http.ErrAbortHandler)
	}
}
