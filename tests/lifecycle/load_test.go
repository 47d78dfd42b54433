package lifecycle

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

var quickLoad = []string{set("SHARDS", 18), set("REBALANCE_LOAD_INTERVAL", "250ms"), set("REBALANCE_LOAD_FLOOR", 10)}

// skew adds to one id in each of a worker's shards, in turn, until stop is called. So the
// shards have equal loads however slow the machine is. No call may fail, be lost or be repeated.
func (c *cluster) skew(w *harness.Worker) (shards []int, rounds *atomic.Int64, stop func()) {
	ids := c.g.IDsOn(w, "probe")
	ctx, cancel := context.WithCancel(c.t.Context())
	rounds = new(atomic.Int64)
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil && !c.t.Failed(); time.Sleep(10 * time.Millisecond) {
			var round sync.WaitGroup
			for _, id := range ids {
				round.Go(func() {
					if r := c.g.Command("probe", id, "add", "{}"); r.Status != http.StatusOK {
						c.t.Errorf("a call failed: %v", r)
					}
				})
			}
			round.Wait()
			rounds.Add(1)
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
	})
	c.t.Cleanup(stop)
	return slices.Collect(maps.Keys(ids)), rounds, stop
}

// mostOnOne is how many of some shards the worker with the most of them has.
func (c *cluster) mostOnOne(shards []int) int {
	table, counts := c.table(), map[string]int{}
	for _, shard := range shards {
		counts[table[shard].Owner]++
	}
	return slices.Max(slices.Collect(maps.Values(counts)))
}

func TestABusyWorkerGivesUpShards(t *testing.T) {
	c := newCluster(t, quickLoad...)
	workers := c.grow(3)
	ids := c.g.IDsOn(workers[1], "probe")
	hot, rounds, stop := c.skew(workers[1])
	harness.Eventually(t, "the busiest to be within 1.3 of the mean", func(context.Context) error {
		most := c.mostOnOne(hot)
		return expect(float64(most) <= 1.3*float64(len(hot))/3, "%d of %d hot shards on one worker", most, len(hot))
	})
	c.Settle() // with idle shards
	c.wantStill(c.table(), 2*stillness)
	stop()

	for _, id := range ids {
		c.add(id, "{}", int(rounds.Load())+1)
	}
	if moves := c.awaitGauge(workers[0], "shardkeel_shards_load_moves_total", float64(len(hot))); moves < 4 {
		t.Errorf("the manager counts %v moves for load, and it takes 4", moves)
	}
}

func TestSettingsThatKeepShardsOnABusyWorker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ all, last []string }{
		"one worker goes by count": {last: []string{set("REBALANCE_BY", "count")}},
		"the floor is high":        {all: []string{set("REBALANCE_LOAD_FLOOR", 100_000)}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, slices.Concat(quickLoad, c.all)...)
			busy := cluster.join()
			cluster.grow(1, c.last...)
			table := cluster.table()
			cluster.skew(busy)
			cluster.wantStill(table, 3*stillness)
		})
	}
}
