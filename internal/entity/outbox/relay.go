package outbox

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// An entity is far beyond its share when it alone has this many times the backlog's limit.
	farBeyond = 2
	// A cycle multiplies if it takes the entity on to runaway times the limit.
	runaway = 3
	// maxBehind is how many entities a refusal names, and how many receivers' refusals are kept. More are taken for a cycle.
	maxBehind = 64
	// behindFor is how long a refusal is remembered. It is well above the longest pause between attempts.
	behindFor = 30 * time.Second
)

// Relay is the turn of a delivery, with the sends that it would add.
type Relay struct {
	// ID is the entity's, and Name is the entity as refusals name it.
	ID, Name string
	Method   string
	Delivery call.Delivery
	Sends    []*record.Message
}

// Extend returns the Trail of what a method of an entity sends as it handles a message with a trail.
func Extend(trail uint64, name, method string) uint64 {
	h := xxhash.Sum64String(name + "\x00" + method)
	return trail | 1<<(h%64) | 1<<(h>>6%64) | 1<<(h>>12%64)
}

// Pass judges the turn of a delivery. Such turns are what drains a backlog, so it lets all through
// but those of an entity that is far beyond its own share. Those wait, which carries the
// pressure back to where work enters.
//
// Where a whole backlog waits in a cycle, waiting would never end, so turns pass again. If the entity's
// sends still grow, a message that has been at this method before, and that makes more than one, is refused for good.
func (o *Outbox) Pass(now time.Time, r Relay) call.Reply {
	trail := r.Delivery.Trail
	multiplies := (len(r.Sends) > 1 || len(r.Sends) > 0 && r.Delivery.Awaited) && Extend(trail, r.Name, r.Method) == trail
	// A cycle that is cut only down to the limit would go on making dead letters for ever.
	if multiplies && now.Before(o.cuts[r.ID]) {
		return o.cut(now, r, []string{r.Name})
	}
	var judged []*shares
	for _, m := range r.Sends {
		s := o.sharesFor(m.To.Destination())
		if !o.has(s, r.ID, farBeyond) || slices.Contains(judged, s) {
			continue
		}
		judged = append(judged, s)
		chain, circling := s.waitsFor(now, r)
		if circling.messages < o.limits.Backlog && circling.bytes < o.limits.BacklogBytes && len(s.behind[r.ID]) < maxBehind {
			return call.Reply{
				Err:     call.Errorf(call.CodeBusy, "the receiver has too many sends waiting for %q: %s", m.To.Type, strings.Join(chain, " -> ")),
				Receipt: call.Receipt{Behind: chain},
			}
		} else if multiplies && o.has(s, r.ID, runaway) {
			return o.cut(now, r, chain)
		}
	}
	return call.Reply{}
}

func (o *Outbox) cut(now time.Time, r Relay, chain []string) call.Reply {
	maps.DeleteFunc(o.cuts, func(_ string, until time.Time) bool { return !now.Before(until) })
	o.cuts[r.ID] = now.Add(behindFor)
	return call.Reply{
		Err:     call.Errorf(call.CodeCallCycle, "%s makes sends that come back to it and multiply, through %s; send fewer", r.Method, strings.Join(chain, ", ")),
		Receipt: call.Receipt{Final: true},
	}
}

// has reports whether an entity alone has so many times the backlog's limit.
func (o *Outbox) has(s *shares, id string, times int64) bool {
	own := s.senders.byName[id]
	return own.messages >= times*o.limits.Backlog || own.bytes >= times*o.limits.BacklogBytes
}

// refusal is the entities that a receiver has said it waits for, and until when that is believed.
type refusal struct {
	names []string
	until time.Time
}

// waitsFor returns an entity and those that have lately held up its sends. It also counts its
// messages for the receivers which in turn wait for that entity. While those are few, the
// rest can drain, so an entity that sends page after page to others and one message to itself just waits.
func (s *shares) waitsFor(now time.Time, r Relay) (chain []string, circling tally) {
	for receiver, refused := range s.behind[r.ID] {
		if !now.Before(refused.until) {
			delete(s.behind[r.ID], receiver)
			continue
		}
		chain = append(chain, refused.names...)
		if slices.Contains(refused.names, r.Name) || len(refused.names) >= maxBehind {
			circling = circling.plus(s.pairs.byName[receiver+"\t"+r.ID])
		}
	}
	slices.Sort(chain)
	chain = slices.DeleteFunc(slices.Compact(chain), func(name string) bool { return name == r.Name })
	return slices.Insert(chain[:min(len(chain), maxBehind-1)], 0, r.Name), circling
}

// noteBehind remembers what a refusal has named.
func (o *Outbox) noteBehind(p *pair, names []string) {
	s, from := &p.receiver.destination.shares, p.source.name
	if len(names) == 0 || !o.has(s, from, farBeyond) {
		return
	}
	maps.DeleteFunc(s.behind, func(_ string, known map[string]refusal) bool {
		maps.DeleteFunc(known, func(_ string, refused refusal) bool { return !o.now.Before(refused.until) })
		return len(known) == 0
	})
	if s.behind == nil {
		s.behind = map[string]map[string]refusal{}
	}
	if s.behind[from] == nil {
		s.behind[from] = map[string]refusal{}
	}
	if _, has := s.behind[from][p.receiver.key]; has || len(s.behind[from]) < maxBehind {
		s.behind[from][p.receiver.key] = refusal{names, o.now.Add(behindFor)}
	}
}
