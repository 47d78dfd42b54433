package dispatch

import (
	"runtime"
	"slices"
	"time"
)

// linger is how long a goroutine outlives its last task, give or take as much
// again. One that is used again has a stack that has grown already.
const linger = 250 * time.Millisecond

// A runner is a goroutine's inbox. Closing it ends the goroutine.
type runner chan Task

// crew is a dispatcher's goroutines. It is used under the dispatcher's lock.
type crew struct {
	// idle is a stack, so that a light load keeps few goroutines warm. The first
	// unused of them have had no task since the last trim.
	idle    []runner
	unused  int
	trimmer *time.Timer

	// home is the goroutine that is locked to a pinned dispatcher's thread. It
	// stays until the close, with whatever handlers keep in the thread.
	home     runner
	homeIdle bool
}

// assign gives a task to a goroutine. A pinned dispatcher has others than its
// home only while the handler there waits for a call, which may need one.
func (d *Dispatcher) assign(t Task) {
	c := &d.crew
	var r runner
	switch last := len(c.idle) - 1; {
	case c.homeIdle:
		r, c.homeIdle = c.home, false
	case d.spec.Pinned && c.home == nil:
		r = make(runner, 1)
		c.home = r
		go func() {
			runtime.LockOSThread()
			d.serve(r)
			// Not deferred: a thread that a task has left halfway ends with it.
			runtime.UnlockOSThread()
		}()
	case last >= 0:
		r, c.idle, c.unused = c.idle[last], c.idle[:last], min(c.unused, last)
	default:
		r = make(runner, 1)
		go d.serve(r)
	}
	r <- t
}

func (d *Dispatcher) serve(r runner) {
	var s *Slot
	defer func() {
		if s != nil { // the task called runtime.Goexit
			d.finish(s, r, false)
		}
	}()
	for t := range r {
		s = &Slot{d: d}
		t.Run(s)
		d.finish(s, r, true)
		s = nil
	}
}

// finish ends a task. Its goroutine becomes idle first, and so is the one that
// gets the next task, with no switch.
func (d *Dispatcher) finish(s *Slot, r runner, alive bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &d.crew
	switch {
	case r == c.home && alive:
		c.homeIdle = true
	case r == c.home:
		c.home = nil
	case alive:
		c.idle = append(c.idle, r)
	}
	s.end()
	if d.closed {
		c.dismissAll()
	} else if c.trimmer == nil && len(c.idle) > 0 {
		c.trimmer = time.AfterFunc(linger, d.trim)
	}
}

func (d *Dispatcher) trim() {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &d.crew
	c.dismiss(c.unused)
	if len(c.idle) == 0 {
		c.trimmer = nil
	} else {
		c.trimmer.Reset(linger)
	}
}

// dismiss ends the n goroutines that have been idle longest.
func (c *crew) dismiss(n int) {
	for _, r := range c.idle[:n] {
		close(r)
	}
	c.idle = slices.Delete(c.idle, 0, n)
	c.unused = len(c.idle)
}

func (c *crew) dismissAll() {
	c.dismiss(len(c.idle))
	if c.homeIdle {
		close(c.home)
		c.home, c.homeIdle = nil, false
	}
}
