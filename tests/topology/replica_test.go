package topology

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func TestClusterWithReplicasLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	for _, durability := range []string{"", "replica"} {
		t.Run(cmp.Or(durability, "by default"), func(t *testing.T) { failOverAfterACut(t, durability) })
	}
}

func failOverAfterACut(t *testing.T, durability string) {
	onlyInCI(t)
	nodes := redistest.ReplicatedMasters(t)
	c := harness.New(t, nodes.Server(), harness.Quick("SHARDKEEL_DURABILITY="+durability)...).Up(1, 1)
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
	if durability == "" {
		load.awaitProgress()
		c.Workers[0].AwaitRecord(aloneMessage)
		return
	}
	nodes.Masters[lost].Restart() // as the new master's replica
	load.awaitProgress()
}

func TestAnOperatorSaysThatTheReplicasAreGone(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	replica := master.AddReplica()
	c := harness.New(t, master, harness.Quick()...).Up(1, 1)
	run := func(command string, wantCode int, says string) {
		t.Helper()
		spec := c.Spec(command, proc.CLIPackage)
		spec.Args = []string{command}
		p := harness.Start(t, spec)
		if code := p.Wait(); code != wantCode {
			t.Errorf("%s exited with %d, want %d", command, code, wantCode)
		}
		wantMentions(t, p.Output(), says)
	}
	load := startKeyedLoad(t, c.Gateways[0])
	load.awaitProgress()
	run("forget-replicas", 0, "unchanged, since a replica confirms")

	replica.Kill()
	c.Workers[0].AwaitRecord(noReplicaMessage)
	run("doctor", 1, "shardkeel forget-replicas")
	run("forget-replicas", 0, "goes on alone")
	load.awaitProgress()
	run("doctor", 0, "goes on alone")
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
