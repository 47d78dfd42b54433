package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Check returns the invariants that do not hold. It is for tests, and reads the whole window.
func (o *Outbox) Check() error {
	var faults []error
	for name, d := range o.destinations {
		for _, fault := range o.faults(d) {
			faults = append(faults, fmt.Errorf("the outbox for %q: %s", name, fault))
		}
	}
	return errors.Join(faults...)
}

func (o *Outbox) faults(d *destination) (faults []string) {
	must := func(holds bool, invariant string) {
		if !holds {
			faults = append(faults, "not true that "+invariant)
		}
	}
	var size, flying, cached, guests, noted int
	counted := map[*source]source{}
	for _, r := range d.receivers {
		var own, ownFlying, waiting int
		for _, p := range r.pairs {
			own += 1 + len(p.items)
			for _, it := range p.items {
				must(strings.HasPrefix(string(it.entry), p.prefix()), "an item is in its own pair")
				if it.message != nil {
					cached += it.cost()
				}
			}
			s := counted[p.source]
			s.pairs++
			if p.guest {
				s.guests++
			}
			switch p.state {
			case inFlight:
				ownFlying, s.active = ownFlying+1, s.active.plus(tally{1, p.weight})
			case ready:
				waiting, s.active = waiting+1, s.active.plus(tally{1, p.weight})
			case held:
				s.held = append(s.held, p)
			case idle:
				must(len(p.items) == 0 && p.unseen, "an idle pair is empty and being listed")
			default:
				must(p.state == pausing, "a pair in the window is not gone")
			}
			counted[p.source] = s
			must(!d.isParked(r.key, p.source.name), "a pair in the window is not parked")
			must(d.sources[p.source.name] == p.source, "a pair's sender is known")
			must(slices.IsSortedFunc(p.items, func(a, b *item) int { return cmp.Compare(a.entry, b.entry) }), "a pair's items are in order")
			must(len(p.items) <= o.limits.Run, "a pair holds no more than its run")
		}
		must(own == r.size, "a receiver's size is that of its pairs")
		must(ownFlying == r.inFlight && waiting == len(r.ready), "a receiver counts its pairs' states")
		must(r.inRotation || !o.canSend(r), "a receiver that can send is in the rotation")
		must(r.size > 0 || r.listing, "an empty receiver is being listed")
		size, flying, noted = size+1+own, flying+ownFlying, noted+len(r.deferred)
	}
	for _, s := range d.sources {
		c := counted[s]
		must(c.pairs == s.pairs && c.guests == s.guests && c.active == s.active && len(c.held) == len(s.held), "a sender counts its pairs' states")
		must(len(s.held) == 0 || !o.hasShare(s), "no pair is held while its sender has a place to spare")
		must(s.pairs+len(s.lobby) > 0, "a sender with nothing is forgotten")
		guests, noted = guests+s.guests, noted+len(s.lobby)
	}
	must(guests == d.guests && noted == d.noted && guests <= o.mostGuests() && noted <= o.limits.Window, "the guests and the lobby are counted and bounded")
	must(size == d.size && flying == d.inFlight && cached == d.cachedBytes, "the counts are those of the receivers")
	// A receiver or a pair that has run empty may always take one more, so that none starves.
	must(size <= 3*(o.limits.Window+1), "the window is bounded")
	must(flying <= o.limits.Places && cached <= o.limits.CacheBytes, "places and cached bytes are within their limits")
	must(len(d.rotation) == 0 || !o.hasPlace(d), "no place is free while a receiver waits for one")
	must(!d.unseen || d.listing || o.crowded(d), "what is only in the store is being looked for, if there is room")
	must(d.shares.total.messages >= 0 && d.shares.total.bytes >= 0, "the backlog is not negative")
	return faults
}
