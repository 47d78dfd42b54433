package shard

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/storage"
)

// cut is a member's word that it cannot reach one master of a Redis Cluster.
type cut struct{ uid, master string }

// hearCuts advances the durations of the cuts. It comes just before tick. A
// master that no member reaches is itself at fault, so that time does not count.
func (a *agenda) hearCuts(now time.Time, v *membership.View, reports []storage.Report) {
	step := min(now.Sub(a.lastTick), 2*a.settings.ReviewEvery)
	cuts, reporters := map[cut]time.Duration{}, map[string]int{}
	for _, r := range reports {
		for i := 0; v.Members[r.Observer].Live() && i < len(r.Cut); i++ {
			cuts[cut{r.Observer, r.Cut[i]}] = 0
			reporters[r.Cut[i]]++
		}
	}
	for c := range cuts {
		if lasted, known := a.cuts[c]; known && reporters[c.master] < len(v.Live()) {
			cuts[c] = lasted + step
		}
	}
	a.cuts = cuts
}

// lasting reports whether a cut has lasted for its member's lease.
func (a *agenda) lasting(v *membership.View, c cut) bool {
	lasted, known := a.cuts[c]
	return known && v.Members[c.uid].Live() && lasted >= v.Members[c.uid].Lease
}

func (a *agenda) relieving(v *membership.View) bool {
	for c := range a.cuts {
		if a.lasting(v, c) {
			return true
		}
	}
	return false
}

// cannotCommit reports whether waiting for a member to hand a shard off is futile.
func (a *agenda) cannotCommit(v *membership.View, uid, prefix string, shard int) bool {
	return len(a.cuts) > 0 && a.lasting(v, cut{uid, a.settings.Lane(prefix, shard)})
}

// planAroundCuts plans each master's shards apart, with those who are cut from it
// relieved. It does not balance, which would give them the shards back.
func (a *agenda) planAroundCuts(v *membership.View, whole placement.Space) (moves []placement.Move) {
	byMaster := map[string][]int{}
	for i := range whole.Shards {
		master := a.settings.Lane(whole.Name, i)
		byMaster[master] = append(byMaster[master], i)
	}
	for master, numbers := range byMaster {
		part := whole
		part.Hosts, part.Shards = slices.Clone(whole.Hosts), nil
		for _, n := range numbers {
			part.Shards = append(part.Shards, whole.Shards[n])
		}
		for i, h := range part.Hosts {
			if h.Stance != placement.Leaving && a.lasting(v, cut{h.UID, master}) {
				part.Hosts[i].Stance = placement.Relieved
			}
		}
		for _, move := range placement.Plan(part, placement.Limits{}) {
			moves = append(moves, placement.Move{Shard: numbers[move.Shard], To: move.To})
		}
	}
	return moves
}
