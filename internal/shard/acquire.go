package shard

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// maxClaims is how many shards one acquisition covers. A call waits for at most two.
const maxClaims = 512

// claims are the slots that are to be acquired on one lane, which has one acquisition in flight at a time.
type claims struct {
	queue
	inFlight bool
}

func (h *Host) key(s *slot) record.ShardKey { return h.Store.ShardKey(s.region.typ.Prefix, s.shard) }

func (h *Host) queueClaim(s *slot) {
	if s.queued&needsClaim != 0 {
		return
	}
	s.lane = h.Store.Lane(h.key(s))
	if h.lanes[s.lane] == nil {
		h.lanes[s.lane] = new(claims)
	}
	h.lanes[s.lane].add(s, needsClaim)
}

// followMasters checks the fence of each shard that has another master now. That finds a
// rollback without waiting for a call, and moves the journal to its lane. Claims move too.
func (h *Host) followMasters() {
	for _, c := range h.lanes {
		for len(c.slots) > 0 {
			c.take(needsClaim)
		}
	}
	h.eachSlot(func(s *slot) {
		if s.tenure == nil {
			h.review(s)
		} else if lane := h.Store.Lane(h.key(s)); lane != s.lane {
			s.lane = lane
			s.tenure.journal.Check()
		}
	})
}

// nextClaims takes first the slots that calls are waiting for, so that the
// wait of a call does not grow with the number of shards that have moved.
func (h *Host) nextClaims(lane string, c *claims) (slots []*slot) {
	for s := range h.holding {
		if len(slots) < maxClaims && s.lane == lane && h.needOf(s) == needsClaim {
			s.acquiring = true
			slots = append(slots, s)
		}
	}
	for len(slots) < maxClaims {
		s := h.next(&c.queue, needsClaim)
		if s == nil {
			break
		}
		s.acquiring = true
		slots = append(slots, s)
	}
	return slots
}

func (h *Host) acquire(ctx context.Context, lane string, c *claims) {
	if c.inFlight {
		return
	}
	slots := h.nextClaims(lane, c)
	if len(slots) == 0 {
		delete(h.lanes, lane)
		return
	}
	asked := make([]storage.Claim, len(slots))
	for i, s := range slots {
		asked[i] = storage.Claim{Shard: h.key(s), Epoch: s.assigned.Epoch, Generation: s.region.generation, Upkeep: s.region.upkeep}
	}
	c.inFlight = true
	h.spawn(ctx, func() func() {
		results := h.Store.Acquire(ctx, h.uid, asked)
		return func() {
			c.inFlight = false
			for i, s := range slots {
				h.acquired(s, asked[i], results[i])
				h.review(s)
			}
		}
	})
}

// acquired opens a shard. Should its assignment have changed meanwhile, the
// review that follows closes it again.
func (h *Host) acquired(s *slot, c storage.Claim, a storage.Acquisition) {
	s.acquiring, s.unconfirmed = false, errors.Is(a.Err, storage.ErrNoReplica)
	if s.assigned.Owner == h.uid {
		h.noteFailure(s, a.Err)
	}
	switch {
	case a.Err != nil:
		h.Log.Debug("an acquisition failed and will be tried again", "error", a.Err)
		s.notBefore = time.Now().Add(pauseAfterFailure)
	case a.Refused:
		s.outranked = a.Epoch
	default:
		t := &tenure{epoch: c.Epoch}
		t.journal = h.Committer.Open(c.Shard, a.Fence, func() { h.lose(s, t) })
		var journal entity.FencedJournal = t.journal
		if a.Blank {
			journal = &blankJournal{Journal: t.journal}
		}
		h.open(s, t, a.Fence.Token, journal)
	}
}

func (h *Host) open(s *slot, t *tenure, token string, journal entity.FencedJournal) {
	t.entities = h.Runtime.Open(s.region.typ, token, journal)
	s.tenure = t
	h.tenures++
	s.open.Store(t)
	signal(s.region.opened)
}

// reopen goes on from what is stored, if a tenure was lost only because Redis refused a write.
// The fence stands, but versions and ids that were given out must not come again, so the token is new.
func (h *Host) reopen(s *slot, lost *tenure) bool {
	t := &tenure{epoch: lost.epoch}
	t.journal = lost.journal.Reopen(func() { h.lose(s, t) })
	if t.journal != nil {
		h.open(s, t, record.NewID(), t.journal)
	}
	return t.journal != nil
}

// failure is why a slot's acquisitions keep failing.
type failure struct {
	slot *slot
	err  error
}

// noteFailure takes the error of an acquisition, or nil once the slot needs none.
func (h *Host) noteFailure(s *slot, err error) {
	switch last := h.failure.Load(); {
	case err == nil:
		s.failingSince = time.Time{}
		if last != nil && last.slot == s {
			h.failure.Store(nil) // any other that is failing comes up with its next try
		}
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
	case time.Since(s.failingSince) >= commit.TroubleAfter:
		h.failure.Store(&failure{s, err})
	}
}

// Trouble returns why some shard that is assigned to the member cannot be acquired, or nil.
func (h *Host) Trouble() error {
	if f := h.failure.Load(); f != nil {
		return f.err
	}
	return nil
}

// lose has Run end a tenure whose journal has closed itself, and open the shard afresh. It does not block.
func (h *Host) lose(s *slot, t *tenure) {
	t.lost.Store(true)
	s.open.CompareAndSwap(t, nil)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lost = append(h.lost, s)
	signal(h.wake)
}
