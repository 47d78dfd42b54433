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

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const noReplicaMessage = "no Redis replica confirms writes, so nothing is acknowledged"

const aloneMessage = "the Redis master was promoted, and goes on alone until a replica confirms a write"

func watched(t *testing.T) *redistest.Watched {
	t.Helper()
	onlyInCI(t)
	return redistest.Watch(t)
}

// untilOK repeats a request that is safe to repeat.
func untilOK(t *testing.T, request func() *harness.Response) (r *harness.Response) {
	t.Helper()
	harness.Eventually(t, "an answer", func(context.Context) error {
		if r = request(); r.Status != http.StatusOK {
			return errors.New(r.String())
		}
		return nil
	})
	return r
}

// keyedLoad has one client for each of some counters. It repeats a key until
// that is acknowledged, so the nth answer must be n, whatever happens to Redis.
type keyedLoad struct {
	t       *testing.T
	acked   [24]atomic.Int64
	stopped atomic.Bool
	clients sync.WaitGroup
}

func startKeyedLoad(t *testing.T, g *harness.Gateway) *keyedLoad {
	l := &keyedLoad{t: t}
	t.Cleanup(l.stop)
	for i := range l.acked {
		l.clients.Go(func() {
			for !l.stopped.Load() {
				n := l.acked[i].Load() + 1
				r := g.Command("counter", fmt.Sprint("load-", i), "add", "", "Idempotency-Key", fmt.Sprint("key-", n))
				if r.Status != http.StatusOK {
					continue
				}
				if r.Body != fmt.Sprintf(`{"value":%d}`, n) {
					t.Errorf("got %v as acknowledged write number %d", r, n)
					return
				}
				l.acked[i].Store(n)
			}
		})
	}
	return l
}

func (l *keyedLoad) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

// awaitProgress waits until every counter has acknowledged some more writes.
func (l *keyedLoad) awaitProgress() {
	l.t.Helper()
	for i := range l.acked {
		want := l.acked[i].Load() + 3
		harness.Eventually(l.t, "writes to be acknowledged", func(context.Context) error {
			if n := l.acked[i].Load(); n < want && !l.t.Failed() {
				return fmt.Errorf("counter %d is at %d", i, n)
			}
			return nil
		})
	}
}

func TestSentinelWithAReplicaLosesNoAcknowledgedWrite(t *testing.T) {
	w := watched(t)
	c := harness.New(t, w.Master, harness.Quick("SHARDKEEL_DURABILITY=replica", "SHARDKEEL_CALL_TIMEOUT=2s")...).Up(1, 2)
	g := c.Gateways[0]
	load := startKeyedLoad(t, g)
	load.awaitProgress()
	w.AwaitAcquaintance()

	// On loopback a replica is hardly ever behind, so the master first runs commits that it lacks.
	w.CutReplication()
	c.Workers[0].AwaitRecord(noReplicaMessage)
	w.Master.Kill()
	w.AwaitPromotion()

	// The new master has no replica yet.
	if r := g.Command("counter", "alone", "add", ""); r.Status < http.StatusInternalServerError {
		t.Errorf("got %v with no replica", r)
	}
	w.Replica.AddReplica()
	load.awaitProgress()
}

func TestSentinelByDefaultLosesNothingAndGoesOnAlone(t *testing.T) {
	w := watched(t)
	c := harness.New(t, w.Master, harness.Quick("SHARDKEEL_CALL_TIMEOUT=2s")...).Up(1, 1)
	load := startKeyedLoad(t, c.Gateways[0])
	load.awaitProgress()
	w.AwaitAcquaintance()

	w.CutReplication()
	wantMentions(t, c.Workers[0].AwaitRecord(noReplicaMessage).Text("fix"), "shardkeel forget-replicas")
	// One that starts during the cut knows of the replica too.
	c.Workers[0].Kill()
	late := c.Worker()
	late.AwaitRecord(noReplicaMessage)
	w.Master.Kill()
	w.AwaitPromotion()

	load.awaitProgress()
	late.AwaitRecord(aloneMessage)
}

// Both machines lose power, and only the replica's comes back.
func TestSentinelAReplicaThatRestartedAndWasPromotedServesAlone(t *testing.T) {
	w := watched(t)
	c := harness.New(t, w.Master, harness.Quick("SHARDKEEL_CALL_TIMEOUT=2s")...).Up(1, 1)
	load := startKeyedLoad(t, c.Gateways[0])
	load.awaitProgress()
	w.AwaitAcquaintance()

	w.Master.Kill()
	w.Replica.MustDo("SAVE") // which is what Restart keeps
	w.Replica.Restart()
	w.AwaitPromotion()
	load.awaitProgress()
}

func TestSentinelAReplicaThatWasCutOffBeforeAnyWorkerIsWaitedFor(t *testing.T) {
	w := watched(t)
	w.AwaitAcquaintance()
	w.CutReplication()
	c := harness.New(t, w.Master, harness.Quick("SHARDKEEL_CALL_TIMEOUT=2s")...)
	g := c.Gateway()
	c.Worker().AwaitRecord(noReplicaMessage)
	if r := g.Command("counter", "a", "add", `{"by":1}`); r.Status < http.StatusInternalServerError {
		t.Errorf("a write that only the master has got %s", r)
	}
	w.Master.Kill()
	w.AwaitPromotion()
	c.Settle()
	startKeyedLoad(t, g).awaitProgress()
}

func wantMentions(t *testing.T, text, words string) {
	t.Helper()
	if !strings.Contains(text, words) {
		t.Errorf("%q does not say %q", text, words)
	}
}

func TestSentinelRollbackIsNoticedAndNotBuiltOn(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"killed", "frozen with a Sentinel, and members changed"} {
		t.Run(fault, func(t *testing.T) {
			w := watched(t)
			c := harness.New(t, w.Master, harness.Quick("SHARDKEEL_DURABILITY=primary")...)
			const diaries, senders = "github.com/shardkeel/shardkeel/tests/faults/diaryworker", 6
			g := c.Gateway()
			c.WorkerFrom(diaries)
			c.WorkerFrom(diaries)
			c.Settle()

			// Each sender numbers its sends, and its receiver writes them down.
			tell := func(i int, key string) *harness.Response {
				return untilOK(t, func() *harness.Response {
					return g.Command("diary", fmt.Sprint("from-", i), "tell", fmt.Sprintf(`{"to":"to-%d","times":1}`, i), "Idempotency-Key", key)
				})
			}
			wantHeard := func(n int) {
				t.Helper()
				for i := range senders {
					var want []string
					for k := range n {
						want = append(want, fmt.Sprint("from-", i, " ", k+1))
					}
					harness.Eventually(t, "the sends to arrive", func(context.Context) error {
						var d struct{ Entries []string }
						r := g.View("diary", fmt.Sprint("to-", i))
						if json.Unmarshal([]byte(r.Body), &d) != nil || !slices.Equal(d.Entries, want) {
							return fmt.Errorf("got %v, want %q", r, want)
						}
						return nil
					})
				}
			}
			for i := range senders {
				tell(i, "kept")
			}
			wantHeard(1)
			w.AwaitAcquaintance()

			w.CutReplication()
			if fault != "killed" {
				// The replica keeps a dead member as an owner, and never hears of a living one.
				c.Workers[0].Kill()
				c.WorkerFrom(diaries)
				c.Settle()
			}
			var lostTags [senders]string
			for i := range senders {
				lostTags[i] = tell(i, "lost").ETag()
				tell(i, "lost for good")
			}
			wantHeard(3)
			if fault == "killed" {
				w.Master.Kill()
				w.AwaitPromotion()
			} else {
				w.Master.Freeze()
				w.Sentinels[0].Freeze()
				w.AwaitPromotion(w.Sentinels[0])
			}

			harness.Eventually(t, "a worker to log and count the rollback unasked", func(ctx context.Context) error {
				for _, worker := range c.Workers {
					metrics, _ := worker.Metrics(ctx) // the dead one has none
					if n, _ := harness.Sum(metrics, "shardkeel_redis_rollbacks_total"); n > 0 && strings.Contains(worker.Output(), "Redis went back in time") {
						return nil
					}
				}
				return errors.New("none has")
			})
			wantHeard(1)
			for i := range senders {
				if r := tell(i, "kept"); r.Header.Get("Idempotent-Replayed") != "true" {
					t.Errorf("got %v, want the replay of a key that the replica had", r)
				}
				if r := tell(i, "lost"); r.ETag() == lostTags[i] {
					t.Errorf("got %v with an ETag from the lost time", r)
				}
			}
			wantHeard(2)
			c.Settle()
		})
	}
}
