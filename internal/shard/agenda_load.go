package shard

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// MovedForLoad is the change that the manager logs when it moves shards for load.
const MovedForLoad = "moved shards for load"

// A report that has had no successor is stale after staleAfter periods. After forgetAfter
// its member counts as idle, since the report that said so may have been missed.
const staleAfter, forgetAfter = 2, 60

// loads is what the agenda knows of the members' load.
type loads struct {
	// meter is nil while balancing by load is off.
	meter *placement.Meter
	// periodBegan is zero until the first reports have been heard.
	periodBegan time.Time
	latest      map[string]heard // by UID
}

// heard is a member's latest report, and for how many periods it has been that.
type heard struct {
	*storage.Load
	age int
}

// byLoad reports whether every live member tells its load. One that does not would pass for idle.
func (a *agenda) byLoad(v *membership.View) bool {
	for _, m := range v.Members {
		if m.Live() && !m.ReportsLoad {
			return false
		}
	}
	return a.settings.Load.Every > 0
}

// awaitsLoads reports whether evening the counts now could undo what an earlier manager did for load.
func (a *agenda) awaitsLoads(v *membership.View) bool { return a.periodBegan.IsZero() && a.byLoad(v) }

// hearLoads reports whether a period has ended, and then gives its reports to the meter.
func (a *agenda) hearLoads(now time.Time, v *membership.View, reports []storage.Report) (ended bool) {
	if !a.byLoad(v) {
		if a.meter != nil {
			clear(a.known)
		}
		a.loads = loads{}
		return false
	}
	if a.meter == nil {
		a.meter, a.latest = placement.NewMeter(float64(a.settings.Load.Floor)), map[string]heard{}
	} else if now.Sub(a.periodBegan) < a.settings.Load.Every {
		return false
	}
	a.keepLatest(v, reports)
	a.periodBegan = now

	rates, named := map[string]placement.Report{}, map[string]bool{}
	for uid, h := range a.latest {
		rates[uid] = h.rates()
		for prefix := range h.Spaces {
			named[prefix] = true
		}
	}
	spaces := a.loadedSpaces(v, named)
	a.meter.Observe(spaces, rates)
	for _, s := range spaces {
		a.findings(v.Spaces[s.Name]).balanced = false // a taker may have room now
	}
	return true
}

func (a *agenda) keepLatest(v *membership.View, reports []storage.Report) {
	for uid, h := range a.latest {
		a.latest[uid] = heard{h.Load, h.age + 1}
	}
	for _, r := range reports {
		uid := strings.TrimSuffix(r.Observer, loadObserver)
		if before, known := a.latest[uid]; r.Load != nil && (!known || r.Load.Seq != before.Seq) {
			a.latest[uid] = heard{Load: r.Load}
		}
	}
	maps.DeleteFunc(a.latest, func(uid string, h heard) bool {
		// A new manager learns from the dead what their shards will bring to their heirs.
		gone := !v.Members[uid].Live() && !a.periodBegan.IsZero()
		return gone || h.Millis == 0 || h.age >= forgetAfter
	})
}

func (h heard) rates() placement.Report {
	r := placement.Report{Spaces: map[string]placement.SpaceLoad{}, Fixed: perSecond(h.Fixed, h.Load), Stale: h.age >= staleAfter}
	for prefix, space := range h.Spaces {
		shards := make(map[int]float64, len(space.Shards))
		for shard, calls := range space.Shards {
			shards[shard] = perSecond(calls, h.Load)
		}
		r.Spaces[prefix] = placement.SpaceLoad{Shards: shards, Rest: perSecond(space.Rest, h.Load)}
	}
	return r
}

// markHung marks the shards that their present owners have reported as hung.
func (a *agenda) markHung(prefix string, shards []placement.Shard) {
	for uid, h := range a.latest {
		for _, i := range h.Spaces[prefix].Hung {
			if i >= 0 && i < len(shards) && shards[i].Owner == uid {
				shards[i].Hung = true
			}
		}
	}
}

// loadedSpaces lists the spaces that the meter knows, and those that are named.
func (a *agenda) loadedSpaces(v *membership.View, named map[string]bool) (spaces []placement.Space) {
	a.listHosts(v)
	for prefix, space := range v.Spaces {
		if space.Shape == record.Sharded && (named[prefix] || a.meter.Knows(prefix)) {
			spaces = append(spaces, a.whole(space, nil))
		}
	}
	slices.SortFunc(spaces, func(a, b placement.Space) int { return strings.Compare(a.Name, b.Name) })
	return spaces
}

// planner returns what plans the spaces in one round. It weighs the members only
// if the counts call for a move in a space that has load.
func (a *agenda) planner(v *membership.View) func(placement.Space, placement.Limits) []placement.Move {
	var scale *placement.Scale
	return func(s placement.Space, l placement.Limits) []placement.Move {
		moves := placement.Plan(s, l)
		if len(moves) == 0 || a.meter == nil || !a.meter.Knows(s.Name) {
			return moves
		}
		if scale == nil {
			scale = a.meter.Scale(a.loadedSpaces(v, nil))
		}
		return scale.Plan(s, l)
	}
}

// shed makes the moves for load of the period that has just ended. They fit in one change.
func (a *agenda) shed(v *membership.View) []*decision {
	if len(a.cuts) > 0 {
		return nil
	}
	sheds := a.meter.Shed(a.loadedSpaces(v, nil), func(s placement.Space) bool { return a.limits(s.Name, true).Balances(s) })
	bySpace := map[string][]placement.Move{}
	for _, s := range sheds {
		bySpace[s.Space] = append(bySpace[s.Space], s.Move)
	}
	var out assignments
	prefixes := slices.Sorted(maps.Keys(bySpace))
	for _, prefix := range prefixes {
		a.assign(v, &findings{space: v.Spaces[prefix]}, bySpace[prefix], &out)
	}
	for _, d := range out {
		d.what, d.subject, d.level, d.forLoad = MovedForLoad, strings.Join(prefixes, " "), slog.LevelInfo, len(sheds)
	}
	return out
}
