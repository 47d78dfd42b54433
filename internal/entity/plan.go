package entity

import (
	"slices"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxTimers is how many timers one entity may have.
const maxTimers = 10000

// Ledger is a Journal that can hold more than states; commit.Journal says how.
// Only a shard that has one offers keys, timers, sends and events.
type Ledger interface {
	Edit(write *store.Write, edits []store.Edit, replyBytes int, w commit.Waiter) bool
	Fetch(fields []string, done func([][]byte))
	Scan(scan store.Scan, done func(store.Scanned))
	Name() string
	Seq() uint64
	Advance(seq uint64)
}

// extra is an entity's store.Extra. Each change makes a new one.
type extra struct {
	store.Extra
	stored []byte
	// unread says that only stored is set, since a load must not keep the committer waiting.
	unread bool
	// outdated says that stored has an expiry which no longer holds.
	outdated bool
	// carried are the effects of an absent entity's start hook, which wait for its first command.
	carried *effects
}

// noExtra is that of every entity that has none.
var noExtra = new(extra)

// A plan is what one commit changes beside a state, and what follows once it is durable.
type plan struct {
	edits []store.Edit
	// extra is the entity's new one, or nil for no change.
	extra *extra
	// due are the messages that join the backlog, and events those for the watchers.
	due    []*store.Message
	events []call.Event
	// removed says that the entity is gone.
	removed bool
	// dead is the change in the number of dead letters.
	dead int64
}

// keep stores a message.
func (p *plan) keep(m *store.Message) {
	p.edits = append(p.edits, m.Edit())
	if m.Died != 0 {
		p.dead++
	} else if m.Due == 0 && !m.Done {
		p.due = append(p.due, m)
	}
}

func (p *plan) remove(field string) { p.edits = append(p.edits, store.Edit{Field: field}) }

func (p *plan) setExtra(id string, x store.Extra) {
	p.extra = noExtra
	if stored := x.Encode(); stored != nil {
		p.extra = &extra{Extra: x, stored: stored}
	}
	p.edits = append(p.edits, store.Edit{Field: store.ExtraField(id), Value: p.extra.stored, Score: x.Wake()})
}

// readExtra decodes what was loaded.
func (s *Shard) readExtra(e *entity) *call.Error {
	if !e.extra.unread {
		return nil
	}
	x, err := store.DecodeExtra(e.extra.stored)
	if err != nil {
		s.rt.log.Error("a stored entity cannot be read", "type", s.typ.Name, "id", e.id, "error", err)
		return errDamaged
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current := underTTL(x, s.typ.TTL)
	e.extra = &extra{Extra: current, stored: e.extra.stored, outdated: current.Expires != x.Expires}
	return nil
}

// plan works out the commit of a stored entity's effects, which may be nil. It
// returns nil if there is nothing to commit.
func (s *Shard) plan(e *entity, fx *effects) (*plan, *call.Error) { return s.planWithin(e, fx, 1) }

// planWithin is plan for a turn that may fill the backlog to room times its limits.
func (s *Shard) planWithin(e *entity, fx *effects, room int64) (*plan, *call.Error) {
	x := e.extra.Extra
	born := s.typ.Emits && x.Log.Cursor == "" && s.ledger != nil
	if fx == nil && !born && !e.extra.outdated {
		return nil, nil
	} else if fx == nil {
		fx = new(effects)
	}
	p := new(plan)
	openRequests(&x.Asked, fx.sends)
	for _, m := range fx.sends {
		p.keep(m)
	}
	if err := s.checkBacklog(p.due, room); err != nil {
		return nil, err
	}
	if born {
		x.Log.Cursor = "0-" + s.newID()
	}
	for _, event := range fx.events {
		s.log(p, e.id, &x.Log, event)
	}
	if fx.expiry != nil {
		x.Expires, x.Used = fx.expiry.at, fx.expiry.used
	}
	x.Timers = changeTimers(x.Timers, fx.timers)
	old := e.extra
	same := x.Expires == old.Expires && x.Used == old.Used && x.Log == old.Log && x.Asked == old.Asked && slices.Equal(x.Timers, old.Timers)
	if same && old.carried == nil && !old.outdated {
		return p, nil
	}
	p.setExtra(e.id, x)
	// What does not grow always fits: the runtime's own changes, such as counting a
	// failure, and timers that were set under a higher limit.
	over := len(x.Timers) > maxTimers || len(p.extra.stored) > s.rt.limits.StateBytes
	if over && (len(x.Timers) > len(old.Timers) || inputBytes(x.Timers) > inputBytes(old.Timers)) {
		return nil, call.Errorf(call.CodeTooLarge, "the entity would have %d timers of %d bytes, and the limits are %d and %d; spread them over more ids",
			len(x.Timers), len(p.extra.stored), maxTimers, s.rt.limits.StateBytes)
	}
	return p, nil
}

func inputBytes(timers []*store.Timer) (n int) {
	for _, t := range timers {
		size := len(t.Input)
		if t.Then != nil {
			size = max(size, len(t.Then.Input)) // the two are stored together only until the tick
		}
		n += size
	}
	return n
}

func changeTimers(timers []*store.Timer, changes []timerChange) []*store.Timer {
	if len(changes) == 0 {
		return timers
	}
	last := make(map[string]*store.Timer, len(changes))
	for _, c := range changes {
		last[c.name] = c.timer
	}
	timers = slices.DeleteFunc(slices.Clone(timers), func(t *store.Timer) bool {
		to, changed := last[t.Name]
		if to == t {
			delete(last, t.Name)
		}
		return changed && to != t
	})
	for _, c := range changes {
		if c.timer != nil && last[c.name] == c.timer {
			timers = append(timers, c.timer)
		}
	}
	return timers
}

// log appends an event, and trims the oldest beyond the type's history.
func (s *Shard) log(p *plan, id string, log *store.Log, event call.Event) {
	log.Last++
	event.ID = strconv.FormatUint(log.Last, 10) + "-" + s.newID()
	p.edits = append(p.edits, store.Edit{Field: store.EventField(id, log.Last), Value: store.Line(store.Event{Event: event, Prev: log.Cursor})})
	p.events, log.Cursor = append(p.events, event), event.ID
	// Two at a time works off a history that has been shortened.
	for range 2 {
		if log.Last-log.Trimmed > uint64(s.typ.EventHistory) {
			log.Trimmed++
			p.remove(store.EventField(id, log.Trimmed))
		}
	}
}

// removal plans the end of an entity's timers and events. What it has sent stays.
func removal(e *entity) *plan {
	p := &plan{removed: true, extra: noExtra}
	if x := e.extra; x.stored != nil {
		p.remove(store.ExtraField(e.id))
		for n := x.Log.Trimmed; n < x.Log.Last; n++ {
			p.remove(store.EventField(e.id, n+1))
		}
	}
	return p
}

// hand gives the journal a write and a plan, either of which may be nil, as may
// the entity. The caller holds the lock, and its waiter calls publish.
func (s *Shard) hand(e *entity, write *store.Write, p *plan, replyBytes int, w commit.Waiter) bool {
	var taken bool
	if p == nil || s.ledger == nil {
		taken = s.journal.Submit(write, replyBytes, w)
	} else if taken = s.ledger.Edit(write, p.edits, replyBytes, w); taken {
		s.deadLetters += p.dead
		for _, m := range p.due {
			s.lane(m.To).count(m, 1)
		}
		for _, edit := range p.edits {
			s.expect(edit.Score)
		}
		if p.extra != nil {
			s.setExtra(e, p.extra)
		}
	}
	if taken && e != nil {
		e.unsettled++
		s.unsettled++
	}
	return taken
}

// handAlone commits a plan that is no entity's turn, and calls then, if set, once
// it is durable. The caller holds the lock, and so does then.
func (s *Shard) handAlone(p *plan, then func()) {
	if s.entities != nil {
		s.hand(nil, nil, p, 0, waiterFunc(func(o commit.Outcome) {
			if s.publish("", p, o); o == commit.Applied && then != nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				then()
			}
		}))
	}
}

type waiterFunc func(commit.Outcome)

func (f waiterFunc) Settled(o commit.Outcome) { f(o) }

// publish lets a plan's sends and events out, if its commit was applied.
func (s *Shard) publish(id string, p *plan, o commit.Outcome) {
	if p == nil || o != commit.Applied {
		return
	}
	if len(p.due) > 0 {
		s.mu.Lock()
		for _, m := range p.due {
			s.queue(m)
		}
		s.mu.Unlock()
	}
	if len(p.events) > 0 || p.removed {
		s.notify(id, p.events)
	}
}
