package shard

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// maxHandOffs is how many shards a member gives up at once. The others
	// serve until their turn comes, or until a leaving member runs short of time.
	maxHandOffs = 32
	// maxBatch is how many shards one acquisition or one change of the view covers.
	maxBatch = 512

	pauseAfterFailure = 100 * time.Millisecond
	pauseAfterLoss    = 20 * time.Millisecond
)

// HandOffTimeout is the longest that giving up one shard of a type takes: the
// running turns, then the stop hooks, then their commit.
func HandOffTimeout(t *entity.Type) time.Duration { return 2*t.StopTimeout + time.Second }

// ownership is the part of a Host that only Run's goroutine touches.
type ownership struct {
	handOffs int
	// One acquisition for each lane, and one change of the view, are in flight at a time.
	acquiring map[string]bool
	changing  bool
	// paused says that a slot waits for its notBefore.
	paused bool
	// breaks is the view's count of them when the fences were last checked.
	breaks uint64
	// leaving says that every shard is to be given up, moved or not. empty is
	// closed once none is left.
	leaving bool
	empty   chan struct{}
}

type claim struct {
	region *region
	shard  int
	epoch  uint64
}

// reconcile takes each slot one step towards what the view says. It goes by
// levels, not edges, so it needs no account of how things came to be.
func (h *Host) reconcile(ctx context.Context, v *membership.View) {
	claims := map[string][]claim{} // by lane
	var change record.ViewChange
	now, occupied := time.Now(), false
	h.paused = false
	recheck := v.Breaks != h.breaks
	h.breaks = v.Breaks
	for _, r := range h.regions {
		r.yields = false
		if r.typ.Shape == record.Singleton && r.assignment(v, 0).Owner == h.uid {
			_, r.yields = heir(v, v.Spaces[r.typ.Prefix], h.uid)
		}
		for i := range r.slots {
			s, assigned := &r.slots[i], r.assignment(v, i)
			mine := assigned.Owner == h.uid
			if t := s.tenure; t != nil && (!mine || assigned.Epoch != t.epoch) {
				s.close()
			} else if t != nil && t.lost.Load() {
				s.close()
				s.notBefore = now.Add(pauseAfterLoss)
			} else if t != nil && recheck {
				// Only this tenure knows what was acknowledged, so a loss is found now or never.
				t.journal.Check()
			}
			canChange := !h.changing && change.Len() < maxBatch

			switch {
			case !mine:
				s.outranked, s.unconfirmed = 0, false
			case s.acquiring:
			case s.tenure != nil:
				if s.open.Load() != nil && (h.leaving || assigned.Moving && h.handOffs < maxHandOffs) {
					h.handOff(ctx, r, s)
				}
			case assigned.Moving:
				// The old owner completes the move, so a hand-off outlives its manager.
				if canChange {
					change.Reassign(v.View, v.Spaces[r.typ.Prefix], i, assigned.PassedTo(assigned.Next))
				}
			case h.leaving:
			case s.outranked > assigned.Epoch:
				// If the assignment still stands, it was Redis that lost the later ones.
				if canChange {
					change.Reassign(v.View, v.Spaces[r.typ.Prefix], i, record.Assignment{Epoch: s.outranked + 1, Owner: h.uid})
				}
			case now.Before(s.notBefore):
				h.paused = true
			default:
				if lane := h.Store.Lane(h.Store.ShardKey(r.typ.Prefix, i)); !h.acquiring[lane] && len(claims[lane]) < maxBatch {
					s.acquiring = true
					claims[lane] = append(claims[lane], claim{r, i, assigned.Epoch})
				}
			}
			occupied = occupied || s.tenure != nil
		}
	}
	for lane, batch := range claims {
		h.acquire(ctx, lane, batch)
	}
	if change.Len() > 0 {
		h.apply(ctx, &change)
	}
	if h.empty != nil && !occupied {
		close(h.empty)
		h.empty = nil
	}
}

// followMasters checks the fence of each shard that has another master now. That
// finds a rollback without waiting for a call, and moves the journal to its lane.
func (h *Host) followMasters() {
	for _, r := range h.regions {
		for i := range r.slots {
			if t := r.slots[i].tenure; t != nil {
				if lane := h.Store.Lane(h.Store.ShardKey(r.typ.Prefix, i)); lane != t.lane {
					t.lane = lane
					t.journal.Check()
				}
			}
		}
	}
}

func (h *Host) acquire(ctx context.Context, lane string, claims []claim) {
	asked := make([]storage.Claim, len(claims))
	for i, c := range claims {
		asked[i] = storage.Claim{Shard: h.Store.ShardKey(c.region.typ.Prefix, c.shard), Epoch: c.epoch, Generation: c.region.generation}
	}
	h.acquiring[lane] = true
	h.spawn(ctx, func() func() {
		results := h.Store.Acquire(ctx, h.uid, asked)
		return func() {
			delete(h.acquiring, lane)
			for i, c := range claims {
				h.acquired(c, lane, asked[i].Shard, results[i])
			}
		}
	})
}

// acquired opens a shard. Should its assignment have changed meanwhile, the
// reconcile that follows closes it again.
func (h *Host) acquired(c claim, lane string, key record.ShardKey, a storage.Acquisition) {
	s := &c.region.slots[c.shard]
	s.acquiring, s.unconfirmed = false, errors.Is(a.Err, storage.ErrNoReplica)
	switch {
	case a.Err != nil:
		h.Log.Debug("an acquisition failed and will be tried again", "error", a.Err)
		s.notBefore = time.Now().Add(pauseAfterFailure)
	case a.Refused:
		s.outranked = a.Epoch
	default:
		t := &tenure{epoch: c.epoch, lane: lane}
		t.journal = h.Committer.Open(key, a.Fence, func() {
			t.lost.Store(true)
			s.open.CompareAndSwap(t, nil)
			signal(h.wake)
		})
		t.entities = h.Runtime.Open(c.region.typ, a.Fence.Token, t.journal)
		s.tenure = t
		s.open.Store(t)
		signal(c.region.opened)
	}
}

func (h *Host) handOff(ctx context.Context, r *region, s *slot) {
	t := s.tenure
	s.open.Store(nil)
	h.handOffs++
	h.spawn(ctx, func() func() {
		ctx, cancel := context.WithTimeout(ctx, HandOffTimeout(r.typ))
		defer cancel()
		t.entities.Drain(ctx)
		return func() {
			h.handOffs--
			if s.tenure == t {
				s.tenure = nil
			}
		}
	})
}

func (h *Host) apply(ctx context.Context, change *record.ViewChange) {
	h.changing = true
	before := h.Watcher.View()
	h.spawn(ctx, func() func() {
		if applied, _ := h.Watcher.Apply(ctx, change); !applied && h.Watcher.View() == before {
			pause.For(ctx, pauseAfterFailure)
		}
		return func() { h.changing = false }
	})
}

// Leave gives up every shard, for a member that is leaving. It waits up to
// patience for the manager to name their next owners, and then stops all the
// remaining shards at once. It returns when none is left, or when ctx ends.
func (h *Host) Leave(ctx context.Context, patience time.Duration) {
	moved, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h.Watcher.Await(moved, func(v *membership.View) bool { return !h.ownsAny(v) })

	empty := make(chan struct{})
	select {
	case h.events <- func() { h.leaving, h.empty = true, empty }:
	case <-ctx.Done():
		return
	}
	select {
	case <-empty:
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			h.Log.Warn("SHARDKEEL_DRAIN_TIMEOUT is running out; dropping the remaining shards, and any stop hooks that have not finished")
		}
	}
}

func (h *Host) ownsAny(v *membership.View) bool {
	for _, r := range h.regions {
		space := v.Spaces[r.typ.Prefix]
		for i := 0; space != nil && i < len(space.Shards); i++ {
			if v.Assignment(space, i).Owner == h.uid {
				return true
			}
		}
	}
	return false
}
