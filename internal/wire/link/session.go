package link

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// A stream whose caller has left this much unread is cut.
const (
	maxUnreadReplies = 1 << 17
	maxUnreadBytes   = 512 << 20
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
	replies   []numbered
	bytes     int // of replies
	running   int // calls passed on and not yet answered
	pong      bool
	dismissed bool
}

// numbered is a reply with the number of its call.
type numbered struct {
	call.Reply
	number uint64
}

func newSession(stream WorkerStream, target call.Server) *session {
	// The first pong is the frame that accepts the stream.
	s := &session{stream: stream, target: target, wake: make(chan struct{}, 1), pong: true}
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
			number := c.Number
			s.target.Serve(decodeCall(c, now), func(r call.Reply) { s.answer(numbered{sendable(r), number}) })
		}
	}
}

func (s *session) answer(reply numbered) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.replies) >= maxUnreadReplies || s.bytes >= maxUnreadBytes {
		s.cut() // the call stays counted as running, so no goodbye can deny it
		return
	}
	s.running--
	s.bytes += replySize(&reply.Reply)
	s.replies = append(s.replies, reply)
	if len(s.replies) == 1 {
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
	n := frameLen(len(s.replies), func(i int) int { return replySize(&s.replies[i].Reply) })
	for i := range n {
		r := &s.replies[i]
		encodeReply(s.frame.next(), r.number, &r.Reply)
		s.bytes -= replySize(&r.Reply)
	}
	frame := &linkpb.Replies{Replies: s.frame, Pong: s.pong}
	s.replies, s.pong = slices.Delete(s.replies, 0, n), false
	if len(s.replies) > 0 {
		signal(s.wake)
	} else {
		frame.Goodbye = s.dismissed && s.running == 0
	}
	return frame
}
