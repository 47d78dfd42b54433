package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

func onlyInCI(t *testing.T) {
	t.Helper()
	redistest.Heavy(t)
	t.Parallel()
}

func shardKey(shard int) string { return fmt.Sprintf("shardkeel:{document:%d}", shard) }

// byMaster lists the shards of documents that each master began with.
func byMaster(t *testing.T, nodes *redistest.Nodes) (shards [3][]int) {
	t.Helper()
	for shard := range harness.QuickShards {
		home := nodes.Home(shardKey(shard))
		shards[home] = append(shards[home], shard)
	}
	if slices.ContainsFunc(shards[:], func(s []int) bool { return len(s) == 0 }) {
		t.Fatalf("some master has no shard: %v", shards)
	}
	return shards
}

// lists is a recorded load, with a client and a document for each of some shards.
type lists struct {
	t       *testing.T
	g       *harness.Gateway
	history *history.Recorder
	ids     map[int]string
	written [harness.QuickShards]atomic.Int64
	stop    func()
}

func startLists(t *testing.T, g *harness.Gateway, name string, shards ...int) *lists {
	t.Helper()
	l := &lists{t: t, g: g, history: history.NewRecorder(0), ids: map[int]string{}}
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	l.stop = func() { cancel(); clients.Wait() }
	t.Cleanup(l.stop)
	for _, shard := range shards {
		id := idIn(shard, name)
		l.ids[shard] = id
		harness.Eventually(t, "a new list", func(context.Context) error {
			if r := g.Command("document", id, "put", "[]", "Idempotency-Key", "new"); r.Status != http.StatusOK {
				return errors.New(r.String())
			}
			return nil
		})
		clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				op := l.history.Append(shard+1, id, func(value int64) history.Result {
					// A key is scheduled to expire, so its commit needs both of the shard's Redis keys.
					var headers []string
					if n%2 == 1 {
						headers = []string{"Idempotency-Key", fmt.Sprint(value)}
					}
					return l.result(g.Command("document", id, "patch", fmt.Sprintf(`[{"op":"add","path":"/-","value":%d}]`, value), headers...))
				})
				if op.Outcome == history.OK {
					l.written[shard].Add(1)
				}
				time.Sleep(30 * time.Millisecond) // the load's pace
			}
		})
	}
	return l
}

func (l *lists) result(r *harness.Response) history.Result {
	var list []int64
	switch {
	case r.Status == http.StatusOK && json.Unmarshal([]byte(r.Body), &list) == nil:
		return history.Result{Outcome: history.OK, List: list}
	case r.Status == http.StatusServiceUnavailable && !r.Unknown():
		return history.Result{Outcome: history.NotApplied, Detail: r.String()}
	case r.Status != http.StatusGatewayTimeout:
		l.t.Errorf("honest errors: no fault explains %v", r)
	}
	return history.Result{Outcome: history.Unknown, Detail: r.String()}
}

// await waits for n more acknowledged writes to each list.
func (l *lists) await(n int64, shards ...int) {
	l.t.Helper()
	var from [harness.QuickShards]int64
	for _, shard := range shards {
		from[shard] = l.written[shard].Load()
	}
	harness.Eventually(l.t, "more writes", func(context.Context) error {
		for _, shard := range shards {
			if l.written[shard].Load() < from[shard]+n {
				return fmt.Errorf("shard %d has too few", shard)
			}
		}
		return nil
	})
}

// verifyLists judges loads by what Redis holds, which a new worker reads.
func verifyLists(c *harness.Cluster, loads ...*lists) {
	for _, l := range loads {
		l.stop()
	}
	for _, w := range c.Workers {
		w.Kill()
	}
	c.Up(0, 1)
	for _, l := range loads {
		for _, id := range l.ids {
			if op := l.history.Read(0, id, func() history.Result { return l.result(l.g.View("document", id)) }); op.Outcome != history.OK {
				l.t.Errorf("read %s back: %s", id, op.Detail)
			}
		}
		l.history.Verify(l.t)
	}
}

func TestClusterSlotsMigrateUnderLoad(t *testing.T) {
	onlyInCI(t)
	nodes := redistest.Masters(t)
	c := harness.New(t, nodes.Server(), harness.Quick()...).Up(1, 2)
	shards := byMaster(t, nodes)
	all := slices.Concat(shards[:]...)
	l := startLists(t, c.Gateways[0], "list", all...)
	l.await(2, all...)
	for home, from := range nodes.Masters {
		shard, to := shards[home][0], nodes.Masters[(home+1)%3]
		if home == 0 { // this one has only one of its keys
			from.MustDo("DEL", shardKey(shard)+":due")
		}
		others := slices.DeleteFunc(slices.Clone(all), func(s int) bool { return s == shard })
		nodes.Migrate(shardKey(shard), from, to, func() {
			to.MustDo("SCRIPT", "FLUSH")
			l.await(3, others...)
		})
		l.await(2, all...)
		if to.MustDo("EXISTS", shardKey(shard)) != int64(1) {
			t.Errorf("shard %d is not on its new master", shard)
		}
	}
	home := nodes.Home("{control}")
	nodes.Migrate("{control}", nodes.Masters[home], nodes.Masters[(home+1)%3], func() { l.await(2, all...) })
	l.await(2, all...)
	verifyLists(c, l)
}

func TestClusterASlowMasterDelaysOnlyItsOwnShards(t *testing.T) {
	onlyInCI(t)
	nodes := redistest.Masters(t, redistest.Args("--cluster-node-timeout", "120000"))
	c := harness.New(t, nodes.Server(), harness.Quick()...).Up(1, 1)
	shards, slow := byMaster(t, nodes), (nodes.Home("{control}")+1)%3
	all, others := slices.Concat(shards[:]...), slices.Concat(shards[(slow+1)%3], shards[(slow+2)%3])
	l := startLists(t, c.Gateways[0], "list", all...)
	nodes.Masters[slow].Freeze()
	// Behind the frozen master each of these would take an attempt's two seconds, and so too long.
	l.await(30, others...)
	// A new owner acquires the others while its claims on the frozen master hang.
	c.Worker().UID()
	c.Workers[0].Kill()
	l.await(5, others...)
	nodes.Masters[slow].Thaw()
	l.await(2, all...)
	verifyLists(c, l)
}

func TestClusterSurvivesTheRollbackOfItsControlKeys(t *testing.T) {
	onlyInCI(t)
	for name, fail := range map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := redistest.ReplicatedMasters(t)
			c := harness.New(t, nodes.Server(), harness.Quick("SHARDKEEL_DURABILITY=primary")...).Up(1, 1)
			shards, lost := byMaster(t, nodes), nodes.Home("{control}")
			g, others := c.Gateways[0], slices.Concat(shards[(lost+1)%3], shards[(lost+2)%3])
			spared := startLists(t, g, "spared", others...)
			nodes.CutReplication(lost)
			c.Up(0, 1)
			doomed := startLists(t, g, "doomed", shards[lost]...)
			doomed.await(2, shards[lost]...)
			doomed.stop()

			fail(nodes.Masters[lost])
			nodes.AwaitPromotion(lost)
			after := startLists(t, g, "after", shards[lost]...)
			after.await(2, shards[lost]...)
			spared.await(2, others...)
			for _, id := range doomed.ids {
				if r := g.View("document", id); r.Status != http.StatusNotFound {
					t.Errorf("a worker went on from lost state: %v", r)
				}
			}
			c.Settle()
			if !strings.Contains(c.Workers[0].Output(), "Redis went back in time") {
				t.Error("the rollback was not logged")
			}
			verifyLists(c, spared, after)
		})
	}
}

func TestClusterRelievesAWorkerThatIsCutFromAMaster(t *testing.T) {
	onlyInCI(t)
	nodes := redistest.Masters(t, redistest.Args("--user", "cut", "on", ">secret", "~*", "+@all"))
	c := harness.New(t, nodes.Server(), harness.Quick("SHARDKEEL_UNHEALTHY_REPORT_INTERVAL=200ms")...)
	g := c.Gateway()
	w := c.Worker("SHARDKEEL_REDIS_URL=" + strings.Replace(nodes.URL, "://", "://cut:secret@", 1))
	c.Up(0, 1)
	shards, control, owned := byMaster(t, nodes), nodes.Home("{control}"), g.IDsOn(w, "document")
	away := -1
	for master := range shards {
		if master != control && slices.ContainsFunc(shards[master], func(s int) bool { return owned[s] != "" }) {
			away = master
		}
	}
	if away < 0 {
		t.Fatalf("the worker has only %v of %v", owned, shards)
	}
	all, uid := slices.Concat(shards[:]...), w.UID()
	l := startLists(t, g, "list", all...)
	nodes.Masters[away].MustDo("ACL", "DELUSER", "cut")
	w.AwaitRecord("this worker cannot reach some Redis Cluster masters")
	l.await(3, all...)
	now, err := g.Shards(t.Context(), "document")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range now {
		if want := owned[s.Shard] != "" && !slices.Contains(shards[away], s.Shard); want != (s.Owner == uid) {
			t.Errorf("shard %d is with %s; want it with the cut worker: %t", s.Shard, s.Owner, want)
		}
	}
	nodes.Masters[away].MustDo("ACL", "SETUSER", "cut", "on", ">secret", "~*", "+@all")
	c.Settle()
	verifyLists(c, l)
}
