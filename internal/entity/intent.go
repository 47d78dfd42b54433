package entity

import (
	"cmp"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// Users give a message's id to payment providers as their idempotency key. So it
// names an intent: whatever a timer or a send causes has an id that follows from that
// cause, and a restored backup which does the same again does it under the same id.

// MessageID is the same for every run of one message.
func (t *Turn) MessageID() string {
	s := t.entity.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.messageID == "" {
		t.messageID = cmp.Or(t.lastingID(), s.newID())
	}
	return t.messageID
}

// cause is the id of the tick or the send that the turn handles, or empty.
func (t *Turn) cause() string {
	switch {
	case t.message == nil || t.hook:
		return ""
	case t.tick != nil:
		return t.tick.TickID(t.tick.Due)
	}
	return t.ofStep(t.message.env.Delivery.Intent)
}

// lastingID is the id of a message that may be run again, and otherwise empty.
// The caller holds the shard's lock.
func (t *Turn) lastingID() string {
	m := t.message
	if t.step != nil && !t.hook && m.txn.lasting != "" {
		return t.ofStep(m.txn.lasting)
	} else if m == nil || t.hook || t.tick != nil || m.env.Key.Value == "" || m.record == nil {
		return t.cause()
	}
	return m.keyedID()
}

// keyedID is the id of a message that has a key, and its record.
func (m *message) keyedID() string {
	// A caller may use a key again for another input, if its first call failed.
	var input string
	if !m.env.Key.Own {
		input = m.request.Print()
	}
	return record.Digest(m.shard.typ.Prefix, m.record.Field, input)
}

// derive returns the id of an effect with a target and an input, or nothing if the
// turn has no cause. It does not depend on the order in which unlike effects are
// made. The caller holds the turn's lock.
func (t *Turn) derive(target string, input []byte) string {
	cause := t.cause()
	if cause == "" {
		return ""
	}
	if t.made == nil {
		t.made = map[string]int{}
	}
	effect := record.Digest(cause, strconv.Quote(target), string(dedupe.Canonical(codec.WithoutNulls(input))))
	t.made[effect]++
	return record.Digest(effect, strconv.Itoa(t.made[effect]))
}

// deriveSend is derive for a send. Each type goes by its first name.
func (t *Turn) deriveSend(m *record.Message) string {
	if t.cause() == "" {
		return ""
	} else if m.To.Service {
		return t.derive("service "+m.To.Type+" "+m.Method+" "+m.To.ID, m.Input)
	}
	names, input := t.entity.shard.rt.Names, m.Input
	if steps := m.Steps(); steps != nil {
		for i, step := range steps {
			steps[i].Type, steps[i].Singleton = names(step.Name()).First, ""
		}
		input = record.Line(call.Steps{Steps: steps})
	}
	return t.derive("entity "+names(m.To.Type).First+" "+m.Method+" "+m.To.ID, input)
}

func timerTarget(t *record.Timer) string { return "timer " + t.Method + " " + t.Name }

// newID returns an id that no shard has used or will use.
func (s *Shard) newID() string { return s.token + "-" + strconv.FormatUint(s.ids.Add(1), 36) }
