// Package budget bounds the memory that a gateway holds for clients which send or read slowly.
//
// Each body or answer has a Hold on a Pool. A hold falls due unless its client keeps
// moving bytes. While there is room that has no effect, so a slow client is served. When
// there is none, the hold that fell due first loses its place, and its transfer is cut.
package budget

import (
	"container/heap"
	"slices"
	"sync"
	"time"
)

// lookEvery is how often those who wait look for holds that have fallen due.
const lookEvery = 20 * time.Millisecond

// Pool is an amount of memory. Large answers that could be fetched again may fill two thirds of
// it, small and urgent ones five sixths, and the rest is for what cannot wait.
type Pool struct {
	limit int64

	mu       sync.Mutex
	used     int64
	reserved int64 // the part of used that began as reservations
	holds    byDue
	sharers  map[*byte]int // how many holds there are on each shared buffer
	byCaller map[string]int64
	waiters  []*waiter // oldest first
	looking  bool      // a timer will call grant
}

type waiter struct {
	hold    *Hold
	size    int64
	granted chan struct{}
}

// NewPool returns a Pool of limit bytes.
func NewPool(limit int64) *Pool {
	return &Pool{limit: limit, sharers: map[*byte]int{}, byCaller: map[string]int64{}}
}

// Used is how many bytes are held.
func (p *Pool) Used() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// The methods below are called under the lock.

func (p *Pool) add(h *Hold, size int64, due time.Time) {
	h.size, h.due = size, due
	heap.Push(&p.holds, h)
	p.byCaller[h.Caller] += size
	if h.reserved {
		p.reserved += size
	}
	if h.shared != nil {
		p.sharers[h.shared]++
		if p.sharers[h.shared] > 1 {
			return
		}
	}
	p.used += size
}

func (p *Pool) remove(h *Hold) {
	size, shared := h.size, h.shared
	if size == 0 {
		return
	}
	h.size, h.shared = 0, nil
	heap.Remove(&p.holds, h.index)
	subtract(p.byCaller, h.Caller, size)
	if h.reserved {
		p.reserved -= size
	}
	if shared == nil || subtract(p.sharers, shared, 1) == 0 {
		p.used -= size
	}
}

func subtract[K comparable, N int | int64](counts map[K]N, key K, n N) (left N) {
	left = counts[key] - n
	counts[key] = left
	if left == 0 {
		delete(counts, key)
	}
	return left
}

// evict takes the place of the hold that is due first.
func (p *Pool) evict() {
	h := p.holds[0]
	p.remove(h)
	if h.cut != nil {
		h.lost = true
		h.cut()
	}
}

// reserve gives h size bytes, if there is room or holds that are overdue can make it. Only other
// reservations keep it waiting, or a flood of answers that cannot wait would shut out every read.
func (p *Pool) reserve(h *Hold, size int64) bool {
	limit, now := p.limit*2/3, time.Now()
	if h.Urgent || size <= smallBytes {
		limit = p.limit * 5 / 6
	}
	for p.reserved > 0 && p.reserved+size > limit {
		if p.holds[0].due.After(now) {
			return false
		}
		p.evict()
	}
	p.makeRoom(size)
	h.reserved = true
	p.add(h, size, now.Add(maxCredit))
	return true
}

// makeRoom takes the places of those that are due first, overdue or not.
func (p *Pool) makeRoom(size int64) {
	for p.used > 0 && p.used+size > p.limit {
		p.evict()
	}
}

// grant serves those who wait: first the caller who holds least, and of its requests the
// newest. A client that comes after a crowd of stalled ones thus waits for none of them.
func (p *Pool) grant() {
	for len(p.waiters) > 0 {
		best := 0
		for i, w := range p.waiters {
			if p.byCaller[w.hold.Caller] <= p.byCaller[p.waiters[best].hold.Caller] {
				best = i
			}
		}
		w := p.waiters[best]
		if !p.reserve(w.hold, w.size) {
			p.lookSoon()
			return
		}
		p.waiters = slices.Delete(p.waiters, best, best+1)
		close(w.granted)
	}
}

func (p *Pool) lookSoon() {
	if p.looking {
		return
	}
	p.looking = true
	time.AfterFunc(lookEvery, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.looking = false
		p.grant()
	})
}

// byDue is a heap of holds.
type byDue []*Hold

func (q byDue) Len() int           { return len(q) }
func (q byDue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q byDue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *byDue) Push(h any) {
	h.(*Hold).index = len(*q)
	*q = append(*q, h.(*Hold))
}

func (q *byDue) Pop() any {
	last := len(*q) - 1
	h := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return h
}
