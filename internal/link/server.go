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

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/link/linkpb"
)

// Server is a worker's end of its links. It outlives the worker's incarnations,
// and admits streams for one of them at a time.
type Server struct {
	mu       sync.Mutex
	uid      string
	secret   string
	target   call.Server // nil between incarnations
	sessions map[*session]struct{}
}

// NewServer returns a Server that admits nobody yet.
func NewServer() *Server { return &Server{sessions: map[*session]struct{}{}} }

// Run serves on the listener, and closes it when ctx ends.
func (s *Server) Run(ctx context.Context, listener net.Listener, security Security) error {
	server := grpc.NewServer(
		grpc.Creds(newHandshaker(security)),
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

// Admit lets in the streams that ask for uid and prove that they hold secret,
// and passes their calls to target.
func (s *Server) Admit(uid, secret string, target call.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uid, s.secret, s.target = uid, secret, target
}

// Dismiss ends the incarnation's streams. Each answers the calls that it has
// started, then tells its caller that no other was run; those still open when
// ctx ends are cut.
func (s *Server) Dismiss(ctx context.Context) {
	s.mu.Lock()
	s.uid, s.target = "", nil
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
	if s.target == nil || !slices.Equal(asked, []string{s.uid}) {
		s.mu.Unlock()
		return status.Error(codes.FailedPrecondition, "that member is not at this address")
	}
	if !passes(metadata.ValueFromIncomingContext(stream.Context(), passHeader), s.secret, s.uid) {
		s.mu.Unlock()
		return status.Error(codes.Unauthenticated, "the link is only for holders of the cluster's secret")
	}
	session := newSession(stream, s.target)
	s.sessions[session] = struct{}{}
	s.mu.Unlock()

	session.run()

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session)
	return nil
}
