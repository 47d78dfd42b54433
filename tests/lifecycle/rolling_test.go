package lifecycle

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// As text, the newer of these would sort first.
var (
	older = set("WORKER_VERSION", "1.9.0")
	newer = set("WORKER_VERSION", "1.10.0")
)

// moves counts the assignments that the shards have had.
func moves(table []admin.Shard) (n uint64) {
	for _, s := range table {
		n += s.Epoch
	}
	return n
}

func TestARollingUpdateMovesEachShardOnceAndRollsBack(t *testing.T) {
	c := newCluster(t)
	old := c.grow(3, older)
	traffic := c.startTraffic()
	before := moves(c.table())

	var updated []*harness.Worker
	for _, w := range old {
		successor := c.join(newer)
		updated = append(updated, successor)
		c.stop(w)
		if m := c.member(successor.UID()); m.Shards != harness.QuickShards/len(old) {
			t.Errorf("got %+v, want it to inherit all that %s had", m, w.Name)
		}
	}
	c.Settle()
	if n := moves(c.table()) - before; n != harness.QuickShards {
		t.Errorf("the update took %d moves for %d shards", n, harness.QuickShards)
	}

	for _, w := range updated {
		c.join(older)
		c.stop(w)
	}
	c.Settle()
	traffic.finish()
}

func TestACanaryGetsNoMoreThanTwiceItsShare(t *testing.T) {
	c := newCluster(t)
	// Versions differ from the second worker on, so the first keeps every shard.
	first, canary := c.join(older), c.join(newer)
	others := []*harness.Worker{c.join(older), c.join(older), c.join(older)}

	c.stop(first)
	const share = harness.QuickShards / 4
	if m := c.member(canary.UID()); m.Shards != 2*share {
		t.Errorf("the canary has %d shards, want twice its share of %d", m.Shards, share)
	}
	c.wantStill(c.table(), stillness)

	c.stop(canary)
	c.g.AwaitBalanced(others...)
}

func TestAMethodThatTheOwnerLacksIsUnavailable(t *testing.T) {
	c := newCluster(t)
	old := c.join(older)
	c.add("a", "", 1)
	c.g.Command("probe", "a", "reset", "").WantRefusal(t, http.StatusNotFound, "unknown_method")

	updated := c.join(newer, "PROBE_RESET=1")
	r := c.g.Command("probe", "a", "reset", "").WantRefusal(t, http.StatusServiceUnavailable, "unavailable")
	if r.Header.Get("Retry-After") == "" {
		t.Errorf("%v has no Retry-After", r)
	}
	c.add("a", "", 2)

	c.stop(old)
	c.g.Command("probe", "a", "reset", "").Want(t, http.StatusOK)
	c.add("a", "", 1)

	c.join(older)
	c.stop(updated)
	c.g.Command("probe", "a", "reset", "").WantRefusal(t, http.StatusNotFound, "unknown_method")
}

const withNotes = "PROBE_NOTES=1"

// stored is an entity as Redis holds it.
func (c *cluster) stored(id string) string {
	c.t.Helper()
	key := fmt.Sprintf("shardkeel:{probe:%d}", harness.ShardOf(id, harness.QuickShards))
	text, _ := c.Redis.MustDo("HGET", key, "e:"+id).(string)
	return text
}

func TestANewStateVersionIsWrittenOnlyOnceEveryHostReadsIt(t *testing.T) {
	// Neither balancing nor a leaving worker may give the newer code a shard.
	c := newCluster(t, set("REBALANCE_VERSION_WAIT", "0s"))
	old := c.grow(2, older)
	id := c.idOn(old[0])
	c.add(id, "", 1)

	updated := c.join(newer, withNotes)
	c.stop(old[0])
	c.g.AwaitOwned(old[1])
	c.wantStill(c.table(), stillness)
	c.add(id, "", 2)

	// So far a rollback loses nothing.
	c.stop(updated)
	c.add(id, "", 3)
	if text := c.stored(id); strings.Contains(text, "migrated") {
		t.Fatalf("%q was stored while a host could not read it", text)
	}

	c.join(newer, withNotes)
	c.stop(old[1])
	c.add(id, "", 4)
	if text := c.stored(id); !strings.Contains(text, "migrated") {
		t.Errorf("%q is stored, want the new version", text)
	}
}

func TestAnOlderWorkerRefusesANewerStateAndLeavesItWhole(t *testing.T) {
	c := newCluster(t, set("REBALANCE_VERSION_WAIT", "0s"))
	first := c.join(older)
	c.add("migrated", "", 1)
	c.add("untouched", "", 1)
	updated := c.join(newer, withNotes)
	c.stop(first)
	c.add("migrated", "", 2)

	// It gets no shard while a better host is there.
	table := c.table()
	rolledBack := c.join(older)
	c.wantStill(table, stillness)
	c.stop(updated)
	c.g.AwaitOwned(rolledBack)

	before := c.stored("migrated")
	for _, r := range []*harness.Response{
		c.g.Command("probe", "migrated", "add", ""), c.g.View("probe", "migrated"), c.g.Delete("probe", "migrated"),
	} {
		r.WantRefusal(t, http.StatusServiceUnavailable, "unavailable")
	}
	c.add("untouched", "", 2)

	c.g.AwaitOwned(c.join(newer, withNotes))
	if after := c.stored("migrated"); after != before {
		t.Errorf("the stored state went from %q to %q", before, after)
	}
	var s struct {
		Base probe
		Note string
	}
	r := c.g.View("probe", "migrated").Want(t, http.StatusOK)
	if err := json.Unmarshal([]byte(r.Body), &s); err != nil || s.Base.Value != 2 || s.Note != "migrated" {
		t.Errorf("got %v, want the value 2 and the note", r)
	}
}

func TestSettingRebalanceVersionWait(t *testing.T) {
	const wait = 2 * time.Second
	c := newCluster(t, set("REBALANCE_VERSION_WAIT", wait))
	c.join(older)
	began := time.Now()
	w := c.join(newer)
	c.awaitMember(w.UID(), "given a shard", func(m admin.Member) bool { return m.Shards > 0 })
	if took := time.Since(began); took < wait {
		t.Errorf("balancing went on after %s, want a wait of %s", took, wait)
	}
	c.Settle()
}
