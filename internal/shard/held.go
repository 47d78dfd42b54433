package shard

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A worker holds at most maxHeld calls, or maxHeldBytes of input, for shards that it is about
// to serve, each for at most maxHold. It refuses the rest, and their callers hold them.
const (
	maxHeld      = 1 << 14
	maxHeldBytes = 64 << 20
	maxHold      = time.Second
)

type heldCall struct {
	slot  *slot
	env   *call.Envelope
	reply func(call.Reply)
	until time.Time
}

// burden is a number of held calls, and the bytes of their inputs.
type burden struct{ calls, bytes int }

// below reports whether b is less than a 1/part of the room that all leaves.
func (b burden) below(part int, all burden) bool {
	return part*b.calls < maxHeld-all.calls && part*b.bytes < maxHeldBytes-all.bytes
}

// hold leaves a call for Run, if there is room. A type may hold as much as is still free, and
// a shard half of that, so any number of them that are stuck leave room for the others.
func (h *Host) hold(s *slot, env *call.Envelope, reply func(call.Reply)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped || !s.held.below(2, h.held) || !s.region.held.below(1, h.held) {
		return false
	}
	c := heldCall{s, env, reply, time.Now().Add(min(maxHold, time.Until(env.Deadline)))}
	h.count(c, +1)
	h.arrived = append(h.arrived, c)
	signal(h.wake)
	return true
}

// count is called under the inbox's lock.
func (h *Host) count(c heldCall, sign int) {
	for _, b := range []*burden{&h.held, &c.slot.region.held, &c.slot.held} {
		b.calls += sign
		b.bytes += sign * c.env.InputBytes()
	}
}

// sortCalls passes on or refuses the calls that need wait no longer, and leaves the others with their slots.
func (h *Host) sortCalls(calls []heldCall) {
	now := time.Now()
	for _, c := range calls {
		s := c.slot
		behind := s.assigned.Epoch < c.env.Epoch
		coming := s.assigned.Owner == h.uid && !s.assigned.Moving && !h.leaving
		// A shard that is draining decides for itself on a call that a handler waits for, and still settles transactions.
		served := s.tenure != nil && c.env.Epoch <= s.tenure.epoch && (s.open.Load() != nil || len(c.env.Chain) > 0 || c.env.Kind.Settles())
		if !served && (behind || coming) && now.Before(c.until) {
			s.calls = append(s.calls, c)
			h.holding[s] = struct{}{}
			continue
		}
		h.mu.Lock()
		h.count(c, -1)
		h.mu.Unlock()
		switch {
		case served:
			s.served.Add(1)
			s.tenure.entities.Serve(c.env, c.reply)
		case coming && s.unconfirmed:
			c.reply(call.Reply{Err: errNoReplica})
		default:
			c.reply(call.Reply{Err: errNotOwner})
		}
	}
}

// sortHeld looks again at the calls that are held for a slot.
func (h *Host) sortHeld(s *slot) {
	if calls := s.calls; len(calls) > 0 {
		s.calls = calls[:0]
		h.sortCalls(calls)
		clear(calls[len(s.calls):])
		if len(s.calls) == 0 {
			s.calls = nil
			delete(h.holding, s)
		}
	}
}

func (h *Host) expireHeld() {
	for s := range h.holding {
		h.sortHeld(s)
	}
}
