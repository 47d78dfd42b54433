package sdk

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

var persistentLocal = []sk.TypeOption{sk.Local(), sk.Persistent()}

// runTally starts a worker that hosts only "tally".
func runTally(t *testing.T, cfg sk.Config, options ...sk.TypeOption) (y tally, c *sk.Cluster, stop func()) {
	t.Helper()
	app := sk.NewApp(cfg)
	y = hostTally(app, "tally", options...)
	return y, app.Cluster(), start(t, app)
}

func addAndPassivate(t *sk.Turn, s *tallyState, by int64) (int64, error) {
	t.Passivate()
	if by < 0 {
		return 0, sk.Reject(422, "negative", "on purpose")
	}
	return addTo(t, s, by)
}

func TestLocalCallStaysOnItsWorkerAndAClientHasAffinity(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	y, a, _ := runTally(t, cfg, sk.Local())
	_, b, stopB := runTally(t, cfg, sk.Local())
	one, two := connect(t, cfg), connect(t, cfg)
	picked := map[int64]int{}
	for i := range 40 {
		id := fmt.Sprint("id", i)
		y.mustAdd(t, a, id, 100, 100)
		y.mustAdd(t, b, id, 200, 200)
		n, err := y.add.Call(t.Context(), one, id, 1)
		mustSucceed(t, err)
		y.mustAdd(t, two, id, 1, n+1)
		picked[n]++
	}
	if len(picked) != 2 || picked[101] == 0 || picked[201] == 0 {
		t.Errorf("the ids went to %v, want both workers", picked)
	}
	stopB()
	for i := range 40 {
		if n, err := y.view.Get(t.Context(), one, fmt.Sprint("id", i)); n/100 != 1 || err != nil {
			t.Fatalf("with one worker left: %d, %v", n, err)
		}
	}
}

func TestLocalCallsNeedNoRedis(t *testing.T) {
	t.Parallel()
	redis, cfg := newRedis(t)
	proxy := redis.Proxy()
	defer proxy.Heal()
	cfg.RedisURL, cfg.HeartbeatInterval = proxy.URL, time.Second
	y, own, _ := runTally(t, cfg, sk.Local())
	client := connect(t, cfg)
	named := proxy.Inject(redistest.Rule{Match: func(c redistest.Command) bool { return c.Contains("needle") }})
	all := proxy.Inject(redistest.Rule{})
	const ids = 200
	round := func(from int64) {
		for i := range ids {
			y.mustAdd(t, own, fmt.Sprint("needle", i), 1, from+1)
			y.mustAdd(t, client, fmt.Sprint("needle", i), 1, from+2)
		}
	}
	round(0)
	// Heartbeats and the like go on, however many calls there are.
	if named.Hits() > 0 || all.Hits() >= ids/2 {
		t.Errorf("Redis got %d commands with an id, and %d others", named.Hits(), all.Hits())
	}
	proxy.Refuse()
	round(2)
}

func TestSelfPassivation(t *testing.T) {
	t.Parallel()
	app, stopped := sk.NewApp(newConfig(t)), make(chan int64, 16)
	y := hostTally(app, "tally", sk.Local())
	finish := sk.Command[int64, int64](y.Type, "finish")
	finish.Handle(app, addAndPassivate)
	y.OnStop(app, func(_ *sk.Turn, s *tallyState) error {
		stopped <- s.N
		return nil
	})
	start(t, app)
	c := app.Cluster()

	y.mustAdd(t, c, "a", 1, 1)
	_, err := finish.Call(t.Context(), c, "a", -1)
	wantError(t, err, 422, "negative")
	y.mustAdd(t, c, "a", 1, 2)
	_, err = finish.Call(t.Context(), c, "a", 1)
	mustSucceed(t, err)
	wantNext(t, stopped, 3)
	y.mustBeAbsent(t, c, "a")
	y.mustAdd(t, c, "a", 1, 1)
}

func TestMessagesThatRaceWithPassivationAreNotLost(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]sk.TypeOption{"in memory": {sk.Local()}, "persistent": persistentLocal} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := sk.NewApp(newConfig(t))
			y := hostTally(app, "tally", options...)
			finish := sk.Command[int64, int64](y.Type, "finish")
			finish.Handle(app, addAndPassivate)
			var stops, total atomic.Int64
			y.OnStop(app, func(*sk.Turn, *tallyState) error {
				stops.Add(1)
				return nil
			})
			start(t, app)
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					for range 25 {
						n, err := finish.Call(t.Context(), app.Cluster(), "a", 1)
						if err != nil {
							t.Error(err)
							return
						}
						total.Add(n)
					}
				})
			}
			callers.Wait()
			// Every call met a fresh activation: with nothing, or with all that was stored.
			if want := map[string]int64{"in memory": 200, "persistent": 200 * 201 / 2}[name]; total.Load() != want {
				t.Fatalf("the answers add up to %d, want %d", total.Load(), want)
			}
			pollUntil(t, "every activation has stopped", func() bool { return stops.Load() == 200 })
		})
	}
}

func TestIdleLocalEntityIsPassivated(t *testing.T) {
	t.Parallel()
	app, stopped := sk.NewApp(newConfig(t)), make(chan string, 16)
	y := hostTally(app, "tally", sk.Local(), sk.MaxIdle(20*time.Millisecond))
	y.OnStop(app, func(t *sk.Turn, _ *tallyState) error {
		stopped <- y.ID(t)
		return nil
	})
	start(t, app)
	y.mustAdd(t, app.Cluster(), "stuck", 1, 1)
	wantNext(t, stopped, "stuck")
	y.mustAdd(t, app.Cluster(), "stuck", 1, 1)
}

func TestPassivateOnlyLogsInOtherShapes(t *testing.T) {
	t.Parallel()
	for _, sh := range shapes[:2] {
		t.Run(sh.name, func(t *testing.T) {
			t.Parallel()
			var log bytes.Buffer // The handler locks it, and it is read after the stop.
			app := sk.NewApp(newConfig(t), sk.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			s, starts := sh.declare(app), 0
			finish := s.command("finish", addAndPassivate)
			s.onStart(app, func(*sk.Turn, *tallyState) error {
				starts++
				return nil
			})
			stop := start(t, app)
			for i := range int64(3) {
				mustGive(t, finish, 1, i+1)
			}
			stop()
			if n := strings.Count(log.String(), "MaxIdle"); n != 1 || starts != 1 {
				t.Errorf("it started %d times, and MaxIdle is named %d times in:\n%s", starts, n, &log)
			}
		})
	}
}

func TestCallsBetweenLocalEntitiesDoNotStallAStop(t *testing.T) {
	t.Parallel()
	app, slow := sk.NewApp(newConfig(t), sk.Config{EntityTerminationTimeout: 5 * time.Second, DrainTimeout: patience}), newGate()
	y := hostTally(app, "tally", sk.Local())
	spread := tallyCommand(app, y, "spread", func(t *sk.Turn, _ *tallyState, by int64) (int64, error) {
		slow.pass(t.Context())
		for i := range 8 {
			if _, err := y.add.Ask(t, fmt.Sprint("id", i), by); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	stop := start(t, app)
	done := inBackground(func() (int64, error) { return spread.Call(t.Context(), app.Cluster(), "a", 1) })
	receive(t, slow.reached)
	go stop()
	pollUntil(t, "the region takes no new calls", func() bool {
		_, err := y.add.Call(within(t, 200*time.Millisecond), app.Cluster(), "probe", 0)
		return err != nil
	})
	close(slow.open)
	mustSucceed(t, receive(t, done))
}
