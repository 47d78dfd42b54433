package httpapi

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	// spareConnections is how many there may be beside those that the gateway's other limits allow for.
	spareConnections = 8192
	// spareFiles are kept for Redis, the links and the logs.
	spareFiles = 256
	// So many waiting connections are compared to find one to close.
	crowdSample = 64
)

// Crowd bounds the connections of a gateway's addresses together. At the limit a new one takes
// the place of one whose client has long kept it waiting: for a request, a body, or room to write.
// If all are being served, the new one is closed.
type Crowd struct {
	limit int
	// arrivals counts the connections accepted, and serves as a cheap clock.
	arrivals atomic.Uint64

	mu    sync.Mutex
	conns map[*crowdConn]struct{}
}

// NewCrowd returns a Crowd whose limit fits o and the process's limit on open files.
func NewCrowd(o Options) *Crowd {
	o = o.withDefaults()
	files := maxOpenFiles()
	limit := min(o.MaxStreams+maxWaits+2*o.MaxInFlight+spareConnections, files-min(spareFiles, files/4))
	return &Crowd{limit: limit, conns: map[*crowdConn]struct{}{}}
}

// Listener is the package's Listener, with its connections in the crowd.
func (c *Crowd) Listener(l *net.TCPListener) net.Listener { return Listener(crowdListener{l, c}) }

type crowdListener struct {
	*net.TCPListener
	crowd *Crowd
}

func (l crowdListener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		conn := &crowdConn{TCPConn: tcp, crowd: l.crowd}
		loser := l.crowd.admit(conn)
		if loser != nil {
			_ = loser.Close() // fails only if it is closed already
		}
		if loser != conn {
			limitUnsent(tcp)
			return conn, nil
		}
	}
}

// admit returns the connection that must go, if any.
func (c *Crowd) admit(conn *crowdConn) (loser *crowdConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.arrivals.Add(1)
	conn.waitsSince.Store(now)
	if len(c.conns) >= c.limit {
		loser = conn
		earliest, compared := now, 0
		for other := range c.conns {
			since := other.waitsSince.Load()
			if since == 0 {
				continue
			}
			if since < earliest {
				loser, earliest = other, since
			}
			compared++
			if compared == crowdSample {
				break
			}
		}
	}
	c.conns[conn] = struct{}{}
	return loser
}

type crowdConn struct {
	*net.TCPConn
	crowd *Crowd
	// waitsSince is the crowd's arrivals when it began to wait for its client, and zero while it is served.
	waitsSince atomic.Uint64
}

// wait marks the connection as waiting for its client, until served is called.
func (c *crowdConn) wait()   { c.waitsSince.Store(c.crowd.arrivals.Load()) }
func (c *crowdConn) served() { c.waitsSince.Store(0) }

func (c *crowdConn) Close() error {
	c.crowd.mu.Lock()
	delete(c.crowd.conns, c)
	c.crowd.mu.Unlock()
	return c.TCPConn.Close()
}
