package router

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A handler of an ask or a send is hung this long after its time is up. A tell has no deadline, so its handler never is.
	hungAfter = 2 * time.Second
	// A hung handler is left behind after this many call timeouts more, and up to maxLeftBehind times for one routee.
	leaveAfterTimeouts = 3
	maxLeftBehind      = 16
)

// overran is the answer to a run that outlasts its deadline. It counts against a send.
func (d *Delivery) overran() call.Reply { return d.failed(call.Reply{Err: errNoAnswer}) }

// overrun takes a delivery whose handler is running at its deadline. A short deadline
// of its caller's does not make a handler count as hung.
func (d *Delivery) overrun(began time.Time) {
	if d.durable() {
		d.answer(d.overran())
	}
	timeout := cmp.Or(d.handler.Timeout, d.routee.pool.g.CallTimeout)
	time.AfterFunc(max(timeout-time.Since(began), 0)+hungAfter, func() { d.routee.sideline(d) })
}

// sideline takes a routee out of the listing for as long as a handler is hung.
func (r *Routee) sideline(d *Delivery) {
	g := r.pool.g
	r.mu.Lock()
	hung := r.current == d
	r.hung = r.hung || hung
	r.mu.Unlock()
	if !hung {
		return
	}
	g.Log.Error("a handler ignores its context and has not returned; its routee gets no more messages", "service", r.pool.service.Name, "routee", r.name, "method", d.env.Method)
	g.relist(r)
	d.slot.Abandon()
	r.refuse(errNoRoutee, func(other *Delivery) bool { return other.reply != nil })
	time.AfterFunc(leaveAfterTimeouts*g.CallTimeout, func() { r.leaveBehind(d) })
}

// leaveBehind has a routee go on with a new state, without its hung handler. That needs
// a factory, and a dispatcher that has written the handler's slot off.
func (r *Routee) leaveBehind(d *Delivery) {
	r.mu.Lock()
	possible := r.current == d && !r.closed && !r.pool.single && r.leftBehind < maxLeftBehind
	r.mu.Unlock()
	if !possible {
		return
	}
	var state any
	err := errors.New("its handler still holds a slot of the dispatcher")
	if !d.slot.Held() {
		state, err = r.makeState()
	}
	if err != nil {
		r.pool.g.Log.Debug("a hung routee cannot start anew yet", "service", r.pool.service.Name, "routee", r.name, "error", err)
		time.AfterFunc(leaveAfterTimeouts*r.pool.g.CallTimeout, func() { r.leaveBehind(d) })
		return
	}
	r.mu.Lock()
	replaced := r.current == d
	if replaced {
		r.current, r.state, r.hung = nil, state, false
		r.leftBehind++
		r.dispatcher.Resubmit(r)
	}
	r.mu.Unlock()
	if replaced {
		d.permit.Load().End() // or a few hung handlers would stop the whole service for good
		r.pool.g.relist(r)
	} else {
		r.closeState(state)
	}
}

// handled notes that a delivery's handler has ended. It reports false if the routee has gone on without it.
func (r *Routee) handled(d *Delivery) bool {
	r.mu.Lock()
	own, wasHung := r.current == d, r.hung
	if own {
		r.current, r.hung = nil, false
	} else {
		r.leftBehind--
	}
	r.mu.Unlock()
	if !own {
		r.closeState(d.state)
	} else if wasHung {
		r.pool.g.relist(r)
	}
	return own
}

// relist has a routee in its service's listing unless it is hung or stopping.
func (g *Registry) relist(r *Routee) {
	g.mu.Lock()
	defer g.mu.Unlock()
	o := g.offered[r.pool.service.Name]
	if o == nil || o.routees[r.name] != r {
		return
	}
	r.mu.Lock()
	hung := r.hung
	r.mu.Unlock()
	at, listed := slices.BinarySearch(o.listed, r.name)
	if hung && listed {
		o.listed = slices.Delete(slices.Clone(o.listed), at, at+1)
	} else if !hung && !listed && !r.unlisted {
		o.listed = slices.Insert(slices.Clone(o.listed), at, r.name)
	}
	g.touch()
}
