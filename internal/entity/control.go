package entity

import (
	"net/http"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/store"
)

var (
	errNoLetter  = call.Errorf(call.CodeNotFound, "there is no such dead letter; it may have been retried or discarded already")
	errDiscarded = &call.Error{Status: http.StatusGone, Code: "discarded", Detail: "the message's handler kept failing, and an operator discarded it", Rejected: true}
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
		if s.lane(letter.To).full(&s.rt.limits, 1, 1) {
			m.result.Err = backlogFull(letter.To)
			return nil
		}
		// Its receiver has a receipt for the old id.
		letter.Died, letter.Cause, letter.Failures = 0, nil, 0
		p.keep(s.stamp(letter, letter.From, time.Time{}, 0))
	} else if err == nil && letter.ReplyTo != "" {
		p.keep(s.replyTo(letter, call.Reply{Err: errDiscarded}))
	}
	p.remove(m.record.field)
	m.record.value = nil
	return p
}
