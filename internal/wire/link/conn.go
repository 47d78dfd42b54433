package link

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// The two ways in which a call can get no reply.
var (
	ErrNotSent = errors.New("the call did not reach the worker")
	ErrLost    = errors.New("the call was sent and got no reply")
)

const (
	// maxQueued is how many calls may wait to be sent on one stream; more are not sent.
	maxQueued = 1 << 16
	// sweepEvery spaces the searches for overdue calls, and so is how late one may end.
	sweepEvery = 10 * time.Millisecond
)

// conn is the caller's end of one stream.
type conn struct {
	stream CallerStream
	wake   chan struct{}
	pongs  chan struct{}
	// frame is filled anew for each send, by the sender alone.
	frame entries[linkpb.Call]
	// spare holds exchanges that were answered; one that failed may still be queued.
	// It is not the package's, since a channel cannot pass between synctest bubbles.
	spare sync.Pool

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]*exchange // nil once the stream has ended
	queue   []*exchange
	ping    bool
	// One timer stands for those of all calls. It is set for sweepAt, unless that is zero.
	sweeper *time.Timer
	sweepAt time.Time
}

// exchange is one call and its answer. Whoever takes it out of conn.waiting
// decides how it ends.
type exchange struct {
	number  uint64
	env     call.Envelope
	until   time.Time
	sent    bool
	givenUp bool

	reply call.Reply
	err   error
	done  chan struct{} // has room for the one signal
}

func newConn(stream CallerStream) *conn {
	return &conn{
		stream:  stream,
		wake:    make(chan struct{}, 1),
		pongs:   make(chan struct{}, 1),
		spare:   sync.Pool{New: func() any { return &exchange{done: make(chan struct{}, 1)} }},
		waiting: map[uint64]*exchange{},
	}
}

// call sends env and waits for its reply, at most until the given time.
func (c *conn) call(ctx context.Context, env *call.Envelope, until time.Time) (call.Reply, error) {
	if ctx.Err() != nil {
		return call.Reply{}, ErrNotSent
	}
	if refusal := unsendable(env); refusal != nil {
		return call.Reply{Err: refusal}, nil
	}
	x := c.spare.Get().(*exchange)
	x.env, x.until = *env, until
	if !c.enqueue(x) {
		return call.Reply{}, ErrNotSent
	}
	select {
	case <-x.done:
	case <-ctx.Done():
		c.mu.Lock()
		if c.waiting[x.number] == x {
			c.fail(x, x.sent)
		}
		c.mu.Unlock()
		<-x.done
	}
	if x.err != nil {
		return call.Reply{}, x.err
	}
	reply := x.reply
	*x = exchange{done: x.done}
	c.spare.Put(x)
	return reply, nil
}

func (c *conn) enqueue(x *exchange) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil || len(c.queue) >= maxQueued {
		return false
	}
	c.last++
	x.number = c.last
	c.waiting[x.number] = x
	c.queue = append(c.queue, x)
	if len(c.queue) == 1 {
		signal(c.wake)
	}
	c.sweepBy(x.until)
	return true
}

// fail ends a call that is waiting. The caller holds the lock.
func (c *conn) fail(x *exchange, mayHaveRun bool) {
	delete(c.waiting, x.number)
	x.env, x.givenUp, x.err = call.Envelope{}, true, ErrNotSent
	if mayHaveRun {
		x.err = ErrLost
	}
	signal(x.done)
}

// sweepBy sees to a sweep no later than at. The caller holds the lock.
func (c *conn) sweepBy(at time.Time) {
	switch {
	case at.IsZero() || !c.sweepAt.IsZero() && !at.Before(c.sweepAt):
		return
	case c.sweeper == nil:
		c.sweeper = time.AfterFunc(time.Until(at), c.sweep)
	default:
		c.sweeper.Reset(time.Until(at))
	}
	c.sweepAt = at
}

// sweep fails the calls whose time is up.
func (c *conn) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	var next time.Time
	for _, x := range c.waiting {
		switch {
		case x.until.IsZero():
		case !x.until.After(now):
			c.fail(x, x.sent)
		case next.IsZero() || x.until.Before(next):
			next = x.until
		}
	}
	c.sweepAt = time.Time{}
	if !next.IsZero() {
		c.sweepBy(now.Add(max(next.Sub(now), sweepEvery)))
	}
}

// end fails every call that is waiting. After a goodbye none of them was run.
func (c *conn) end(goodbye bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.waiting {
		c.fail(x, x.sent && !goodbye)
	}
	if c.sweeper != nil {
		c.sweeper.Stop()
	}
	c.waiting, c.queue = nil, nil
}

func (c *conn) sendPing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ping = true
	signal(c.wake)
}

// send writes frames until ctx ends or the stream breaks, which receive notices.
func (c *conn) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		// Calls that are about to be made get into this frame.
		runtime.Gosched()
		if frame := c.nextFrame(); (len(frame.Calls) > 0 || frame.Ping) && c.stream.Send(frame) != nil {
			return
		}
		c.frame.reset(releaseCall)
	}
}

func (c *conn) nextFrame() *linkpb.Calls {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := frameLen(len(c.queue), func(i int) int { return callSize(&c.queue[i].env) })
	now := time.Now()
	for _, x := range c.queue[:n] {
		if !x.givenUp {
			encodeCall(c.frame.next(), x.number, &x.env, now)
			x.sent = true
		}
	}
	frame := &linkpb.Calls{Calls: c.frame, Ping: c.ping}
	c.queue, c.ping = slices.Delete(c.queue, 0, n), false
	if len(c.queue) > 0 {
		signal(c.wake)
	}
	return frame
}

// receive reads frames until the stream ends, and then ends the conn.
func (c *conn) receive() {
	for {
		frame, err := c.stream.Recv()
		if err != nil {
			c.end(false)
			return
		}
		c.mu.Lock()
		for _, r := range frame.Replies {
			if x := c.waiting[r.Number]; x != nil && x.sent {
				delete(c.waiting, r.Number)
				x.reply = decodeReply(r)
				signal(x.done)
			}
		}
		c.mu.Unlock()
		if frame.Pong {
			signal(c.pongs)
		}
		if frame.Goodbye {
			c.end(true)
			return
		}
	}
}
