package outbox

import (
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// source is what one sender holds of a destination. Its limits keep a sender with
// many slow or failing receivers from taking all the places, or the whole window.
type source struct {
	name  string
	pairs int
	// active counts its pairs that are ready or on their way, and the bytes of their first
	// messages. Once that is its share of the places, further pairs are held.
	active tally
	held   []*pair

	// A pair that finds the window crowded would wait for a sweep, behind all that others have sent.
	// So its receiver's key is noted in the lobby, and a few such pairs at a time come in as guests.
	lobby   []string
	noted   map[string]bool
	guests  int
	inLobby bool
}

func (d *destination) source(name string) *source {
	s := d.sources[name]
	if s == nil {
		s = &source{name: strings.Clone(name)}
		d.sources[s.name] = s
	}
	return s
}

func (d *destination) dropIfUnused(s *source) {
	if s.pairs == 0 && len(s.lobby) == 0 {
		delete(d.sources, s.name)
	}
}

func (o *Outbox) hasShare(s *source) bool {
	return s.active.messages < int64(max(1, o.limits.Places*3/4)) && s.active.bytes < int64(o.limits.FlightBytes/2)
}

// enqueue has a pair wait for a place.
func (o *Outbox) enqueue(p *pair) {
	p.state, p.weight = held, int64(p.items[0].cost())
	p.source.held = append(p.source.held, p)
	o.letOn(p.source)
}

// deactivate takes a pair that is no longer ready or on its way.
func (o *Outbox) deactivate(p *pair) {
	p.source.active = p.source.active.plus(tally{-1, -p.weight})
	o.letOn(p.source)
}

// letOn makes as many of a sender's pairs ready as its share allows.
func (o *Outbox) letOn(s *source) {
	for len(s.held) > 0 && o.hasShare(s) {
		p := shift(&s.held)
		p.state, s.active = ready, s.active.plus(tally{1, p.weight})
		p.receiver.ready = append(p.receiver.ready, p)
		o.rotate(p.receiver)
	}
}

// Guests have one message each, so they alone never crowd the window. One sender gets a quarter of them.
func (o *Outbox) mostGuests() int { return o.limits.Window / 16 }

// note puts a pair that has messages in the store in the lobby. If that is full, the sweeps find it.
func (o *Outbox) note(d *destination, key, from string) {
	if d.noted >= o.limits.Window || record.Entry(d.prefix).Done() {
		return
	}
	s := d.source(from)
	if s.noted[key] || len(s.lobby) >= o.limits.Window/2 {
		return
	}
	if s.noted == nil {
		s.noted = map[string]bool{}
	}
	key = strings.Clone(key)
	s.lobby, s.noted[key] = append(s.lobby, key), true
	d.noted++
	o.callUp(d, s)
}

// callUp puts a sender at the end of the lobby's rotation, if it could have another guest.
func (o *Outbox) callUp(d *destination, s *source) {
	if !s.inLobby && len(s.lobby) > 0 && s.guests < max(1, o.mostGuests()/4) {
		s.inLobby = true
		d.lobby = append(d.lobby, s)
	}
}

// welcome takes guests in from the lobby, one for each sender in turn. The lobby is kept
// while a sweep is filling the window, and emptied once that has found everything.
func (o *Outbox) welcome(d *destination) {
	for len(d.lobby) > 0 && d.guests < o.mostGuests() && (o.crowded(d) || !d.unseen) {
		s := shift(&d.lobby)
		key := s.lobby[0]
		s.lobby, s.inLobby = s.lobby[1:], false
		delete(s.noted, key)
		d.noted--
		if d.unseen {
			o.seat(d, key, s)
		}
		o.callUp(d, s)
		d.dropIfUnused(s)
	}
}

// seat makes a guest of a pair, unless it is in the window.
func (o *Outbox) seat(d *destination, key string, s *source) {
	r := d.receivers[key]
	switch {
	case d.isParked(key, s.name):
		return
	case r == nil:
		r = o.newReceiver(d, key)
		r.unseen = true
	case r.pairs[s.name] != nil:
		return
	case len(r.pairs) >= o.limits.Run:
		// A receiver that is stuck could otherwise have all the guests.
		if len(r.deferred) < o.limits.Window/4 {
			r.deferred = append(r.deferred, s.name)
			d.noted++
		}
		return
	}
	p := r.newPair(s.name)
	p.guest, d.guests, s.guests = true, d.guests+1, s.guests+1
	o.refill(p)
}

// recall returns a receiver's deferred senders to the lobby, once it has few pairs.
func (o *Outbox) recall(r *receiver) {
	if len(r.pairs) > o.limits.Run/2 {
		return
	}
	r.destination.noted -= len(r.deferred)
	for _, from := range r.deferred {
		o.note(r.destination, r.key, from)
	}
	r.deferred = nil
}
