package outbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// sweep finds those children of a destination or a receiver that are only in the store.
// It passes over their range of the queue, and goes round for as long as any are left.
type sweep struct {
	// prefix begins every entry of the range, and ends in a tab.
	prefix string
	// cursor is where the pass goes on: at the start of a child, or empty before a pass.
	cursor string
	// unseen says that some children may be only in the store, and again that one of them may lie before the cursor.
	unseen, again bool
	listing       bool
}

// spill notes that a child has been left in the store.
func (s *sweep) spill() {
	s.again = s.unseen
	s.unseen = true
}

// end returns the first text after all that begin with a prefix.
func end(prefix string) string { return prefix[:len(prefix)-1] + "\n" }

// destination is the messages for one type, so that no type holds up another.
type destination struct {
	sweep
	receivers map[string]*receiver
	// size counts its receivers, pairs and items.
	size    int
	sources map[string]*source // by sender
	// lobby has the senders that could have another guest, in the order of their turns. noted
	// counts the pairs that all senders have in the lobby, and guests those that have come in.
	lobby         []*source
	noted, guests int
	// rotation has the receivers that may have a message to send, in the order of their turns.
	rotation []*receiver
	// sweeping has the receivers whose sweeps are to be looked at when the step ends.
	sweeping []*receiver

	inFlight, flightBytes int
	cachedBytes           int
	// doubt is the time up to which its messages may have been running when a worker ended.
	doubt int64
	// lost is the time up to which an attempt at one of its messages may have done work that no answer told of, in this tenure.
	lost int64
	// parked has the pairs that are in the store alone, and that no sweep is to find.
	parked map[parking]*parking

	shares  shares
	touched bool
}

// receiver is the messages for one entity, one routing key, or a service without keys.
type receiver struct {
	sweep
	destination *destination
	key         string
	pairs       map[string]*pair // by sender
	// size counts its pairs and items.
	size  int
	ready []*pair
	// deferred has senders from the lobby that found it with many pairs. They still count as noted.
	deferred []string

	// places is how many of its messages may be on their way. It follows what the receiver takes.
	places, inFlight, flightBytes int
	inRotation, paused            bool
	backoff                       pause.Backoff
}

type pairState uint8

const (
	// An idle pair has no item, and is listing its range.
	idle pairState = iota
	// A held pair waits for its sender to have a place to spare, and a ready one for its receiver's turn.
	held
	ready
	inFlight
	pausing
	gone
)

// pair is the messages of one sender for one receiver.
type pair struct {
	receiver *receiver
	source   *source
	// items are the first of the pair's messages, in order, and unseen says that the store may have more.
	items  []*item
	unseen bool
	state  pairState
	guest  bool
	// weight is the bytes that it counts for in its sender's share of the places.
	weight int64
	// overtaken says that a message has come which belongs before the one on its way, so the items are to be listed anew.
	overtaken bool
	// proven says that its receiver has run one of its messages in this tenure, since the last lost attempt.
	proven  bool
	backoff pause.Backoff
}

func (p *pair) prefix() string { return p.receiver.prefix + p.source.name + "\t" }

// item is one message in the window.
type item struct {
	entry record.Entry
	// message is nil until it has been fetched.
	message *record.Message
	// notBefore holds back the dropping of a receipt.
	notBefore time.Time
	// cancelled says that its sender has cancelled it since a copy of the message was read.
	cancelled bool
}

func (o *Outbox) destination(name string) *destination {
	d := o.destinations[name]
	if d == nil {
		d = &destination{sweep: sweep{prefix: name + "\t", unseen: !o.counted}, doubt: o.opened}
		d.receivers, d.sources, d.parked = map[string]*receiver{}, map[string]*source{}, map[parking]*parking{}
		o.destinations[name] = d
	}
	return d
}

func (o *Outbox) newReceiver(d *destination, key string) *receiver {
	r := &receiver{sweep: sweep{prefix: d.prefix + key + "\t"}, destination: d, key: key, pairs: map[string]*pair{}, backoff: newBackoff()}
	r.places = min(firstPlaces, o.mostPlaces(r))
	if r.isPool() {
		r.places = o.mostPlaces(r)
	}
	d.receivers[key] = r
	d.size++
	return r
}

func (r *receiver) newPair(from string) *pair {
	p := &pair{receiver: r, source: r.destination.source(from), backoff: newBackoff()}
	r.pairs[p.source.name] = p
	p.source.pairs++
	r.grow(1)
	return p
}

func (r *receiver) grow(n int) {
	r.size += n
	r.destination.size += n
}

func (o *Outbox) hasRoom(r *receiver) bool {
	return r.destination.size < o.limits.Window && r.size < o.limits.Window/4
}

// A destination or a receiver is crowded while some of its children wait for room in the
// window. Those that are in it then get one turn each and make way, so none waits for ever.
func (o *Outbox) crowded(d *destination) bool { return d.unseen && d.size > o.limits.Window/2 }

func (o *Outbox) makesWay(r *receiver) bool {
	return o.crowded(r.destination) || r.unseen && !o.mayList(r)
}

// mayList reports whether a receiver has room for enough pairs to be worth a look at the store.
func (o *Outbox) mayList(r *receiver) bool {
	return r.size == 0 || o.hasRoom(r) && r.size <= o.limits.Window/8
}

// add takes a message that has just entered the queue.
func (o *Outbox) add(it *item) {
	d := o.destination(it.entry.Part(0))
	o.touch(d)
	if it.entry.Done() {
		it.message, it.notBefore = nil, o.now.Add(forgetAfter)
	}
	key, from := it.entry.Part(1), it.entry.From()
	r := d.receivers[key]
	if r != nil && r.pairs[from] != nil {
		p := r.pairs[from]
		p.unseen = p.unseen || o.makesWay(r)
		o.insert(p, it)
		return
	}
	if d.isParked(key, from) {
		return
	}
	switch p := o.open(d, key, from); {
	case p == nil:
	case p.receiver.unseen:
		// Earlier messages of the pair may be in the store.
		o.refill(p)
	default:
		o.insert(p, it)
		o.enqueue(p)
	}
}

// open adds a pair to the window. If that has no room, it leaves the pair to be found later, and returns nil.
func (o *Outbox) open(d *destination, key, from string) *pair {
	r := d.receivers[key]
	switch {
	case r == nil && (d.size >= o.limits.Window || o.crowded(d)):
		d.spill()
		o.note(d, key, from)
		return nil
	case r == nil:
		r = o.newReceiver(d, key)
		r.unseen = d.unseen
	case r.size > 0 && (!o.hasRoom(r) || o.makesWay(r)):
		r.spill()
		o.review(r)
		o.note(d, key, from)
		return nil
	}
	return r.newPair(from)
}

// insert puts an item in its place, or leaves it to the store. A delayed message can belong before some that are there already.
func (o *Outbox) insert(p *pair, it *item) {
	at, found := slices.BinarySearchFunc(p.items, it.entry, func(it *item, e record.Entry) int { return cmp.Compare(it.entry, e) })
	if !found && at == 0 && p.state == inFlight {
		p.overtaken, p.unseen = true, true
	}
	if found || p.overtaken || at == len(p.items) && p.unseen {
		return
	}
	full := len(p.items) > 0 && (p.guest || len(p.items) >= o.limits.Run || !o.hasRoom(p.receiver))
	m := it.message
	it.message = nil
	p.items = slices.Insert(p.items, at, it)
	p.receiver.grow(1)
	if d := p.receiver.destination; m != nil && d.cachedBytes+it.cost() <= o.limits.CacheBytes {
		d.cache(it, m)
	}
	if full {
		p.unseen = true
		p.remove(len(p.items) - 1)
	}
}

// cost is what a message counts for, in memory and in the backlog.
func (it *item) cost() int { return it.entry.Bytes() + messageOverhead }

const messageOverhead = 512

// cache gives an item its message, or takes that away where it is nil.
func (d *destination) cache(it *item, m *record.Message) {
	if it.message != nil {
		d.cachedBytes -= it.cost()
	}
	if m != nil {
		d.cachedBytes += it.cost()
	}
	it.message = m
}

func (p *pair) remove(at int) {
	p.receiver.destination.cache(p.items[at], nil)
	p.items = slices.Delete(p.items, at, at+1)
	p.receiver.grow(-1)
}

func (p *pair) clear() {
	for len(p.items) > 0 {
		p.remove(len(p.items) - 1)
	}
}

// discard takes an item out of a pair, if it is there.
func (p *pair) discard(entry record.Entry) {
	if at := slices.IndexFunc(p.items, func(it *item) bool { return it.entry == entry }); at >= 0 {
		p.remove(at)
	}
}

// carryOn takes a pair that is not on its way, pausing or listing.
func (o *Outbox) carryOn(p *pair) {
	if p.overtaken {
		p.overtaken = false
		p.clear()
	}
	if p.receiver.unseen {
		o.review(p.receiver)
	}
	switch {
	case len(p.items) > 0:
		o.enqueue(p)
	case p.unseen && !p.guest && !o.makesWay(p.receiver):
		o.refill(p)
	default:
		o.evict(p)
	}
}

// evict takes a pair out of the window, and leaves its messages to the store.
func (o *Outbox) evict(p *pair) {
	r, d, s := p.receiver, p.receiver.destination, p.source
	if len(p.items) > 0 || p.unseen {
		r.spill()
		o.note(d, r.key, s.name)
	}
	if p.guest {
		d.guests, s.guests = d.guests-1, s.guests-1
		o.callUp(d, s)
	}
	p.clear()
	p.state = gone
	delete(r.pairs, s.name)
	r.grow(-1)
	s.pairs--
	d.dropIfUnused(s)
	o.recall(r)
	o.review(r)
}

// review has a receiver's sweep looked at when the step ends.
func (o *Outbox) review(r *receiver) {
	r.destination.sweeping = append(r.destination.sweeping, r)
	o.touch(r.destination)
}
