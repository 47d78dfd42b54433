package lifecycle

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// endings are the orderly ways in which the only worker's entities stop. Each
// returns the worker that serves them next.
var endings = map[string]struct {
	idle string
	end  func(c *cluster, w *harness.Worker) *harness.Worker
}{
	"passivation": {"50ms", func(c *cluster, w *harness.Worker) *harness.Worker {
		c.awaitGauge(w, "shardkeel_entities_active", 0)
		return w
	}},
	"hand-off": {"1h", func(c *cluster, w *harness.Worker) *harness.Worker {
		heir := c.join()
		c.g.Drain(w.UID())
		c.g.AwaitOwned(heir)
		return heir
	}},
	"SIGTERM with an heir": {"1h", func(c *cluster, w *harness.Worker) *harness.Worker {
		heir := c.join()
		c.stop(w)
		return heir
	}},
	"SIGTERM of the last worker": {"1h", func(c *cluster, w *harness.Worker) *harness.Worker {
		c.stop(w)
		return c.join()
	}},
}

// noBalancing leaves every shard with the first worker until it has to give them up.
var noBalancing = set("REBALANCE_INTERVAL", "1h")

func TestAStopHooksChangeReachesTheNextActivation(t *testing.T) {
	t.Parallel()
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, noBalancing, set("ENTITY_MAX_IDLE", e.idle))
			w := c.join()
			// The hook is slow, so a successor that did not wait would miss its change.
			c.add("a", `{"stop_millis":200}`, 1)
			next := e.end(c, w)
			want := probe{Value: 2, Starts: 2, Stops: 1, StartedBy: next.Name, StoppedBy: w.Name, ValueAtStop: 1}
			if got := c.add("a", "", 2); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestSettingEntityTerminationTimeout(t *testing.T) {
	t.Parallel()
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, noBalancing, set("ENTITY_MAX_IDLE", e.idle), set("ENTITY_TERMINATION_TIMEOUT", "100ms"))
			w := c.join()
			// The default timeout would let this hook finish.
			c.add("a", `{"stop_millis":1000}`, 1)
			e.end(c, w)
			w.AwaitRecord("stalling")
			if !w.Exited() {
				w.AwaitRecord("stalled")
			}
			if p := c.add("a", "", 2); p.Starts != 2 || p.Stops != 0 {
				t.Errorf("got %+v, want nothing of the hook that was cut off", p)
			}
		})
	}
}

func TestTheStopHookFollowsATurnThatWasRunning(t *testing.T) {
	c := newCluster(t, noBalancing)
	w, _ := c.join(), c.join()
	answer := c.addSlowly(w, "a", 500)
	c.stop(w)
	if p := c.decode(<-answer); p.Value != 1 || p.StartedBy != w.Name {
		t.Errorf("got %+v, want the turn finished where it began", p)
	}
	if p := c.add("a", "", 2); p.Stops != 1 || p.ValueAtStop != 1 {
		t.Errorf("got %+v, want a stop hook that saw the last turn", p)
	}
}

func TestCodeThatNeverReturnsCannotPinAShard(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"hand-off", "SIGTERM with an heir"} {
		t.Run(name, func(t *testing.T) {
			c := emptyCluster(t, noBalancing, set("SHARDS", 1), set("ENTITY_TERMINATION_TIMEOUT", "500ms"))
			c.g = c.Gateway()
			hasty := c.Gateway(set("CALL_TIMEOUT", "1s"))
			w := c.grow(1)[0]
			c.add("handler", "", 1)
			c.add("hook", fmt.Sprintf(`{"stop_millis":%d}`, forever), 1)
			c.add("neighbour", "", 1)
			hasty.Command("probe", "handler", "add", fmt.Sprintf(`{"millis":%d}`, forever)).Want(t, http.StatusServiceUnavailable)
			w.AwaitRecord("stalling")

			heir := endings[name].end(c, w)
			for id, stops := range map[string]int{"handler": 0, "hook": 0, "neighbour": 1} {
				if p := c.add(id, "", 2); p.StartedBy != heir.Name || p.Stops != stops {
					t.Errorf("%s is %+v, want it on %s after %d stop hooks", id, p, heir.Name, stops)
				}
			}
		})
	}
}

func TestAFrozenOwnersHandOffIsForced(t *testing.T) {
	// Neither its lease nor reports can take the shards away instead.
	c := newCluster(t, set("LEASE_TTL", "1h"), set("ENTITY_TERMINATION_TIMEOUT", "100ms"))
	workers := c.grow(2)
	manager, frozen := workers[0], workers[1]
	id, uid := c.idOn(frozen), frozen.UID()
	c.add(id, "", 1)

	frozen.Freeze()
	c.g.Drain(uid)
	c.g.AwaitOwned(manager)
	c.add(id, "", 2)
	if m := c.member(uid); m.Status != "up" {
		t.Errorf("got %+v, want it still a member", m)
	}

	// What it does with its old memory on waking must not reach the entity.
	frozen.Thaw()
	c.awaitGauge(frozen, "shardkeel_shards_owned", 0)
	c.awaitMember(uid, "reachable", func(m admin.Member) bool { return m.Reachable })
	c.resume(uid)
	c.Settle()
	c.stop(manager)
	c.add(id, "", 3)
}

func TestAMillisecondOfIdleTimeLosesAndRepeatsNothing(t *testing.T) {
	c := newCluster(t, set("ENTITY_MAX_IDLE", "1ms"))
	c.grow(2)
	// The pauses straddle the idle time, so calls meet entities at every stage of stopping.
	traffic := c.startTrafficOn([]string{"a", "b", "c", "d", "e"}, 3*time.Millisecond)
	traffic.awaitMore(1000)
	harness.Eventually(t, "many passivations", func(context.Context) error {
		traffic.mu.Lock()
		defer traffic.mu.Unlock()
		return expect(traffic.stops >= 50, "%d", traffic.stops)
	})
	traffic.finish()
}
