// Package room shares out a worker's memory. A Budget has those wait who need bytes
// for a while, and Inputs refuses calls that would hold more than their share.
package room

import (
	"container/list"
	"math/bits"
	"slices"
	"sync"
)

// Lane says with whom a claim queues.
type Lane struct {
	// Owner is the entity's type.
	Owner string
	// Depth counts the handlers that wait for the claimant. Each depth has the whole
	// budget to itself, since those handlers may hold all of theirs.
	Depth int
	// Background says that no caller waits.
	Background bool
}

// Budget grants claims on so many bytes. Claims of one lane and of like size are granted
// in order, and such queues take turns.
//
// Nobody can shut out the others. A claim counts for at most half of the budget, so any one
// is granted alone, or beside one that is stuck. A queue that holds less than an eighth may
// overdraw the budget, up to twice its size.
type Budget struct {
	size int

	mu     sync.Mutex
	levels map[int]*level // by depth
	// owed has what Owe has counted, by owner.
	owed map[string]int
}

type level struct {
	held   int
	queues map[queueName]*queue // those that hold or wait
	turns  []*queue             // those that wait, the next first
}

type queueName struct {
	Lane
	magnitude int
}

type queue struct {
	queueName
	level   *level
	held    int
	waiting list.List // of *Claim
}

// Claim is a request for bytes, from Ask until Release.
type Claim struct {
	budget  *Budget
	bytes   int
	granted func(*Claim)

	// These are guarded by the budget's lock.
	queue *queue        // nil once released
	place *list.Element // nil unless it waits
}

// NewBudget returns a Budget of so many bytes.
func NewBudget(bytes int) *Budget {
	return &Budget{size: bytes, levels: map[int]*level{}, owed: map[string]int{}}
}

// Ask never blocks. If the bytes are not there now, granted is called later on a
// goroutine of its own, perhaps after the claim's release.
func (b *Budget) Ask(lane Lane, bytes int, granted func(*Claim)) (c *Claim, now bool) {
	c = &Claim{budget: b, bytes: bytes, granted: granted}
	b.mu.Lock()
	defer b.mu.Unlock()
	return c, c.enter(lane)
}

// Bytes is what was asked for.
func (c *Claim) Bytes() int { return c.bytes }

// Hasten moves a claim that waits to a lane that is deeper, or that has a caller where its own has none.
func (c *Claim) Hasten(to Lane) {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if c.place == nil {
		return
	}
	if from := c.queue; to.Depth > from.Depth || from.Background && !to.Background {
		c.leave()
		if c.enter(to) {
			go c.granted(c)
		}
	}
}

// Surface moves a claim that is held to a lesser depth, unless it would take that past twice the budget.
// It may be called on nil.
func (c *Claim) Surface(depth int) {
	if c == nil {
		return
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.queue == nil || c.place != nil || c.queue.Depth <= depth || b.level(depth).held+c.weight() > 2*b.size {
		return
	}
	lane := c.queue.Lane
	lane.Depth = depth
	c.leave()
	c.join(lane)
	c.hold(c.weight())
}

// Release gives the bytes back, or stops waiting for them. It may be called again, or on nil.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if c.queue != nil {
		c.leave()
	}
}

// Owe counts bytes that an owner holds without having asked, until repay is called.
// While they fill a budget, the owner's claims at depth zero wait, and nobody else's.
func (b *Budget) Owe(owner string, bytes int) (repay func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owed[owner] += bytes
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.owed[owner] -= bytes
		if l := b.levels[0]; l != nil {
			b.grant(l)
		}
	}
}

// Idle reports whether nothing is held, owed or waited for.
func (b *Budget) Idle() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.levels {
		if l.held != 0 || len(l.queues)+len(l.turns) > 0 {
			return false
		}
	}
	for _, bytes := range b.owed {
		if bytes != 0 {
			return false
		}
	}
	return true
}

// The functions below are called under the budget's lock.

func (c *Claim) weight() int { return max(min(c.bytes, c.budget.size/2), 1) }

func (c *Claim) fits() bool {
	b, q := c.budget, c.queue
	if q.Depth == 0 && b.owed[q.Owner] > b.size {
		return false
	}
	after := q.level.held + c.weight()
	return after <= b.size || q.held <= b.size/8 && after <= 2*b.size
}

func (c *Claim) hold(bytes int) {
	c.queue.held += bytes
	c.queue.level.held += bytes
}

func (b *Budget) level(depth int) *level {
	l := b.levels[depth]
	if l == nil {
		l = &level{queues: map[queueName]*queue{}}
		b.levels[depth] = l
	}
	return l
}

func (c *Claim) join(lane Lane) {
	l := c.budget.level(lane.Depth)
	name := queueName{lane, bits.Len(uint(c.bytes)) / 3} // sizes within a factor of eight
	q := l.queues[name]
	if q == nil {
		q = &queue{queueName: name, level: l}
		l.queues[name] = q
	}
	c.queue = q
}

// enter reports whether the claim is granted at once.
func (c *Claim) enter(lane Lane) bool {
	c.join(lane)
	q, l := c.queue, c.queue.level
	if q.waiting.Len() == 0 {
		if c.fits() {
			c.hold(c.weight())
			return true
		}
		l.turns = append(l.turns, q)
	}
	c.place = q.waiting.PushBack(c)
	return false
}

func (c *Claim) leave() {
	q, l := c.queue, c.queue.level
	if c.place == nil {
		c.hold(-c.weight())
	} else {
		q.waiting.Remove(c.place)
	}
	c.queue, c.place = nil, nil
	if q.waiting.Len() == 0 {
		l.turns = slices.DeleteFunc(l.turns, func(other *queue) bool { return other == q })
		if q.held == 0 {
			delete(l.queues, q.queueName)
		}
	}
	c.budget.grant(l)
}

// grant serves the queues in turn, until the first claim of none fits.
func (b *Budget) grant(l *level) {
	for i := 0; i < len(l.turns); {
		q := l.turns[i]
		c := q.waiting.Front().Value.(*Claim)
		if !c.fits() {
			i++
			continue
		}
		q.waiting.Remove(c.place)
		c.place = nil
		c.hold(c.weight())
		l.turns = slices.Delete(l.turns, i, i+1)
		if q.waiting.Len() > 0 {
			l.turns = append(l.turns, q)
		}
		go c.granted(c)
	}
}
