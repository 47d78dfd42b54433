package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Server is a worker's end of its links. It outlives the worker's incarnations,
// and admits streams for one of them at a time.
type Server struct {
	unread unreadBytes

	mu       sync.Mutex
	member   Incarnation // zero between incarnations
	sessions map[*session]struct{}
}

// Incarnation is the member that a Server stands for.
type Incarnation struct {
	UID string
	// Secret is the one that it joined under. The next may have another, if Redis has lost its data.
	Secret string
	Mode   Mode
	Target call.Server
}

// NewServer returns a Server that admits nobody yet.
func NewServer() *Server {
	return &Server{unread: unreadBytes{limit: defaultUnreadBytes}, sessions: map[*session]struct{}{}}
}

// LimitUnread sets how many bytes of replies may wait on all streams together. It is called before Admit.
func (s *Server) LimitUnread(bytes int64) { s.unread.limit = bytes }

// Admit lets in the streams that ask for the member and prove that they hold its
// secret, and passes their calls to its target.
func (s *Server) Admit(member Incarnation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.member = member
}

func (s *Server) admitted() Incarnation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.member
}

// Dismiss ends the incarnation's streams. Each answers the calls that it has
// started, then tells its caller that no other was run; those still open when
// ctx ends are cut.
func (s *Server) Dismiss(ctx context.Context) {
	s.mu.Lock()
	s.member = Incarnation{}
	sessions := slices.Collect(maps.Keys(s.sessions))
	s.mu.Unlock()
	for _, session := range sessions {
		session.dismiss()
	}
	for _, session := range sessions {
		select {
		case <-session.ctx.Done():
		case <-ctx.Done():
			session.cut()
		}
	}
}

var (
	errNotHere = errors.New("that member is not at this address")
	errNoPass  = errors.New("the link is only for holders of the cluster's secret")
)

// Accept serves one stream until it ends, or returns why it is refused.
func (s *Server) Accept(hello Hello, stream WorkerStream) error {
	s.mu.Lock()
	if s.member.Target == nil || hello.UID != s.member.UID {
		s.mu.Unlock()
		return errNotHere
	}
	if !passes(hello.Pass, s.member.Secret, s.member.UID) {
		s.mu.Unlock()
		return errNoPass
	}
	session := newSession(stream, s.member.Target)
	session.unread.all = &s.unread
	s.sessions[session] = struct{}{}
	s.mu.Unlock()

	session.run()

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session)
	return nil
}
