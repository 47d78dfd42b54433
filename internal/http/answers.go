package httpapi

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// answerBytes bounds the answers that clients have yet to read. Garbage and the links make the process about four times that.
	answerBytes = 144 << 20
	// The bodies that are arriving may add up to bodyBytes, or to leastBodies of the largest size if that is more.
	bodyBytes   = 256 << 20
	leastBodies = 64

	// The size of an admin answer is not known until it is built, so this much is reserved
	// first: for one from the gateway's own memory, and for one from Redis.
	summaryBytes = 4 << 20
	storedBytes  = 16 << 20
	// So many scrapes are gathered at once.
	maxGathering = 2

	// An answer is written in pieces of this size, to see whether its client reads.
	pieceBytes = 64 << 10
)

var errAdminRoom = call.Errorf(call.CodeUnavailable, "%s", budget.ErrNoRoom.Detail)

// longAgo is a deadline that interrupts whatever is blocked.
var longAgo = time.Unix(1, 0)

// Memory is what a gateway's addresses together may hold for their clients.
type Memory struct{ bodies, answers *budget.Pool }

// NewMemory returns the Memory of a gateway that takes bodies up to the given size.
func NewMemory(maxBodyBytes int64) *Memory {
	return &Memory{bodies: budget.NewPool(max(bodyBytes, leastBodies*maxBodyBytes)), answers: budget.NewPool(answerBytes)}
}

// call makes a call in one of the gateway's places. A read waits until there is room for
// copies of its answer. Anything else cannot be repeated, so its answer takes the room when it is written.
func (x *exchange) call(ctx context.Context, req *call.Request, copies int) call.Reply {
	once := func() call.Reply {
		return x.places.hold(x.party, func() call.Reply {
			x.allowTime(x.opts.OwnTimeout(req))
			return x.opts.Caller.Call(ctx, req)
		})
	}
	if !req.Kind.Reads() {
		return once()
	}
	return x.answer.Fetch(ctx, req, copies, once)
}

// allowTime moves the deadline of the whole response, for a call that may take so much longer than usual.
func (x *exchange) allowTime(more time.Duration) {
	if more > 0 {
		// This fails only on a closed connection.
		_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(more + x.opts.CallTimeout + sendTimeout))
	}
}

// reserve waits for room in which to build an admin answer.
func (x *exchange) reserve(size int) *call.Error {
	x.answer.Urgent = size <= summaryBytes
	if !x.answer.Reserve(x.r.Context(), size, time.Now().Add(x.opts.CallTimeout)) {
		return errAdminRoom
	}
	return nil
}

// send writes a body that is held for this client alone. A client that loses its place has had the
// status already, and sees the body break off. So no command that ran is reported as not applied.
func (x *exchange) send(body []byte) {
	// The input stays in memory for as long as the exchange does.
	size := len(body) + cap(x.req.Input)
	if size <= budget.Free || len(body) < bufferedBytes {
		x.answer.Release()
		_, _ = x.w.Write(body) // a failure means that the client has gone
		return
	}
	x.answer.Transfer(size, x.cutAnswer)
	for piece := range slices.Chunk(body, pieceBytes) {
		if _, err := x.w.Write(piece); err != nil {
			return
		}
		x.answer.Moved(len(piece)) // if the place is lost, the next write fails
	}
}

// cutAnswer and cutBody fail only on a closed connection.
func (x *exchange) cutAnswer() { _ = http.NewResponseController(x.w).SetWriteDeadline(longAgo) }
func (x *exchange) cutBody()   { _ = http.NewResponseController(x.w).SetReadDeadline(longAgo) }

// mount serves a route with a plain handler, which answers its own errors. It writes
// to memory, so that a client that does not read keeps only the finished text.
func mount(h http.Handler) handler {
	gathering := make(chan struct{}, maxGathering)
	gather := func(out *recorder, r *http.Request) {
		gathering <- struct{}{}
		defer func() { <-gathering }()
		h.ServeHTTP(out, r)
	}
	return func(x *exchange) *call.Error {
		out := &recorder{header: x.w.Header(), status: http.StatusOK}
		gather(out, x.r)
		x.write(out.status, out.header["Content-Type"], out.Bytes())
		return nil
	}
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
