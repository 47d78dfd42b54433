package httpapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// frameSlack is what a frame may have beyond the largest body, and all that it may have before the first token.
const frameSlack = 64 << 10

var errBinary = call.Errorf(call.CodeInvalidRequest, "the frame is binary, and none of it has run; send JSON in text frames")

// A session is what a gateway knows of one socket. Its goroutine reads the messages in order, and waits for nothing but a token's check.
type session struct {
	all     *Sockets
	limits  *limits
	conn    *socket.Conn
	address string

	// place is among the gateway's sockets, once placed says so. Until then it has one among the strangers.
	place    call.Share
	placed   bool
	stranger place
	// unwritten counts the large answers to its reads.
	unwritten *semaphore.Weighted

	mu sync.Mutex
	// login is nil while there is no valid token, and refusal then says why.
	login   *login
	refusal *call.Error
	// alarm has the token judged again, or closes a socket that has none. It is nil until either is needed.
	alarm *time.Timer

	lanes map[target]*lane
	// calls and opening count the jobs in the lanes, and jobBytes is their size.
	calls, opening int
	jobBytes       int64
	watches        map[string]*watching // by id
	draining       bool
}

func (s *session) run(first *login) {
	defer s.end()
	if first == nil {
		markStranger(s.conn.Raw(), true)
		s.stranger.evict = func() {
			s.conn.Close(socket.Displaced)
			go s.conn.Abort() // it may be closing already, and slowly
		}
		if !s.all.strangers.admit(&s.stranger) {
			s.stranger.evict()
		}
	}
	s.begin(first)
	defer s.all.opts.Keyring.Follow(func(config.Keys) { go s.review() })()
	defer s.contain()
	for {
		limit := frameSlack
		if s.placed {
			limit += int(s.all.opts.MaxBodyBytes)
		}
		frame, text, open := s.conn.Read(limit, s.placed)
		if !open {
			return
		}
		s.takeFrame(frame, text)
	}
}

func (s *session) takeFrame(frame []byte, text bool) {
	if !text {
		s.refuse(&socket.Message{ID: "null"}, errBinary)
		return
	}
	for _, m := range socket.Parse(frame) {
		if s.conn.Life().Err() != nil {
			return
		}
		if err := s.take(m); err != nil {
			s.refuse(m, err)
		}
	}
}

func (s *session) take(m *socket.Message) *call.Error {
	if m.Err != nil {
		return m.Err
	}
	switch m.Op {
	case socket.Auth:
		return s.authenticate(m)
	case socket.Call:
		return s.takeCall(m)
	case socket.Watch:
		return s.takeWatch(m)
	case socket.Unwatch:
		s.mu.Lock()
		s.dropWatch(s.watches[m.ID])
		s.mu.Unlock()
	}
	s.conn.Post(socket.Done(m.ID), false)
	return nil
}

// refuse answers a message that has gone no further. A problem under a watch's id ends that watch, as its client will think.
func (s *session) refuse(m *socket.Message, err *call.Error) {
	span := s.startSpan(m)
	s.mu.Lock()
	s.dropWatch(s.watches[m.ID])
	s.mu.Unlock()
	s.conn.Post(socket.Problem(m.ID, &call.Reply{Err: err}, span.Context().TraceID()), false)
	s.endSpan(span, m, nil, err)
}

var spanNames = map[string]string{socket.Auth: "socket auth", socket.Call: "socket call", socket.Watch: "socket watch"}

func (s *session) startSpan(m *socket.Message) telemetry.Span {
	tel, name := s.all.opts.Telemetry, spanNames[m.Op]
	if name == "" {
		name = "socket message"
	}
	var parent trace.SpanContext
	if m.Traceparent != "" {
		parent = tel.Parent(http.Header{"Traceparent": {m.Traceparent}, "Tracestate": {m.Tracestate}})
	}
	return tel.StartSpan(parent, name, trace.SpanKindServer)
}

func (s *session) endSpan(span telemetry.Span, m *socket.Message, who *principal, err *call.Error) {
	if span.Recording() {
		span.SetAttributes(attribute.String("client.address", s.address))
	}
	span.End(err)
	if ctx, log := s.conn.Life(), s.all.opts.Log; log.Enabled(ctx, slog.LevelDebug) {
		var caller slog.Attr // left out while empty
		if who != nil && who.caller.Name != "" {
			caller = slog.String("caller", who.callerName())
		}
		log.LogAttrs(span.Into(ctx), slog.LevelDebug, "socket message", caller, slog.String("op", fmt.Sprintf("%.20s", m.Op)),
			slog.String("type", fmt.Sprintf("%.80s", m.Type+m.Singleton+m.Workflow)), slog.String("code", call.Reply{Err: err}.Code()))
	}
}

// contain keeps a panic to its socket, as net/http keeps one to its request. It must be deferred directly.
func (s *session) contain() {
	if cause := recover(); cause != nil {
		s.all.opts.Log.Error("panic while serving a socket", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		s.conn.Close(socket.Failed)
	}
}

// drain refuses further calls, and closes the socket once those that have left are answered.
func (s *session) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.finishIfDrained()
}

// finishIfDrained is called under the lock.
func (s *session) finishIfDrained() {
	if !s.draining || s.calls > 0 {
		return
	}
	for _, w := range s.watches {
		s.dropWatch(w) // or its events would keep the socket writing
	}
	s.conn.Finish(socket.Draining)
}

// end follows the socket's closing, which has ended its watches and the calls that wait. It keeps its place while its connection lingers.
func (s *session) end() {
	s.mu.Lock()
	s.stopAlarm()
	s.login = nil
	s.mu.Unlock()
	cause := s.conn.Wait()
	s.all.strangers.leave(&s.stranger)
	s.all.places.Return(s.place)
	s.all.opts.Log.Debug("socket closed", "cause", cause.Label)
	s.all.leave(s, cause)
}
