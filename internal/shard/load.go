package shard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// A report of load names at most so many spaces, busy shards and hung shards, which keeps it below 9 KiB.
	maxLoadSpaces, maxLoadShards, maxHungShards = 32, 256, 64
	// loadLife is for how many periods Redis keeps a report. It is long, so that a worker
	// whose reports fail is not taken for idle, even by a manager that is new.
	loadLife = 12
	// loadObserver follows a UID in the name of the member's report of load, which stands beside its other one.
	loadObserver = "/load"
)

// LoadSettings are those of balancing by load. With the zero value it is off.
type LoadSettings struct {
	// Every is the period.
	Every time.Duration
	// Floor is the calls a second below which no worker is too busy.
	Floor int
}

// ReportLoad tells the manager each period how many calls the shards have had, until ctx ends.
// A member that has next to none, and no handler that hangs, says so once, and then writes nothing.
func (h *Host) ReportLoad(ctx context.Context, s LoadSettings) {
	standing := false
	for began, seq := time.Now(), uint64(1); pause.For(ctx, s.Every); seq++ {
		tallies := h.takeCalls()
		hung := slices.ContainsFunc(tallies, func(t tally) bool { return t.hung })
		load, calls := summarize(tallies)
		load.Seq, load.Millis = seq, max(1, time.Since(began).Milliseconds())
		began = time.Now()
		busy := hung || perSecond(calls, load) >= float64(s.Floor)/10
		if !busy && !standing {
			continue
		} else if !busy {
			load = &storage.Load{Seq: seq}
		}
		err := h.Watcher.Report(ctx, storage.Report{Observer: h.uid + loadObserver, Load: load}, loadLife*s.Every)
		if err != nil {
			h.Log.Debug("a report of load failed", "error", err)
		}
		standing = busy || err != nil
	}
}

func perSecond(calls uint64, in *storage.Load) float64 {
	return float64(calls) * 1000 / float64(max(1, in.Millis))
}

// tally is one shard's calls in a period. A singleton's has no prefix.
type tally struct {
	prefix string
	shard  int
	calls  uint64
	hung   bool
}

func (h *Host) takeCalls() (tallies []tally) {
	h.eachSlot(func(s *slot) {
		hung := s.lookForHang()
		if s.served.Load() == 0 && !hung {
			return
		}
		t := tally{shard: s.shard, calls: uint64(s.served.Swap(0)), hung: hung}
		if s.region.typ.Shape == record.Sharded {
			t.prefix = s.region.typ.Prefix
		}
		tallies = append(tallies, t)
	})
	return tallies
}

// summarize names the busiest shards of the busiest spaces, and sums the others. No call is left out.
// Of the hung shards it also names the busiest, which are the likeliest to be moved.
func summarize(tallies []tally) (load *storage.Load, calls uint64) {
	sums := map[string]uint64{}
	for _, t := range tallies {
		sums[t.prefix] += t.calls
		calls += t.calls
	}
	delete(sums, "")
	busiest := slices.SortedFunc(maps.Keys(sums), func(a, b string) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), cmp.Compare(a, b)) })
	load = &storage.Load{Spaces: map[string]storage.SpaceLoad{}, Fixed: calls}
	for _, prefix := range busiest[:min(maxLoadSpaces, len(busiest))] {
		load.Spaces[prefix] = storage.SpaceLoad{Shards: map[int]uint64{}, Rest: sums[prefix]}
		load.Fixed -= sums[prefix]
	}
	tallies = slices.DeleteFunc(tallies, func(t tally) bool { return load.Spaces[t.prefix].Shards == nil })
	slices.SortFunc(tallies, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.calls, a.calls), cmp.Compare(a.shard, b.shard), cmp.Compare(a.prefix, b.prefix))
	})
	for _, t := range tallies[:min(maxLoadShards, len(tallies))] {
		space := load.Spaces[t.prefix]
		space.Shards[t.shard] = t.calls
		space.Rest -= t.calls
		load.Spaces[t.prefix] = space
	}
	tallies = slices.DeleteFunc(tallies, func(t tally) bool { return !t.hung })
	for _, t := range tallies[:min(maxHungShards, len(tallies))] {
		space := load.Spaces[t.prefix]
		space.Hung = append(space.Hung, t.shard)
		load.Spaces[t.prefix] = space
	}
	return load, calls
}
