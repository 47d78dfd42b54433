package entity

import (
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	errNoLetter = call.Errorf(call.CodeNotFound, "there is no such dead letter; it may have been retried or discarded already")
	errReplied  = call.Errorf(call.CodeConflict, "the sender has been told that this request was given up, and may have undone its part, so it cannot be retried; discard it, and have the sender ask anew")
)

// proceed takes a message whose record, if it has one, has been read. Those that
// concern only the record need no entity. The caller holds the lock.
func (s *Shard) proceed(m *message) *call.Error {
	var decide func(*message) *plan
	switch m.env.Kind {
	case call.Forget:
		decide = forget
	case call.Retry, call.Discard:
		decide = s.revisit
	case call.Keep:
		decide = s.prolong
	default:
		return s.enqueue(m)
	}
	if s.entities == nil {
		return errMoved
	}
	m.plan = decide(m)
	if m.wrote = m.plan != nil; !s.hand(nil, nil, m.plan, 0, m) {
		return errMoved
	}
	m.stage = committing
	return nil
}

// forget drops a receipt, and raises the floor to an age at which its message was
// no longer to be delivered. Every late duplicate is older than that.
func forget(m *message) *plan {
	d, floor := m.env.Delivery, m.record
	floor.value = strconv.AppendUint(nil, max(number(floor.value), d.Age), 10)
	return &plan{edits: []store.Edit{{Field: store.ReceiptField(m.env.ID, d.ID)}, {Field: floor.field, Value: floor.value}}}
}

// revisit sends a dead letter again, or discards it.
func (s *Shard) revisit(m *message) *plan {
	letter, err := store.DecodeMessage(m.record.value)
	if m.record.value == nil {
		m.result.Err = errNoLetter
		return nil
	} else if err != nil && m.env.Kind == call.Retry {
		m.result.Err = errDamaged
		return nil
	}
	p := &plan{dead: -1}
	if m.env.Kind == call.Retry {
		if letter.Replied {
			m.result.Err = errReplied
			return nil
		}
		if s.lane(letter.To).full(&s.rt.limits, 1, 1) {
			m.result.Err = backlogFull(letter.To)
			return nil
		}
		// Its receiver has a receipt for the old id, so only the intent stays.
		letter.Intent, letter.Round = letter.MessageID(), letter.Round+1
		letter.Died, letter.Cause, letter.Failures = 0, nil, 0
		if letter.ReplyTo == "" {
			letter.Life = "" // a reply now goes to whoever has the id
		}
		p.keep(s.stamp(letter, letter.From, time.Time{}, 0))
	} else if err == nil && letter.ReplyTo != "" && !letter.Replied {
		p.keep(s.replyTo(letter, call.Reply{Err: givenUp(letter)}))
	}
	p.remove(m.record.field)
	m.record.value = nil
	return p
}
