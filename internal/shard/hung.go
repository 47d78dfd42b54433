package shard

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// turns finds none in a singleton, which is never moved for load.
func (s *slot) turns(t *tenure) (runs, hangs bool) {
	if s.region.typ.Shape != record.Sharded {
		return false, false
	}
	return t.entities.Turns()
}

// lookForHang reports whether a handler hangs in the shard. Once none does, the shard may be spared again.
func (s *slot) lookForHang() bool {
	t := s.open.Load()
	if t == nil {
		return false
	}
	_, hung := s.turns(t)
	if !hung {
		t.spared.Store(false)
	}
	return hung
}

// putOffHandOff reports whether a shard that is to move serves on for now, for a hang that the manager may not have heard of.
// A handler that is running may be the start of one, so the shard first waits for a lull.
// An assignment does not say why its shard moves, so only the first move in a hang is called off. One for
// load is not made again, since the shard then rests. Any other is, and so loses only a round.
func (h *Host) putOffHandOff(ctx context.Context, s *slot) bool {
	t, self := s.tenure, h.view.Members[h.uid]
	if h.leaving || !self.Live() || stance(self, 0) != placement.Accepting || !self.ReportsLoad {
		return false
	}
	switch runs, hangs := s.turns(t); {
	case hangs:
		t.callingOff = !t.spared.Swap(true)
		return t.callingOff
	case !runs || t.lulled:
		return false
	}
	t.lulling = true
	h.spawn(ctx, func() func() {
		t.entities.AwaitLull(ctx)
		return func() {
			t.lulling, t.lulled = false, true
			h.review(s)
		}
	})
	return true
}
