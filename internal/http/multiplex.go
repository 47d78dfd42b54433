package httpapi

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// resetGrace is how long a request that was cut has to end. The reset of its stream waits behind
// what the socket has yet to take, so only closing the connection ends it if the client reads nothing.
const resetGrace = 500 * time.Millisecond

type connKey struct{}

// Watch makes a server, whose listener is the crowd's, count the requests on its HTTP/2 connections.
// Each holds as much memory as an HTTP/1.1 connection does, and one connection has hundreds.
func (c *Crowd) Watch(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, below(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if secured, ok := conn.(*tls.Conn); ok && state == http.StateIdle && secured.ConnectionState().NegotiatedProtocol == "h2" {
			below(conn).member.multiplexed.Store(true)
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			c.serveMultiplexed(next, w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// below returns the listener's own connection, under TLS and whatever else wraps it. It is nil for that of another listener.
func below(conn net.Conn) *lazyConn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return below(wrapper.NetConn())
	}
	own, _ := conn.(*lazyConn)
	return own
}

func (c *Crowd) serveMultiplexed(next http.Handler, w http.ResponseWriter, r *http.Request) {
	m := &multiplexed{ResponseWriter: w, body: r.Body, conn: r.Context().Value(connKey{}).(*lazyConn)}
	m.place.evict = m.cut
	if !c.requests.admit(&m.place) {
		panic(http.ErrAbortHandler) // resets the stream
	}
	m.serve(1)
	defer m.end()
	r.Body = m
	next.ServeHTTP(m, r)
	// net/http would send the last bytes once the request no longer counts, and wait for its client there.
	_ = m.FlushError() // a failure means that the client has gone
}

// multiplexed is the body and the response of one request on an HTTP/2 connection. It
// waits for its client while it reads or writes, and its connection does when all its requests do.
type multiplexed struct {
	http.ResponseWriter
	body  io.ReadCloser
	conn  *lazyConn
	place place

	// mu keeps other goroutines from the response once it has ended, when net/http would panic.
	mu      sync.Mutex
	ended   bool
	overdue *time.Timer // nil without a deadline
}

func (m *multiplexed) serve(change int32) {
	m.place.count(change)
	m.conn.member.count(change)
}

func (m *multiplexed) Read(p []byte) (int, error) {
	m.serve(-1)
	defer m.serve(1)
	return m.body.Read(p)
}

func (m *multiplexed) Close() error { return m.body.Close() }

func (m *multiplexed) Write(p []byte) (int, error) {
	m.serve(-1)
	defer m.serve(1)
	return m.ResponseWriter.Write(p)
}

func (m *multiplexed) FlushError() error {
	m.serve(-1)
	defer m.serve(1)
	return http.NewResponseController(m.ResponseWriter).Flush()
}

func (m *multiplexed) Unwrap() http.ResponseWriter { return m.ResponseWriter }

// WriteHeader drops what has not been read of the body. net/http would keep that, uncounted, while the answer waits for its client.
func (m *multiplexed) WriteHeader(status int) {
	_ = m.body.Close() // it cannot fail
	m.ResponseWriter.WriteHeader(status)
}

// SetWriteDeadline sees to it that the deadline does end the request. It may be called after the end.
func (m *multiplexed) SetWriteDeadline(t time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return nil
	}
	m.stopWatching()
	if !t.IsZero() {
		m.overdue = time.AfterFunc(max(time.Until(t), 0)+resetGrace, m.closeIfStuck)
	}
	return http.NewResponseController(m.ResponseWriter).SetWriteDeadline(t)
}

func (m *multiplexed) stopWatching() {
	if m.overdue != nil {
		m.overdue.Stop()
		m.overdue = nil
	}
}

func (m *multiplexed) closeIfStuck() {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.overdue == nil:
	case m.conn.writing.Load():
		_ = m.conn.Close() // fails only if it is closed already
	default: // the process is slow, or the socket was between two writes
		m.overdue.Reset(resetGrace)
	}
}

// cut resets the stream, which ends a read too.
func (m *multiplexed) cut() { _ = m.SetWriteDeadline(longAgo) }

func (m *multiplexed) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
	m.stopWatching()
	m.serve(-1)
	m.place.hall.leave(&m.place)
}
