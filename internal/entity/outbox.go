package entity

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// The backlog for one destination type is full at these bytes, in a shard and in a worker.
	maxLaneBytes    = 16 << 20
	maxBacklogBytes = 256 << 20
	// The turn of a send may fill a backlog to relayRoom times its limits. One that is
	// full of messages whose handlers send in their turn could otherwise never drain.
	relayRoom = 2
	// messageOverhead is what a message counts for beside its input.
	messageOverhead = 512
	// maxFlying is how many messages of one shard are on their way to one destination type.
	maxFlying = 64

	backlogPage = 1024
)

// outbox holds a shard's due sends, each of which is stored too.
type outbox struct {
	// found gathers the backlog, by field, until all that is stored has been read. Then it is nil.
	found  map[string]*store.Message
	unread int

	lanes  map[string]*lane // by destination type
	queues map[pair]*queue
}

type pair struct {
	from string
	to   store.Address
}

// queue is the messages of one sender for one receiver. Only its head is ever sent.
type queue struct {
	pair     pair
	lane     *lane
	messages []*store.Message
	pause    time.Duration
	// age is set for a message that is done: the sequence at which it became so.
	age uint64
}

// lane is the backlog for one destination type, so that none holds up another.
type lane struct {
	messages, bytes int64
	workerBytes     *atomic.Int64
	flying          int
	ready           []*queue
}

func (l *lane) count(m *store.Message, n int64) {
	bytes := n * int64(len(m.Input)+messageOverhead)
	l.messages, l.bytes = l.messages+n, l.bytes+bytes
	l.workerBytes.Add(bytes)
}

func (l *lane) full(limits *Limits, more, room int64) bool {
	return l.messages+more > room*int64(limits.Backlog) || l.bytes >= room*maxLaneBytes || l.workerBytes.Load() >= room*maxBacklogBytes
}

// newOrder returns a text that sorts after all that the shard has made, under any owner.
func (s *Shard) newOrder() string {
	const width = 9
	fixed := func(n uint64) string {
		digits := strconv.FormatUint(n, 36)
		return strings.Repeat("0", max(0, width-len(digits))) + digits
	}
	return fixed(s.firstSeq) + fixed(s.ids.Add(1))
}

// stamp gives a new message its id, its sender, and its place or its time.
func (s *Shard) stamp(m *store.Message, from string, now time.Time, delay time.Duration) *store.Message {
	order := s.newOrder()
	if m.ID, m.From = order+s.token, from; delay > 0 {
		m.Due = Millis(now.Add(delay))
	} else {
		m.Order = order
	}
	return m
}

func (s *Shard) address(id string) store.Address {
	return store.Address{Type: s.typ.Name, ID: id, Singleton: s.typ.Shape == store.Singleton}
}

// checkBacklog refuses messages for which there is no room.
func (s *Shard) checkBacklog(due []*store.Message, room int64) *call.Error {
	if len(due) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	more := map[*lane]int64{}
	for _, m := range due {
		l := s.lane(m.To)
		if more[l]++; l.full(&s.rt.limits, more[l], room) {
			return backlogFull(m.To)
		}
	}
	return nil
}

func backlogFull(to store.Address) *call.Error {
	return call.Errorf(call.CodeBusy, "the backlog of messages for %q is full; try again when they have been delivered", to.Type)
}

// The functions below are called under the shard's lock, unless they take it.

func (s *Shard) lane(to store.Address) *lane {
	l := s.outbox.lanes[to.Type]
	if l == nil {
		total, _ := s.rt.backlogs.LoadOrStore(to.Type, new(atomic.Int64))
		l = &lane{workerBytes: total.(*atomic.Int64)}
		s.outbox.lanes[to.Type] = l
	}
	return l
}

// openLedger finds out what the last owner has left to do. That is the backlog,
// which is bounded, and one due time.
func (s *Shard) openLedger() {
	s.firstSeq, s.name, s.phase = s.ledger.Seq(), s.ledger.Name(), rand.Int64N(expiryStep)
	s.records, s.watchers, s.alarm.attending = map[string]*record{}, map[string][]*message{}, map[string]int{}
	s.outbox = outbox{found: map[string]*store.Message{}, lanes: map[string]*lane{}, queues: map[pair]*queue{}}
	s.ledger.Scan(store.Scan{Min: math.MinInt64, Max: -1}, func(dead store.Scanned) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.deadLetters += int64(dead.Total)
	})
	s.readBacklog(0)
}

// readBacklog can go by offset, since nothing leaves the backlog before it is read.
func (s *Shard) readBacklog(offset int) {
	o := &s.outbox
	o.unread++
	s.ledger.Scan(store.Scan{Min: store.Admitted, Max: store.Admitted, Offset: offset, Limit: backlogPage}, func(page store.Scanned) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expect(page.Next)
		for _, field := range page.Fields {
			o.unread++
			s.ledger.Fetch([]string{field}, func(values [][]byte) { s.found(field, values[0]) })
		}
		if len(page.Fields) == backlogPage {
			s.readBacklog(offset + backlogPage)
		}
		s.readOne()
	})
}

// found takes the lock.
func (s *Shard) found(field string, value []byte) {
	m, err := store.DecodeMessage(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.rt.log.Error("a send cannot be read, and stays where it is", "type", s.typ.Name, "field", field, "error", err)
	} else if s.outbox.found[field] == nil && s.entities != nil {
		if s.outbox.found[field] = m; !m.Done {
			s.lane(m.To).count(m, 1)
		}
	}
	s.readOne()
}

func (s *Shard) readOne() {
	o := &s.outbox
	if o.unread--; o.unread > 0 {
		return
	}
	backlog := slices.SortedFunc(maps.Values(o.found), func(a, b *store.Message) int { return cmp.Compare(a.Order, b.Order) })
	o.found = nil
	for _, m := range backlog {
		s.queue(m)
	}
}

// queue takes a message that is durable, and counted unless it is done.
func (s *Shard) queue(m *store.Message) {
	o, p := &s.outbox, pair{m.From, m.To}
	switch q := o.queues[p]; {
	case o.found != nil:
		o.found[m.Field()] = m
	case q != nil && !m.Done:
		q.messages = append(q.messages, m)
	default:
		// Dropping a receipt has no place in any order.
		if q = (&queue{pair: p, lane: s.lane(m.To), messages: []*store.Message{m}}); !m.Done {
			o.queues[p] = q
		}
		s.ready(q)
	}
}

// ready sends a queue's head as soon as its lane has room.
func (s *Shard) ready(q *queue) {
	if s.serving.Err() != nil {
		return
	}
	if q.lane.flying < maxFlying {
		q.lane.flying++
		go s.carry(q)
	} else {
		q.lane.ready = append(q.lane.ready, q)
	}
}

// closeLedger gives up what the next owner will find in Redis.
func (s *Shard) closeLedger() {
	if s.alarm.timer != nil {
		s.alarm.timer.Stop()
	}
	for _, l := range s.outbox.lanes {
		l.workerBytes.Add(-l.bytes)
		l.messages, l.bytes, l.ready = 0, 0, nil
	}
}
