package httpapi

import "github.com/shardkeel/shardkeel/internal/http/budget"

// SmallMemory returns a Memory with size bytes for bodies and as many for answers.
func SmallMemory(size int64) *Memory {
	return &Memory{bodies: budget.NewPool(size), answers: budget.NewPool(size)}
}

// Used is how many bytes are held.
func (m *Memory) Used() int64 { return m.bodies.Used() + m.answers.Used() }

// SmallCrowd returns a Crowd of at most limit connections, and as many requests in HTTP/2.
func SmallCrowd(limit int) *Crowd {
	c := NewCrowd(Options{})
	c.conns.limit, c.requests.limit = limit, limit
	return c
}

// LimitStrangers lowers the limit on sockets that have had no token yet.
func (all *Sockets) LimitStrangers(n int) {
	all.strangers.mu.Lock()
	defer all.strangers.mu.Unlock()
	all.strangers.limit = n
}

// Count is how many sockets hold a connection.
func (all *Sockets) Count() int { return len(all.sessions()) }
