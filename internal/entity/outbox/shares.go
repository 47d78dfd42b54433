package outbox

import (
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxTallies is how many senders, receivers and pairs one destination keeps counts for.
const maxTallies = 1 << 14

type tally struct{ messages, bytes int64 }

func (t tally) plus(u tally) tally { return tally{t.messages + u.messages, t.bytes + u.bytes} }

// tallies counts by name. When it is full it forgets the smallest counts, so it
// can count too little, and that only for those with few messages.
type tallies struct {
	byName map[string]tally
	// named is the sum of those counts' messages.
	named int64
}

func (t *tallies) add(name string, change tally) {
	old, known := t.byName[name]
	if !known {
		if change.messages < 0 {
			return
		}
		t.makeRoom()
		name = strings.Clone(name)
	}
	t.named += change.messages
	if sum := old.plus(change); sum.messages > 0 {
		t.byName[name] = sum
	} else {
		delete(t.byName, name)
	}
}

func (t *tallies) makeRoom() {
	if t.byName == nil {
		t.byName = map[string]tally{}
	}
	if len(t.byName) < maxTallies {
		return
	}
	for few := int64(1); len(t.byName) > maxTallies/2; few *= 2 {
		for name, n := range t.byName {
			if n.messages <= few {
				t.named -= n.messages
				delete(t.byName, name)
			}
		}
	}
}

// withinShare reports whether a name has no more than an even share of a limit, with more added.
// Each message that is not counted by name is taken for another name's only one.
func (t *tallies) withinShare(name string, more, total, limit tally) bool {
	names := int64(len(t.byName)) + max(total.messages-t.named, 0) + 1
	own := t.byName[name]
	return own.messages+more.messages <= limit.messages/names && own.bytes < limit.bytes/names
}

// shares counts a destination's due messages, as of the last commit.
type shares struct {
	total tally
	// A pair's name is its receiver's key, a tab and its sender.
	senders, receivers, pairs tallies
	// behind has, for senders that are far beyond their share, the last refusal of each receiver.
	behind map[string]map[string]refusal
}

// count adds an entry to the counts, or takes it out. One that the census has yet to reach is left to that.
func (o *Outbox) count(e record.Entry, n int64) {
	if e.Done() || !o.counted && string(e) >= o.census {
		return
	}
	s, change := &o.destination(e.Part(0)).shares, tally{n, n * int64(e.Bytes()+messageOverhead)}
	s.total = s.total.plus(change)
	key, from := e.Part(1), e.From()
	s.senders.add(from, change)
	s.receivers.add(key, change)
	s.pairs.add(key+"\t"+from, change)
}

func (o *Outbox) sharesFor(destination string) *shares {
	if d := o.destinations[destination]; d != nil {
		return &d.shares
	}
	return new(shares)
}

// Admit refuses sends by which work would enter a backlog that is full. Even then it takes
// those whose sender or whose receiver has less than an even share, so that an entity or a
// receiver that is stuck shuts out no other.
func (o *Outbox) Admit(sends []*record.Message) *call.Error {
	limit, more := tally{o.limits.Backlog, o.limits.BacklogBytes}, map[string]tally{}
	for _, m := range sends {
		if !m.Queued() {
			continue
		}
		name := m.To.Destination()
		s := o.sharesFor(name)
		more[name] = more[name].plus(tally{messages: 1})
		switch added := more[name]; {
		// A turn counts for at most half of the limit, so one that is larger than the limit gets in too.
		case s.total.messages+min(added.messages, (limit.messages+1)/2) <= limit.messages && s.total.bytes < limit.bytes:
		case s.senders.withinShare(m.From, added, s.total, limit):
		case s.receivers.withinShare(m.To.Receiver(), added, s.total, limit):
		default:
			return call.Errorf(call.CodeBusy, "the backlog of messages for %q is full; try again when they have been delivered", m.To.Type)
		}
	}
	return nil
}
