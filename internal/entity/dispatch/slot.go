package dispatch

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Slot is one run of a task, and its claim on the dispatcher.
type Slot struct {
	d     *Dispatcher
	spent atomic.Bool

	// These are under the dispatcher's lock.
	state slotState
	waits int32         // calls of Wait in progress
	woken chan struct{} // set while the slot is queued to be taken again
}

type slotState uint8

const (
	held      slotState = iota // counts as running
	lent                       // counts as a waiter
	abandoned                  // counts as a waiter until the task ends
	ended
)

type claimKey struct{}

type claim struct {
	slot *Slot
	over <-chan struct{}
}

// Into returns a context under which Wait gives up s.
func Into(ctx context.Context, s *Slot) context.Context {
	if s == nil {
		return ctx
	}
	s.spent.Store(true)
	return context.WithValue(ctx, claimKey{}, claim{s, ctx.Done()})
}

// Spent reports whether s was abandoned or put in a context. It could then be
// given up at any time, so the next handler should get a new one.
func (s *Slot) Spent() bool { return s.spent.Load() }

// Wait calls wait, and lets another task have the context's slot meanwhile. It
// then takes a slot again, ahead of the queue. With no slot, or after its task
// has ended, it only calls wait.
//
// Where several goroutines of one task wait at once, the last to finish takes the
// slot again: an earlier one could hold what the others' calls need. Once the
// context given to Into has ended, a task that finds no slot free goes on as a
// waiter, since those that hold the slots may be blocked on a lock of its own.
func Wait(ctx context.Context, wait func()) error {
	if c, ok := ctx.Value(claimKey{}).(claim); ok {
		if !c.slot.lend() {
			return ErrTooManyWaiters
		}
		defer c.slot.reclaim(c.over)
	}
	wait()
	return nil
}

func (s *Slot) lend() bool {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	if s.state == held && !s.stepAside(lent) {
		return false
	}
	s.withdraw()
	s.waits++
	return true
}

func (s *Slot) reclaim(over <-chan struct{}) {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.waits--; s.waits > 0 || s.state != lent {
		return
	}
	if d.running < d.spec.Concurrency {
		s.grant()
		return
	}
	woken := make(chan struct{})
	s.woken = woken
	d.push(&d.ahead, entry{resumer: s})
	d.mu.Unlock()
	select {
	case <-woken:
	case <-over:
	}
	d.mu.Lock()
	if s.woken == woken {
		s.withdraw()
	}
}

// Held reports whether the task still counts as running.
func (s *Slot) Held() bool {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	return s.state == held
}

// abandonAfter is how long a task that was given up may take to return by itself.
const abandonAfter = time.Second

// Abandon says that nobody wants the task's result any more. If it does not
// return soon, the default dispatcher counts it as a waiter and frees its slot,
// so that one type's stuck handlers do not stop every other type for good. The
// limits of other dispatchers may guard a resource, and are never passed.
func (s *Slot) Abandon() {
	if s != nil && s.d == s.d.set.fallback {
		s.spent.Store(true)
		time.AfterFunc(abandonAfter, s.writeOff)
	}
}

func (s *Slot) writeOff() {
	d := s.d
	// Replacing handlers that spin would add to their number without bound.
	calm := d.set.runnable() <= d.spec.Concurrency/2
	d.mu.Lock()
	freed := s.state == held && calm && s.stepAside(abandoned)
	again := s.state < abandoned && !d.closed
	d.mu.Unlock()
	if freed {
		d.set.log.Warn("a handler that was given up has not returned; it now counts against SHARDKEEL_DISPATCHER_WAITERS", "dispatcher", d.spec.Name)
	} else if again {
		s.Abandon()
	}
}

// runnableGoroutines counts those that are waiting for a core.
func runnableGoroutines() int {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// The functions below are called under the dispatcher's lock.

// stepAside turns a running task into a waiter, unless they are at their cap.
func (s *Slot) stepAside(to slotState) bool {
	if set := s.d.set; set.waiters.Add(1) > set.maxWaiters {
		set.waiters.Add(-1)
		s.d.rejected++
		return false
	}
	s.state = to
	s.d.waiting++
	s.d.vacate()
	return true
}

// grant turns a waiter, which is in no queue, into a running task.
func (s *Slot) grant() {
	s.state = held
	s.d.running++
	s.stopWaiting()
	s.wake()
}

func (s *Slot) stopWaiting() {
	s.d.waiting--
	s.d.set.waiters.Add(-1)
}

// withdraw lets a goroutine that is queued for the slot go on without it.
func (s *Slot) withdraw() {
	if s.woken != nil {
		s.d.ahead.remove(s)
		s.d.queued.Add(-1)
		s.wake()
	}
}

func (s *Slot) wake() {
	if s.woken != nil {
		close(s.woken)
		s.woken = nil
	}
}

func (s *Slot) end() {
	if s.state == held {
		s.d.vacate()
	} else {
		s.withdraw()
		s.stopWaiting()
	}
	s.state = ended
}
