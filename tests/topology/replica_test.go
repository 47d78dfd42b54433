package topology

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestClusterWithReplicasLosesNoAcknowledgedWrite(t *testing.T) {
	onlyInCI(t)
	nodes := redistest.ReplicatedMasters(t)
	c := harness.New(t, nodes.Server(), harness.Quick("SHARDKEEL_DURABILITY=replica")...).Up(1, 1)
	load := startKeyedLoad(t, c.Gateways[0])
	load.awaitProgress()

	// WAIT has to follow a commit that is redirected.
	key := fmt.Sprintf("shardkeel:{counter:%d}", harness.ShardOf("load-0", harness.QuickShards))
	home := nodes.Home(key)
	from, lost := nodes.Masters[home], (home+1)%len(nodes.Masters)
	slot := from.MustDo("CLUSTER", "KEYSLOT", key)
	nodes.Migrate(key, from, nodes.Masters[lost], func() {
		if from.MustDo("CLUSTER", "COUNTKEYSINSLOT", slot) == int64(0) {
			load.awaitProgress()
		}
	})
	load.awaitProgress()

	nodes.CutReplication(lost)
	c.Workers[0].AwaitRecord(noReplicaMessage)
	nodes.Masters[lost].Kill()
	nodes.AwaitPromotion(lost)
	nodes.Masters[lost].Restart() // as the new master's replica
	load.awaitProgress()
}

func TestWithNoReplicaTheRefusalSaysSo(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	c := harness.New(t, master, harness.Quick("SHARDKEEL_DURABILITY=replica", "SHARDKEEL_CALL_TIMEOUT=2s")...)
	g := c.Gateway()
	c.Worker().AwaitRecord(noReplicaMessage)
	harness.Eventually(t, "a refusal that names the cause", func(context.Context) error {
		r := g.Command("counter", "a", "add", `{"by":1}`)
		if r.Status != http.StatusServiceUnavailable || r.Unknown() || !strings.Contains(r.Problem.Detail, "no Redis replica") {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})

	master.AddReplica()
	c.Settle()
	g.Command("counter", "a", "add", `{"by":1}`).WantBody(t, `{"value":1}`)
}
