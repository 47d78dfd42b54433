package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// Each TestSetting… in this package fails if its setting is left at the
// default. Package tests does the same for these:
//
//	SHARDS                     TestAnotherShardCountIsRefused
//	ENTITY_MAX_IDLE            TestIdleEntitiesLeaveMemoryAndKeepTheirState
//	CALL_TIMEOUT of a gateway  TestWithRedisAwayCallsFailInTimeAndThenResume

// scriptOn matches the scripts whose only key is that control key.
func scriptOn(key string) func(redistest.Command) bool {
	return func(c redistest.Command) bool {
		return c.IsScript() && len(c) > 3 && c[2] == "1" && c[3] == "shardkeel:{control}:"+key
	}
}

// wantPace waits for n hits, and checks that they come no faster than one each
// interval. It counts from a time before the first could have been sent, so a
// slow machine cannot fail it.
func wantPace(t *testing.T, f *redistest.Fault, began time.Time, interval time.Duration, n int) {
	t.Helper()
	harness.Eventually(t, "commands to Redis", func(context.Context) error { return expect(f.Hits() >= n, "%d of %d", f.Hits(), n) })
	throughout(t, stillness, func() error {
		hits := f.Hits()
		took := time.Since(began)
		return expect(hits <= int(took/interval)+2, "%d commands in %s, want one each %s", hits, took, interval)
	})
}

func TestSettingHeartbeatInterval(t *testing.T) {
	const interval = 600 * time.Millisecond
	c := emptyCluster(t)
	redis := c.Redis.Proxy()
	beats, began := redis.Inject(redistest.Rule{Match: scriptOn("beats")}), time.Now()
	c.WorkerFrom(probePackage, harness.Via(redis), set("HEARTBEAT_INTERVAL", interval))
	wantPace(t, beats, began, interval, 3)
}

func TestSettingLeaseTTL(t *testing.T) {
	c := newCluster(t)
	c.join()
	brief, lasting := c.join(set("LEASE_TTL", "1s")), c.join(set("LEASE_TTL", "1h"))
	lasting.Freeze()
	brief.Freeze()
	c.awaitDown(brief.UID())
	throughout(t, stillness, func() error {
		m := c.member(lasting.UID())
		return expect(m.Status == "up", "%+v, want it up until its own lease ends", m)
	})
}

func TestSettingPingTimeout(t *testing.T) {
	c := newCluster(t, set("PING_TIMEOUT", "1h"), outspoken)
	c.join()
	w, link := c.joinBehindProxy()
	c.Settle()
	c.add(c.idOn(w), "", 1)

	// At the default, the gateway or the other worker would each suffice to mark it.
	link.BlackHole()
	c.wantReachable(w, 3500*time.Millisecond)
}

func TestSettingUnhealthyReportInterval(t *testing.T) {
	t.Parallel()
	// At the default, this many reports take longer than the test waits.
	const interval, reports = 50 * time.Millisecond, 40
	for _, reporter := range []string{"gateway", "worker"} {
		t.Run(reporter, func(t *testing.T) {
			c := newCluster(t, set("PING_TIMEOUT", "200ms"), set("LEASE_TTL", "1h"), noBalancing)
			w, link := c.joinBehindProxy()
			c.Settle()
			link.BlackHole()

			redis, uid := c.Redis.Proxy(), w.UID()
			accusations := redis.Inject(redistest.Rule{Match: func(cmd redistest.Command) bool {
				return scriptOn("reports")(cmd) && cmd.Contains(uid)
			}})
			env := []string{harness.Via(redis), set("UNHEALTHY_REPORT_INTERVAL", interval), set("CALL_TIMEOUT", "10ms")}
			began := time.Now()
			if reporter == "worker" {
				c.join(env...)
			} else {
				g := c.Gateway(env...)
				accusations.Wait()
				for range 100 {
					g.View("probe", "a").Want(t, http.StatusServiceUnavailable)
				}
			}
			wantPace(t, accusations, began, interval, reports)
		})
	}
}

func TestSettingRefreshAssignmentsRetryInterval(t *testing.T) {
	t.Parallel()
	const interval = time.Second
	for _, reader := range []string{"gateway", "worker"} {
		t.Run(reader, func(t *testing.T) {
			c := newCluster(t)
			redis := c.Redis.Proxy()
			reads := redis.Inject(redistest.Rule{Action: redistest.DropRequest, Match: func(cmd redistest.Command) bool {
				return cmd.Is("hgetall") && cmd.Has("shardkeel:{control}:view")
			}})
			env, began := []string{harness.Via(redis), set("REFRESH_ASSIGNMENTS_RETRY_INTERVAL", interval)}, time.Now()
			var ready func(context.Context) error
			if reader == "worker" {
				ready = c.WorkerFrom(probePackage, env...).Ready
			} else {
				ready = c.Gateway(env...).Ready
			}
			wantPace(t, reads, began, interval, 2)
			reads.Release()
			harness.Eventually(t, "the next read to succeed", ready)
		})
	}
}

func TestSettingMaxActiveEntities(t *testing.T) {
	wantLeastRecentlyUsedEvicted(t, "MAX_ACTIVE_ENTITIES", "shardkeel_entities_active", 8)
}

func TestSettingMaxActiveBytes(t *testing.T) {
	wantLeastRecentlyUsedEvicted(t, "MAX_ACTIVE_BYTES", "shardkeel_entities_state_bytes", 9000)
}

// wantLeastRecentlyUsedEvicted needs a limit that holds about eight states of 1 KB.
func wantLeastRecentlyUsedEvicted(t *testing.T, setting, gauge string, limit float64) {
	const input, entities = `{"padding":1000}`, 30
	c := newCluster(t, set(setting, limit))
	w := c.join()
	for n := range entities {
		c.add("hot", input, n+1)
		c.add(fmt.Sprint("cold-", n), input, 1)
	}
	if held := c.awaitGauge(w, gauge, limit); held < limit/2 {
		t.Errorf("%s fell to %v, with a limit of %v", gauge, held, limit)
	}
	if p := c.add("hot", input, entities+1); p.Stops != 0 {
		t.Errorf("the entity in use is %+v, want it never passivated", p)
	}
	if p := c.add("cold-0", input, 2); p.Stops != 1 {
		t.Errorf("the least recently used is %+v, want it passivated", p)
	}
}

func TestSettingDrainTimeout(t *testing.T) {
	t.Parallel()
	// At the default, either program would wait for more than six seconds.
	const timeout, bound = time.Second, 5 * time.Second
	for _, program := range []string{"gateway", "worker"} {
		t.Run(program, func(t *testing.T) {
			c := newCluster(t, set("DRAIN_TIMEOUT", timeout), set("CALL_TIMEOUT", "1h"), set("ENTITY_TERMINATION_TIMEOUT", "1h"))
			w := c.join()
			c.addSlowly(w, "a", forever)
			p := map[string]*harness.Process{"gateway": c.g.Process, "worker": w.Process}[program]
			began := time.Now()
			code := p.Term()
			if took := time.Since(began); code != 0 || took < timeout/2 || took > bound {
				t.Errorf("it exited with %d after %s, with a timeout of %s", code, took, timeout)
			}
		})
	}
}

func TestSettingCallTimeoutOfAWorker(t *testing.T) {
	const timeout = time.Second
	c := newCluster(t)
	c.join(set("CALL_TIMEOUT", timeout))
	// The default would let the inner call finish.
	r := c.g.Command("probe", "a", "relay", `{"to":"b","add":{"millis":5000}}`).Want(t, http.StatusOK)
	if r.Body == `"ok"` || r.Took < timeout/2 {
		t.Errorf("got %v after %s, want the inner call given up after %s", r, r.Took, timeout)
	}
}

func TestSettingSimulateRemote(t *testing.T) {
	t.Parallel()
	for _, simulate := range []bool{false, true} {
		t.Run(fmt.Sprint(simulate), func(t *testing.T) {
			t.Parallel()
			// The worker's link is out of reach, so only a call that skips it can succeed.
			link := redistest.NewTCPProxy(t, "")
			link.Refuse()
			listening := make(chan string, 1)
			app := sk.NewApp(sk.Config{
				RedisURL: redistest.Start(t).URL, Shards: 1, AdvertiseAddr: link.Addr, SimulateRemote: simulate,
				Logger: slog.New(linkAddress{slog.DiscardHandler, listening}),
			})
			add := sk.Command[sk.None, int](sk.Entity[string, struct{ N int }]("tally"), "add")
			add.Handle(app, func(_ *sk.Turn, s *struct{ N int }, _ sk.None) (int, error) {
				s.N++
				return s.N, nil
			})
			runApp(t, app)

			if simulate {
				ctx, cancel := context.WithTimeout(t.Context(), stillness)
				defer cancel()
				if _, err := add.Call(ctx, app.Cluster(), "a", sk.None{}); err == nil {
					t.Fatal("a call succeeded with the link cut")
				}
				link.Retarget(<-listening)
				link.Heal()
			}
			if n, err := add.Call(t.Context(), app.Cluster(), "a", sk.None{}); n != 1 || err != nil {
				t.Errorf("got %d, %v, want 1", n, err)
			}
		})
	}
}

// runApp runs a worker in this process until the test ends.
func runApp(t *testing.T, app *sk.App) {
	t.Helper()
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	harness.Eventually(t, "the worker to be up", app.WaitUp)
}

// linkAddress is a log that keeps only the address on which its worker listens.
type linkAddress struct {
	slog.Handler
	found chan<- string
}

func (linkAddress) Enabled(context.Context, slog.Level) bool { return true }

func (l linkAddress) Handle(_ context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if r.Message == "worker listening" && attr.Key == "link" {
			l.found <- attr.Value.String()
		}
	}
	return nil
}

func TestBudgetsFollowTheMemoryLimitUnlessTheyAreSet(t *testing.T) {
	w := newCluster(t, "GOMEMLIMIT=512MiB", set("MAX_ACTIVE_ENTITIES", 77)).join()
	got := w.AwaitRecord("memory budgets")
	if got.Text("active_bytes") != "128 MiB" || got.Text("turns") != "4.0 MiB" || fmt.Sprint(got["active_entities"]) != "77" {
		t.Errorf("the worker logged %v", got)
	}
}
