package redistest

import (
	"context"
	"net"
	"sync"
	"testing"
)

// Proxy stands between a program and a server, and injects faults. Give each
// program its own to treat them differently. It is no use before a Redis
// Cluster node, whose clients go on to dial the address that the node announces.
type Proxy struct {
	URL  string // redis://…
	Addr string // host:port

	t     testing.TB
	relay func(*pair)
	wg    sync.WaitGroup

	mu      sync.Mutex
	target  string
	refuse  bool
	flowing chan struct{} // open during a black hole, else closed
	pairs   map[*pair]struct{}
	faults  []*Fault
}

// pair is a client's connection and the one to the server that serves it.
type pair struct {
	client, server net.Conn
	ctx            context.Context // ends with cut
	cancel         context.CancelFunc
}

func (c *pair) cut() {
	c.cancel()
	_ = c.client.Close()
	_ = c.server.Close()
}

// Proxy returns a new proxy to the server. It ends with the server's test.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	s.needsOneServer()
	return NewProxy(s.t, s.Addr)
}

// NewProxy returns a proxy to the Redis at target. It ends with the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{t: t, target: target}
	p.relay = p.relayCommands
	p.listen()
	p.URL = "redis://" + p.Addr
	return p
}

// NewTCPProxy returns a proxy for any protocol, such as a worker's link. It
// knows no commands, so Inject has no effect on it.
func NewTCPProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{t: t, target: target}
	p.relay = p.relayBytes
	p.listen()
	return p
}

// Retarget sends new connections to target. It lets a proxy's address be given
// to a program before that program has chosen its own port.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Cut closes every connection, with whatever it held. New ones are served.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.cut()
	}
}

// Refuse closes every connection, and resets new ones until Heal. The port
// stays bound, so that no other test's server can take it meanwhile.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	p.refuse = true
	p.mu.Unlock()
	p.Cut()
}

// BlackHole passes nothing in either direction until Heal, and closes nothing.
// As after a real partition, what was sent meanwhile then arrives late; to lose
// it, call Cut first.
func (p *Proxy) BlackHole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isClosed(p.flowing) {
		p.flowing = make(chan struct{})
	}
}

// Heal ends Refuse and BlackHole. Injected faults stay until their Release.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuse = false
	if !isClosed(p.flowing) {
		close(p.flowing)
	}
}

func (p *Proxy) listen() {
	p.t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		p.t.Fatalf("listen for the proxy: %v", err)
	}
	p.Addr = l.Addr().String()
	p.pairs = map[*pair]struct{}{}
	p.flowing = make(chan struct{})
	close(p.flowing)
	p.wg.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	p.t.Cleanup(func() {
		_ = l.Close()
		p.Refuse()
		p.wg.Wait()
	})
}

func (p *Proxy) serve(client net.Conn) {
	c := p.connect(client)
	if c == nil {
		_ = client.(*net.TCPConn).SetLinger(0)
		_ = client.Close()
		return
	}
	p.relay(c)
	c.cut()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pairs, c)
}

// connect pairs client with a connection to the server, or returns nil.
func (p *Proxy) connect(client net.Conn) *pair {
	p.mu.Lock()
	target, refuse := p.target, p.refuse
	p.mu.Unlock()
	if refuse {
		return nil
	}
	server, err := net.DialTimeout("tcp", target, patience)
	if err != nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refuse { // Refuse came during the dial, and its Cut missed this pair.
		_ = server.Close()
		return nil
	}
	c := &pair{client: client, server: server}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	p.pairs[c] = struct{}{}
	return c
}

// pass waits out a black hole, and reports whether c is still whole.
func (p *Proxy) pass(c *pair) bool {
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	return await(c, flowing)
}

// await waits for ch, and reports whether c is still whole.
func await[T any](c *pair, ch <-chan T) bool {
	select {
	case <-ch:
	case <-c.ctx.Done():
	}
	return c.ctx.Err() == nil
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
