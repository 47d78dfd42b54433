package httpapi

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	socketPath = "/v1/socket"

	// So many sockets may wait for their first token. One more displaces one that has waited long.
	maxStrangers = 4096
	// The calls that sockets have sent and that are unanswered may add up to queuedBytes, or to leastQueued of the largest size.
	queuedBytes = 128 << 20
	leastQueued = 8
	// A gateway that stops lets its sockets go so far apart, or closer if they are many.
	leaveEvery = 50 * time.Millisecond
)

var (
	errForeignSocket = forbidden("a web page of another origin may not open a socket; list the origin in SHARDKEEL_CORS_ORIGINS, with its scheme and port")
	errStopping      = call.Errorf(call.CodeUnavailable, "this gateway is stopping; open a socket on another")
)

// Sockets are a gateway's WebSockets. An http.Server forgets a connection that has been upgraded, so they are drained apart from it.
type Sockets struct {
	// These are set by Public.
	opts   *Options
	hub    *watch.Hub
	conns  socket.Options
	places call.Shares
	queued call.Shares

	strangers hall
	runners   runners

	mu       sync.Mutex
	open     map[*session]struct{}
	draining bool
}

func (all *Sockets) route(o *Options, hub *watch.Hub) route {
	all.opts, all.hub, all.open = o, hub, map[*session]struct{}{}
	all.conns = socket.Options{Frames: o.Memory.bodies, Answers: o.Memory.answers, WriteTimeout: o.StreamWriteTimeout}
	all.places.Limit, all.queued.Limit = int64(min(o.MaxSockets, leaving(leaving(maxOpenFiles())))), max(queuedBytes, leastQueued*o.MaxBodyBytes)
	all.strangers.limit, all.strangers.places = maxStrangers, map[*place]struct{}{}
	all.runners.idle = make(chan func())
	// It is open because a browser can send no token before the upgrade. Each message is judged by itself.
	return route{pattern: socketPath, get: open(all.upgrade)}
}

func (all *Sockets) upgrade(x *exchange) *call.Error {
	if err := x.refuseForeignSocket(); err != nil {
		return err
	} else if x.r.URL.RawQuery != "" {
		return call.Errorf(call.CodeInvalidRequest, `a socket takes no query string; send the token in the message {"id":1,"op":"auth","token":"…"}`)
	} else if x.opts.Serving.Err() != nil {
		return errStopping
	}
	s := &session{all: all, limits: x.limits, address: x.address(), unwritten: semaphore.NewWeighted(maxUnwrittenBytes)}
	var first *login
	if !x.opts.authenticates() || x.r.Header["Authorization"] != nil {
		token, _ := bearerToken(x.r.Header["Authorization"])
		var err *call.Error
		if first, err = s.verify(x.r.Context(), token); err != nil {
			return err
		}
		x.principal = first.principal
		if err := s.takePlace(first); err != nil {
			return err
		}
	}
	var err *call.Error
	if s.conn, err = socket.Accept(x.w, x.r, &all.conns); err != nil {
		all.places.Return(s.place)
		return err
	}
	x.status = http.StatusSwitchingProtocols
	// The request's goroutine ends here, and with it all that net/http holds.
	all.enter(s)
	go s.run(first)
	return nil
}

// refuseForeignSocket judges the upgrade as the write that it allows. CORS does not apply to a WebSocket, so where a
// browser would hold back a write with a token from an origin that is not listed, this must.
func (x *exchange) refuseForeignSocket() *call.Error {
	write := *x.r
	write.Method = http.MethodPost
	if !x.opts.allowsOrigin(x.r) && crossOrigin.Check(&write) != nil {
		return errForeignSocket
	}
	return nil
}

func (all *Sockets) enter(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open[s] = struct{}{}
	all.opts.Telemetry.SocketOpened()
	if all.draining {
		s.conn.Close(socket.Draining)
	}
}

func (all *Sockets) leave(s *session, cause socket.Cause) {
	all.opts.Telemetry.SocketClosed(cause.Label)
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
}

func (all *Sockets) sessions() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Keys(all.open))
}

// Drain asks the sockets to reconnect, one after another within spread, so that they do not all come to the next gateway
// at once. Each first gets the answers to its calls that have left. Those still open when ctx ends are cut off.
func (all *Sockets) Drain(ctx context.Context, spread time.Duration) {
	all.mu.Lock()
	all.draining = true
	all.mu.Unlock()
	sessions, began := all.sessions(), time.Now()
	for i, s := range sessions {
		every := min(leaveEvery, spread/time.Duration(len(sessions)))
		pause.For(ctx, time.Duration(i)*every-time.Since(began))
		s.drain()
	}
	for len(all.sessions()) > 0 {
		if ctx.Err() != nil {
			for _, s := range all.sessions() {
				s.conn.Close(socket.Left)
				s.conn.Abort()
			}
		}
		time.Sleep(leaveEvery / 10)
	}
	all.hub.Vacate(ctx)
}

// runners keep goroutines between calls. A new one would have to grow its stack, which costs as much as the rest of the call.
type runners struct{ idle chan func() }

// runnerRest is how long a runner waits for more work.
const runnerRest = time.Second

func (r *runners) start(work func()) {
	select {
	case r.idle <- work:
	default:
		go r.run(work)
	}
}

func (r *runners) run(work func()) {
	work()
	// The receivers of a channel take turns, so each leaves after a time whether or not it has had work, and only those come back that are needed.
	rest := time.NewTimer(runnerRest)
	defer rest.Stop()
	for {
		select {
		case work = <-r.idle:
			work()
		case <-rest.C:
			return
		}
	}
}
