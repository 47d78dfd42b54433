package outbox

import (
	"iter"
	"sort"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// List asks for a range of the queue.
type List struct {
	storage.Range
	take func(page)
}

// Listed answers a List.
type Listed struct {
	List    *List
	Entries []string
}

func (l Listed) apply(*Outbox) { l.List.take(page{l.Entries, len(l.Entries) == l.List.Limit}) }

// page is entries in order. If it is cut, more may follow in the range that they are from.
type page struct {
	entries []string
	cut     bool
}

// split yields a page's part for each child of a prefix, with that child's key.
func (p page) split(prefix string) iter.Seq2[string, page] {
	return func(yield func(string, page) bool) {
		for rest := p.entries; len(rest) > 0; {
			key, _, _ := strings.Cut(rest[0][len(prefix):], "\t")
			n := max(1, sort.SearchStrings(rest, end(prefix+key+"\t")))
			if !yield(strings.Clone(key), page{rest[:n], p.cut && n == len(rest)}) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (o *Outbox) list(from, before string, limit int, take func(page)) {
	o.out.Lists = append(o.out.Lists, &List{storage.Range{Place: record.Queue, From: from, Before: before, Limit: limit}, take})
}

// FirstOfPair returns the range of the first entry from a sender to an address. some is false where there is sure to be none.
func (o *Outbox) FirstOfPair(to record.Address, from string) (_ storage.Range, some bool) {
	prefix := to.Destination() + "\t" + to.Receiver() + "\t" + from + "\t"
	return storage.Range{Place: record.Queue, From: prefix, Before: end(prefix), Limit: 1}, !o.counted || o.sharesFor(to.Destination()).total.messages > 0
}

// listCensus counts the next part of the queue. It keeps no entry.
func (o *Outbox) listCensus() {
	o.list(o.census, "", max(1, o.limits.Window/2), func(p page) {
		for _, name := range p.entries {
			o.census = name + "\x00"
			e := record.Entry(name)
			d := o.destination(e.Part(0))
			o.count(e, 1)
			o.touch(d)
			o.note(d, e.Part(1), e.From())
		}
		o.counted = !p.cut
		if p.cut {
			o.listCensus()
		}
	})
}

// sweep goes on with those of a destination's sweeps that have room for what they may find.
func (o *Outbox) sweep(d *destination) {
	for _, r := range d.sweeping {
		// A receiver makes way only between its passes, or its last senders would never be reached.
		resting := r.cursor == "" && o.crowded(d)
		switch {
		case r.listing || d.receivers[r.key] != r:
		case r.unseen && !resting && o.mayList(r):
			o.listChildren(&r.sweep, func(p page) {
				o.absorbPairs(r, p)
				o.review(r)
			})
		case r.size == 0:
			if r.unseen {
				d.spill()
			}
			delete(d.receivers, r.key)
			d.size--
		}
	}
	clear(d.sweeping)
	d.sweeping = d.sweeping[:0]
	if d.unseen && !d.listing && !o.crowded(d) {
		o.listChildren(&d.sweep, func(p page) {
			o.absorbReceivers(d, p)
			o.touch(d)
		})
	}
}

func (o *Outbox) listChildren(s *sweep, absorb func(page)) {
	s.listing = true
	if s.cursor == "" {
		s.cursor, s.again = s.prefix, false
	}
	o.list(s.cursor, end(s.prefix), 4*o.limits.Run, func(p page) {
		s.listing = false
		absorb(p)
	})
}

// absorb offers each child in a page to adopt, until that has no room for one.
func (s *sweep) absorb(p page, adopt func(key string, part page) (hasRoom bool)) {
	for key, part := range p.split(s.prefix) {
		s.cursor = s.prefix + key + "\t"
		if !adopt(key, part) {
			return
		}
		s.cursor = end(s.cursor)
	}
	if !p.cut {
		s.cursor, s.unseen, s.again = "", s.again, false
	}
}

func (o *Outbox) absorbReceivers(d *destination, p page) {
	d.absorb(p, func(key string, part page) bool {
		r := d.receivers[key]
		switch {
		case r == nil && d.size >= o.limits.Window:
			return false
		case r == nil:
			r = o.newReceiver(d, key)
		case !r.unseen || r.listing || r.cursor != "":
			return true // it sees to its own range
		}
		// One that guests keep in a crowded window begins a pass only here.
		r.unseen, r.again = true, false
		o.absorbPairs(r, part)
		o.review(r)
		return true
	})
}

func (o *Outbox) absorbPairs(r *receiver, p page) {
	r.absorb(p, func(from string, part page) bool {
		if r.pairs[from] != nil || r.destination.isParked(r.key, from) {
			return true // it sees to its own range
		} else if r.size > 0 && !o.hasRoom(r) {
			return false
		}
		o.absorbItems(r.newPair(from), part)
		return true
	})
}

// refill lists the first messages of a pair that has none in the window.
func (o *Outbox) refill(p *pair) {
	p.state, p.unseen = idle, true
	o.list(p.prefix(), end(p.prefix()), o.limits.Run, func(first page) { o.absorbItems(p, first) })
}

// absorbItems can be given a message that was concluded after the page was read.
// Its fetch then finds it gone.
func (o *Outbox) absorbItems(p *pair, first page) {
	p.unseen = false
	for _, name := range first.entries {
		o.insert(p, &item{entry: record.Entry(name)})
	}
	p.unseen = p.unseen || first.cut
	o.carryOn(p)
}
