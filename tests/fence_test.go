package tests

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// commitOf matches a commit of the counter. A load names its field too, but
// carries no state.
func commitOf(id string) func(redistest.Command) bool {
	return func(c redistest.Command) bool { return c.IsScript() && c.Has("e:"+id) && c.Contains(`"value"`) }
}

// scriptOn matches any script on the counter's shard.
func scriptOn(id string) func(redistest.Command) bool {
	key := fmt.Sprintf("shardkeel:{counter:%d}", harness.ShardOf(id, harness.QuickShards))
	return func(c redistest.Command) bool { return c.IsScript() && c.Has(key) }
}

// A takeover is a cluster in which one worker is about to lose its shards to
// another.
type takeover struct {
	*harness.Cluster
	old, heir *harness.Worker
	// A gateway that knows of the takeover sends the old worker nothing more.
	// The stale one can be kept from knowing.
	current, stale       *harness.Gateway
	oldProxy, staleProxy *redistest.Proxy
	// ids are counters at 1, in the old worker's memory, each in another shard.
	ids []string
}

func newTakeover(t *testing.T, staleEnv ...string) *takeover {
	t.Helper()
	c := newCluster(t).Up(1, 1)
	k := &takeover{Cluster: c, current: c.Gateways[0], heir: c.Workers[0], oldProxy: c.Redis.Proxy(), staleProxy: c.Redis.Proxy()}
	k.old = c.Worker(harness.Via(k.oldProxy))
	k.stale = c.Gateway(append(staleEnv, harness.Via(k.staleProxy))...)
	c.Settle()
	k.ids = countersOn(t, k.current, k.old)
	for _, id := range k.ids {
		add(k.current, id).WantBody(t, value(1))
	}
	awaitView(t, k.stale, k.ids[0], 1) // This opens its link.
	return k
}

// blind keeps the old worker and the stale gateway from hearing of any change
// to the cluster. The worker still reaches its shards' data, so that nothing
// but the fence stands in its way.
func (k *takeover) blind() (restore func()) {
	k.staleProxy.BlackHole()
	control := k.oldProxy.Inject(redistest.Rule{
		Action: redistest.HoldRequest,
		Match:  func(c redistest.Command) bool { return c.Contains("{control}") },
	})
	k.oldProxy.Cut() // A read of the stream is already waiting in Redis.
	return func() {
		control.Release()
		k.staleProxy.Heal()
	}
}

// awaitRejoin waits until the old worker is back as a new member.
func (k *takeover) awaitRejoin(t *testing.T, oldUID string) {
	t.Helper()
	harness.Eventually(t, "the replaced worker to join anew", func(context.Context) error {
		if k.old.UID() == oldUID {
			return fmt.Errorf("it is still %s", oldUID)
		}
		return nil
	})
	k.Settle()
}

// awaitView waits for a read to succeed, which must then give want.
func awaitView(t *testing.T, g *harness.Gateway, id string, want int) {
	t.Helper()
	harness.Eventually(t, "a read of "+id, func(context.Context) error {
		r := g.View("counter", id)
		if r.Status >= http.StatusInternalServerError {
			return fmt.Errorf("got %v", r)
		}
		r.WantBody(t, value(want))
		return nil
	})
}

func TestATroubledCommitIsAppliedOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.Redis.Proxy()
	g := c.Gateway()
	c.Worker(harness.Via(proxy))
	c.Settle()

	for id, action := range map[string]redistest.Action{
		"reply cut off":     redistest.DropReply,
		"reply never comes": redistest.HoldReply,
		"request lost":      redistest.DropRequest,
		"request repeated":  redistest.Duplicate,
	} {
		t.Run(id, func(t *testing.T) {
			add(g, id).WantBody(t, value(1))
			fault := proxy.Inject(redistest.Rule{Match: commitOf(id), Action: action, Times: 1})
			defer fault.Release()
			add(g, id).WantBody(t, value(2))
			if fault.Hits() != 1 {
				t.Fatal("the fault met no commit")
			}
			add(g, id).WantBody(t, value(3))
		})
	}
}

func TestACutOffCommitIsAppliedOnceWhenItsShardChangesOwner(t *testing.T) {
	t.Parallel()
	for name, blind := range map[string]bool{"the owner is told": false, "only the fence tells": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newTakeover(t)
			id, oldUID := k.ids[0], k.old.UID()
			restore := func() {}
			if blind {
				restore = k.blind()
			}
			cut := k.oldProxy.Inject(redistest.Rule{Match: commitOf(id), Action: redistest.DropReply, Times: 1})
			resend := k.oldProxy.Inject(redistest.Rule{Match: commitOf(id), Action: redistest.HoldRequest})
			answer := background(t, func() *harness.Response { return add(k.stale, id) })
			if first, again := cut.Wait(), resend.Wait(); !slices.Equal(first, again) {
				t.Errorf("the commit %q was resent as %q", first, again)
			}

			// The heir finds the commit, and builds on it before the resend arrives.
			k.current.Down(oldUID)
			add(k.current, id).WantBody(t, value(3))
			resend.Release()

			// To call it not applied would invite the caller to add again.
			if r := answer(); r.Status != http.StatusGatewayTimeout {
				r.WantBody(t, value(2))
			}
			restore()
			k.awaitRejoin(t, oldUID)
			k.current.View("counter", id).WantBody(t, value(3))
			add(k.stale, id).WantBody(t, value(4))
		})
	}
}

func TestAThawedWorkerIsStoppedByTheFence(t *testing.T) {
	t.Parallel()
	k := newTakeover(t, "SHARDKEEL_CALL_TIMEOUT=1s")
	// The first refusal makes a worker drop the shard, so each call gets its own.
	read, written, rejected, oldUID := k.ids[0], k.ids[1], k.ids[2], k.old.UID()
	restore := k.blind()
	k.old.Freeze()
	k.current.Down(oldUID)
	k.current.AwaitOwned(k.heir)
	etags := map[string]string{}
	for _, id := range k.ids {
		etags[id] = add(k.current, id).WantBody(t, value(2)).ETag()
	}
	before := storedEntities(t, k.Redis)
	k.old.Thaw()

	for _, tc := range []struct {
		name    string
		reaches func(redistest.Command) bool
		call    func() *harness.Response
	}{
		{"a read", scriptOn(read), func() *harness.Response { return k.stale.View("counter", read) }},
		{"a write", commitOf(written), func() *harness.Response { return add(k.stale, written) }},
		// A 412 would be a stale read too: this ETag is the current one.
		{"a condition", scriptOn(rejected), func() *harness.Response { return add(k.stale, rejected, "If-Match", etags[rejected]) }},
	} {
		fence := k.oldProxy.Inject(redistest.Rule{Match: tc.reaches, Action: redistest.Observe})
		harness.Eventually(t, tc.name+" to pass through the thawed worker", func(context.Context) error {
			r := tc.call()
			wantTurnedAway(t, r)
			if fence.Hits() == 0 && !t.Failed() {
				return fmt.Errorf("got %v, and the worker asked Redis nothing", r)
			}
			return nil
		})
		fence.Release()
	}
	if after := storedEntities(t, k.Redis); !maps.Equal(before, after) {
		t.Errorf("one writer: Redis went from %q to %q", before, after)
	}
	harness.Eventually(t, "a fenced commit in the metrics", func(ctx context.Context) error {
		text, err := k.old.Metrics(ctx)
		if fenced, _ := harness.Sum(text, "shardkeel_commits_fenced_total"); err == nil && fenced == 0 {
			return fmt.Errorf("%s counts none", k.old.Name)
		}
		return err
	})

	restore()
	k.awaitRejoin(t, oldUID)
	for _, id := range k.ids {
		awaitView(t, k.stale, id, 2)
	}
}

// Here the worker is not kept in the dark and nobody downs it by hand. It wakes
// to a race between the calls in its socket and the news that its lease is over.
func TestAFrozenWorkerLosesItsLeaseAndJoinsAnew(t *testing.T) {
	t.Parallel()
	// A long ping timeout keeps the link open, so that calls wait in its socket.
	k := newTakeover(t, "SHARDKEEL_PING_TIMEOUT=1m")
	read, written, oldUID := k.ids[0], k.ids[1], k.old.UID()
	k.staleProxy.BlackHole()
	k.old.Freeze()
	k.current.AwaitOwned(k.heir)
	add(k.current, read).WantBody(t, value(2))
	add(k.current, written).WantBody(t, value(2))

	view := background(t, func() *harness.Response { return k.stale.View("counter", read) })
	write := background(t, func() *harness.Response { return add(k.stale, written) })
	add(k.current, k.ids[2]).WantBody(t, value(2)) // Meanwhile those two reach the socket.
	k.old.Thaw()
	k.staleProxy.Heal()
	k.awaitRejoin(t, oldUID)

	// A read is safe to resend, so it ends at the new owner.
	view().WantBody(t, value(2))
	final := 2
	if r := write(); r.Status == http.StatusOK {
		r.WantBody(t, value(3))
		final = 3
	} else {
		wantTurnedAway(t, r)
	}
	k.current.View("counter", written).WantBody(t, value(final))
}
