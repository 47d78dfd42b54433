package shard

import (
	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// hangs is false for a singleton, which is never moved for load.
func (s *slot) hangs(t *tenure) bool {
	return s.region.typ.Shape == record.Sharded && t.entities.Hangs()
}

// lookForHang reports whether a handler hangs in the shard. Once none does, the shard may be spared again.
func (s *slot) lookForHang() bool {
	t := s.open.Load()
	if t == nil {
		return false
	}
	hung := s.hangs(t)
	if !hung {
		t.spared.Store(false)
	}
	return hung
}

// spare reports whether a shard's move is to be called off, for a hang that the manager may not have heard of.
// An assignment does not say why its shard moves, so only the first move in a hang is called off. One for
// load is not made again, since the shard then rests. Any other is, and so loses only a round.
func (h *Host) spare(s *slot) bool {
	t, self := s.tenure, h.view.Members[h.uid]
	stays := !h.leaving && self.Live() && stance(self, 0) == placement.Accepting
	t.callingOff = stays && self.ReportsLoad && s.hangs(t) && !t.spared.Swap(true)
	return t.callingOff
}
