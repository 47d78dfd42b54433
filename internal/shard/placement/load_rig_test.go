package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	floor = 50
	// roundsPerPeriod is that of the default settings.
	roundsPerPeriod = 5
)

// loaded plays the manager and the workers round several spaces that have load.
type loaded struct {
	t      failer
	meter  *Meter
	spaces []*cluster
	// loads are the true ones, by space and shard, and fixed by UID.
	loads [][]float64
	fixed map[string]float64
	// noise is the most by which a shard's load differs in one period, as a share of it.
	noise  float64
	random *rand.Rand
	// listed is how many shards of a space a report names.
	listed int
	stale  map[string]bool
	// shed and evened count the moves for load and for counts, and trips those of each shard.
	shed, evened int
	trips        map[[2]int]int
}

// newLoaded has a space for each count of shards, on the same hosts and with no load.
func newLoaded(t failer, seed uint64, hosts int, shards ...int) *loaded {
	l := &loaded{
		t: t, meter: NewMeter(floor), random: rand.New(rand.NewPCG(seed, 0)), listed: 256,
		fixed: map[string]float64{}, stale: map[string]bool{}, trips: map[[2]int]int{},
	}
	for i, n := range shards {
		c := newCluster(t, hosts, n)
		c.Name = fmt.Sprint("space", i)
		l.spaces, l.loads = append(l.spaces, c), append(l.loads, make([]float64, n))
	}
	return l
}

// put adds to the loads of a host's shards in the first space, in their order.
func (l *loaded) put(uid string, loads ...float64) {
	for i, s := range l.spaces[0].Shards {
		if s.Owner == uid && len(loads) > 0 {
			l.loads[0][i] += loads[0]
			loads = loads[1:]
		}
	}
}

func (l *loaded) spread(load float64) {
	for i := range l.loads[0] {
		l.loads[0][i] += load
	}
}

func (l *loaded) view() (spaces []Space) {
	for _, c := range l.spaces {
		spaces = append(spaces, c.Space)
	}
	return spaces
}

func (l *loaded) reports() map[string]Report {
	reports := map[string]Report{}
	for n, c := range l.spaces {
		order := make([]int, len(c.Shards))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(i, j int) int { return int(1e6 * (l.loads[n][j] - l.loads[n][i])) })
		for _, i := range order {
			uid := c.Shards[i].Owner
			if _, known := reports[uid]; !known {
				reports[uid] = Report{Spaces: map[string]SpaceLoad{}, Fixed: l.fixed[uid], Stale: l.stale[uid]}
			}
			load, in := l.loads[n][i]*(1+l.noise*(2*l.random.Float64()-1)), reports[uid].Spaces[c.Name]
			if in.Shards == nil {
				in.Shards = map[int]float64{}
			}
			if len(in.Shards) < l.listed {
				in.Shards[i] = load
			} else {
				in.Rest += load
			}
			reports[uid].Spaces[c.Name] = in
		}
	}
	return reports
}

// period checks what must hold of any moves for load, and returns the number of all moves.
func (l *loaded) period() (moved int) {
	l.t.Helper()
	l.meter.Observe(l.view(), l.reports())
	sheds := l.meter.Shed(l.view(), balancing.Balances)
	if len(sheds) > MaxShed {
		l.t.Fatalf("%d moves for load in one period", len(sheds))
	}
	seen := map[[2]int]bool{}
	for _, s := range sheds {
		n := slices.IndexFunc(l.spaces, func(c *cluster) bool { return c.Name == s.Space })
		c, key := l.spaces[n], [2]int{n, s.Shard}
		from := c.Shards[s.Shard]
		if !c.mayGet(s.To) || !c.mayGet(from.Owner) || from.Owner == s.To || from.Moving || from.Hung || seen[key] || VersionsDiffer(c.Space) {
			l.t.Fatalf("%+v from %+v is not allowed among %+v", s, from, c.Hosts)
		}
		c.Shards[s.Shard], seen[key] = Shard{Owner: s.To}, true
		l.trips[key]++
	}
	l.shed += len(sheds)
	moved = len(sheds)
	for range roundsPerPeriod {
		moved += l.round()
	}
	return moved
}

func (l *loaded) round() (moved int) {
	l.t.Helper()
	scale := l.meter.Scale(l.view())
	for n, c := range l.spaces {
		for _, m := range c.apply(scale.Plan(c.Space, balancing)) {
			l.trips[[2]int{n, m.Shard}]++
			moved++
		}
		c.handOff()
	}
	l.evened += moved
	return moved
}

func (l *loaded) run(periods int) (moved int) {
	l.t.Helper()
	for range periods {
		moved += l.period()
	}
	return moved
}

// settle runs until nothing has moved for longer than any shard rests.
func (l *loaded) settle() {
	l.t.Helper()
	for range 20 {
		if l.run(restFor+2*patience) == 0 {
			return
		}
	}
	l.t.Fatalf("the shards never came to rest: %v", l.byHost())
}

func (l *loaded) byHost() map[string]float64 {
	sums := map[string]float64{}
	for n, c := range l.spaces {
		for _, h := range c.Hosts {
			sums[h.UID] += 0
		}
		for i, s := range c.Shards {
			sums[s.Owner] += l.loads[n][i]
		}
	}
	for uid, load := range l.fixed {
		sums[uid] += load
	}
	return sums
}

func (l *loaded) peakAndMean() (peak, mean float64) {
	sums := l.byHost()
	for _, load := range sums {
		peak, mean = max(peak, load), mean+load/float64(len(sums))
	}
	return peak, mean
}

func (l *loaded) wantWithin(ratio float64) {
	l.t.Helper()
	if peak, mean := l.peakAndMean(); peak > ratio*mean*(1+1e-9) {
		l.t.Fatalf("the busiest has %.3f of the mean, want at most %.3f: %v", peak/mean, ratio, l.byHost())
	}
}

func (l *loaded) wantEvenCounts() {
	l.t.Helper()
	for _, c := range l.spaces {
		if c.spread(c.takers()) > 1 {
			l.t.Fatalf("the counts of %s are %v", c.Name, c.loads())
		}
	}
}
