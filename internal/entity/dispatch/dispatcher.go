// Package dispatch bounds how much user code runs at once.
//
// Goroutines have no priority, so the only way to keep heartbeats on time beside
// busy handlers is to run few handlers. A Dispatcher is such a limit with a
// bounded queue, and a Set holds those of one worker within a budget.
package dispatch

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// The reasons why work is refused.
var (
	ErrFull           = errors.New("the dispatcher's queue is full")
	ErrClosed         = errors.New("the dispatcher is closed")
	ErrTooManyWaiters = errors.New("too many handlers are waiting for calls of their own")
)

// Task is a piece of work. It holds the slot until Run returns. It may also end
// by runtime.Goexit: the slot is then freed after its deferred functions, which
// may resubmit it, and another goroutine takes the next task.
type Task interface{ Run(*Slot) }

// Func makes a Task of a function.
type Func func(*Slot)

// Run calls f.
func (f Func) Run(s *Slot) { f(s) }

// Dispatcher runs tasks in the order of their arrival, a limited number at once.
// It never runs one on the caller's goroutine, so a caller may hold locks.
type Dispatcher struct {
	spec Spec
	set  *Set

	queued atomic.Int64 // in the three queues; changed under mu

	mu sync.Mutex
	// All are empty while running is below the concurrency.
	ahead, queue, background fifo
	// passed counts the tasks that have started ahead of the background's first.
	passed  int
	running int // slots taken
	waiting int // tasks that have begun and hold no slot
	closed  bool
	crew    crew

	started, rejected int64
	waited            float64 // seconds
}

// Name returns the name of a shared dispatcher, or the owner of a pinned one.
func (d *Dispatcher) Name() string { return d.spec.Name }

// Submit runs t as soon as a slot is free. It never blocks.
func (d *Dispatcher) Submit(t Task) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.closed:
		return ErrClosed
	case d.queue.len >= d.spec.Queue:
		d.rejected++
		return ErrFull
	}
	d.admit(&d.queue, t)
	return nil
}

// Resubmit is Submit for work that was admitted before. It passes the queue's
// limit and works after a close, so a caller may have only one such task queued.
func (d *Dispatcher) Resubmit(t Task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.admit(&d.queue, t)
}

// backgroundShare is how many tasks start, at most, for each one of the background.
const backgroundShare = 8

// Defer is Resubmit for work that no caller waits for. The queue goes first, so that a
// burst of such work delays no call by much, but never shuts it out.
func (d *Dispatcher) Defer(t Task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.admit(&d.background, t)
}

// Expedite is Resubmit, but ahead of the queue: for work that a hand-off or a
// stop is waiting for.
func (d *Dispatcher) Expedite(t Task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.admit(&d.ahead, t)
}

// Contended reports whether others wait for a slot. A task that could go on
// should then resubmit itself and return.
func (d *Dispatcher) Contended() bool { return d.queued.Load() > 0 }

func (d *Dispatcher) stats() admin.DispatcherStats {
	d.mu.Lock()
	defer d.mu.Unlock()
	health := admin.Healthy
	switch {
	case d.queue.len >= d.spec.Queue:
		health = admin.Overloaded
	case d.Contended():
		health = admin.Saturated
	}
	return admin.DispatcherStats{
		Name: d.spec.Name, Pinned: d.spec.Pinned,
		Concurrency: int64(d.spec.Concurrency), QueueLimit: int64(d.spec.Queue), Waiting: int64(d.waiting),
		Pressure: admin.Pressure{
			Health: health, Running: int64(d.running), Queued: d.queued.Load(),
			Started: d.started, Rejected: d.rejected, WaitSeconds: d.waited,
		},
	}
}

// close refuses new tasks. Those that were admitted still run.
func (d *Dispatcher) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.crew.dismissAll()
}

// The functions below are called under the dispatcher's lock.

func (d *Dispatcher) admit(q *fifo, t Task) {
	if d.running < d.spec.Concurrency {
		d.start(t)
	} else {
		d.push(q, entry{task: t})
	}
}

func (d *Dispatcher) push(q *fifo, e entry) {
	e.since = time.Since(d.set.began)
	q.push(e)
	d.queued.Add(1)
}

func (d *Dispatcher) start(t Task) {
	d.running++
	d.started++
	d.assign(t)
}

// vacate frees a slot, and passes it to whoever is next.
func (d *Dispatcher) vacate() {
	d.running--
	for d.running < d.spec.Concurrency && d.Contended() {
		e := d.nextQueue().pop()
		d.queued.Add(-1)
		if e.task == nil {
			e.resumer.grant()
			continue
		}
		d.waited += (time.Since(d.set.began) - e.since).Seconds()
		d.start(e.task)
	}
}

func (d *Dispatcher) nextQueue() *fifo {
	switch {
	case d.ahead.len > 0:
		return &d.ahead
	case d.background.len == 0:
		return &d.queue
	case d.queue.len > 0 && d.passed < backgroundShare:
		d.passed++
		return &d.queue
	}
	d.passed = 0
	return &d.background
}
