package outbox

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// An entity gets firstPlaces at first, so that one which never answers takes few.
	firstPlaces = 4
	// prefetchBytes is how much one fetch reads beyond the message whose turn it is.
	prefetchBytes = 64 << 10
	// claimedPause is how long a pair waits for the end of a claim on its first message.
	claimedPause = 50 * time.Millisecond
)

// isPool reports whether the receiver is a whole service, and so its destination's only one.
func (r *receiver) isPool() bool { return r.key == "" && record.Entry(r.prefix).To().Service }

func (o *Outbox) mostPlaces(r *receiver) int {
	if r.isPool() {
		return o.limits.Places
	}
	return max(1, o.limits.Places/2)
}

// rotate puts a receiver at the end of the rotation, if it could use a turn.
func (o *Outbox) rotate(r *receiver) {
	d := r.destination
	if !r.inRotation && o.canSend(r) {
		r.inRotation = true
		d.rotation = append(d.rotation, r)
	}
	o.touch(d)
}

func (o *Outbox) canSend(r *receiver) bool {
	return len(r.ready) > 0 && !r.paused && r.inFlight < r.places && (r.inFlight == 0 || r.isPool() || r.flightBytes < o.limits.FlightBytes/16)
}

func (o *Outbox) hasPlace(d *destination) bool {
	return d.inFlight < o.limits.Places && d.flightBytes < o.limits.FlightBytes && !o.paused.holds(d)
}

// launch gives the free places to the receivers, one each in turn.
func (o *Outbox) launch(d *destination) {
	for len(d.rotation) > 0 && o.hasPlace(d) {
		r := shift(&d.rotation)
		r.inRotation = false
		if o.canSend(r) {
			o.start(shift(&r.ready))
			o.rotate(r)
		}
	}
}

func shift[T any](list *[]*T) *T {
	first := (*list)[0]
	(*list)[0], *list = nil, (*list)[1:]
	return first
}

// Attempt is one try to deliver a message, or to have some receipts dropped. It holds a place until it is Answered.
type Attempt struct {
	To record.Address
	// Message is nil for receipts. Do not change it.
	Message *record.Message
	// Suspect says that the message may have been running when a worker ended.
	Suspect bool
	// Cancelled says that the message is to be withdrawn, unless its receiver has begun it.
	Cancelled bool
	// FailingFor is the time since a message to a service first failed.
	FailingFor time.Duration
	// Receipts are message ids, and Age is a sequence that no delivery of those had, or zero for the present one.
	Receipts []string
	Age      uint64

	pair  *pair
	items []*item
	bytes int
	// excused moves the time of the first failure on.
	excused time.Duration
}

func (o *Outbox) start(p *pair) {
	if len(p.items) == 0 { // withdrawn while it waited
		o.deactivate(p)
		o.carryOn(p)
		return
	}
	head, r := p.items[0], p.receiver
	if wait := head.notBefore.Sub(o.now); wait > 0 || o.claimed(head.entry) {
		p.state = pausing
		o.deactivate(p)
		o.after(max(wait, claimedPause), func() { o.carryOn(p) })
		return
	}
	a := &Attempt{To: head.entry.To(), pair: p, items: []*item{head}, bytes: head.cost()}
	p.state = inFlight
	r.occupy(1, a.bytes)
	switch {
	case head.entry.Done():
		o.forget(a)
	case head.message == nil:
		o.fetch(a)
	default:
		o.send(a, head.message)
	}
}

func (r *receiver) occupy(places, bytes int) {
	r.inFlight, r.flightBytes = r.inFlight+places, r.flightBytes+bytes
	d := r.destination
	d.inFlight, d.flightBytes = d.inFlight+places, d.flightBytes+bytes
}

// vacate frees an attempt's place.
func (o *Outbox) vacate(a *Attempt) {
	a.pair.receiver.occupy(-1, -a.bytes)
	o.rotate(a.pair.receiver)
	o.deactivate(a.pair)
}

func (o *Outbox) send(a *Attempt, m *record.Message) {
	a.Message, a.Suspect = m, !a.pair.proven && m.Since() <= a.pair.receiver.destination.doubt
	a.Cancelled = o.current(a).Cancelled && !hasBegun(m)
	if wait := time.UnixMilli(m.Retry).Sub(o.now); wait > 0 && !a.Cancelled {
		o.vacate(a)
		o.doze(a.pair, wait)
		return
	}
	if m.Failing != 0 {
		a.excused = call.Excused(time.UnixMilli(max(m.Retry, m.Failing)), o.now)
		a.FailingFor = o.now.Sub(time.UnixMilli(m.Failing)) - a.excused
	}
	o.out.Attempts = append(o.out.Attempts, a)
}

// forgetAfter is how long after its message a receipt is dropped. That gathers several into one
// call. And the floor that it raises then catches few other deliveries on their way.
const forgetAfter = 250 * time.Millisecond

// forget takes all of the pair's receipts that have waited long enough.
func (o *Outbox) forget(a *Attempt) {
	a.items = slices.DeleteFunc(slices.Clone(a.pair.items), func(it *item) bool { return it.notBefore.After(o.now) })
	for _, it := range a.items {
		a.Receipts, a.Age = append(a.Receipts, it.entry.ID()), max(a.Age, it.entry.Place())
	}
	if slices.ContainsFunc(a.items, func(it *item) bool { return it.entry.Place() == 0 }) {
		a.Age = 0
	}
	o.out.Attempts = append(o.out.Attempts, a)
}

// Fetch asks for the values of some fields.
type Fetch struct {
	Fields []string

	attempt *Attempt
	items   []*item
}

// fetch reads the message whose turn it is, and a few small ones behind it.
func (o *Outbox) fetch(a *Attempt) {
	f, d := &Fetch{attempt: a}, a.pair.receiver.destination
	room := min(prefetchBytes, o.limits.CacheBytes-d.cachedBytes)
	for i, it := range a.pair.items {
		if i > 0 {
			room -= it.cost()
		}
		if i > 0 && (room < 0 || it.message != nil) {
			break
		}
		f.Fields, f.items = append(f.Fields, it.entry.Field()), append(f.items, it)
	}
	o.out.Fetches = append(o.out.Fetches, f)
}

// Fetched answers a Fetch. Decode makes it.
type Fetched struct {
	fetch  *Fetch
	values [][]byte
	// messages has nil for a value that is absent or damaged.
	messages []*record.Message
}

// Decode reads the values. It does not touch the outbox, so it needs no lock of its owner's.
func (f *Fetch) Decode(values [][]byte) Fetched {
	messages := make([]*record.Message, len(values))
	for i, value := range values {
		if m, err := record.DecodeMessage(value); err == nil && m.Field() == f.Fields[i] {
			messages[i] = m
		}
	}
	return Fetched{f, values, messages}
}

func (f Fetched) apply(o *Outbox) {
	a := f.fetch.attempt
	p, head, m := a.pair, a.items[0], f.messages[0]
	d := p.receiver.destination
	for i, it := range f.fetch.items {
		if next := f.messages[i]; next != nil && !next.Done && slices.Contains(p.items, it) && d.cachedBytes+it.cost() <= o.limits.CacheBytes {
			d.cache(it, next)
		}
	}
	switch edit := &o.out.Edit; {
	case !slices.Contains(p.items, head) || o.claimed(head.entry):
	case m != nil && !m.Done:
		o.send(a, m)
		return
	case m == nil && f.values[0] != nil:
		// A damaged message is kept as it is, where an operator sees it.
		letter := record.DeadField(head.entry.From(), head.entry.ID())
		edit.Ops = append(edit.Ops, record.Delete(head.entry.Field()), record.Put(letter, f.values[0]), record.Schedule(letter, -o.now.UnixMilli()))
		edit.LettersChanged = true
		edit.dequeue(head.entry)
		p.discard(head.entry)
	default:
		// It has been concluded, and counted out, or else removed by hand.
		edit.Ops = append(edit.Ops, record.Dequeue(head.entry))
		p.discard(head.entry)
	}
	o.vacate(a)
	o.carryOn(p)
}
