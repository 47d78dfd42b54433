package lifecycle

import (
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestADrainedWorkerStaysEmptyUntilResumed(t *testing.T) {
	c := newCluster(t)
	workers := c.grow(2)
	drained, other := workers[0], workers[1]
	uid := drained.UID()
	traffic := c.startTraffic()

	for range 2 { // A repeat is harmless.
		c.g.AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+uid+"/drain", "").Want(t, http.StatusAccepted)
	}
	c.g.AwaitOwned(other)
	c.wantStill(c.table(), stillness)
	if m := c.member(uid); m.Status != "up" || !m.Drained || m.Shards != 0 {
		t.Errorf("got %+v, want it up, drained and empty", m)
	}

	c.resume(uid)
	c.Settle()
	if m := c.member(uid); m.Drained || m.Shards != harness.QuickShards/2 {
		t.Errorf("got %+v, want it to have its share again", m)
	}
	traffic.finish()
}

func TestDrainingTheLastWorkerHoldsCallsUntilARestart(t *testing.T) {
	const timeout = 500 * time.Millisecond
	c := newCluster(t)
	hasty := c.Gateway(set("CALL_TIMEOUT", timeout))
	w := c.grow(1)[0]
	c.add("a", "", 1)

	c.g.Drain(w.UID())
	c.awaitMember(w.UID(), "empty", func(m admin.Member) bool { return m.Shards == 0 })
	r := hasty.Command("probe", "a", "add", "").WantRefusal(t, http.StatusServiceUnavailable, "unavailable")
	if r.Took < timeout/2 || r.Took > 10*timeout {
		t.Errorf("the call was held for %s, with a timeout of %s", r.Took, timeout)
	}

	c.stop(w)
	c.grow(1, set("NODE_NAME", w.Name))
	c.add("a", "", 2)
}

func TestAnUnknownUIDIsNotFound(t *testing.T) {
	c := newCluster(t)
	w := c.join()
	for _, action := range []string{"drain", "resume", "down"} {
		// A name is only a label.
		c.g.AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+w.Name+"/"+action, "").WantRefusal(t, http.StatusNotFound, "not_found")
	}
}

func TestTypesAndShardsFollowTheCluster(t *testing.T) {
	c := newCluster(t, set("SHARDS", 5))
	first := c.join(set("ROLES", "secure"), set("WORKER_VERSION", "1.2.3"))
	before := c.table()
	types, err := c.g.Types(t.Context())
	if err != nil || len(types) != 2 {
		t.Fatalf("got %+v, %v, want two types", types, err)
	}
	vault := types[1]
	if !slices.Contains(vault.Methods, admin.Method{Name: "add", Kind: "command", Public: true}) {
		t.Errorf("the methods are %+v", vault.Methods)
	}
	want := admin.Type{Name: "vault", Prefix: "vault", Shape: "sharded", Shards: 5, Role: "secure", StateVersion: 1, Hosts: []string{first.UID()}, Methods: vault.Methods}
	if !reflect.DeepEqual(vault, want) {
		t.Errorf("got %+v, want %+v", vault, want)
	}
	if m := c.member(first.UID()); m.Version != "1.2.3" || m.Shards != 10 {
		t.Errorf("got %+v, want its version and the shards of both types", m)
	}

	second := c.join()
	c.stop(first)
	for i, s := range c.table() {
		if s.Shard != i || s.Owner != second.UID() || s.Epoch <= before[i].Epoch {
			t.Errorf("shard %d went from %+v to %+v, want %s under a higher epoch", i, before[i], s, second.UID())
		}
	}
	if types, err = c.g.Types(t.Context()); err != nil || len(types) != 2 || len(types[1].Hosts) != 0 {
		t.Errorf("got %+v, %v, want the vault still listed, with no host", types, err)
	}
}
