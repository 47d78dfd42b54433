package router

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A router cannot know which routees are at work. So where any will do, the worker
// gives a message to an idle one of its own, rather than have it wait behind a long run.
const (
	// maxSpares is how many routees are looked at, and how many messages of a mailbox.
	maxSpares = 64
	// A run is long if it has taken longRun, or its method has a time-out of its own.
	longRun = 100 * time.Millisecond
)

// spare returns the routee that takes a message which names r. The caller holds the registry's lock.
func (o *offered) spare(r *Routee, env *call.Envelope) *Routee {
	// A send has no caller who would count on the rotation.
	if idle, long := r.load(); idle || !long && env.Delivery.ID == "" {
		return r
	}
	from, _ := slices.BinarySearch(o.listed, r.name)
	for i := range min(len(o.listed), maxSpares) {
		if other := o.routees[o.listed[(from+1+i)%len(o.listed)]]; other != nil {
			if idle, _ := other.load(); idle {
				return other
			}
		}
	}
	return r
}

func (r *Routee) load() (idle, long bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.current
	long = d != nil && (d.handler.Timeout > 0 || time.Since(d.arrived) > longRun) ||
		slices.ContainsFunc(r.mailbox[:min(len(r.mailbox), maxSpares)], func(d *Delivery) bool { return d.handler.Timeout > 0 })
	return !r.busy && !r.closed, long
}
