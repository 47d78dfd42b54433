package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// TCP is the Network of gRPC streams. A process that only dials sets only Security.
type TCP struct {
	Security Security
	// Listener is closed when Serve returns.
	Listener net.Listener
	// Advertise is what others dial. Empty stands for the listener's address, or
	// if that is every address, for the one that routes to RedisHost.
	Advertise, RedisHost string

	checkLoopback sync.Once
}

// Dial gives each stream a client of its own, so that gRPC's back-off does not delay the next.
func (n *TCP) Dial(ctx context.Context, to Endpoint, hello Hello) (CallerStream, error) {
	s := &tcpStream{handshake: newDialer(n.Security.To(to.Mode), hello.secret, hello.UID)}
	var err error
	s.client, err = grpc.NewClient("passthrough:///"+to.Address,
		grpc.WithTransportCredentials(s.handshake),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxFrame)),
	)
	if err != nil {
		return nil, err
	}
	s.Link_ConnectClient, err = linkpb.NewLinkClient(s.client).Connect(metadata.AppendToOutgoingContext(ctx, uidHeader, hello.UID, passHeader, hello.Pass))
	if err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

type tcpStream struct {
	linkpb.Link_ConnectClient
	client    *grpc.ClientConn
	handshake *dialer
}

func (s *tcpStream) Recv() (*linkpb.Replies, error) {
	frame, err := s.Link_ConnectClient.Recv()
	if err != nil {
		return nil, s.explain(err)
	}
	return frame, nil
}

func (s *tcpStream) Close() { _ = s.client.Close() } // fails only when closed twice

func (s *tcpStream) explain(err error) error {
	if cause := s.handshake.mismatch.Load(); cause != nil {
		return mismatchError{*cause}
	}
	return errors.New(status.Convert(err).Message())
}

// mismatchError is an ErrMismatch whose text is its cause's.
type mismatchError struct{ error }

func (mismatchError) Is(target error) bool { return target == ErrMismatch }

// Serve serves on the listener.
func (n *TCP) Serve(ctx context.Context, s *Server) error {
	server := grpc.NewServer(
		grpc.Creds(newAcceptor(n.Security, s)),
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
	if err := server.Serve(n.Listener); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve the link: %w", err)
	}
	return nil
}

type service struct {
	linkpb.UnimplementedLinkServer
	server *Server
}

// Connect serves one stream. A header that is given twice matches nothing.
func (v service) Connect(stream linkpb.Link_ConnectServer) error {
	header := func(name string) string {
		return strings.Join(metadata.ValueFromIncomingContext(stream.Context(), name), ",")
	}
	switch err := v.server.Accept(Hello{UID: header(uidHeader), Pass: header(passHeader)}, stream); {
	case errors.Is(err, errNoPass):
		return status.Error(codes.Unauthenticated, err.Error())
	case err != nil:
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

// Endpoint fails while the address depends on a route that is missing.
func (n *TCP) Endpoint(ctx context.Context) (Endpoint, error) {
	own, address := n.Listener.Addr().(*net.TCPAddr), n.Advertise
	switch {
	case address != "":
	case own.IP.IsUnspecified():
		ip, err := localIPTowards(ctx, n.RedisHost)
		if err != nil {
			return Endpoint{}, err
		}
		address = net.JoinHostPort(ip.String(), strconv.Itoa(own.Port))
	default:
		address = own.String()
		n.checkLoopback.Do(func() { n.warnOfLoopback(ctx, own) })
	}
	return Endpoint{address, n.mode(own, address)}, nil
}

func (n *TCP) warnOfLoopback(ctx context.Context, own *net.TCPAddr) {
	if !own.IP.IsLoopback() {
		return
	}
	if ip, err := localIPTowards(ctx, n.RedisHost); err == nil && !ip.IsLoopback() {
		n.Security.Log.Warn("Redis is on another machine, but only this one can reach the link; set SHARDKEEL_LINK_ADDR", "link", own.String())
	}
}

// localIPTowards asks the routing table. Connecting a UDP socket sends nothing.
func localIPTowards(ctx context.Context, host string) (net.IP, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(host, "6379"))
	if err != nil {
		return nil, err
	}
	ip := conn.LocalAddr().(*net.UDPAddr).IP
	return ip, conn.Close()
}

// mode is plain only where no other machine can reach the link. A listener on
// loopback that advertises another address is reached through a tunnel or a proxy.
func (n *TCP) mode(listening net.Addr, advertised string) Mode {
	switch {
	case n.Security.TLS != nil:
		return Files
	case onLoopback(listening.String()) && onLoopback(advertised):
		return Plain
	}
	return Derived
}

// onLoopback resolves no name, since another machine may resolve it differently.
func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // an empty host is not loopback
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
