// Package lifecycle checks what an operator sees as workers come, go, change
// version and lose touch, and that each setting of the runtime has its effect.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const probePackage = "github.com/shardkeel/shardkeel/tests/lifecycle/probe"

// stillness is how long a test watches for a move that must not come. It spans
// many balancing rounds and several of the manager's reviews.
const stillness = time.Second

func TestMain(m *testing.M) { harness.Main(m) }

// cluster is a gateway and any number of probe workers.
type cluster struct {
	*harness.Cluster
	t *testing.T
	g *harness.Gateway
}

// newCluster makes the test parallel, and starts a Redis and a gateway.
func newCluster(t *testing.T, env ...string) *cluster {
	t.Helper()
	c := emptyCluster(t, env...)
	c.g = c.Gateway()
	return c
}

// emptyCluster is newCluster for a test that starts the gateway itself.
func emptyCluster(t *testing.T, env ...string) *cluster {
	t.Helper()
	t.Parallel()
	// Building comes first, so that it is no part of what a test times.
	harness.Build(t, probePackage)
	return &cluster{Cluster: harness.New(t, redistest.Start(t), harness.Quick(env...)...), t: t}
}

// join starts a worker and waits until the gateway sees it up. The first of a
// cluster also gets every shard, and so is known to be the shard manager.
func (c *cluster) join(env ...string) *harness.Worker {
	c.t.Helper()
	w := c.WorkerFrom(probePackage, env...)
	c.awaitMember(w.UID(), "up", func(m admin.Member) bool { return m.Status == "up" })
	if len(c.Workers) == 1 {
		c.g.AwaitOwned(w)
	}
	return w
}

// joinBehindProxy is join for a worker whose link the test can cut.
func (c *cluster) joinBehindProxy(env ...string) (*harness.Worker, *redistest.Proxy) {
	c.t.Helper()
	link := redistest.NewTCPProxy(c.t, "")
	w := c.WorkerFrom(probePackage, append(env, "SHARDKEEL_ADVERTISE_ADDR="+link.Addr)...)
	link.Retarget(w.LinkAddr)
	return w, link
}

// grow starts n workers and waits for an even spread.
func (c *cluster) grow(n int, env ...string) []*harness.Worker {
	c.t.Helper()
	workers := make([]*harness.Worker, n)
	for i := range workers {
		workers[i] = c.join(env...)
	}
	c.Settle()
	return workers
}

// stop ends a worker gracefully, and waits until the gateway knows.
func (c *cluster) stop(w *harness.Worker) {
	c.t.Helper()
	if code := w.Term(); code != 0 {
		c.t.Fatalf("%s exited with %d", w.Name, code)
	}
	c.awaitDown(w.UID())
}

func (c *cluster) members() []admin.Member {
	c.t.Helper()
	members, err := c.g.Members(c.t.Context())
	if err != nil {
		c.t.Fatal(err)
	}
	return members
}

// member is the zero Member for a UID that is not listed.
func (c *cluster) member(uid string) admin.Member {
	c.t.Helper()
	for _, m := range c.members() {
		if m.UID == uid {
			return m
		}
	}
	return admin.Member{}
}

func (c *cluster) awaitMember(uid, what string, is func(admin.Member) bool) {
	c.t.Helper()
	harness.Eventually(c.t, "a member to be "+what, func(ctx context.Context) error {
		if err := c.g.Ready(ctx); err != nil {
			return err
		}
		return expect(is(c.member(uid)), "%s among %+v", uid, c.members())
	})
}

func (c *cluster) awaitDown(uid string) {
	c.t.Helper()
	c.awaitMember(uid, "down", func(m admin.Member) bool { return m.Status == "down" })
}

func (c *cluster) awaitUnreachable(uid string) {
	c.t.Helper()
	c.awaitMember(uid, "up but unreachable", func(m admin.Member) bool { return m.Status == "up" && !m.Reachable })
}

func (c *cluster) resume(uid string) {
	c.t.Helper()
	c.g.AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+uid+"/resume", "").Want(c.t, http.StatusAccepted)
}

// table is the shard table of the type "probe".
func (c *cluster) table() []admin.Shard {
	c.t.Helper()
	shards, err := c.g.Shards(c.t.Context(), "probe")
	if err != nil {
		c.t.Fatal(err)
	}
	return shards
}

// wantStill watches that no shard changes its owner or epoch from the table's.
func (c *cluster) wantStill(table []admin.Shard, d time.Duration) {
	c.t.Helper()
	throughout(c.t, d, func() error {
		now := c.table()
		return expect(slices.Equal(now, table), "shards moved from\n%v to\n%v", table, now)
	})
}

// idOn returns an id that w owns.
func (c *cluster) idOn(w *harness.Worker) string {
	c.t.Helper()
	return slices.Min(slices.Collect(maps.Values(c.g.IDsOn(w, "probe"))))
}

// throughout fails the test if check does at any time in d. Only the absence of
// an event is worth waiting a duration for.
func throughout(t *testing.T, d time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(d); ; time.Sleep(25 * time.Millisecond) {
		over := time.Now().After(end)
		if err := check(); err != nil {
			t.Fatal(err)
		}
		if over {
			return
		}
	}
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return errors.New("got " + fmt.Sprintf(format, args...))
}

func set(name string, value any) string { return fmt.Sprintf("SHARDKEEL_%s=%v", name, value) }
