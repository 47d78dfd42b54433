package link

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/link/linkpb"
)

// The two ways in which a call can get no reply.
var (
	ErrNotSent = errors.New("the call did not reach the worker")
	ErrLost    = errors.New("the call was sent and got no reply")
)

// maxQueued is how many calls may wait to be sent on one stream; more are not sent.
const maxQueued = 1 << 16

// conn is the caller's end of one stream.
type conn struct {
	stream linkpb.Link_ConnectClient
	wake   chan struct{}
	pongs  chan struct{}

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]*exchange // nil once the stream has ended
	queue   []*exchange
	ping    bool
}

// exchange is one call and its answer. Whoever takes it out of conn.waiting
// decides how it ends.
type exchange struct {
	number uint64
	env    *call.Envelope // nil once it is sent or given up
	sent   bool

	reply call.Reply
	err   error
	done  chan struct{}
}

func newConn(stream linkpb.Link_ConnectClient) *conn {
	return &conn{
		stream:  stream,
		wake:    make(chan struct{}, 1),
		pongs:   make(chan struct{}, 1),
		waiting: map[uint64]*exchange{},
	}
}

// call sends env and waits for its reply until ctx ends or expired fires.
func (c *conn) call(ctx context.Context, env *call.Envelope, expired <-chan time.Time) (call.Reply, error) {
	if ctx.Err() != nil {
		return call.Reply{}, ErrNotSent
	}
	if refusal := unsendable(env); refusal != nil {
		return call.Reply{Err: refusal}, nil
	}
	x := &exchange{env: env, done: make(chan struct{})}
	c.mu.Lock()
	if c.waiting == nil || len(c.queue) >= maxQueued {
		c.mu.Unlock()
		return call.Reply{}, ErrNotSent
	}
	c.last++
	x.number = c.last
	c.waiting[x.number] = x
	c.queue = append(c.queue, x)
	c.mu.Unlock()
	signal(c.wake)

	select {
	case <-x.done:
		return x.reply, x.err
	case <-ctx.Done():
	case <-expired:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[x.number] == x {
		delete(c.waiting, x.number)
		x.fail(x.sent)
	}
	return x.reply, x.err
}

func (x *exchange) fail(mayHaveRun bool) {
	x.env, x.err = nil, ErrNotSent
	if mayHaveRun {
		x.err = ErrLost
	}
	close(x.done)
}

// end fails every call that is waiting. After a goodbye none of them was run.
func (c *conn) end(goodbye bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.waiting {
		x.fail(x.sent && !goodbye)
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
	}
}

func (c *conn) nextFrame() *linkpb.Calls {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := frameLen(len(c.queue), func(i int) int {
		if env := c.queue[i].env; env != nil {
			return callSize(env)
		}
		return 0
	})
	frame := &linkpb.Calls{Calls: make([]*linkpb.Call, 0, n), Ping: c.ping}
	now := time.Now()
	for _, x := range c.queue[:n] {
		if x.env != nil {
			frame.Calls = append(frame.Calls, encodeCall(x.number, x.env, now))
			x.env, x.sent = nil, true
		}
	}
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
			if x := c.waiting[r.Number]; x != nil {
				delete(c.waiting, r.Number)
				x.reply = decodeReply(r)
				close(x.done)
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
