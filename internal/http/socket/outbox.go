package socket

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/http/budget"
)

const (
	// Answers are copied into pieces of this size, so a write that is stuck keeps no more than that.
	pieceBytes = budget.Free
	// While more than this has been posted and not written, no frame is read.
	maxPostedBytes = 256 << 10
	// An empty queue keeps room for at most so many answers.
	keptQueue = 64
)

var pieces = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// An outbox is what waits for the client, in order. It is guarded by the socket's lock.
type outbox struct {
	queue []queued
	// first is the next of queue, of which so many bytes are taken.
	first, taken int
	// posted is the size of the answers that nobody waits with, which hold counts.
	posted  int
	hold    budget.Hold
	room    sync.Cond // is told when posted falls
	senders map[*sender]struct{}

	writing bool
	stall   *time.Timer
	// closesFor is the cause for which the socket closes once all is written, or nil.
	closesFor *Cause
}

type queued struct {
	Answer
	// sender is nil if it was posted. last says that the sender has no answer behind it.
	sender *sender
	last   bool
}

// A sender waits until its answers are written, and counts their memory itself.
type sender struct {
	moved func(n int)
	done  chan struct{}
}

// Post queues an answer of a few kilobytes at most. With more, others may follow at once, and go in the same frame.
func (c *Conn) Post(a Answer, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.post(a)
		c.startWriter(more)
	}
}

func (c *Conn) post(a Answer) {
	c.queue = append(c.queue, queued{Answer: a})
	c.count(a.size())
}

// count changes posted. The hold grows and shrinks in whole pieces, so that few answers take the pool's lock.
func (c *Conn) count(bytes int) {
	was := c.posted / pieceBytes
	c.posted += bytes
	if now := c.posted / pieceBytes; now != was && now > 0 {
		c.hold.Transfer(now*pieceBytes, c.Cut)
	} else if now != was {
		c.hold.Release()
	}
}

// Cut closes the socket as that of a slow reader. A budget.Pool may call it.
func (c *Conn) Cut() { go c.Close(SlowReader) }

// Send queues answers of any size unless ctx has ended, so none follows what is posted after that. Unless
// they are few and the client keeps up, it waits until they are written or ctx ends, and tells moved of its part in what the client takes meanwhile.
func (c *Conn) Send(ctx context.Context, answers []Answer, moved func(n int)) error {
	size := 0
	for _, a := range answers {
		size += a.size()
	}
	c.mu.Lock()
	if c.cause != nil || ctx.Err() != nil || size == 0 {
		c.mu.Unlock()
		return cmp.Or(ctx.Err(), c.life.Err())
	}
	var s *sender
	if c.posted+size < pieceBytes {
		for _, a := range answers {
			c.post(a)
		}
	} else {
		s = c.enqueue(answers, moved)
	}
	c.startWriter(false)
	c.mu.Unlock()
	if s != nil {
		select {
		case <-s.done:
		case <-ctx.Done():
			c.withdraw(s)
		}
	}
	return cmp.Or(ctx.Err(), c.life.Err())
}

// withdraw takes a sender's answers out of the queue. One that has begun must be finished, and counts as posted.
func (c *Conn) withdraw(s *sender) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, waits := c.senders[s]; !waits {
		return
	}
	delete(c.senders, s)
	if head := &c.queue[c.first]; head.sender == s && c.taken > 0 {
		head.sender = nil
		c.count(head.size())
	}
	c.queue = c.queue[:c.first+len(slices.DeleteFunc(c.queue[c.first:], func(a queued) bool { return a.sender == s }))]
}

func (c *Conn) enqueue(answers []Answer, moved func(n int)) *sender {
	s := &sender{moved, make(chan struct{})}
	for _, a := range answers {
		c.queue = append(c.queue, queued{Answer: a, sender: s})
	}
	c.queue[len(c.queue)-1].last = true
	if c.senders == nil {
		c.senders = map[*sender]struct{}{}
	}
	c.senders[s] = struct{}{}
	return s
}

// Finish closes the socket once all that is queued has been written, and reads no further frame.
func (c *Conn) Finish(cause Cause) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing {
		c.close(cause)
	} else if c.closesFor == nil {
		c.closesFor = &cause
	}
}

func (c *Conn) awaitRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.cause == nil && (c.posted > maxPostedBytes || c.closesFor != nil) {
		c.room.Wait()
	}
}

// discard empties the outbox, and lets all go who wait for it.
func (c *Conn) discard() {
	for s := range c.senders {
		close(s.done)
	}
	c.queue, c.first, c.taken, c.senders = nil, 0, 0, nil
	c.count(-c.posted)
	c.room.Broadcast()
}

func (c *Conn) startWriter(yields bool) {
	if !c.writing {
		c.writing = true
		go c.write(yields)
	}
}

// write sends frames until the outbox is empty. One that yields first lets the answers of one commit gather.
func (c *Conn) write(yields bool) {
	if yields {
		runtime.Gosched()
	}
	buffer := pieces.Get().(*[pieceBytes]byte)
	defer pieces.Put(buffer)
	var large io.WriteCloser // of an answer that is sent in fragments
	for written := 0; ; {
		piece, ends := c.nextPiece(buffer[:0], written)
		if piece == nil {
			return
		}
		var err error
		if large == nil && ends {
			err = c.ws.Write(context.Background(), websocket.MessageText, piece)
		} else {
			large, err = c.writeFragment(large, piece, ends)
		}
		if err != nil {
			c.Close(Left)
		}
		written = len(piece)
	}
}

func (c *Conn) writeFragment(to io.WriteCloser, piece []byte, ends bool) (_ io.WriteCloser, err error) {
	if to == nil {
		if to, err = c.ws.Writer(context.Background(), websocket.MessageText); err != nil {
			return nil, err
		}
	}
	if _, err = to.Write(piece); err != nil || !ends {
		return to, err
	}
	return nil, to.Close()
}

// nextPiece notes that so much has been written, and fills piece. It reports whether that ends
// a frame. It returns nil when the writer's work is done.
func (c *Conn) nextPiece(piece []byte, written int) (_ []byte, ends bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if written > 0 {
		c.hold.Moved(written)
		for s := range c.senders {
			s.moved(written / len(c.senders))
		}
		if c.posted > maxPostedBytes {
			c.silence.Store(0) // its pongs may be among what is not being read
		}
	}
	if c.first == len(c.queue) {
		c.rest()
		return nil, false
	}
	if c.stall == nil {
		c.stall = time.AfterFunc(c.opts.WriteTimeout, func() { c.Close(SlowReader) })
	} else {
		c.stall.Reset(c.opts.WriteTimeout)
	}
	defer c.room.Broadcast()
	if c.queue[c.first].size() > pieceBytes-len("[]") {
		return c.takePart(piece)
	}
	return c.takeWhole(piece), true
}

// rest ends the writer's work.
func (c *Conn) rest() {
	if c.stall != nil {
		c.stall.Stop()
	}
	c.writing = false
	if c.cause != nil {
		go c.sayClosed()
	} else if c.closesFor != nil {
		c.close(*c.closesFor)
	}
}

// takeWhole takes as many answers as fit: one by itself, and several as an array.
func (c *Conn) takeWhole(piece []byte) []byte {
	taken := 0
	for ; c.first < len(c.queue) && len(piece)+c.queue[c.first].size()+len(",]") <= pieceBytes; taken++ {
		a := &c.queue[c.first]
		piece = append(append(append(append(piece, ','), a.head...), a.body...), '}')
		c.pop()
	}
	if taken == 1 {
		return piece[1:]
	}
	piece[0] = '['
	return append(piece, ']')
}

// takePart takes the next bytes of a large answer.
func (c *Conn) takePart(piece []byte) (_ []byte, ends bool) {
	a, skip := &c.queue[c.first], c.taken
	for _, part := range [...][]byte{a.head, a.body, {'}'}} {
		rest := part[min(skip, len(part)):]
		skip -= len(part) - len(rest)
		piece = append(piece, rest[:min(len(rest), pieceBytes-len(piece))]...)
	}
	c.taken += len(piece)
	if c.taken < a.size() {
		return piece, false
	}
	c.pop()
	return piece, true
}

func (c *Conn) pop() {
	a := &c.queue[c.first]
	if a.sender == nil {
		c.count(-a.size())
	} else if a.last {
		delete(c.senders, a.sender)
		close(a.sender.done)
	}
	*a = queued{}
	c.first, c.taken = c.first+1, 0
	// What is left moves to the front once it is the smaller half, so the queue stays as long as its contents.
	if left := len(c.queue) - c.first; left <= c.first {
		copy(c.queue, c.queue[c.first:])
		clear(c.queue[left:])
		c.queue, c.first = c.queue[:left], 0
	}
	if len(c.queue) == 0 && cap(c.queue) > keptQueue {
		c.queue = nil
	}
}
