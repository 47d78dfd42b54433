package entity

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/eventlog"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxWatches is how many calls may wait for an event or a command's end in one worker; more get "busy".
// An entity takes no more once it has as many as are free, so it always leaves room for others.
const maxWatches = 1 << 15

var (
	errWatches    = call.Errorf(call.CodeBusy, "the entity's worker has too many event streams and waiting calls; try again later")
	errOwnWatches = call.Errorf(call.CodeBusy, "the entity has its share of its worker's event streams and waiting calls; try again later")
)

// follow is what is left of a Watch after its turn has passed the fence: to read
// some stored events, or if it names none to wait for a change to the field parks.
type follow struct {
	fields []string
	parks  string
}

func feedReply(f call.Feed) call.Reply { return call.Reply{Body: record.Line(f)} }

// maxGraves is how many removals of entities with events a worker remembers for their viewers.
const maxGraves = 1 << 14

// A plot names an id under one acquisition of its shard. It is a hash, so that an erased id is not kept.
type plot uint64

var plotSeed = maphash.MakeSeed()

func (e *entity) plot() plot {
	return plot(maphash.Comparable(plotSeed, [2]string{e.shard.token, e.id}))
}

func (e *entity) log() eventlog.Log {
	grave, _ := e.shard.rt.graves.Peek(e.plot())
	return eventlog.Log{Log: &e.meta.Log, ID: e.id, Grave: grave}
}

// look is the turn of a Watch. View and cursor come from the one turn, so no
// event falls between them.
func (s *Shard) look(e *entity, m *message) Change {
	if next, found := e.log().Locate(m.env.Cursor, e.Version != ""); found {
		if len(next) > 0 || m.env.Wait {
			m.follow = &follow{next, record.MetaField(e.id)}
		}
		return Change{Answer: feedReply(call.Feed{Cursor: m.env.Cursor})}
	}
	feed := call.Feed{Fresh: true}
	if view := s.typ.Methods[call.ViewMethod]; view.Run != nil && e.Version != "" && !m.env.NoView {
		if err := s.start(e, m); err != nil {
			return failed(err)
		}
		viewed := s.run(e, call.ViewMethod, view, m.newTurn())
		if viewed.Answer.Err != nil {
			return viewed
		}
		feed.View = viewed.Answer.Body
	}
	feed.Cursor = e.log().End(e.Version != "") // the start hook may have emitted
	return Change{Answer: feedReply(feed)}
}

// follow takes a Watch whose turn has settled. It runs in the sequel, so one that
// waits is in place before any later event is published.
func (s *Shard) follow(m *message) {
	var err *call.Error
	s.mu.Lock()
	fields, parks := m.follow.fields, m.follow.parks
	m.follow, m.stands = nil, !m.env.Kind.Reads()
	if soon := time.Now().Add(commandAttends); m.stands && soon.Before(m.env.Deadline) {
		m.env.Deadline = soon
	}
	switch {
	case s.serving.Err() != nil:
		err = errMoved
	case len(fields) == 0:
		err = s.park(m, parks)
	default:
		s.hold(m)
		m.expiry.Reset(time.Until(m.env.Deadline))
		s.ledger.get(append(fields, storage.PageEnd), func(values [][]byte) { s.catchUp(m, values) })
	}
	s.mu.Unlock()
	if err != nil {
		m.answer(call.Reply{Err: err})
	}
}

// catchUp answers with the stored events that continue the cursor, or starts the Watch anew.
func (s *Shard) catchUp(m *message, values [][]byte) {
	feed := eventlog.Continue(m.env.Cursor, values)
	var reply call.Reply
	if len(feed.Events) > 0 {
		reply = feedReply(feed)
		reply.Version = m.result.Version
	}
	s.mu.Lock()
	mine := s.unhold(m)
	if mine && len(feed.Events) == 0 {
		m.env.Cursor = ""
		reply.Err = s.enqueue(m)
		mine = reply.Err != nil
	}
	s.mu.Unlock()
	if mine {
		m.answer(reply)
	}
}

// notify answers the watches that wait for an entity. With no events they only ask again.
func (s *Shard) notify(id string, events []call.Event) {
	s.mu.Lock()
	waiting := s.takeWatchers(record.MetaField(id))
	s.mu.Unlock()
	var reply call.Reply
	if len(waiting) > 0 && len(events) > 0 {
		reply = feedReply(call.Feed{Events: events, Cursor: events[len(events)-1].ID})
	}
	for _, m := range waiting {
		if len(events) == 0 {
			reply = m.result
		}
		m.answer(reply)
	}
}

// The functions below are called under the shard's lock.

// park has a message wait for a change to a field. At its deadline it is answered with its result.
func (s *Shard) park(m *message, field string) *call.Error {
	switch free := maxWatches - int(s.rt.watches.Load()); {
	case free <= 0:
		return errWatches
	case s.ledger.parked[m.env.ID] >= free:
		return errOwnWatches
	}
	s.rt.watches.Add(1)
	s.ledger.parked[m.env.ID]++
	s.ledger.watchers[field], m.parked = append(s.ledger.watchers[field], m), field
	s.hold(m)
	// The deadline may have passed while the message could not be given up.
	m.expiry.Reset(time.Until(m.env.Deadline))
	return nil
}

func (s *Shard) unpark(m *message) {
	watchers, field := s.ledger.watchers, m.parked
	m.parked = ""
	s.rt.watches.Add(-1)
	s.ledger.parked[m.env.ID]--
	if s.ledger.parked[m.env.ID] == 0 {
		delete(s.ledger.parked, m.env.ID)
	}
	watchers[field] = slices.DeleteFunc(watchers[field], func(other *message) bool { return other == m })
	if len(watchers[field]) == 0 {
		delete(watchers, field)
	}
}

// takeWatchers returns those that wait for a field, which are now the caller's to answer.
func (s *Shard) takeWatchers(field string) []*message {
	waiting := s.ledger.watchers[field]
	delete(s.ledger.watchers, field)
	for _, m := range waiting {
		s.unhold(m)
	}
	return waiting
}
