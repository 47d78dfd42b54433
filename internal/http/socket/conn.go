// Package socket is one WebSocket of the protocol shardkeel.v1: its frames, its messages,
// its pings, and what happens to a peer that is slow. It knows no entity and no caller.
//
// An idle socket has one goroutine, which reads. Another writes while there is something to write.
package socket

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/http/budget"
)

const (
	// A proxy commonly closes a connection that has been silent for 30 s or more.
	pingEvery = 15 * time.Second
	// A peer is dead once it has been silent for so many of those.
	silentPings = 2
	// linger is how long a closing socket has to take the rest of a piece, and the close frame behind it.
	linger = 30 * time.Second

	firstReadBytes = 512
)

// Cause is why a socket has ended. Its Code is zero if no close frame is sent.
type Cause struct {
	// Label is for the metrics.
	Label  string
	Code   websocket.StatusCode
	Reason string
}

// The causes. A reason has at most 123 bytes.
var (
	Left            = Cause{Label: "left"}
	Displaced       = Cause{Label: "displaced"}
	Failed          = Cause{"failed", websocket.StatusInternalError, "the gateway failed; its log has the cause"}
	Draining        = Cause{"draining", websocket.StatusServiceRestart, "this gateway is stopping; reconnect"}
	Full            = Cause{"full", websocket.StatusTryAgainLater, "this gateway has its limit of sockets; use another, or try again later"}
	TooLarge        = Cause{"too_large", websocket.StatusMessageTooBig, "the frame is over the limit, which is 64 KiB until auth, and then 64 KiB more than that of a body"}
	SlowSender      = Cause{"slow_sender", websocket.StatusTryAgainLater, "this gateway has its limit of frames that are still arriving, and this one was among the slowest"}
	Unauthenticated = Cause{"unauthenticated", 4401, "no valid token came in time; send auth first, and again before the token expires"}
	Silent          = Cause{"silent", 4408, "nothing came in answer to the pings"}
	SlowReader      = Cause{"slow_reader", 4429, "slow reader; reconnect, and resume each watch from its cursor"}
)

// Options are the same for all sockets of a gateway.
type Options struct {
	// Frames counts the large frames that are arriving, and Answers what waits to be written.
	Frames, Answers *budget.Pool
	// WriteTimeout is how long a reader may take no piece of what waits for it.
	WriteTimeout time.Duration
}

// Conn is a socket. One goroutine calls Read, and any may call the rest.
type Conn struct {
	opts *Options
	ws   *websocket.Conn
	raw  net.Conn

	life context.Context
	end  context.CancelFunc
	// closed is closed once the connection is.
	closed chan struct{}

	silence atomic.Int32 // counts the pings since the peer was heard

	mu      sync.Mutex
	cause   *Cause // nil while it is open
	pinger  *time.Timer
	lingers *time.Timer
	outbox
}

func (c *Conn) start() {
	c.ws.SetReadLimit(-1) // Read has its own, and closes in good order
	c.life, c.end = context.WithCancel(context.Background())
	c.room.L, c.hold.Pool, c.closed = &c.mu, c.opts.Answers, make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinger = time.AfterFunc(pingEvery, c.ping)
}

// Life ends when the socket begins to close. Nothing is sent after that.
func (c *Conn) Life() context.Context { return c.life }

// Raw is the connection under the socket.
func (c *Conn) Raw() net.Conn { return c.raw }

// Wait returns why the socket has ended, once its connection is closed.
func (c *Conn) Wait() Cause {
	<-c.closed
	return *c.cause
}

func (c *Conn) ping() {
	if c.silence.Add(1) > silentPings {
		c.Close(Silent)
		return
	}
	c.mu.Lock()
	if c.cause == nil {
		c.pinger.Reset(pingEvery)
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), pingEvery)
	defer cancel()
	_ = c.ws.Ping(ctx) // the silence tells
}

// Read returns the next frame, or false once the socket is closing. While many answers wait for the client, it waits too.
// A frame may have limit bytes, and counts against the gateway's memory if counted says so.
func (c *Conn) Read(limit int, counted bool) (frame []byte, text, open bool) {
	c.awaitRoom()
	kind, from, err := c.ws.Reader(context.Background())
	if err != nil {
		c.Close(Left)
		return nil, false, false
	}
	hold := budget.Hold{Pool: c.opts.Frames}
	defer hold.Release()
	frame = make([]byte, 0, firstReadBytes)
	for err == nil && len(frame) <= limit && c.life.Err() == nil {
		if len(frame) == cap(frame) {
			size := min(4*len(frame), limit+1)
			if counted && size > budget.Free {
				hold.Transfer(size, c.cutFrame)
			}
			frame = append(make([]byte, 0, size), frame...)
		}
		var n int
		// The library returns only when it has filled what it is given, and progress must show.
		n, err = from.Read(frame[len(frame):min(cap(frame), len(frame)+budget.Free)])
		frame = frame[:len(frame)+n]
		hold.Moved(n)
	}
	c.silence.Store(0)
	if len(frame) > limit {
		c.Close(TooLarge)
	} else if !errors.Is(err, io.EOF) {
		c.Close(Left)
	}
	return frame, kind == websocket.MessageText, c.life.Err() == nil
}

// cutFrame interrupts a read, since only its end frees the frame's memory.
func (c *Conn) cutFrame() {
	go func() {
		c.Close(SlowSender)
		_ = c.raw.SetReadDeadline(time.Now()) // fails only if it is closed already
	}()
}

// Close drops what waits to be written, and closes the socket for a cause, unless it has one. It does not block.
func (c *Conn) Close(cause Cause) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.close(cause)
}

// close is called under the lock. A writer that is at work sends the close frame itself, behind its piece.
func (c *Conn) close(cause Cause) {
	if c.cause != nil {
		return
	}
	c.cause = &cause
	c.end()
	c.pinger.Stop()
	c.discard()
	wait := linger
	if cause.Code == 0 {
		wait = 0
	}
	c.lingers = time.AfterFunc(wait, c.Abort)
	if !c.writing {
		go c.sayClosed()
	}
}

// Abort closes the connection under a socket that is closing, without waiting for its peer.
func (c *Conn) Abort() {
	_ = c.raw.SetDeadline(time.Now()) // these fail only if it is closed already
	_ = c.raw.Close()
}

func (c *Conn) sayClosed() {
	// These fail if the peer has gone, and close the connection all the same.
	if c.cause.Code == 0 {
		_ = c.ws.CloseNow()
	} else {
		_ = c.ws.Close(c.cause.Code, c.cause.Reason)
	}
	c.mu.Lock()
	c.lingers.Stop()
	c.mu.Unlock()
	close(c.closed)
}
