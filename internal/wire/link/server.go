package link

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// Server is a worker's end of its links. It outlives the worker's incarnations,
// and admits streams for one of them at a time.
type Server struct {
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
func NewServer() *Server { return &Server{sessions: map[*session]struct{}{}} }

// Run serves on the listener, and closes it when ctx ends.
func (s *Server) Run(ctx context.Context, listener net.Listener, security Security) error {
	server := grpc.NewServer(
		grpc.Creds(newAcceptor(security, s)),
		grpc.MaxRecvMsgSize(maxFrame),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.MaxConcurrentStreams(1), // a caller needs no more, and each can fill a window
		grpc.MaxHeaderListSize(8<<10),
		grpc.ConnectionTimeout(5*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, MaxConnectionIdle: time.Minute}),
		grpc.WaitForHandlers(true),
	)
	linkpb.RegisterLinkServer(server, service{server: s})
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve the link: %w", err)
	}
	return nil
}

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

type service struct {
	linkpb.UnimplementedLinkServer
	server *Server
}

// Connect serves one stream.
func (v service) Connect(stream linkpb.Link_ConnectServer) error {
	s := v.server
	asked := metadata.ValueFromIncomingContext(stream.Context(), uidHeader)
	s.mu.Lock()
	if s.member.Target == nil || !slices.Equal(asked, []string{s.member.UID}) {
		s.mu.Unlock()
		return status.Error(codes.FailedPrecondition, "that member is not at this address")
	}
	if !passes(metadata.ValueFromIncomingContext(stream.Context(), passHeader), s.member.Secret, s.member.UID) {
		s.mu.Unlock()
		return status.Error(codes.Unauthenticated, "the link is only for holders of the cluster's secret")
	}
	session := newSession(stream, s.member.Target)
	s.sessions[session] = struct{}{}
	s.mu.Unlock()

	session.run()

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session)
	return nil
}
