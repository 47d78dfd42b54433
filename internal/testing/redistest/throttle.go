package redistest

import (
	"context"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// throttlePiece is how many bytes one connection sends before the others have their turn.
const throttlePiece = 16 << 10

// Throttle leads to a server, whose answers on all connections share one bandwidth.
type Throttle struct {
	Addr string
	// Sent counts the bytes of the answers.
	Sent atomic.Int64

	bandwidth *rate.Limiter
}

// StartThrottle returns a Throttle with no limit yet. It lasts until ctx ends.
func StartThrottle(ctx context.Context, target string) (*Throttle, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	t := &Throttle{Addr: listener.Addr().String(), bandwidth: rate.NewLimiter(rate.Inf, throttlePiece)}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go t.relay(ctx, client, target)
		}
	}()
	return t, nil
}

// Limit sets the bandwidth.
func (t *Throttle) Limit(bytesPerSecond int) { t.bandwidth.SetLimit(rate.Limit(bytesPerSecond)) }

func (t *Throttle) relay(ctx context.Context, client net.Conn, target string) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		defer end()
		_, _ = io.Copy(server, client) // either side's end is the relay's
	}()
	for piece := make([]byte, throttlePiece); err == nil; {
		var n int
		n, err = server.Read(piece)
		if n > 0 && t.bandwidth.WaitN(ctx, n) == nil {
			t.Sent.Add(int64(n))
			_, err = client.Write(piece[:n])
		}
	}
}
