package remote

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// door shares the link's port among a process's members. Callers keep one
// connection to each member, so a member that is leaving keeps those that it has,
// and every new one goes to the newest.
type door struct {
	listener net.Listener

	mu     sync.Mutex
	leases []*lease // oldest first
}

// run passes connections on until the listener is closed.
func (d *door) run() {
	for {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of file descriptors, which passes
		} else if !d.pass(conn) {
			_ = conn.Close() // its caller dials again
		}
	}
}

func (d *door) pass(conn net.Conn) bool {
	d.mu.Lock()
	leases := slices.Clone(d.leases)
	d.mu.Unlock()
	for _, l := range slices.Backward(leases) {
		select {
		case l.conns <- conn:
			return true
		case <-l.closed:
		}
	}
	return false
}

// open returns a listener that gets the connections from now on.
func (d *door) open() net.Listener {
	l := &lease{door: d, conns: make(chan net.Conn), closed: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leases = append(d.leases, l)
	return l
}

// lease is one member's listener at a door.
type lease struct {
	door   *door
	conns  chan net.Conn
	closed chan struct{}
}

func (l *lease) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *lease) Close() error {
	d := l.door
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.Index(d.leases, l); i >= 0 {
		d.leases = slices.Delete(d.leases, i, i+1)
		close(l.closed)
	}
	return nil
}

func (l *lease) Addr() net.Addr { return l.door.listener.Addr() }
