package budget

import (
	"container/heap"
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// Free is how much a connection may hold without a Hold. The limit on connections bounds that.
	Free = 16 << 10
	// Up to this size an answer does not wait behind large ones.
	smallBytes = 256 << 10

	// A transfer falls due after patience. Bytes that it moves put that off, at leastRate
	// in bytes a second and by at most maxCredit. Those of the first settling do not,
	// since the system's buffers take them whether or not the client reads.
	patience  = 500 * time.Millisecond
	settling  = 100 * time.Millisecond
	maxCredit = 2 * time.Second
	leastRate = 128 << 10

	// maxWait is how long a call without a deadline waits for room.
	maxWait = 10 * time.Second
)

// ErrNoRoom ends a wait for room.
var ErrNoRoom = call.Errorf(call.CodeBusy, "this gateway has its limit of large answers that clients have yet to read; wait and ask again, or use another gateway")

// A Hold is one request's place in a Pool. It belongs to one goroutine, which must call Release at the end.
//
// It begins as a reservation, for bytes that the gateway is fetching or encoding. That falls due
// after maxCredit, so that a stuck worker keeps no room, and losing it cuts nothing.
type Hold struct {
	Pool   *Pool
	Caller string
	// Urgent says that many depend on it, so it does not wait behind large answers.
	Urgent bool

	// active says that the pool may know the hold. Only the hold's goroutine uses it.
	active bool

	// These are guarded by the pool's lock.
	size       int64 // zero unless it is among the pool's holds
	index      int
	reserved   bool // it began as a reservation
	shared     *byte
	began, due time.Time
	cut        func() // nil for a reservation
	lost       bool
}

// Fetch makes a read, and reserves copies times the size of its answer. Where there is no room it
// drops the answer, waits for room and reads again, so a request that waits holds no memory.
// The wait ends at the request's deadline, which read may set.
func (h *Hold) Fetch(ctx context.Context, req *call.Request, copies int, read func() call.Reply) call.Reply {
	for {
		reply := read()
		if len(reply.Body) <= Free {
			h.Release()
			return reply
		}
		size := copies * len(reply.Body)
		w := h.reserveOrQueue(size)
		if w == nil {
			return reply
		}
		if !h.await(ctx, w, req.Deadline) {
			return call.Reply{Err: ErrNoRoom}
		}
	}
}

// Reserve waits for room, and reports whether that came in time.
func (h *Hold) Reserve(ctx context.Context, size int, until time.Time) bool {
	w := h.reserveOrQueue(size)
	return w == nil || h.await(ctx, w, until)
}

// reserveOrQueue returns nil if h now has the room.
func (h *Hold) reserveOrQueue(size int) *waiter {
	p := h.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	had := h.size
	p.remove(h)
	h.active, h.cut = true, nil
	if had >= int64(size) {
		p.add(h, int64(size), time.Now().Add(maxCredit))
		return nil
	}
	if p.reserve(h, int64(size)) {
		return nil
	}
	w := &waiter{h, int64(size), make(chan struct{})}
	p.waiters = append(p.waiters, w)
	p.lookSoon()
	return w
}

func (h *Hold) await(ctx context.Context, w *waiter, until time.Time) bool {
	if until.IsZero() {
		until = time.Now().Add(maxWait)
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	}
	p := h.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
	p.remove(h)
	return false
}

// Transfer begins to move size bytes that cannot wait, or changes the size of a transfer. It takes
// the room from those that are due first, overdue or not. If h loses its place in turn, the pool
// calls cut, never after Release. That must interrupt the transfer, and must not block.
func (h *Hold) Transfer(size int, cut func()) { h.transfer(int64(size), nil, cut) }

// TransferShared is Transfer for a buffer that other holds may have too. It is counted once.
func (h *Hold) TransferShared(buffer []byte, cut func()) {
	h.transfer(int64(len(buffer)), &buffer[0], cut)
}

func (h *Hold) transfer(size int64, shared *byte, cut func()) {
	p := h.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.lost {
		return
	}
	reserved := h.reserved && h.size > 0
	p.remove(h)
	h.reserved = reserved
	if h.cut == nil {
		h.began = time.Now()
		h.due = h.began.Add(patience)
	}
	if p.sharers[shared] == 0 {
		p.makeRoom(size)
	}
	h.active, h.cut, h.shared = true, cut, shared
	p.add(h, size, h.due)
}

// Moved notes that the client has sent or taken n bytes, and reports whether h still has its place.
func (h *Hold) Moved(n int) bool {
	if !h.active {
		return true
	}
	p := h.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); n > 0 && h.size > 0 && now.Sub(h.began) >= settling {
		credit := max(h.due.Sub(now), 0) + time.Duration(n)*time.Second/leastRate
		h.due = now.Add(min(credit, maxCredit))
		heap.Fix(&p.holds, h.index)
	}
	return !h.lost
}

// Release gives the room back, and reports whether h kept its place to the end. It may then be used again.
func (h *Hold) Release() bool {
	if !h.active {
		return true
	}
	p := h.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	large, kept := h.size > smallBytes, !h.lost
	p.remove(h)
	h.active, h.cut, h.lost = false, nil, false
	if large { // the timer sees to the others, which spares a search for each
		p.grant()
	}
	return kept
}
