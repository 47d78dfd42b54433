package lifecycle

import (
	"slices"
	"testing"
	"time"
)

func TestBalancingEndsWithinOneAndStandsStill(t *testing.T) {
	c := newCluster(t, set("SHARDS", 17), set("REBALANCE_RATE", 0.2), set("ROLES", "secure"))
	for range 4 {
		c.grow(1)
	}
	c.wantStill(c.table(), stillness)

	c.stop(c.Workers[0])
	c.Settle()
	c.wantStill(c.table(), stillness)
}

func TestSettingRebalanceInterval(t *testing.T) {
	c := newCluster(t, noBalancing)
	first := c.join()
	table := c.table()
	second := c.join()
	c.wantStill(table, 2500*time.Millisecond) // two rounds at the default

	// The shards of a member that goes wait for no round.
	first.Kill()
	c.g.AwaitOwned(second)
}

func TestSettingRebalanceRate(t *testing.T) {
	t.Parallel()
	// The default would move 2 of these 24 in a round.
	for rate, want := range map[string]float64{"0.25": 6, "0.001": 1} {
		t.Run(rate, func(t *testing.T) {
			c := newCluster(t, set("SHARDS", 24), set("REBALANCE_RATE", rate), set("LOG_LEVEL", "debug"))
			manager := c.grow(2)[0]
			var rounds []float64
			for _, r := range manager.Records("the shard manager changed the cluster") {
				if n, _ := r["records"].(float64); r.Text("change") == "assigned shards" {
					rounds = append(rounds, n)
				}
			}
			if len(rounds) < 2 || rounds[0] != 24 || slices.Max(rounds[1:]) != want {
				t.Errorf("the manager moved %v shards, want all placed at once and then at most %v a round", rounds, want)
			}
		})
	}
}
