package placement

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var seeds = flag.Uint64("seeds", 100, "how many seeds each property of load gets")

// eachSeed is for properties of a search that is not exhaustive, or of noise. Fixed seeds keep them from failing by chance.
func eachSeed(t *testing.T, property func(t *testing.T, seed uint64)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { property(t, seed) })
	}
}

// anyLoad draws a cluster with a background load, and some hot shards that are mostly on one host.
func anyLoad(t *testing.T, seed uint64) *loaded {
	r := rand.New(rand.NewPCG(seed, 1))
	shards := []int{12 + r.IntN(53), 1 + r.IntN(64), 1 + r.IntN(8)}[:1+r.IntN(3)]
	l := newLoaded(t, seed, 2+r.IntN(5), shards...)
	background, hot := float64(r.IntN(4)*r.IntN(10)), math.Pow(1000, r.Float64())
	for n, c := range l.spaces {
		for i, s := range c.Shards {
			l.loads[n][i] = background * l.random.Float64()
			if l.random.IntN(20) == 0 || s.Owner == "w0" && l.random.IntN(2) == 0 {
				l.loads[n][i] += hot * l.random.Float64()
			}
		}
	}
	l.put("w0", 200, 200)
	return l
}

func TestSteadyLoadComesToRestAndNoWorse(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		l := anyLoad(t, seed)
		peak, mean := l.peakAndMean()
		l.settle()
		l.wantWithin(max(peak/mean, room+0.01))
		// The lightest host is below the mean, so it has room for any shard of up to 0.3 of it.
		if heaviest := slices.Max(slices.Concat(l.loads...)); heaviest <= 0.3*mean {
			l.wantWithin(bound)
		}

		l.meter = NewMeter(floor)
		if moved := l.run(restFor); moved > 0 {
			t.Fatalf("a new manager made %d moves", moved)
		}

		for _, loads := range l.loads {
			clear(loads)
		}
		shed := l.shed
		l.run(lull + 5)
		l.wantEvenCounts()
		if l.shed != shed || l.meter.Knows("space0") {
			t.Fatalf("with no load there were %d moves for it, or it is still remembered", l.shed-shed)
		}
	})
}

// bestPeak tries every placement on three hosts.
func bestPeak(loads []float64, sums [3]float64) float64 {
	if len(loads) == 0 {
		return slices.Max(sums[:])
	}
	best := math.Inf(1)
	for host := range sums {
		next := sums
		next[host] += loads[0]
		best = min(best, bestPeak(loads[1:], next))
	}
	return best
}

func TestThreeHostsEndWithinTheBoundIfAnyPlacementIs(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		l := newLoaded(t, seed, 3, 30)
		heavy := make([]float64, 3+l.random.IntN(6))
		for i, shard := range l.random.Perm(30)[:len(heavy)] {
			heavy[i] = 100 + 900*l.random.Float64()
			l.loads[0][shard] = heavy[i]
		}
		l.settle()
		if _, mean := l.peakAndMean(); bestPeak(heavy, [3]float64{}) <= bound*mean {
			l.wantWithin(bound)
		}
	})
}

func TestNoiseMovesNextToNothing(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		l := anyLoad(t, seed)
		l.noise = 0.2
		l.run(60)
		clear(l.trips)
		l.run(100)
		for shard, trips := range l.trips {
			if trips > 2 {
				t.Fatalf("shard %v moved %d times: %v", shard, trips, l.byHost())
			}
		}
	})
}

func TestWithoutLoadThePlanIsTheOneByCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, limits, m := anyCluster(t), anyLimits(t), NewMeter(floor)
		spaces := []Space{c.Space}
		for range 2 * patience {
			m.Observe(spaces, nil)
			if sheds := m.Shed(spaces, limits.Balances); sheds != nil {
				t.Fatalf("moved %v", sheds)
			}
		}
		if got, want := m.Scale(spaces).Plan(c.Space, limits), Plan(c.Space, limits); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestLoadDelaysNoPlacingAndBreaksNoRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, seed := anyCluster(t), rapid.Uint64().Draw(t, "seed")
		play := func(c *cluster) []Shard {
			l := newLoaded(t, seed, 1, len(c.Shards))
			l.spaces[0] = c
			for i := range c.Shards {
				l.loads[0][i] = 1000 * math.Pow(l.random.Float64(), 8)
			}
			l.meter.Observe(l.view(), l.reports())
			moves, byCounts := l.meter.Scale(l.view()).Plan(c.Space, Limits{}), Plan(c.Space, Limits{})
			if !slices.EqualFunc(moves, byCounts, func(a, b Move) bool { return a == b || a.Shard == b.Shard && c.mayGet(a.To) }) {
				t.Fatalf("placed %v, and by counts %v", moves, byCounts)
			}
			l.run(4 * patience)
			return c.Shards
		}
		twin := &cluster{t: t, Space: c.Space}
		twin.Shards, twin.Hosts = slices.Clone(c.Shards), slices.Clone(c.Hosts)
		slices.Reverse(twin.Hosts)
		if a, b := play(c), play(twin); !reflect.DeepEqual(a, b) {
			t.Fatalf("the same inputs gave %v and %v", a, b)
		}
	})
}

func TestSkewedLoads(t *testing.T) {
	for name, c := range map[string]struct {
		skew   func(*loaded)
		within float64
		// most bounds the moves for load.
		most int
	}{
		"all on one host's shards":         {func(l *loaded) { l.put("w0", slices.Repeat([]float64{10}, 85)...) }, goal, 56},
		"six hot shards":                   {func(l *loaded) { l.put("w0", slices.Repeat([]float64{100}, 6)...) }, 1, 4},
		"one hot shard among warm ones":    {func(l *loaded) { l.spread(3); l.put("w0", 330) }, goal, 64},
		"two that fit nowhere as they are": {func(l *loaded) { l.spread(3); l.put("w0", 350, 350) }, bound, 100},
		"two that are each above the mean": {func(l *loaded) { l.put("w0", 400, 400); l.put("w1", 100); l.put("w2", 100) }, 1.2, 3},
		"a busy singleton":                 {func(l *loaded) { l.spread(3); l.fixed["w0"] = 330 }, goal, 64},
		"one shard alone":                  {func(l *loaded) { l.put("w0", 1000) }, 3, 0},
		"a light load":                     {func(l *loaded) { l.put("w0", 10, 10, 10, 10) }, 3, 0},
		"a little busier":                  {func(l *loaded) { l.spread(10); l.put("w0", 100, 100) }, trigger, 0},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoaded(t, 1, 3, 256)
			c.skew(l)
			if moved := l.run(patience - 1); moved > 0 {
				t.Fatalf("%d moves came before the load had lasted", moved)
			}
			l.run(20)
			l.wantWithin(c.within)
			if moved := l.run(3 * restFor); moved > 0 || l.shed > c.most {
				t.Errorf("%d moves for load, want at most %d; %d moves came late", l.shed, c.most, moved)
			}
		})
	}
}

func TestAShardAboveTheMeanStaysAndItsNeighboursGo(t *testing.T) {
	l := newLoaded(t, 1, 3, 64)
	l.noise = 0.3
	l.spread(10)
	l.put("w0", 1000)
	hot := slices.Index(l.loads[0], 1010)
	l.run(20)
	if moved := l.run(200); moved > 0 || l.trips[[2]int{0, hot}] > 0 || l.byHost()["w0"] > 1030 {
		t.Errorf("%d late moves, %d of the hot shard, and the loads are %v", moved, l.trips[[2]int{0, hot}], l.byHost())
	}
}

func TestEqualShardsThatCannotBeEvenedStayUnderNoise(t *testing.T) {
	for _, shards := range []int{4, 5, 7, 10} {
		l := newLoaded(t, 1, 3, shards)
		l.noise = 0.15
		l.spread(100)
		if moved := l.run(500); moved > 1 {
			t.Errorf("%d moves among %d equal shards", moved, shards)
		}
	}
}

func TestLoadThatFlapsBetweenHosts(t *testing.T) {
	for _, phase := range []int{1, 2, 4, 10, 40} {
		l := newLoaded(t, 1, 3, 64)
		var sets [2][]float64
		for i, uid := range []string{"w0", "w1"} {
			l.put(uid, slices.Repeat([]float64{100}, 9)...)
			sets[i], l.loads[0] = l.loads[0], make([]float64, 64)
		}
		flap := func() (moved int) {
			for i := range 8 {
				l.loads[0] = sets[i%2]
				moved += l.run(phase)
			}
			return moved
		}
		if first, then := flap(), flap(); then > 0 || phase < patience && first > 0 {
			t.Errorf("with phases of %d periods there were %d moves, and then %d more", phase, first, then)
		}
	}
}

func TestLoadThatPausesIsNotForgotten(t *testing.T) {
	l := newLoaded(t, 1, 3, 64)
	l.spread(10)
	l.put("w0", 250)
	l.settle()
	on := l.loads[0]
	for range 10 {
		l.loads[0] = make([]float64, 64)
		moved := l.run(lull)
		l.loads[0] = on
		if moved += l.run(2 * patience); moved > 0 || l.shed == 0 {
			t.Fatalf("%d moves after the first %d", moved, l.shed)
		}
	}
}

func TestLoadIsSummedOverSpacesAndKeepsToTheirHosts(t *testing.T) {
	l := newLoaded(t, 1, 3, 60, 10)
	l.spread(10)
	l.spaces[1].kill("w1")
	l.spaces[1].kill("w2")
	l.spaces[1].settle(Limits{})
	l.loads[1] = slices.Repeat([]float64{30}, 10)
	l.settle()
	l.wantWithin(goal)
}

func TestNothingMovesForLoadOnAStaleReportOrInARoll(t *testing.T) {
	for name, hinder := range map[string]func(*loaded, bool){
		"stale": func(l *loaded, on bool) { l.stale["w1"] = on },
		"roll": func(l *loaded, on bool) {
			l.spaces[0].host("w1").Version = v1
			if on {
				l.spaces[0].host("w1").Version = v2
			}
		},
	} {
		l := newLoaded(t, 1, 3, 64)
		l.put("w0", slices.Repeat([]float64{100}, 9)...)
		hinder(l, true)
		if moved := l.run(20); moved > 0 {
			t.Errorf("%s: %d moves", name, moved)
		}
		hinder(l, false)
		l.run(patience)
		l.wantWithin(goal)
	}
}

func TestAJoinUnderLoadTakesNoMoreRounds(t *testing.T) {
	l := newLoaded(t, 1, 3, 256, 256)
	for _, loads := range l.loads {
		for i := range loads {
			loads[i] = 5 + 10*l.random.Float64()
		}
	}
	l.run(patience)
	for _, c := range l.spaces {
		c.join("w3", v1)
	}
	for range 3 { // 64 shards, at 25 a round
		l.round()
	}
	l.wantEvenCounts()
	l.wantWithin(room)
}

func TestTheShardsOfTheDeadAvoidTheBusiest(t *testing.T) {
	l := newLoaded(t, 1, 4, 64)
	l.spread(10)
	l.put("w0", 330)
	l.settle()
	l.spaces[0].kill("w3")
	l.round()
	l.wantWithin(trigger)
}

func TestReportsThatNameFewOfManyShards(t *testing.T) {
	l := newLoaded(t, 1, 3, 1024)
	l.listed = 16
	l.spread(0.2)
	l.put("w0", slices.Repeat([]float64{3}, 100)...)
	l.settle()
	l.wantWithin(trigger)
	if most := slices.Max(slices.Collect(maps.Values(l.trips))); most > 2 {
		t.Errorf("a shard moved %d times", most)
	}
}
