package shard

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// maxHandOffs is how many shards a member drains at once. The others
	// serve until their turn comes, or until a leaving member runs short of time.
	maxHandOffs = 32
	// maxChange is how many shards one change of the view covers. It takes Redis a few milliseconds.
	maxChange = 2048

	pauseAfterFailure = 100 * time.Millisecond
	pauseAfterLoss    = 20 * time.Millisecond
)

// HandOffTimeout is the longest that giving up one shard of a type takes: the
// running turns, then the stop hooks, then their commit.
func HandOffTimeout(t *entity.Type) time.Duration { return 2*t.StopTimeout + time.Second }

// ownership is the part of a Host that only Run's goroutine touches. Whatever changes
// a slot is followed by its review, so each slot that has a need is in that need's queue.
type ownership struct {
	// view is the one that the slots have their assignments from.
	view *membership.View
	// owned counts the slots that are assigned to this member, and tenures those that have one.
	owned, tenures, handOffs int

	toHandOff, toReassign, paused queue
	lanes                         map[string]*claims
	// holding has the slots for which calls are held.
	holding map[*slot]struct{}
	// changing says that a change of the view is in flight. There is one at a time.
	changing bool

	// leaving says that every shard is to be given up, moved or not.
	leaving bool
	// disowned is closed once no shard is assigned to this member, and empty once it has no tenure.
	disowned, empty chan struct{}
}

// follow gives the slots the assignments of v. A view shares with the one before it
// the spaces that have not changed, so only the others are compared.
func (h *Host) follow(v *membership.View) {
	before := h.view
	if v == before {
		return
	}
	h.view = v
	for prefix, r := range h.regions {
		space := v.Spaces[prefix]
		if space != nil && (len(space.Shards) != len(r.slots) || space.Shape != r.typ.Shape) {
			space = nil
		}
		same := space == r.space
		r.space = space
		if r.typ.Shape == record.Singleton {
			lock := v.Locks[record.SingletonLock(prefix)]
			same = same && lock == r.lock && before != nil && v.Roster == before.Roster
			r.lock = lock
		}
		for i := 0; !same && i < len(r.slots); i++ {
			h.assign(&r.slots[i], h.assignment(r, i))
		}
	}
	if before != nil && v.Breaks != before.Breaks {
		// Only a tenure knows what was acknowledged, so a loss is found now or never.
		h.eachSlot(func(s *slot) {
			if s.tenure != nil {
				s.tenure.journal.Check()
			}
		})
	}
}

func (h *Host) assignment(r *region, shard int) (a record.Assignment) {
	if r.space != nil {
		a = h.view.Assignment(r.space, shard)
	}
	if r.typ.Shape == record.Singleton && a.Owner == h.uid {
		_, a.Moving = heir(h.view, r.space, h.uid)
	}
	return a
}

func (h *Host) assign(s *slot, a record.Assignment) {
	if a == s.assigned {
		return
	}
	if s.assigned.Owner == h.uid {
		h.owned--
	}
	if a.Owner == h.uid {
		h.owned++
	} else {
		s.outranked, s.unconfirmed = 0, false
		h.noteFailure(s, nil)
	}
	s.assigned = a
	if s.tenure != nil {
		s.tenure.callingOff, s.tenure.lulled = false, false
	}
	h.review(s)
}

// review ends a tenure that is over, queues the slot for its next step, and sees to its held calls.
func (h *Host) review(s *slot) {
	if t := s.tenure; t != nil && (s.assigned.Owner != h.uid || s.assigned.Epoch != t.epoch) {
		h.close(s)
	} else if t != nil && t.lost.Load() {
		h.close(s)
		if !h.reopen(s, t) {
			s.notBefore = time.Now().Add(pauseAfterLoss)
		}
	}
	switch n := h.needOf(s); n {
	case needsNothing:
	case needsHandOff:
		h.toHandOff.add(s, n)
	case needsReassigning:
		h.toReassign.add(s, n)
	case needsPause:
		h.paused.add(s, n)
	case needsClaim:
		h.queueClaim(s)
	}
	h.sortHeld(s)
}

// needOf goes by levels, not edges, so it needs no account of how things came to be.
func (h *Host) needOf(s *slot) need {
	switch {
	case s.assigned.Owner != h.uid, s.acquiring:
	case s.tenure != nil:
		if s.tenure.callingOff && !h.leaving {
			return needsReassigning
		}
		if s.open.Load() != nil && (h.leaving || s.assigned.Moving && !s.tenure.lulling) {
			return needsHandOff
		}
	case s.assigned.Moving:
		return needsReassigning
	case h.leaving:
	case s.outranked > s.assigned.Epoch:
		return needsReassigning
	case !s.notBefore.IsZero():
		return needsPause
	default:
		return needsClaim
	}
	return needsNothing
}

// next takes from a queue the first slot that still has the need, or returns nil.
func (h *Host) next(q *queue, n need) *slot {
	for {
		if s := q.take(n); s == nil || h.needOf(s) == n {
			return s
		}
	}
}

func (h *Host) endPauses() {
	now := time.Now()
	for range len(h.paused.slots) {
		s := h.paused.take(needsPause)
		if !now.Before(s.notBefore) {
			s.notBefore = time.Time{}
		}
		h.review(s)
	}
}

func (h *Host) close(s *slot) {
	s.open.Store(nil)
	if s.tenure != nil {
		s.tenure.entities.Close()
		s.tenure = nil
		h.tenures--
	}
}

// act starts what the queues hold, as far as there is room for it.
func (h *Host) act(ctx context.Context) {
	h.reassign(ctx)
	// A drained shard serves nobody, so no more are drained than the next change can pass on.
	for h.leaving || h.handOffs < maxHandOffs && h.handOffs+len(h.toReassign.slots) < maxChange {
		s := h.next(&h.toHandOff, needsHandOff)
		if s == nil {
			break
		}
		if h.putOffHandOff(ctx, s) {
			h.review(s)
		} else {
			h.handOff(ctx, s)
		}
	}
	h.reassign(ctx) // for the moves that have just been called off
	for lane, c := range h.lanes {
		h.acquire(ctx, lane, c)
	}
	if h.disowned != nil && h.owned == 0 {
		close(h.disowned)
		h.disowned = nil
	}
	if h.empty != nil && h.tenures == 0 {
		close(h.empty)
		h.empty = nil
	}
}

func (h *Host) handOff(ctx context.Context, s *slot) {
	t := s.tenure
	s.open.Store(nil)
	h.handOffs++
	h.spawn(ctx, func() func() {
		ctx, cancel := context.WithTimeout(ctx, HandOffTimeout(s.region.typ))
		defer cancel()
		t.entities.Drain(ctx)
		return func() {
			h.handOffs--
			if s.tenure == t {
				s.tenure = nil
				h.tenures--
				h.review(s)
			}
		}
	})
}

// reassign writes, in one change, the assignments that are this member's to write.
func (h *Host) reassign(ctx context.Context) {
	if h.changing || len(h.toReassign.slots) == 0 {
		return
	}
	var change record.ViewChange
	var slots []*slot
	for len(slots) < maxChange {
		s := h.next(&h.toReassign, needsReassigning)
		if s == nil {
			break
		}
		// The old owner completes the move, so a hand-off outlives its manager.
		to := s.assigned.PassedTo(s.assigned.Next)
		if s.tenure != nil {
			// The move is called off. The epoch stays, and so does the tenure.
			to = record.Assignment{Epoch: s.assigned.Epoch, Owner: h.uid}
		} else if !s.assigned.Moving {
			// If the assignment still stands, it was Redis that lost the later ones.
			to = record.Assignment{Epoch: s.outranked + 1, Owner: h.uid}
		}
		change.Reassign(h.view.View, s.region.space, s.shard, to)
		slots = append(slots, s)
	}
	if len(slots) == 0 {
		return
	}
	h.changing = true
	before := h.view
	h.spawn(ctx, func() func() {
		applied, _ := h.Watcher.Apply(ctx, &change)
		if !applied && h.Watcher.View() == before {
			pause.For(ctx, pauseAfterFailure)
		}
		return func() {
			h.changing = false
			for _, s := range slots {
				if applied && s.tenure != nil {
					s.tenure.callingOff = false // the view may skip from this move to the same one, made again
				}
				h.review(s)
			}
		}
	})
}

// Leave gives up every shard, for a member that is leaving. It waits up to
// patience for the manager to name their next owners, and then stops all the
// remaining shards at once. It returns when none is left, or when ctx ends.
func (h *Host) Leave(ctx context.Context, patience time.Duration) {
	moved, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h.await(moved, func(done chan struct{}) { h.disowned = done })
	left := h.await(ctx, func(done chan struct{}) {
		h.leaving, h.empty = true, done
		h.eachSlot(h.review)
	})
	if !left && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		h.Log.Warn("SHARDKEEL_DRAIN_TIMEOUT is running out; dropping the remaining shards, and any stop hooks that have not finished")
	}
}

// await gives Run a channel, and reports whether that was closed before ctx ended.
func (h *Host) await(ctx context.Context, give func(chan struct{})) bool {
	done := make(chan struct{})
	select {
	case h.events <- func() { give(done) }:
	case <-ctx.Done():
		return false
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
