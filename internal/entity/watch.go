package entity

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A reply takes no more stored events at either of these.
	feedPage  = 256
	feedBytes = 512 << 10
	// maxWatches is how many may wait for an event in one worker; more get "busy".
	maxWatches = 1 << 15

	// The cursors of an entity that has no log: because it is absent, and although it is stored.
	absentCursor = "0"
	storedCursor = "0-stored"
)

var errWatches = call.Errorf(call.CodeBusy, "the entity's worker has too many event streams; try again later")

// watch is what is left of a Watch after its turn has passed the fence: to read
// the events after one number up to another, or if there are none to wait.
type watch struct{ after, last uint64 }

func feedReply(f call.Feed) call.Reply { return call.Reply{Body: store.Line(f)} }

// look is the turn of a Watch. View and cursor come from the one turn, so no
// event falls between them.
func (s *Shard) look(e *entity, m *message, now time.Time, span telemetry.Span) effect {
	log, cursor := e.extra.Log, m.env.Cursor
	count, _, _ := strings.Cut(cursor, "-")
	after, err := strconv.ParseUint(count, 10, 64)
	switch {
	case err != nil || after < log.Trimmed || after > log.Last:
	case after < log.Last:
		return effect{watch: &watch{after, min(log.Last, after+feedPage)}}
	case cursor == log.Cursor || cursor == absentCursor || cursor == storedCursor && e.Version != "":
		fx := effect{reply: feedReply(call.Feed{Cursor: cursor})}
		if m.env.Wait {
			fx.watch = &watch{after, after}
		}
		return fx
	}

	feed := call.Feed{Fresh: true, Cursor: absentCursor}
	if view := s.typ.Methods[call.ViewMethod]; view.Run != nil && e.Version != "" {
		if !e.started {
			if err := s.start(e, m, now, span); err != nil {
				return failed(err)
			}
		}
		t := s.newTurn(e, m.slot, now, m.env.Deadline, span)
		t.message = m
		fx := s.run(e, call.ViewMethod, view, t)
		if feed.View = fx.reply.Body; fx.reply.Err != nil {
			return fx
		}
	}
	// The start hook may have emitted.
	if feed.Cursor = e.extra.Log.Cursor; e.Version == "" {
		feed.Cursor = absentCursor
	} else if feed.Cursor == "" {
		feed.Cursor = storedCursor
	}
	return effect{reply: feedReply(feed)}
}

// follow takes a Watch whose turn has settled. Turns settle in order, so one that
// waits is in place before any later event is published.
func (s *Shard) follow(m *message, w *watch) *call.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving.Err() != nil {
		return errMoved
	}
	id := m.env.ID
	if w.after < w.last {
		fields := make([]string, 0, w.last-w.after)
		for n := w.after; n < w.last; n++ {
			fields = append(fields, store.EventField(id, n+1))
		}
		s.ledger.Fetch(fields, func(values [][]byte) { s.catchUp(m, values) })
	} else if s.rt.watches.Load() >= maxWatches {
		return errWatches
	} else {
		s.rt.watches.Add(1)
		s.watchers[id], m.parked = append(s.watchers[id], m), true
	}
	s.hold(m)
	// The deadline may have passed while the message could not be given up.
	m.expiry.Reset(time.Until(m.env.Deadline))
	return nil
}

// unpark is called under the lock.
func (s *Shard) unpark(m *message) {
	id := m.env.ID
	m.parked = false
	s.rt.watches.Add(-1)
	if s.watchers[id] = slices.DeleteFunc(s.watchers[id], func(other *message) bool { return other == m }); len(s.watchers[id]) == 0 {
		delete(s.watchers, id)
	}
}

// catchUp answers with the stored events that continue the cursor. If there are
// none, they were trimmed meanwhile or the cursor is not of this log.
func (s *Shard) catchUp(m *message, values [][]byte) {
	s.mu.Lock()
	mine := s.unhold(m)
	s.mu.Unlock()
	if !mine {
		return
	}
	feed, bytes := call.Feed{Cursor: m.env.Cursor}, 0
	for _, value := range values {
		var event store.Event
		if json.Unmarshal(value, &event) != nil || event.Prev != feed.Cursor && feed.Cursor != absentCursor && feed.Cursor != storedCursor {
			break
		}
		feed.Events, feed.Cursor = append(feed.Events, event.Event), event.ID
		if bytes += len(value); bytes >= feedBytes {
			break
		}
	}
	if len(feed.Events) > 0 {
		m.answer(feedReply(feed))
		return
	}
	s.mu.Lock()
	m.env.Cursor = ""
	m.expiry.Reset(time.Until(m.env.Deadline))
	err := s.enqueue(m)
	s.mu.Unlock()
	if err != nil {
		m.answer(call.Reply{Err: err})
	}
}

// notify answers the watches that wait for an entity. With no events they only ask again.
func (s *Shard) notify(id string, events []call.Event) {
	s.mu.Lock()
	waiting := s.watchers[id]
	delete(s.watchers, id)
	for _, m := range waiting {
		s.unhold(m)
	}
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
