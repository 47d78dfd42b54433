package entity

import (
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A commit that Redis refuses ends its shard's memory. So once Redis has refused one, a shard
// refuses whatever would meet the same fate before it is applied, and goes on with the rest.

// demand is what a change asks of Redis.
type demand uint8

const (
	reading demand = iota
	// upkeep frees memory, or takes next to none. A full Redis is made to take it.
	upkeep
	growth
)

const (
	// hookGrowth is how many bytes a hook may add as upkeep, so that an entity can still be read.
	hookGrowth = 256
	// sendOverhead is about what a stored send takes beside its input.
	sendOverhead = 256
	// While Redis is full, a due timer is put off by a quarter of its lateness, within these.
	leastTickPause, longestTickPause = time.Second, 30 * time.Second
)

var (
	errRedisFull    = call.Errorf(call.CodeUnavailable, "Redis is full, so only reads and deletes are served; try again when keys have expired, entities are deleted, or it has more memory")
	errRedisRefuses = call.Errorf(call.CodeUnavailable, `Redis refuses writes, so only reads are served; "shardkeel doctor" says why`)
)

// refuse returns why Redis would not take what an entity demands just now, or nil.
func (s *Shard) refuse(id string, d demand) *call.Error {
	if d == reading {
		return nil
	}
	switch err := s.journal.Refusal(id); {
	case err == nil:
		return nil
	case !errors.Is(err, storage.ErrNoMemory):
		return errRedisRefuses
	case d == growth:
		return errRedisFull
	}
	return nil
}

// demandOf judges a message's change.
func demandOf(e *entity, m *message, c *Change) demand {
	fx := c.Effects
	switch {
	case c.Remove && e.Version != "" && m.env.Kind != call.Command && m.env.Kind != call.Wake:
		return upkeep // its key's answer is small, and there is one for each entity at most
	case leadsToExpiry(e, m, c), m.txn != nil && m.onlyDeletes(c):
		return upkeep
	case c.State != nil, m.record != nil && !m.unrecorded:
		return growth
	case c.Entries != nil && c.Entries.Adds(e.meta.Entries):
		return growth
	case (c.Remove || c.Entries != nil) && fx == nil:
		return upkeep
	case fx == nil:
		return reading
	case m.env.Kind == call.GiveUpTick, fx.onlySchedules():
		return upkeep
	}
	return growth
}

// onlyDeletes reports whether a change is the last of a transaction that has no command, removes some holder, and has a small answer.
func (m *message) onlyDeletes(c *Change) bool {
	commands := func(p call.Part) bool {
		return slices.ContainsFunc(p.Steps, func(s call.Step) bool { return s.Kind == call.Command })
	}
	return m.txn.attempt != nil && m.txn.attempt.Writes() && c.Answer.Err == nil && len(c.Answer.Body) <= smallTurn &&
		!slices.ContainsFunc(m.env.Transaction.Parts, commands)
}

// leadsToExpiry reports whether a change is the tick that an expired entity's removal waits for, and leaves
// less than that removal frees. A Redis that is full of such entities would otherwise stay full.
func leadsToExpiry(e *entity, m *message, c *Change) bool {
	if m.env.Kind != call.Wake || !e.meta.expired(m.began) || c.Answer.Err != nil {
		return false
	} else if c.Effects == nil {
		return c.Remove
	}
	if c.Expiry != nil && (c.Expiry.At == 0 || c.Expiry.At > e.meta.Expires) {
		return false
	}
	for _, change := range c.Timers {
		if change.Timer != nil && change.Timer.Due < e.meta.Expires {
			return false
		}
	}
	// Only sends outlast the entity, and each of its timers may make some.
	sent := 0
	for _, send := range c.Sends {
		sent += len(send.Input) + len(send.Baggage) + len(send.Name) + sendOverhead
	}
	return sent*e.meta.timers.After(nil).Timers <= len(e.State)+e.meta.bytes
}

func (fx *Effects) onlySchedules() bool {
	return len(fx.Timers)+len(fx.Sends)+len(fx.Events)+len(fx.CancelSends)+len(fx.Rows) == 0 && fx.Expiry == nil
}

// hookDemand judges a hook's change to a stored entity.
func hookDemand(e *entity, c *Change) demand {
	grown := max(len(c.State)-len(e.State), 0)
	if fx := c.Effects; fx != nil {
		if len(fx.Sends)+len(fx.Events)+len(fx.Rows) > 0 {
			return growth
		}
		for _, change := range fx.Timers {
			if change.Timer != nil && e.meta.timers.Get(change.Name) == nil {
				return growth
			}
		}
	}
	switch {
	case grown > hookGrowth, c.Entries != nil && len(*c.Entries) > len(e.meta.Entries):
		return growth
	case c.State == nil && (c.Effects == nil || c.onlySchedules()):
		return reading
	}
	return upkeep
}

// putOffTick returns what a wake does in place of a timer whose commit Redis would refuse. It moves the
// entity back in the schedule, since the keys whose expiry would free memory may lie behind it.
func (s *Shard) putOffTick(e *entity, now time.Time) (change Change, refused bool) {
	timer := e.meta.dueTimer(now)
	if timer == nil {
		return change, false
	}
	err := s.refuse(e.id, growth)
	if err == nil {
		return change, false
	}
	wait := min(max(now.Sub(time.UnixMilli(timer.Due))/4, leastTickPause), longestTickPause)
	return Change{Answer: call.Reply{Err: err}, Effects: &Effects{WakeAt: record.Millis(now.Add(wait))}}, true
}

// attemptDemand is what the end of an attempt will ask of Redis. Only a reply can be larger than the message that it replaces.
func attemptDemand(m *record.Message) demand {
	if m != nil && m.ReplyTo != "" {
		return growth
	}
	return upkeep
}
