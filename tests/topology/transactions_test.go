package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
	"github.com/shardkeel/shardkeel/tests/history"
)

// seatsOnEachMaster gives each master a wallet of each type.
func seatsOnEachMaster(t *testing.T, nodes *redistest.Nodes) (seats []bank.Seat) {
	t.Helper()
	for _, typ := range []string{bank.Indexed, bank.Plain} {
		taken := map[int]bool{}
		for shard := range harness.QuickShards {
			if home := nodes.Home(seatKey(bank.Seat{Type: typ, Shard: shard})); !taken[home] {
				taken[home], seats = true, append(seats, bank.Seat{Type: typ, Shard: shard})
			}
		}
	}
	if len(seats) != 2*len(nodes.Masters) {
		t.Fatalf("some master has no shard of some type: %v", seats)
	}
	return seats
}

func seatKey(s bank.Seat) string { return fmt.Sprintf("shardkeel:{%s:%d}", s.Type, s.Shard) }

// freezeHolder returns a frozen worker that has an intent in one of its shards. No proxy
// can stand before a Redis Cluster, so it freezes each worker in turn until it finds one.
func freezeHolder(t *testing.T, c *harness.Cluster) (victim *harness.Worker) {
	t.Helper()
	harness.Eventually(t, "a worker to be frozen with a held entity", func(ctx context.Context) error {
		for _, w := range c.Workers {
			if w.Exited() {
				continue
			}
			w.Freeze()
			if slices.ContainsFunc(bank.Stored(c.Redis, record.KindIntent), func(held bank.Wallet) bool {
				shards, err := c.Gateways[0].Shards(ctx, held.Type)
				return err == nil && shards[harness.ShardOf(held.ID, len(shards))].Owner == w.UID()
			}) {
				victim = w
				return nil
			}
			w.Thaw()
		}
		return errors.New("none had one")
	})
	return victim
}

func TestClusterTransactionsAcrossMastersAreStrictlySerializable(t *testing.T) {
	onlyInCI(t)
	nodes := redistest.Masters(t)
	c := harness.New(t, nodes.Server(), harness.Quick("SHARDKEEL_LEASE_TTL=2s")...)
	g := c.Gateway()
	for range 3 {
		c.WorkerFrom(bank.WorkerPackage)
	}
	c.Settle()
	seats := seatsOnEachMaster(t, nodes)
	teller := &bank.Teller{T: t, History: history.NewRecorder(1), Gateway: func() *harness.Client { return g.Client }}
	load := teller.Start(1, seats)
	load.Await(15)

	frozen := freezeHolder(t, c)
	c.Settle()
	frozen.Thaw()
	c.Settle()
	load.Await(15)

	freezeHolder(t, c).Kill()
	load.Await(15)

	key := seatKey(seats[0])
	home := nodes.Home(key)
	nodes.Migrate(key, nodes.Masters[home], nodes.Masters[(home+1)%3], func() {})
	load.Await(15)

	leaving := freezeHolder(t, c)
	leaving.Thaw()
	if code := leaving.Term(); code != 0 {
		t.Errorf("%s exited with %d after SIGTERM", leaving.Name, code)
	}
	load.Await(15)
	load.Stop()
	bank.AwaitSettled(t, c.Redis)

	// A worker that remembers nothing reads what Redis holds.
	for _, w := range c.Workers {
		w.Kill()
	}
	c.WorkerFrom(bank.WorkerPackage)
	load.Audit()
	teller.History.Verify(t)
	t.Logf("%d transfers", teller.Transfers.Load())
}
