package placement

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
)

var (
	v1 = semver.MustParse("1.0.0")
	v2 = semver.MustParse("1.1.0")
	v3 = semver.MustParse("2.0.0-rc.1")

	balancing = Limits{Balance: true, Rate: 0.1}
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster plays the manager and the workers round a Space.
type cluster struct {
	Space
	t     failer
	moved int
}

// newCluster returns hosts "w0", "w1" and so on at v1, with the shards placed.
func newCluster(t failer, hosts, shards int) *cluster {
	c := &cluster{t: t, Space: Space{Name: "cart", Shards: make([]Shard, shards)}}
	for i := range hosts {
		c.join(fmt.Sprint("w", i), v1)
	}
	c.settle(Limits{})
	c.moved = 0
	return c
}

func (c *cluster) join(uid string, v *semver.Version) *Host {
	c.Hosts = append(c.Hosts, Host{UID: uid, Version: v})
	return c.host(uid)
}

func (c *cluster) kill(uid string) {
	c.Hosts = slices.DeleteFunc(c.Hosts, func(h Host) bool { return h.UID == uid })
}

// host returns nil for the dead.
func (c *cluster) host(uid string) *Host {
	for i := range c.Hosts {
		if c.Hosts[i].UID == uid {
			return &c.Hosts[i]
		}
	}
	return nil
}

// round plans once and applies the moves as the manager does.
func (c *cluster) round(l Limits) []Move {
	c.t.Helper()
	return c.apply(Plan(c.Space, l))
}

func (c *cluster) apply(moves []Move) []Move {
	c.t.Helper()
	seen := map[int]bool{}
	for _, m := range moves {
		before := c.Shards[m.Shard]
		after := Shard{Owner: m.To}
		if c.host(before.Owner) != nil && m.To != before.Owner {
			after = Shard{Owner: before.Owner, Moving: true, Next: m.To}
		}
		if after == before || seen[m.Shard] {
			c.t.Fatalf("%+v on %+v changes nothing, or repeats a shard", m, before)
		}
		seen[m.Shard] = true
		c.Shards[m.Shard] = after
	}
	c.moved += len(moves)
	return moves
}

// handOff ends every hand-off as the owners do.
func (c *cluster) handOff() (ended int) {
	for i, s := range c.Shards {
		if s.Moving {
			c.Shards[i] = Shard{Owner: s.Next}
			ended++
		}
	}
	return ended
}

// settle runs rounds until nothing moves.
func (c *cluster) settle(l Limits) {
	c.t.Helper()
	for range len(c.Shards) + 3 {
		if len(c.round(l))+c.handOff() == 0 {
			return
		}
	}
	c.t.Fatalf("the shards never came to rest: %v", c.loads())
}

// loads counts each shard where it will end up, under "" for nobody.
func (c *cluster) loads() map[string]int {
	loads := map[string]int{}
	for _, s := range c.Shards {
		loads[destination(s)]++
	}
	return loads
}

func destination(s Shard) string {
	if s.Moving {
		return s.Next
	}
	return s.Owner
}

// spread is the gap between the most and the least loaded of the hosts.
func (c *cluster) spread(hosts []Host) int {
	loads := c.loads()
	least, most := len(c.Shards), 0
	for _, h := range hosts {
		least, most = min(least, loads[h.UID]), max(most, loads[h.UID])
	}
	return max(0, most-least)
}
