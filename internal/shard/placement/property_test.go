package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/Masterminds/semver/v3"
	"pgregory.net/rapid"
)

// A failing property prints its seed, and -rapid.seed repeats it.

// anyCluster draws a view in any condition, likely or not.
func anyCluster(t *rapid.T) *cluster {
	c := &cluster{t: t}
	c.Name = rapid.StringMatching("[a-z]{1,4}").Draw(t, "name")
	stateVersion := rapid.IntRange(0, rapid.IntRange(0, 2).Draw(t, "highest state version"))
	versions := []*semver.Version{v1, v2, v3}[:rapid.IntRange(1, 3).Draw(t, "versions")]
	stances := []Stance{Accepting, Accepting, Accepting, Holding, Leaving, Relieved}
	c.StateVersion = stateVersion.Draw(t, "stored")
	uids := []string{"", "dead"}
	for i := range rapid.IntRange(0, 8).Draw(t, "hosts") {
		h := c.join(fmt.Sprint("w", i), rapid.SampledFrom(versions).Draw(t, "version"))
		h.StateVersion = stateVersion.Draw(t, "state version")
		h.Stance = rapid.SampledFrom(stances).Draw(t, "stance")
		uids = append(uids, h.UID)
	}
	c.Shards = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Shard {
		s := Shard{Owner: rapid.SampledFrom(uids).Draw(t, "owner")}
		next := rapid.SampledFrom(uids).Draw(t, "next")
		if rapid.IntRange(0, 5).Draw(t, "moving") == 5 && s.Owner != "" && next != s.Owner {
			s.Moving, s.Next = true, next
		}
		return s
	}), rapid.IntRange(1, 60).Draw(t, "least shards"), 64).Draw(t, "shards")
	return c
}

func anyLimits(t *rapid.T) Limits {
	return Limits{
		Balance: rapid.Bool().Draw(t, "balance"),
		Rate:    float64(rapid.IntRange(0, 16).Draw(t, "sixteenths")) / 16,
		Mixed:   rapid.Bool().Draw(t, "mixed"),
	}
}

// mayGet states the rules for getting a shard anew, apart from the planner.
func (c *cluster) mayGet(uid string) bool {
	h := c.host(uid)
	if h == nil || h.Stance != Accepting {
		return false
	}
	return !slices.ContainsFunc(c.Hosts, func(other Host) bool {
		reads := other.stays() && other.StateVersion >= c.StateVersion
		return reads && (h.StateVersion < c.StateVersion || other.StateVersion < h.StateVersion)
	})
}

func (c *cluster) takers() []Host {
	return slices.DeleteFunc(slices.Clone(c.Hosts), func(h Host) bool { return !c.mayGet(h.UID) })
}

func TestOneRoundGivesEveryShardAFitHome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyCluster(t)
		before := slices.Clone(c.Shards)
		c.round(anyLimits(t))
		anyTaker := len(c.takers()) > 0
		for i, s := range c.Shards {
			to := destination(s)
			owner := c.host(before[i].Owner)
			var ok bool
			switch {
			case owner != nil && owner.Stance == Holding && !before[i].Moving:
				ok = to == owner.UID
			case c.mayGet(to):
				ok = true
			case to == "":
				ok = !anyTaker && (owner == nil || owner.Stance == Leaving)
			case owner != nil && to == owner.UID:
				outdated := owner.Stance == Accepting && owner.StateVersion < c.StateVersion
				ok = owner.Stance != Leaving && (!anyTaker || (owner.stays() && !outdated))
			}
			if !ok {
				t.Fatalf("shard %d went from %+v to %+v among %+v", i, before[i], s, c.Hosts)
			}
		}
		if again := c.round(Limits{}); len(again) > 0 {
			t.Fatalf("a second round still has %v to do", again)
		}
	})
}

func TestPlanIsPure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, limits := anyCluster(t), anyLimits(t)
		hosts, shards := slices.Clone(c.Hosts), slices.Clone(c.Shards)
		want := Plan(c.Space, limits)
		if !slices.Equal(hosts, c.Hosts) || !slices.Equal(shards, c.Shards) {
			t.Fatalf("the view was changed")
		}
		c.Hosts = rapid.Permutation(hosts).Draw(t, "order")
		if got := Plan(c.Space, limits); !slices.Equal(got, want) {
			t.Fatalf("got %v, and %v with the hosts in another order", want, got)
		}
	})
}

func TestBalancingIsBoundedAndEndsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, limits := anyCluster(t), anyLimits(t)
		limits.Balance = true
		waits := VersionsDiffer(c.Space) && !limits.Mixed
		urgent := len(Plan(c.Space, Limits{}))
		optional := len(c.round(limits)) - urgent
		moving := c.handOff()
		if optional > 0 && (waits || moving > max(1, int(limits.Rate*float64(len(c.Shards))))) {
			t.Fatalf("%d balancing moves left %d of %d shards moving", optional, moving, len(c.Shards))
		}
		c.settle(limits)
		if !waits && c.spread(c.takers()) > 1 {
			t.Fatalf("at rest with %v", c.loads())
		}
	})
}

func TestNobodyIsFlooded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyCluster(t)
		takers := c.takers()
		before := slices.Clone(c.Shards)
		moves := c.round(Limits{})
		loads := c.loads()
		for _, m := range moves {
			if s := before[m.Shard]; m.To == "" || m.To == s.Owner || m.To == s.Next {
				continue
			}
			flooded := loads[m.To] > max(1, 2*len(c.Shards)/len(takers))
			if flooded {
				t.Fatalf("%s was given a shard, which makes %v", m.To, loads)
			}
		}
	})
}

func TestGrowingMovesOnlyWhatTheNewcomersGet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, rapid.IntRange(1, 10).Draw(t, "hosts"), rapid.IntRange(1, 256).Draw(t, "shards"))
		added := rapid.IntRange(1, 10).Draw(t, "added")
		for i := range added {
			c.join(fmt.Sprint("new", i), v1)
		}
		c.settle(balancing)
		loads, gained := c.loads(), 0
		for i := range added {
			gained += loads[fmt.Sprint("new", i)]
		}
		if c.moved != gained {
			t.Fatalf("%d moves gave the newcomers %d shards", c.moved, gained)
		}
	})
}

func TestRollingUpdateMovesAShardAboutOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		workers := rapid.IntRange(1, 20).Draw(t, "workers")
		c := newCluster(t, workers, rapid.IntRange(1, 512).Draw(t, "shards"))
		surge := rapid.IntRange(1, workers).Draw(t, "surge")
		started := 0
		for stopped, old := range rapid.Permutation(slices.Clone(c.Hosts)).Draw(t, "order") {
			for ; started < min(workers, stopped+surge); started++ {
				c.join(fmt.Sprint("new", started), v2)
				c.settle(balancing)
			}
			c.host(old.UID).Stance = Leaving
			c.settle(balancing)
			c.kill(old.UID)
		}
		c.settle(balancing)
		if float64(c.moved) > 1.2*float64(len(c.Shards)) || c.spread(c.Hosts) > 1 {
			t.Fatalf("%d moves for %d shards, ending in %v", c.moved, len(c.Shards), c.loads())
		}
	})
}
