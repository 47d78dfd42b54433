package placement

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/Masterminds/semver/v3"
)

func TestOneShard(t *testing.T) {
	a := func(s Stance) Host { return Host{UID: "a", Stance: s} }
	b := func(s Stance) Host { return Host{UID: "b", Stance: s} }
	c := Host{UID: "c"}
	owned := Shard{Owner: "a"}
	moving := Shard{Owner: "a", Moving: true, Next: "b"}
	releasing := Shard{Owner: "a", Moving: true}
	to := func(uid string) []Move { return []Move{{To: uid}} }

	for _, tc := range []struct {
		name  string
		hosts []Host
		shard Shard
		want  []Move
	}{
		{"no owner, no host", nil, Shard{}, nil},
		{"no owner", []Host{c}, Shard{}, to("c")},
		{"dead owner", []Host{c}, owned, to("c")},
		{"dead owner, no taker", []Host{b(Holding)}, owned, to("")},
		{"holding owner", []Host{a(Holding), c}, owned, nil},
		{"leaving owner", []Host{a(Leaving), c}, owned, to("c")},
		{"leaving owner, no taker", []Host{a(Leaving)}, owned, to("")},
		{"relieved owner", []Host{a(Relieved), c}, owned, to("c")},
		{"relieved owner, no taker", []Host{a(Relieved), b(Holding)}, owned, nil},
		{"hand-off under way", []Host{a(Leaving), b(Accepting), c}, moving, nil},
		{"owner dies in hand-off", []Host{b(Accepting), c}, moving, to("b")},
		{"both die in hand-off", []Host{c}, moving, to("c")},
		{"target dies, owner stays", []Host{a(Accepting), c}, moving, to("a")},
		{"target dies, owner leaves", []Host{a(Leaving), c}, moving, to("c")},
		{"target unreachable, owner leaves", []Host{a(Leaving), b(Holding)}, moving, to("")},
		{"target leaves, owner relieved", []Host{a(Relieved), b(Leaving)}, moving, to("a")},
		{"release under way", []Host{a(Leaving)}, releasing, nil},
		{"taker joins in a release", []Host{a(Leaving), c}, releasing, to("c")},
		{"owner resumes in a release", []Host{a(Accepting)}, releasing, to("a")},
		{"owner dies in a release", nil, releasing, to("")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := Plan(Space{Hosts: tc.hosts, Shards: []Shard{tc.shard}}, balancing)
			if !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}

func wantLoads(t *testing.T, c *cluster, want map[string]int) {
	t.Helper()
	if got := c.loads(); !maps.Equal(got, want) {
		t.Fatalf("loads are %v, want %v", got, want)
	}
}

func TestBalancingKeepsToItsRate(t *testing.T) {
	c := newCluster(t, 1, 100)
	c.join("new", v1)
	limits := Limits{Balance: true, Rate: 0.29}
	wantMoves := func(l Limits, want int, when string) {
		t.Helper()
		if got := len(c.round(l)); got != want {
			t.Fatalf("%s: %d moves, want %d", when, got, want)
		}
	}
	wantMoves(Limits{Rate: 0.29}, 0, "outside a balancing round")
	wantMoves(limits, 29, "first round")
	wantMoves(limits, 0, "while those are moving")
	c.handOff()
	wantMoves(Limits{Balance: true, Rate: 0.001}, 1, "at a tiny rate")
	wantMoves(limits, 20, "last round")
	c.handOff()
	wantMoves(limits, 0, "when even")
}

func TestCanaryIsPreferredButNotFlooded(t *testing.T) {
	c := newCluster(t, 7, 70)
	c.join("canary", v2)
	c.settle(balancing)
	if c.moved != 0 {
		t.Fatalf("balancing made %d moves while versions differ", c.moved)
	}
	c.kill("w0")
	c.settle(balancing)
	if got := c.loads()["canary"]; got != 10 {
		t.Fatalf("the canary has %d shards, want all 10 of the dead worker's", got)
	}
	c.kill("w1")
	c.kill("w2")
	c.kill("w3")
	c.settle(balancing)
	if got := c.loads()["canary"]; got != 35 {
		t.Fatalf("the canary has %d shards, want 35, twice a quarter", got)
	}
	c.settle(Limits{Balance: true, Rate: 0.1, Mixed: true})
	if c.spread(c.Hosts) > 1 {
		t.Fatalf("uneven after the wait: %v", c.loads())
	}
}

func TestNewStateVersionWaitsForEveryReader(t *testing.T) {
	c := newCluster(t, 2, 8)
	c.join("new", v2).StateVersion = 1
	c.kill("w0")
	c.settle(Limits{Balance: true, Rate: 1, Mixed: true})
	wantLoads(t, c, map[string]int{"w1": 8})

	c.host("w1").Stance = Leaving
	c.settle(balancing)
	wantLoads(t, c, map[string]int{"new": 8})
}

func TestOldStateVersionIsTheLastResort(t *testing.T) {
	c := newCluster(t, 0, 8)
	c.StateVersion = 1
	c.join("old", v1)
	c.join("new", v2).StateVersion = 1
	c.host("new").Stance = Holding
	c.settle(balancing)
	wantLoads(t, c, map[string]int{"": 8})

	c.kill("new")
	c.settle(balancing)
	wantLoads(t, c, map[string]int{"old": 8})

	c.join("newer", v2).StateVersion = 1
	c.round(Limits{})
	wantLoads(t, c, map[string]int{"newer": 8})
}

func TestSingleShardsSpreadOverTheHosts(t *testing.T) {
	hosts := newCluster(t, 4, 0).Hosts
	counts := map[string]int{}
	for i := range 400 {
		moves := Plan(Space{Name: fmt.Sprint("type", i), Hosts: hosts, Shards: make([]Shard, 1)}, Limits{})
		counts[moves[0].To]++
	}
	for _, h := range hosts {
		if n := counts[h.UID]; n < 70 || n > 130 {
			t.Errorf("400 spaces fell as %v", counts)
		}
	}
}

func TestVersionsDiffer(t *testing.T) {
	for _, tc := range []struct {
		name  string
		hosts []Host
		want  bool
	}{
		{"no host", nil, false},
		{"build metadata", []Host{{Version: v1}, {Version: semver.MustParse("1.0.0+abc")}}, false},
		{"no version", []Host{{}, {Version: semver.MustParse("0.0.0")}}, false},
		{"holding", []Host{{Version: v1}, {Version: v2, Stance: Holding}}, true},
		{"on the way out", []Host{{Version: v1, Stance: Leaving}, {Version: v2}, {Version: v3, Stance: Relieved}}, false},
	} {
		if got := VersionsDiffer(Space{Hosts: tc.hosts}); got != tc.want {
			t.Errorf("%s: got %v", tc.name, got)
		}
	}
}

// BenchmarkRound plans 50 spaces of 2,048 shards on 200 workers.
func BenchmarkRound(b *testing.B) {
	uid := func(i int) string { return fmt.Sprintf("%08x-0000-4000-8000-000000000000", uint32(i)*2654435761) }
	for _, bc := range []struct {
		name   string
		owners int // the shards start evenly on this many workers; those past 200 are dead
	}{
		{"even", 200}, {"from_scratch", 0}, {"half_died", 400}, {"doubled", 100},
	} {
		spaces := make([]Space, 50)
		for i := range spaces {
			s := Space{Name: fmt.Sprint("type", i), Shards: make([]Shard, 2048)}
			for h := range 200 {
				s.Hosts = append(s.Hosts, Host{UID: uid(h), Version: semver.MustParse("1.2.3")})
			}
			if bc.owners > 0 {
				for n := range s.Shards {
					s.Shards[n].Owner = uid(n % bc.owners)
				}
			}
			spaces[i] = s
		}
		b.Run(bc.name, func(b *testing.B) {
			for b.Loop() {
				for _, s := range spaces {
					Plan(s, balancing)
				}
			}
		})
	}
}
