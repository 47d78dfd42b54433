package remote

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// A balancer gives each new connection to the next of its copies, in memory.
type balancer struct {
	conns chan net.Conn
	ended chan struct{}

	copies, dialled, open atomic.Int64
	// Connections up to this number pass nothing any more, and do not close.
	silentUpTo atomic.Int64
	turns      [3]atomic.Int64 // by copy
}

type balancedConn struct {
	net.Conn
	b            *balancer
	number, copy int64
}

func (c balancedConn) Write(p []byte) (int, error) {
	if c.number <= c.b.silentUpTo.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (b *balancer) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.ended:
		return nil, net.ErrClosed
	}
}

func (b *balancer) Close() error   { close(b.ended); return nil }
func (b *balancer) Addr() net.Addr { return &net.TCPAddr{} }

func (b *balancer) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	n := b.dialled.Add(1)
	b.conns <- balancedConn{far, b, n, n % b.copies.Load()}
	return near, nil
}

// balanced runs a test for each protocol, with a clock that only waiting moves. A turn takes 100 ms.
func balanced(t *testing.T, test func(t *testing.T, b *balancer, post func() error)) {
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := &balancer{conns: make(chan net.Conn), ended: make(chan struct{})}
				b.copies.Store(1)
				protocols := new(http.Protocols)
				protocols.SetHTTP1(!http2)
				protocols.SetUnencryptedHTTP2(http2)
				type copyKey struct{}
				server := &http.Server{
					Protocols: protocols,
					Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						b.turns[r.Context().Value(copyKey{}).(int64)].Add(1)
						time.Sleep(100 * time.Millisecond)
						_, _ = io.WriteString(w, `{"result":1}`)
					}),
					ConnContext: func(ctx context.Context, c net.Conn) context.Context {
						return context.WithValue(ctx, copyKey{}, c.(balancedConn).copy)
					},
					ConnState: func(_ net.Conn, state http.ConnState) {
						b.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
					},
				}
				go func() { _ = server.Serve(b) }()
				e := testEndpoint("http://endpoint.invalid")
				e.transports.model.DialContext, e.transports.model.Protocols = b.dial, protocols
				test(t, b, func() error {
					_, err := e.post(t.Context(), turn{Kind: kindCommand}, terms{})
					return err
				})
				e.transports.close()
				time.Sleep(2 * idleTimeout)
				if n := b.open.Load(); n != 0 {
					t.Errorf("%d connections are left open", n)
				}
				_ = server.Close()
			})
		})
	}
}

func testEndpoint(url string) *endpoint {
	return newEndpoint(0, config.Remote{RemoteEndpoints: []string{url}, RemoteTimeout: time.Second, RemoteConcurrency: 64}, 0, slog.New(slog.DiscardHandler))
}

// keepPosting starts the callers with a gap between them, and each posts for the time d.
func keepPosting(t *testing.T, callers int, gap, d time.Duration, post func() error) {
	var all sync.WaitGroup
	for range callers {
		time.Sleep(gap)
		all.Go(func() {
			for end := time.Now().Add(d); time.Now().Before(end); {
				if err := post(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func TestSilentConnectionsCostOneCall(t *testing.T) {
	balanced(t, func(t *testing.T, b *balancer, post func() error) {
		keepPosting(t, 32, 0, time.Second, post)
		b.silentUpTo.Store(b.dialled.Load())
		if post() == nil {
			t.Fatal("a silent connection gave an answer")
		}
		keepPosting(t, 32, 0, time.Second, post)
	})
}

func TestANewCopyGetsItsShare(t *testing.T) {
	// Requests of one instant each dial, and HTTP/2 keeps whichever connection is ready first.
	// With a gap, the balancer chooses a connection's copy, and the scheduler has no say.
	const gap = time.Millisecond
	for _, callers := range []int{1, 16} {
		t.Run(fmt.Sprint(callers, " callers"), func(t *testing.T) {
			balanced(t, func(t *testing.T, b *balancer, post func() error) {
				b.copies.Store(2)
				keepPosting(t, callers, gap, time.Second, post)
				b.copies.Store(3)
				keepPosting(t, callers, gap, 25*time.Second, post)
				for i := range b.turns {
					b.turns[i].Store(0)
				}
				keepPosting(t, callers, gap, 20*time.Second, post)
				if share := float64(b.turns[2].Load()) / float64(200*callers); share < 0.15 || share > 0.55 {
					t.Errorf("the third of three copies has %.2f of the turns", share)
				}
				if n := b.dialled.Load(); n > int64(10*callers) {
					t.Errorf("%d connections were made", n)
				}
			})
		})
	}
}

func TestHTTPSEndpointsAreOfferedHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"result":%d}`, r.ProtoMajor)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	e := testEndpoint(server.URL)
	defer e.transports.close()
	e.timeout, e.transports.model.TLSHandshakeTimeout = time.Minute, time.Minute
	e.transports.model.TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	if r, err := e.post(t.Context(), turn{Kind: kindCommand}, terms{}); err != nil || string(r.Result) != "2" {
		t.Errorf("got %+v, %v", r, err)
	}
}
