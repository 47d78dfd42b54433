// Package containers judges a cluster of containers, through the generated
// client, while Docker kills, pauses, disconnects and replaces its workers.
package containers

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	docker "github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
	skc "github.com/shardkeel/shardkeel/shardkeelcontainers"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
	"github.com/shardkeel/shardkeel/tests/images"
)

const (
	shards = harness.QuickShards
	// shownLog is how many bytes of each container's log a failed test shows.
	shownLog = 4000
)

func TestMain(m *testing.M) {
	// The reaper is an image to pull, and would hide what the helper leaves behind.
	_ = os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
	// By default all the packages of one go test share this id.
	_ = os.Setenv("TESTCONTAINERS_SESSION_ID", strings.ToLower(rand.Text()))
	os.Exit(m.Run())
}

// rig is two gateways and three workers under load, judged when the test ends.
type rig struct {
	*skc.Cluster
	t        *testing.T
	docker   *testcontainers.DockerClient
	clients  []*client.ClientWithResponses
	admins   []*admin.ClientWithResponses
	history  *history.Recorder
	ids      [shards]string
	stopLoad func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(t *testing.T, env map[string]string) skc.Config {
	t.Helper()
	images.Require(t)
	set := images.Build(t)
	cfg := skc.Config{RedisImage: set.Redis, GatewayImage: set.Gateway, WorkerImage: set.Worker, Env: map[string]string{
		"SHARDKEEL_SHARDS": fmt.Sprint(shards), "SHARDKEEL_REBALANCE_INTERVAL": "50ms", "SHARDKEEL_REBALANCE_RATE": "1",
	}}
	maps.Copy(cfg.Env, env)
	return cfg
}

func engine(t *testing.T) *testcontainers.DockerClient {
	t.Helper()
	d, err := testcontainers.NewDockerClientWithOpts(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// leavesNothing fails the test if, at its end, the engine has a container or
// network that it made. Whatever testcontainers makes has the run's id as a
// label; the tests here run one at a time.
func leavesNothing(t *testing.T) (count func() int) {
	d := engine(t)
	const label = "org.testcontainers.sessionId"
	ours := docker.Filters{}.Add("label", label+"="+testcontainers.SessionID())
	count = func() int {
		containers, err := d.ContainerList(context.Background(), docker.ContainerListOptions{All: true, Filters: ours})
		must(t, err)
		networks, err := d.NetworkList(context.Background(), docker.NetworkListOptions{Filters: ours})
		must(t, err)
		return len(containers.Items) + len(networks.Items)
	}
	t.Cleanup(func() {
		if n := count(); n > 0 {
			t.Errorf("%d containers and networks are left behind", n)
		}
	})
	return count
}

func start(t *testing.T, cfg skc.Config) *skc.Cluster {
	t.Helper()
	count := leavesNothing(t)
	c, err := skc.Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			showLogs(t, slices.Concat(c.Gateways, c.Workers))
		}
		must(t, c.Terminate())
	})
	if got, want := count(), 2+len(c.Gateways)+len(c.Workers); got != want {
		t.Fatalf("the check for leftovers sees %d of %d containers and networks", got, want)
	}
	return c
}

func showLogs(t *testing.T, nodes []*skc.Node) {
	for _, n := range nodes {
		if logs, err := n.Container.Logs(context.Background()); err == nil {
			text, _ := io.ReadAll(logs)
			_ = logs.Close()
			t.Logf("the log of %s ends:\n%s", n.NodeName, text[max(0, len(text)-shownLog):])
		}
	}
}

func newRig(t *testing.T, env map[string]string) *rig {
	t.Helper()
	cfg := config(t, env)
	cfg.Gateways, cfg.Workers = 2, 3
	r := &rig{Cluster: start(t, cfg), t: t, docker: engine(t), history: history.NewRecorder(0)}
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * shards}, Timeout: harness.Patience}
	t.Cleanup(web.CloseIdleConnections)
	for _, g := range r.Gateways {
		public, err := client.NewClientWithResponses(g.URL, client.WithToken(r.Token), client.WithHTTPClient(web), client.WithRetries(0))
		must(t, err)
		private, err := admin.NewClientWithResponses(g.AdminURL, admin.WithToken(r.Token), admin.WithHTTPClient(web))
		must(t, err)
		r.clients, r.admins = append(r.clients, public), append(r.admins, private)
	}
	r.balanced(r.Workers...)
	r.startLoad()
	t.Cleanup(r.judge)
	return r
}

func (r *rig) addWorker(env map[string]string) *skc.Node {
	r.t.Helper()
	w, err := r.AddWorker(r.t.Context(), "", env)
	must(r.t, err)
	return w
}

// view is what one gateway knows.
type view struct {
	members []admin.Member
	// owners has the UID that owns each shard of the documents.
	owners [shards]string
}

func look(ctx context.Context, a *admin.ClientWithResponses) (v view, err error) {
	members, err := a.ListMembersWithResponse(ctx)
	if err != nil {
		return v, err
	}
	table, err := a.ListShardsWithResponse(ctx, document)
	if err != nil {
		return v, err
	}
	if members.JSON200 == nil || table.JSON200 == nil {
		return v, fmt.Errorf("got %s and %s", members.Body, table.Body)
	}
	v.members = members.JSON200.Members
	for _, s := range table.JSON200.Shards {
		v.owners[s.Shard] = s.Owner
	}
	return v, nil
}

// holding is a worker's incarnation that is up, and the shards that it owns.
type holding struct {
	admin.Member
	owned []int
}

func (v view) holding(w *skc.Node) (h holding) {
	for _, m := range v.members {
		if m.Name == w.NodeName && m.Status == "up" && m.Reachable {
			h.Member = m
		}
	}
	for shard, owner := range v.owners {
		if owner != "" && owner == h.UID {
			h.owned = append(h.owned, shard)
		}
	}
	return h
}

// await waits until each gateway's view passes the check, and returns the last.
func (r *rig) await(what string, check func(view) bool) (v view) {
	r.t.Helper()
	for _, a := range r.admins {
		harness.Eventually(r.t, what, func(ctx context.Context) (err error) {
			if v, err = look(ctx, a); err == nil && !check(v) {
				return fmt.Errorf("the view is %+v", v)
			}
			return err
		})
	}
	return v
}

// balanced waits until these workers have equal shares of all the shards.
func (r *rig) balanced(workers ...*skc.Node) view {
	r.t.Helper()
	return r.await(fmt.Sprint("equal shares for ", len(workers), " workers"), func(v view) bool {
		return !slices.ContainsFunc(workers, func(w *skc.Node) bool { return len(v.holding(w).owned) != shards/len(workers) })
	})
}

// downed waits until the incarnation is over and has no shard.
func (r *rig) downed(h holding) {
	r.t.Helper()
	r.await(h.Name+" to be down", func(v view) bool {
		alive := func(m admin.Member) bool { return m.UID == h.UID && m.Status != "down" }
		return !slices.ContainsFunc(v.members, alive) && !slices.Contains(v.owners[:], h.UID)
	})
}

func (r *rig) wantExit(w *skc.Node, code int) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint(w.NodeName, " to exit with ", code), func(ctx context.Context) error {
		state, err := w.Container.State(ctx)
		if err == nil && (state.Running || state.ExitCode != code) {
			return fmt.Errorf("it is %s, with code %d", state.Status, state.ExitCode)
		}
		return err
	})
}
