package outbox

import (
	"container/heap"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A pair whose first message has a stored pause is parked: it leaves the window, and only its name and its
// time stay in memory. So however many are put off, they take no room from the others, and each is back on time.

// parkedWindows is how many pairs of a destination may be parked, in windows.
const parkedWindows = 4

// parking names a parked pair.
type parking struct{ key, from string }

// doze takes a pair whose first message is stored with a pause, of which so much is left.
func (o *Outbox) doze(p *pair, left time.Duration) {
	r, d := p.receiver, p.receiver.destination
	if left <= 0 || len(d.parked) >= parkedWindows*o.limits.Window {
		// It rests in the window, for only some of the pause, and then makes way if others wait.
		if o.makesWay(r) {
			left = min(left, lastPause)
		}
		o.rest(p, min(left, longestRest))
		return
	}
	name := &parking{r.key, p.source.name}
	d.parked[*name] = name
	p.clear()
	p.unseen = false
	o.evict(p)
	heap.Push(&o.pauses, paused{until: o.now.Add(left), parking: name, resume: func() {
		delete(d.parked, *name)
		o.touch(d)
		if p := o.open(d, name.key, name.from); p != nil {
			o.refill(p)
		}
	}})
}

func (d *destination) isParked(key, from string) bool {
	return len(d.parked) > 0 && d.parked[parking{key, from}] != nil
}

// unpark has the pair of a message that is withdrawn or cancelled looked at again, if it is parked.
func (o *Outbox) unpark(e record.Entry) {
	d := o.destinations[e.Part(0)]
	if d == nil || !d.isParked(e.Part(1), e.From()) {
		return
	}
	name := d.parked[parking{e.Part(1), e.From()}]
	i := slices.IndexFunc(o.pauses, func(other paused) bool { return other.parking == name })
	o.pauses[i].until = o.now
	heap.Fix(&o.pauses, i)
}
