package placement

import (
	"maps"
	"math"
	"slices"
)

// These are in periods, of which each call of Observe ends one.
const (
	// patience is for how long a host must be too busy before it gives up a shard.
	patience = 3
	// blindFor is for how long a shard that has moved keeps its last load. The new
	// owner's reports cover until then some time in which it did not have the shard.
	blindFor = 2
	// restFor is for how long a shard that has moved for load stays where it is.
	restFor = 24
	// lull is how long load may pause before the counts are evened without regard to it.
	lull = 6
)

// faint is the load below which a shard counts as having none.
const faint = 1e-3

// Report is a host's load over its last period. Any unit will do, if the floor has the same.
type Report struct {
	Spaces map[string]SpaceLoad
	// Fixed is the load that no move can take from it.
	Fixed float64
	// Stale says that a later report is overdue.
	Stale bool
}

// SpaceLoad is a host's load in one space.
type SpaceLoad struct {
	// Shards has the busiest. Rest is the sum of its other shards, which are taken to be equal.
	Shards map[int]float64
	Rest   float64
}

// Meter is what the manager remembers of the load. A new one needs only the present reports
// to protect what an earlier one has done. The same inputs always give the same moves.
type Meter struct {
	// floor is the load below which no host is too busy.
	floor  float64
	spaces map[string][]gauge
	fixed  map[string]reading // by UID

	begun bool
	// takers are those of the last period, sorted. stale says that one of them had no fresh report.
	takers []string
	stale  bool
	// busy says for how many periods on end each host has been too busy, and
	// giving which of them have begun to give up shards and are not done.
	busy   map[string]int
	giving map[string]bool
	// gave has the takers that have given up a shard since the takers last changed.
	gave map[string]bool
	// quiet counts the periods on end with next to no load.
	quiet int
	// noise is how far the hosts' loads usually are from what was expected of them, as a share of the mean.
	noise float64
}

// reading is a load in the last period, and its moving average.
type reading struct{ last, load float64 }

// gauge is what is known of one shard.
type gauge struct {
	reading
	owner string
	// blind and rest are the periods that are left of blindFor and restFor.
	blind, rest int32
}

// NewMeter returns a Meter that knows of no load.
func NewMeter(floor float64) *Meter {
	return &Meter{floor: floor, spaces: map[string][]gauge{}, fixed: map[string]reading{}, gave: map[string]bool{}}
}

// Knows reports whether a space has had load of late. All such spaces must be given to each method, in one order.
func (m *Meter) Knows(space string) bool { return m.spaces[space] != nil }

// Observe ends a period. The spaces include those that the reports name. A host with no report is idle.
func (m *Meter) Observe(spaces []Space, reports map[string]Report) {
	before := m.spaces
	m.spaces = make(map[string][]gauge, len(spaces))
	for _, s := range spaces {
		m.spaces[s.Name] = m.read(s, before[s.Name], reports)
	}
	fixed := map[string]reading{}
	for uid, r := range reports {
		fixed[uid] = reading{r.Fixed, m.fixed[uid].load}
	}
	m.fixed = fixed

	last := m.weigh(spaces, func(r reading) float64 { return r.last })
	m.quiet++
	if last.total >= m.light() {
		m.quiet = 0
	}
	if m.begun && m.quiet == 0 {
		m.hearNoise(last, m.Scale(spaces))
	}
	m.average()
	m.judge(last, reports)
	m.begun = true
}

// light is a load that is no reason to withhold a shard from a host. It is well below
// the floor, so that a load near the floor does not move shards to and fro.
func (m *Meter) light() float64 { return m.floor / 2 }

// read sets the last load of each shard of a space.
func (m *Meter) read(s Space, gauges []gauge, reports map[string]Report) []gauge {
	if len(gauges) != len(s.Shards) {
		gauges = make([]gauge, len(s.Shards))
		for i, shard := range s.Shards {
			gauges[i].owner = shard.Owner
		}
	}
	unlisted := map[string]float64{}
	for i, shard := range s.Shards {
		if _, listed := reports[shard.Owner].Spaces[s.Name].Shards[i]; !listed {
			unlisted[shard.Owner]++
		}
	}
	for i, shard := range s.Shards {
		g, r := &gauges[i], reports[shard.Owner]
		g.blind, g.rest = max(g.blind-1, 0), max(g.rest-1, 0)
		if shard.Owner != g.owner || shard.Moving {
			g.owner, g.blind = shard.Owner, blindFor
		}
		load, listed := r.Spaces[s.Name].Shards[i]
		if !listed {
			load = r.Spaces[s.Name].Rest / unlisted[shard.Owner]
		}
		g.last = load
		if g.load > 0 && (g.blind > 0 || r.Stale) {
			g.last = g.load
		}
	}
	if !m.begun {
		// A shard may have just moved, or its owner died. Then it is in another's report.
		for _, r := range reports {
			for i, load := range r.Spaces[s.Name].Shards {
				if i >= 0 && i < len(gauges) && s.Shards[i].Owner != "" && load > gauges[i].last {
					gauges[i].last, gauges[i].blind = load, blindFor
				}
			}
		}
	}
	return gauges
}

func (m *Meter) hearNoise(last, expected *Scale) {
	if expected.mean == 0 {
		return
	}
	surprise := 0.0
	for _, uid := range last.takers {
		surprise = max(surprise, math.Abs(last.load[uid]/max(last.mean, faint)-expected.load[uid]/expected.mean))
	}
	// A load that shifts is no noise, so one period counts for only so much.
	m.noise += (min(surprise, 0.1+2*m.noise) - m.noise) / 8
}

// average takes the last loads into the averages, and forgets the spaces that have none.
func (m *Meter) average() {
	keep := 0.5
	switch {
	case !m.begun:
		keep = 0
	case m.quiet > lull:
		// A trace is left, so that the shards which were busy are the last to be moved for the counts.
		keep = 1.0 / 1024
	case m.quiet > 0:
		keep = 1
	}
	blend := func(r reading) reading {
		r.load = keep*r.load + (1-keep)*r.last
		if r.load < faint {
			r.load = 0
		}
		return r
	}
	for uid, r := range m.fixed {
		m.fixed[uid] = blend(r)
	}
	for _, gauges := range m.spaces {
		for i := range gauges {
			gauges[i].reading = blend(gauges[i].reading)
		}
	}
	maps.DeleteFunc(m.spaces, func(_ string, gauges []gauge) bool {
		return !slices.ContainsFunc(gauges, func(g gauge) bool { return g.load > 0 })
	})
}

// judge counts the periods for which each host has been too busy.
func (m *Meter) judge(last *Scale, reports map[string]Report) {
	if !slices.Equal(last.takers, m.takers) {
		// The counts are evened first, and may need any shard.
		m.takers, m.busy, m.giving = last.takers, nil, nil
		clear(m.gave)
		for _, gauges := range m.spaces {
			for i := range gauges {
				gauges[i].rest = 0
			}
		}
	}
	busy := map[string]int{}
	for _, uid := range m.takers {
		if last.load[uid] > m.threshold(uid, last.mean) {
			busy[uid] = m.busy[uid] + 1
		}
	}
	m.busy = busy
	maps.DeleteFunc(m.giving, func(uid string, _ bool) bool { return busy[uid] == 0 })
	m.stale = slices.ContainsFunc(m.takers, func(uid string) bool { return reports[uid].Stale })
}

// threshold is the load above which a host is too busy.
func (m *Meter) threshold(uid string, mean float64) float64 {
	if m.giving[uid] {
		return max(goal*mean, m.light())
	}
	return max(trigger*mean, m.floor)
}
