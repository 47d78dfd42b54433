package link

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// session is the worker's end of one stream.
type session struct {
	stream WorkerStream
	target call.Server
	ctx    context.Context
	cut    context.CancelFunc
	wake   chan struct{}
	// frame is filled anew for each send, by the sender alone.
	frame entries[linkpb.Reply]

	mu        sync.Mutex
	unread    backlog
	running   int // calls passed on and not yet answered
	pong      bool
	dismissed bool
}

func newSession(stream WorkerStream, target call.Server) *session {
	// The first pong is the frame that accepts the stream.
	s := &session{stream: stream, target: target, unread: backlog{all: &unreadBytes{limit: defaultUnreadBytes}}, wake: make(chan struct{}, 1), pong: true}
	s.ctx, s.cut = context.WithCancel(stream.Context())
	signal(s.wake)
	return s
}

// run returns when the session ends. Only the handler's return can interrupt a
// blocked Send or Recv, so the two loops end just after it.
func (s *session) run() {
	go s.receive()
	go s.send()
	<-s.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread.close()
}

func (s *session) dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismissed = true
	signal(s.wake)
}

func (s *session) receive() {
	defer s.cut()
	for {
		frame, err := s.stream.Recv()
		if err != nil {
			return
		}
		s.mu.Lock()
		if s.dismissed {
			// The goodbye covers these calls. The caller closes once it has read it.
			s.mu.Unlock()
			continue
		}
		s.running += len(frame.Calls)
		if frame.Ping {
			s.pong = true
			signal(s.wake)
		}
		s.mu.Unlock()

		now := time.Now()
		for _, c := range frame.Calls {
			number, kind := c.Number, call.Kind(c.Kind)
			s.target.Serve(decodeCall(c, now), func(r call.Reply) { s.answer(numbered{sendable(r), number}, kind) })
		}
	}
}

func (s *session) answer(reply numbered, kind call.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unread.add(reply, kind) {
		s.cut() // the call stays counted as running, so no goodbye can deny it
		return
	}
	s.running--
	if s.unread.len() == 1 {
		signal(s.wake)
	}
}

func (s *session) send() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
		}
		// Replies that are about to be ready get into this frame.
		runtime.Gosched()
		frame := s.nextFrame()
		if len(frame.Replies) == 0 && !frame.Pong && !frame.Goodbye {
			continue
		}
		if err := s.stream.Send(frame); err != nil {
			s.cut()
			return
		}
		if frame.Goodbye {
			return
		}
		s.frame.reset(releaseReply)
	}
}

func (s *session) nextFrame() *linkpb.Replies {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread.fill(&s.frame)
	frame := &linkpb.Replies{Replies: s.frame, Pong: s.pong}
	s.pong = false
	if s.unread.len() > 0 {
		signal(s.wake)
	} else {
		frame.Goodbye = s.dismissed && s.running == 0 && !s.unread.closed // closing drops replies to calls that ran
	}
	return frame
}
