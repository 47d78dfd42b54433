package tests

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestEveryAcknowledgedWriteOutlivesEveryProcess(t *testing.T) {
	t.Parallel()
	// Apart from the addresses, this is an operator's first try: all defaults.
	c := harness.New(t, redistest.Start(t))
	start := func() (*harness.Gateway, *harness.Gateway) {
		a, b := c.Gateway(), c.Gateway()
		workers := []*harness.Worker{c.Worker(), c.Worker(), c.Worker()}
		a.AwaitOwned(workers...)
		b.AwaitOwned(workers...)
		return a, b
	}

	a, b := start()
	const document = `{"big":9007199254740993,"text":"é"}`
	etag := a.Command("document", "d", "put", document).WantBody(t, document).ETag()
	b.View("document", "d").WantBody(t, document)
	l := newLedger(t)
	stop := l.load(16, numberedIDs(50), a, b)
	l.awaitMore(500)
	c.KillAll()
	stop()

	a, b = start()
	l.check(a)
	l.check(b)
	if got := b.View("document", "d").WantBody(t, document).ETag(); got != etag {
		t.Errorf("the ETag went from %s to %s with no write", etag, got)
	}
	for _, id := range numberedIDs(50) {
		l.add(a, id).Want(t, http.StatusOK)
	}
	l.check(b)
}

func TestConcurrentAddsAreEachAppliedOnce(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...redistest.Option) *redistest.Server{
		"one server":    redistest.Start,
		"Redis Cluster": redistest.Cluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t, start(t), harness.Quick()...).Up(2, 3)
			ids := numberedIDs(7)
			l := newLedger(t)
			var wg sync.WaitGroup
			for client := range 64 {
				wg.Go(func() {
					for n := range 40 {
						l.add(c.Gateways[client%2], ids[(client+n)%len(ids)])
					}
				})
			}
			wg.Wait()
			l.wantNoFailure()
			l.check(c.Gateways[0])
			l.check(c.Gateways[1])
		})
	}
}

func TestADeadWorkersShardsGoToTheLiving(t *testing.T) {
	t.Parallel()
	// The first worker is up before the others start, so it is the shard manager.
	c := newCluster(t).Up(1, 1).Up(0, 2)
	g := c.Gateways[0]
	var ids []string
	for _, w := range c.Workers {
		ids = append(ids, countersOn(t, g, w)...)
	}
	l := newLedger(t)
	stop := l.load(8, ids, g)

	for _, victim := range []*harness.Worker{c.Workers[2], c.Workers[0]} {
		l.awaitMore(100)
		held := g.IDsOn(victim, "counter")
		before := epochs(t, g)
		victim.Kill()
		c.Settle()
		after := epochs(t, g)
		for shard, id := range held {
			if after[shard] <= before[shard] {
				t.Errorf("shard %d changed owner, but its epoch went from %d to %d", shard, before[shard], after[shard])
			}
			l.add(g, id).Want(t, http.StatusOK)
		}
	}
	stop()
	l.check(g)
}

func epochs(t *testing.T, g *harness.Gateway) map[int]uint64 {
	t.Helper()
	shards, err := g.Shards(t.Context(), "counter")
	if err != nil {
		t.Fatal(err)
	}
	byShard := map[int]uint64{}
	for _, s := range shards {
		byShard[s.Shard] = s.Epoch
	}
	return byShard
}

func TestAdminAPIDescribesTheCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "SHARDKEEL_BUILTINS=counter").Up(1, 2)
	g := c.Gateways[0]
	for _, path := range []string{"/v1/cluster/members", "/v1/cluster/types", "/v1/cluster/types/counter/shards"} {
		g.AdminAPI.Do(http.MethodGet, path, "").Want(t, http.StatusOK)
		g.Do(http.MethodGet, path, "").WantRefusal(t, http.StatusNotFound, "not_found")
	}
	g.AdminAPI.Do(http.MethodGet, "/v1/cluster/types/document/shards", "").WantRefusal(t, http.StatusNotFound, "unknown_type")

	harness.Eventually(t, "both workers in the member list", func(ctx context.Context) error {
		members, err := g.Members(ctx)
		if err != nil {
			return err
		}
		matches := 0
		for _, m := range members {
			for _, w := range c.Workers {
				if m.UID == w.UID() && m.Name == w.Name && m.Address == w.LinkAddr && m.Reachable && m.Shards == 6 {
					matches++
				}
			}
		}
		if len(members) != 2 || matches != 2 {
			return fmt.Errorf("the members are %+v", members)
		}
		return nil
	})
}

func TestAKnownTypeWithNoLiveHostIsUnavailable(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Up(1, 1)
	g, hasty := c.Gateways[0], c.Gateway("SHARDKEEL_CALL_TIMEOUT=300ms")
	c.Settle()
	add(g, "a").WantBody(t, value(1))
	c.Workers[0].Term()
	add(hasty, "a").WantRefusal(t, http.StatusServiceUnavailable, "unavailable")

	c.Up(0, 1)
	add(g, "a").WantBody(t, value(2))
}
