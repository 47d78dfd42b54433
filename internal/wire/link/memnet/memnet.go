// Package memnet is a link.Network in memory, for the test kit and the simulation.
// Frames are encoded as on a real link. It never delays or loses one; a test wraps it for that.
package memnet

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// inFlight is how many frames each direction of a stream holds. Then Send waits.
const inFlight = 64

var errRefused = errors.New("nothing serves at that address")

// Net joins any number of processes. The zero value is ready to use.
type Net struct {
	mu      sync.Mutex
	serving map[string]*host
}

// At returns the network as a process with that address sees it.
func (n *Net) At(address string) link.Network { return &host{net: n, address: address} }

type host struct {
	net     *Net
	address string

	// These are set before the host is listed as serving.
	life    context.Context
	server  *link.Server
	streams sync.WaitGroup
}

func (h *host) Endpoint(context.Context) (link.Endpoint, error) {
	return link.Endpoint{Address: h.address}, nil
}

func (h *host) Serve(ctx context.Context, s *link.Server) error {
	n := h.net
	h.life, h.server = ctx, s
	n.mu.Lock()
	if n.serving == nil {
		n.serving = map[string]*host{}
	}
	n.serving[h.address] = h
	n.mu.Unlock()

	<-ctx.Done()
	n.mu.Lock()
	if n.serving[h.address] == h {
		delete(n.serving, h.address)
	}
	n.mu.Unlock()
	h.streams.Wait()
	return nil
}

func (h *host) Dial(ctx context.Context, to link.Endpoint, hello link.Hello) (link.CallerStream, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	other := h.net.serving[to.Address]
	if other == nil {
		return nil, errRefused
	}
	ctx, cut := context.WithCancelCause(ctx)
	s := &stream{ctx, cut, make(chan []byte, inFlight), make(chan []byte, inFlight)}
	other.streams.Go(func() {
		defer context.AfterFunc(other.life, s.Close)()
		cut(other.server.Accept(hello, workerEnd{s}))
	})
	return callerEnd{s}, nil
}

type stream struct {
	ctx            context.Context
	cut            context.CancelCauseFunc
	calls, replies chan []byte
}

func (s *stream) Context() context.Context { return s.ctx }
func (s *stream) Close()                   { s.cut(nil) }

func (s *stream) send(to chan []byte, frame proto.Message) error {
	encoded, err := proto.Marshal(frame)
	if err != nil {
		return err
	}
	select {
	case to <- encoded:
		return nil
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func (s *stream) receive(from chan []byte, frame proto.Message) error {
	select {
	case encoded := <-from:
		return proto.Unmarshal(encoded, frame)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

type callerEnd struct{ *stream }

func (e callerEnd) Send(frame *linkpb.Calls) error { return e.send(e.calls, frame) }

func (e callerEnd) Recv() (*linkpb.Replies, error) {
	frame := new(linkpb.Replies)
	return frame, e.receive(e.replies, frame)
}

type workerEnd struct{ *stream }

func (e workerEnd) Send(frame *linkpb.Replies) error { return e.send(e.replies, frame) }

func (e workerEnd) Recv() (*linkpb.Calls, error) {
	frame := new(linkpb.Calls)
	return frame, e.receive(e.calls, frame)
}
