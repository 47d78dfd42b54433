package httpapi

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

var errIDInUse = call.Errorf(call.CodeInvalidRequest,
	`a watch had this id, and has now ended; give each message an id of its own, and repeat a watch only with the same entity and a new "presence"`)

// A watching is one of a socket's watches. Whoever takes it out of the session's ends it, and alone may answer under its id.
type watching struct {
	id     string
	stream auth.Stream
	life   context.Context
	end    context.CancelFunc

	// The rest is guarded by the session's lock.
	viewer  *watch.Viewer // nil until it is open
	says    []byte        // its presence, until the viewer has that
	joins   bool
	traceID trace.TraceID
}

func (s *session) takeWatch(m *socket.Message) *call.Error {
	j, err := newJob(m)
	if err == nil && m.Presence != nil {
		err = s.checkPresence(m.Presence)
	}
	if err != nil {
		return err
	}
	stream := auth.Stream{Type: j.typ, ID: j.id, Singleton: m.Singleton != ""}
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[m.ID]; w != nil {
		if m.Presence == nil || w.stream != stream {
			return errIDInUse
		}
		return s.say(w, m.Presence)
	}
	j.watch = &watching{id: m.ID, stream: stream, says: m.Presence}
	if err := s.enqueue(j); err != nil {
		return err
	}
	j.watch.life, j.watch.end = context.WithCancel(s.conn.Life()) // the job takes the lock before it looks
	if s.watches == nil {
		s.watches = map[string]*watching{}
	}
	s.watches[m.ID] = j.watch
	return nil
}

func (s *session) checkPresence(data []byte) *call.Error {
	if len(data) > presence.MaxData {
		return call.Errorf(call.CodeTooLarge, `"presence" has %d bytes; send at most %d`, len(data), presence.MaxData)
	} else if _, err := s.all.opts.checkJSON(`"presence"`, data); err != nil {
		return err
	}
	return nil
}

// say changes a watch's presence. The caller holds the lock.
func (s *session) say(w *watching, data []byte) *call.Error {
	if w.viewer == nil {
		w.says = data
		return nil
	}
	if !w.joins {
		if err := s.all.opts.Resolve(&call.Request{Type: w.stream.Type, Singleton: w.stream.Singleton, Kind: call.Attend}); err != nil {
			return err
		}
	}
	w.says, w.joins = nil, true
	w.viewer.Say(data)
	return nil
}

// openWatch makes a watch's first call in its lane, so that it has all the events of the calls behind it.
func (s *session) openWatch(j *job) {
	w, span := j.watch, s.startSpan(j.Message)
	req := &call.Request{Kind: call.Watch, Method: call.EventsMethod, Cursor: j.After, Trace: span.Context()}
	var viewer *watch.Viewer
	var bearer watch.Bearer
	who, err := j.begin(s, req)
	if err == nil {
		bearer, err = s.bearer(who, w.stream)
	}
	if err == nil {
		req.Caller, req.Claims, req.Deadline = bearer.Caller, bearer.Claims, time.Now().Add(s.all.opts.CallTimeout)
		viewer, err = s.all.hub.Open(w.life, *req, bearer.ShowsView)
	}
	s.endSpan(span, j.Message, who, err)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(j, -1)
	w.viewer, w.traceID = viewer, span.Context().TraceID()
	if err == nil && w.says != nil {
		err = s.say(w, w.says)
	}
	if err != nil {
		s.failWatch(w, err)
	}
	if viewer != nil {
		s.rejudge(w) // the token may have changed meanwhile
		viewer.Cut = s.conn.Cut
		go s.stream(w, viewer)
	}
}

// bearer returns what a stream's viewer needs to know of a caller who may follow it.
func (s *session) bearer(who *principal, stream auth.Stream) (watch.Bearer, *call.Error) {
	o, grants := s.all.opts, who.caller.Grants
	if o.authenticates() && !stream.OpensTo(grants) {
		return watch.Bearer{}, who.lacking(o, config.ScopeRead)
	}
	return watch.Bearer{Caller: who.callerName(), Claims: who.caller.Claims, ShowsView: !o.authenticates() || stream.ShowsView(grants)}, nil
}

func (s *session) stream(w *watching, viewer *watch.Viewer) {
	defer s.contain()
	defer viewer.Close()
	s.all.opts.Telemetry.SocketWatches(1)
	defer s.all.opts.Telemetry.SocketWatches(-1)
	moved := func(n int) { _ = viewer.Moved(n) } // a viewer that loses its place cuts the socket
	cause := viewer.Stream(w.life, func(frames [][]byte) error {
		answers := make([]socket.Answer, 0, len(frames))
		for _, f := range frames {
			if cursor, name, data := watch.Fields(f); name != nil {
				answers = append(answers, socket.Event(w.id, cursor, name, data, viewer.Key()))
			}
		}
		return s.conn.Send(w.life, answers, moved)
	})
	if refusal, refused := errors.AsType[*call.Error](cause); refused {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failWatch(w, refusal)
	}
}

// The methods below are called under the lock.

// rejudge has a watch go on under the login in force, or ends it.
func (s *session) rejudge(w *watching) {
	if s.login == nil {
		s.failWatch(w, s.refusal)
	} else if bearer, err := s.bearer(&s.login.principal, w.stream); err != nil {
		s.failWatch(w, err)
	} else if w.viewer != nil {
		w.viewer.Become(bearer)
	}
}

// dropWatch ends a watch, and reports whether that was still to do.
func (s *session) dropWatch(w *watching) bool {
	if w == nil || s.watches[w.id] != w {
		return false
	}
	delete(s.watches, w.id)
	w.end()
	return true
}

func (s *session) failWatch(w *watching, why *call.Error) {
	if s.dropWatch(w) {
		s.conn.Post(socket.Problem(w.id, &call.Reply{Err: why}, w.traceID), false)
	}
}
