package topology

import (
	"fmt"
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
