package redistest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// Late is a relay that makes every answer of a server late by the same time. Unlike
// those of DelayReply, the delays of a pipeline do not add up. It needs no test.
type Late struct {
	URL string // redis://…
	by  atomic.Int64
}

// StartLate returns a relay to target, which delays nothing yet and ends with ctx.
func StartLate(ctx context.Context, target string) (*Late, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	l := &Late{URL: "redis://" + listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.relay(ctx, client, target)
		}
	}()
	return l, nil
}

// Set delays the answers that the server gives from now on.
func (l *Late) Set(by time.Duration) { l.by.Store(int64(by)) }

func (l *Late) relay(ctx context.Context, client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.DialTimeout("tcp", target, patience)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	// Each read waits for the one before it, and for its own time.
	previous := make(chan struct{})
	close(previous)
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if err != nil {
			<-previous
			return
		}
		answer, before, written := bytes.Clone(buffer[:n]), previous, make(chan struct{})
		time.AfterFunc(time.Duration(l.by.Load()), func() {
			defer close(written)
			<-before
			_, _ = client.Write(answer) // a client that has gone ends the copy above
		})
		previous = written
	}
}
