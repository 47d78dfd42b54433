package harness

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// QuickShards is the shard count under Quick. It divides evenly among up to four workers.
const QuickShards = 12

// Quick returns settings under which a cluster is balanced in a moment,
// followed by more. Failure detection keeps its defaults: a shorter lease
// would down healthy workers on a busy machine.
func Quick(more ...string) []string {
	quick := []string{fmt.Sprint("SHARDKEEL_SHARDS=", QuickShards), "SHARDKEEL_REBALANCE_INTERVAL=50ms", "SHARDKEEL_REBALANCE_RATE=1"}
	return append(quick, more...)
}

// Via is the setting with which a program reaches Redis through the proxy.
func Via(p *redistest.Proxy) string { return "SHARDKEEL_REDIS_URL=" + p.URL }

// Cluster is the gateways and workers of one test. Settings are NAME=value
// entries, and those given for one process override the cluster's.
type Cluster struct {
	Redis *redistest.Server
	// Gateways and Workers list all that were started, ended or not.
	Gateways []*Gateway
	Workers  []*Worker

	t   testing.TB
	env []string
}

// New returns a cluster with no process yet.
func New(t testing.TB, redis *redistest.Server, env ...string) *Cluster {
	return &Cluster{Redis: redis, t: t, env: append([]string{"SHARDKEEL_REDIS_URL=" + redis.URL}, env...)}
}

// Up starts that many more gateways and workers, and waits for Settle.
func (c *Cluster) Up(gateways, workers int) *Cluster {
	c.t.Helper()
	for range gateways {
		c.Gateway()
	}
	for range workers {
		c.Worker()
	}
	c.Settle()
	return c
}

// Spec builds a main package and describes it with the cluster's settings, for
// a test that starts a program itself.
func (c *Cluster) Spec(name, pkg string, env ...string) proc.Spec {
	c.t.Helper()
	return proc.Spec{Name: name, Path: Build(c.t, pkg), Env: slices.Concat(c.env, env)}
}

// Gateway is a running gateway, and a client of its public API.
type Gateway struct {
	*Process
	*Client
	proc.Admin
	// AdminAPI is a client of its admin address.
	AdminAPI *Client

	t testing.TB
}

// Gateway starts a gateway and waits until it listens.
func (c *Cluster) Gateway(env ...string) *Gateway {
	c.t.Helper()
	spec := c.Spec(fmt.Sprint("gateway-", len(c.Gateways)), proc.GatewayPackage, env...)
	p, err := proc.StartGateway(patient(c.t), spec)
	if err != nil {
		c.t.Fatal(err)
	}
	g := &Gateway{
		Process: adopt(c.t, p.Process), Admin: p.Admin, t: c.t,
		Client:   NewClient(c.t, p.URL, apitest.Public),
		AdminAPI: NewClient(c.t, p.AdminURL, apitest.Admin),
	}
	c.Gateways = append(c.Gateways, g)
	return g
}

// Worker is a running worker.
type Worker struct {
	*Process
	proc.Admin
	LinkAddr string
}

// Worker starts a stock worker and waits until it listens.
func (c *Cluster) Worker(env ...string) *Worker {
	c.t.Helper()
	return c.WorkerFrom(proc.WorkerPackage, env...)
}

// WorkerFrom is Worker for any main package that runs a worker.
func (c *Cluster) WorkerFrom(pkg string, env ...string) *Worker {
	c.t.Helper()
	name := fmt.Sprint("worker-", len(c.Workers))
	spec := c.Spec(name, pkg, append([]string{"SHARDKEEL_NODE_NAME=" + name}, env...)...)
	p, err := proc.StartWorker(patient(c.t), spec)
	if err != nil {
		c.t.Fatal(err)
	}
	w := &Worker{Process: adopt(c.t, p.Process), Admin: p.Admin, LinkAddr: p.LinkAddr}
	c.Workers = append(c.Workers, w)
	return w
}

// UID waits until the worker has been up, and returns its latest UID.
func (w *Worker) UID() string {
	w.t.Helper()
	return w.AwaitRecord("member up").Text("uid")
}

// KillAll kills every gateway and worker, and leaves Redis running.
func (c *Cluster) KillAll() {
	for _, g := range c.Gateways {
		g.Kill()
	}
	for _, w := range c.Workers {
		w.Kill()
	}
}

// Settle waits until every running gateway sees the shards evenly spread over
// the running workers. Frozen processes do not count as running.
func (c *Cluster) Settle() {
	c.t.Helper()
	workers := slices.DeleteFunc(slices.Clone(c.Workers), func(w *Worker) bool { return !w.running() })
	for _, g := range c.Gateways {
		if g.running() {
			g.AwaitBalanced(workers...)
		}
	}
}

// AwaitBalanced waits until the gateway and the workers are ready, and the
// gateway sees every shard with one of these workers, evenly spread, and every
// singleton that they host with one of them too.
func (g *Gateway) AwaitBalanced(workers ...*Worker) {
	g.t.Helper()
	g.awaitShards("an even spread of shards", g.Balanced, workers)
}

// AwaitOwned is AwaitBalanced for any spread.
func (g *Gateway) AwaitOwned(workers ...*Worker) {
	g.t.Helper()
	g.awaitShards("an owner for every shard", g.Owned, workers)
}

func (g *Gateway) awaitShards(what string, check func(context.Context, ...string) error, workers []*Worker) {
	g.t.Helper()
	Eventually(g.t, g.Name+" to see "+what, func(ctx context.Context) error {
		// Read each time, because a worker that was downed comes back under a new UID.
		uids := make([]string, len(workers))
		for i, w := range workers {
			uids[i] = w.UID()
			if err := w.Ready(ctx); err != nil {
				return fmt.Errorf("%s: %w", w.Name, err)
			}
		}
		if err := g.Ready(ctx); err != nil {
			return err
		}
		return check(ctx, uids...)
	})
}

// Down ends the member through the admin API.
func (g *Gateway) Down(uid string) {
	g.t.Helper()
	g.tell(uid, "down")
}

// Drain asks the member, through the admin API, to give up its shards.
func (g *Gateway) Drain(uid string) {
	g.t.Helper()
	g.tell(uid, "drain")
}

func (g *Gateway) tell(uid, action string) {
	g.t.Helper()
	if r := g.AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+uid+"/"+action, ""); r.Status/100 != 2 {
		g.t.Fatalf("got %v, want success", r)
	}
}

// ShardOf is the shard of an id. It is worked out here and not imported, so
// that a change to this part of the stored format fails the tests.
func ShardOf(id string, count int) int { return int(xxhash.Sum64String(id) % uint64(count)) }

// IDsOn returns, by shard, one id for each shard of the type that the worker owns.
func (g *Gateway) IDsOn(w *Worker, typ string) map[int]string {
	g.t.Helper()
	uid := w.UID()
	shards, err := g.Shards(patient(g.t), typ)
	g.must(err)
	ids := map[int]string{}
	for _, s := range shards {
		for n := 0; s.Owner == uid && ids[s.Shard] == ""; n++ {
			if id := fmt.Sprint("id-", n); ShardOf(id, len(shards)) == s.Shard {
				ids[s.Shard] = id
			}
		}
	}
	if len(ids) == 0 {
		g.t.Fatalf("%s owns no shard of %s: %+v", w.Name, typ, shards)
	}
	return ids
}
