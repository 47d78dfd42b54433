package link

import (
	"context"
	"errors"

	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// Network carries streams of frames between one process and the others. TCP is
// the real one, and the package memnet has one in memory.
type Network interface {
	// Dial opens a stream, which lasts until ctx ends or it is closed.
	Dial(ctx context.Context, to Endpoint, hello Hello) (CallerStream, error)
	// Serve passes the streams that reach this process to s.Accept, until ctx ends.
	Serve(ctx context.Context, s *Server) error
	// Endpoint returns where others reach this process now.
	Endpoint(ctx context.Context) (Endpoint, error)
}

// ErrMismatch marks the failure of a dial or a stream that met a live process with other TLS settings.
var ErrMismatch = errors.New("the link's TLS settings do not match")

// Hello says which member a stream is for, and proves that its caller belongs to the cluster.
type Hello struct {
	UID, Pass string
	secret    string // derives the TLS keys, and never travels
}

func newHello(secret, uid string) Hello { return Hello{uid, pass(secret, uid), secret} }

// CallerStream is the end of a stream that dialled. A frame may be changed once Send has returned.
type CallerStream interface {
	Send(*linkpb.Calls) error
	Recv() (*linkpb.Replies, error)
	Close()
}

// WorkerStream is the other end. Its context ends with the stream.
type WorkerStream interface {
	Send(*linkpb.Replies) error
	Recv() (*linkpb.Calls, error)
	Context() context.Context
}
