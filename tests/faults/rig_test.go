// Package faults runs real programs on a real Redis through every kind of
// fault, and has package history judge what their clients were told.
package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

var (
	seed = flag.Uint64("faults.seed", 1, "decides the faults' order and victims, and the clients' calls; 0 picks one")
	long = flag.Duration("faults.long", 0, "after one of each fault, go on for this long with faults that overlap")
	only = flag.String("faults.only", "", "inject only the faults whose names contain this")
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	workerPackage = "github.com/shardkeel/shardkeel/tests/faults/listworker"
	viewKey       = "shardkeel:{control}:view"
	logKey        = "shardkeel:{control}:log"
)

// On a busy machine so short a lease can down a healthy worker. That is one
// more fault, and no check may count on its absence.
var hasty = harness.Quick("SHARDKEEL_LEASE_TTL=1500ms", "SHARDKEEL_PING_TIMEOUT=500ms", "SHARDKEEL_UNHEALTHY_REPORT_INTERVAL=200ms")

// The first gateway's calls give up before a lease ends, and the second's outlast it.
var callTimeouts = [2]string{"1s", "3s"}

// A rig is a cluster with a proxy on every link, and the history of its calls.
type rig struct {
	*harness.Cluster
	t       *testing.T
	seed    uint64
	rand    *rand.Rand // for the test's goroutine
	history *history.Recorder
	era     string // starts the ids of the probes and the load
	program string // the main package of the workers started from now on
	typ     string // a sharded type that it hosts

	workers  []*worker                  // those that have not been ended
	gateways [2]atomic.Pointer[gateway] // clients read these while a fault replaces one
	stopLoad func()
}

type worker struct {
	*harness.Worker
	redis, link *redistest.Proxy
	env         []string
}

type gateway struct {
	*harness.Gateway
	redis *redistest.Proxy
}

// newRig starts two gateways and no worker. Defer its verify.
func newRig(t *testing.T, redis *redistest.Server, env ...string) *rig {
	t.Helper()
	r := &rig{Cluster: harness.New(t, redis, slices.Concat(hasty, env)...), t: t, seed: *seed, program: workerPackage, typ: "list", stopLoad: func() {}}
	if r.seed == 0 {
		r.seed = rand.Uint64()
	}
	t.Logf("-faults.seed=%d", r.seed)
	r.rand, r.history = rand.New(rand.NewPCG(r.seed, 0)), history.NewRecorder(r.seed)
	for i := range r.gateways {
		r.startGateway(i)
	}
	return r
}

// up starts that many more workers, and waits until they serve.
func (r *rig) up(workers int) *rig {
	r.t.Helper()
	for range workers {
		r.startWorker()
	}
	r.awaitService()
	return r
}

func (r *rig) verify() {
	r.t.Helper()
	r.stopLoad()
	r.history.Verify(r.t)
}

func (r *rig) gateway(i int) *gateway { return r.gateways[i].Load() }

func (r *rig) startGateway(i int) {
	r.t.Helper()
	g := &gateway{redis: r.Redis.Proxy()}
	g.Gateway = r.Gateway(harness.Via(g.redis), "SHARDKEEL_CALL_TIMEOUT="+callTimeouts[i])
	r.gateways[i].Store(g)
}

func (r *rig) startWorker(env ...string) {
	r.t.Helper()
	r.launch(&worker{redis: r.Redis.Proxy(), link: redistest.NewTCPProxy(r.t, ""), env: env})
}

func (r *rig) launch(w *worker) {
	r.t.Helper()
	w.Worker = r.WorkerFrom(r.program, append([]string{harness.Via(w.redis), "SHARDKEEL_ADVERTISE_ADDR=" + w.link.Addr}, w.env...)...)
	w.link.Retarget(w.LinkAddr)
	w.link.Heal()
	r.workers = append(r.workers, w)
}

// bury forgets a worker that has ended. Its port may go to another process, so its proxy stops dialling it.
func (r *rig) bury(w *worker) {
	w.link.Refuse()
	r.workers = slices.DeleteFunc(r.workers, func(other *worker) bool { return other == w })
}

func (r *rig) kill(w *worker) {
	w.Kill()
	r.bury(w)
}

func (r *rig) term(w *worker) {
	r.t.Helper()
	if code := w.Term(); code != 0 {
		r.t.Errorf("%s exited with %d after SIGTERM", w.Name, code)
	}
	r.bury(w)
}

// revive starts a new worker at the advertised address of one that has ended.
func (r *rig) revive(w *worker) {
	r.t.Helper()
	r.launch(&worker{redis: w.redis, link: w.link, env: w.env})
}

// pick returns any worker but those given.
func (r *rig) pick(except ...*worker) *worker {
	for {
		if w := r.workers[r.rand.IntN(len(r.workers))]; !slices.Contains(except, w) {
			return w
		}
	}
}

// manager returns the worker that holds the shard manager's lock.
func (r *rig) manager() (found *worker) {
	r.t.Helper()
	r.await("a worker to be the shard manager", func() bool {
		var lock struct{ Holder string }
		text, _ := r.Redis.MustDo("HGET", viewKey, "lock/shard-manager").(string)
		_ = json.Unmarshal([]byte(text), &lock) // An absent lock has no holder.
		for _, w := range r.workers {
			if w.UID() == lock.Holder {
				found = w
			}
		}
		return found != nil
	})
	return found
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	harness.Eventually(r.t, what, func(context.Context) error {
		if !done() {
			return fmt.Errorf("not by %v", r.history.Now())
		}
		return nil
	})
}

// awaitRelieved waits until the second gateway sees no shard with the UID, and none without an owner.
func (r *rig) awaitRelieved(uid string) {
	r.t.Helper()
	harness.Eventually(r.t, "others to own the shards of "+uid, func(ctx context.Context) error {
		shards, err := r.gateway(1).Shards(ctx, r.typ)
		for _, s := range shards {
			if s.Owner == uid || s.Owner == "" {
				return fmt.Errorf("shard %d has the owner %q", s.Shard, s.Owner)
			}
		}
		return err
	})
}

func (r *rig) awaitRejoin(w *worker, oldUID string) {
	r.t.Helper()
	r.await(w.Name+" to join anew", func() bool { return w.UID() != oldUID })
}

// awaitService waits until the shards are even, and each has taken a write through each gateway.
func (r *rig) awaitService() {
	r.t.Helper()
	r.Settle()
	for shard := range harness.QuickShards {
		for i := range r.gateways {
			r.mustAppend(r.gateway(i), idIn(shard, r.era+"probe"))
		}
	}
}

// resume undoes a drain. A member that went down meanwhile needs none.
func (r *rig) resume(uid string) {
	r.t.Helper()
	r.await("the drain of "+uid+" to end", func() bool {
		status := r.gateway(1).AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+uid+"/resume", "").Status
		return status != 0 && status < http.StatusInternalServerError
	})
}

func (r *rig) metric(w *worker, name string) float64 {
	r.t.Helper()
	text, err := w.Metrics(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	sum, _ := harness.Sum(text, name)
	return sum
}

// idIn returns an id in the shard that starts with the prefix.
func idIn(shard int, prefix string) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); harness.ShardOf(id, harness.QuickShards) == shard {
			return id
		}
	}
}

// idOn returns an id that the worker owns, and that the load leaves alone.
func (r *rig) idOn(w *worker) (id string) {
	r.t.Helper()
	r.await(w.Name+" to own a shard", func() bool {
		shards, _ := r.gateway(1).Shards(r.t.Context(), r.typ)
		uid := w.UID()
		for _, s := range shards {
			if s.Owner == uid {
				id = idIn(s.Shard, "own")
			}
		}
		return id != ""
	})
	return id
}
