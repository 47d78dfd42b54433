package sdk

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// seed stores 5 in the tally "a", through a worker that then stops.
func seed(t *testing.T, cfg sk.Config, options ...sk.TypeOption) {
	t.Helper()
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally", options...)
	defer start(t, app)()
	y.mustAdd(t, app.Cluster(), "a", 5, 5)
}

func TestRenamedTypeKeepsItsData(t *testing.T) {
	cfg := newConfig(t)
	seed(t, cfg)
	app := sk.NewApp(cfg)
	y := hostTally(app, "score", sk.Prefix("tally"))
	start(t, app)
	y.mustAdd(t, app.Cluster(), "a", 1, 6)
}

func TestMigration(t *testing.T) {
	cfg := newConfig(t)
	seed(t, cfg)
	run := func(migrate func(int, []byte) (tallyState, error), check func(tally, *sk.Cluster)) {
		app := sk.NewApp(cfg)
		y := hostTally(app, "tally", sk.StateVersion(3, migrate))
		defer start(t, app)()
		check(y, app.Cluster())
	}
	broken := func(int, []byte) (tallyState, error) { return tallyState{}, errors.New("broken") }
	toCents := func(from int, stored []byte) (s tallyState, err error) {
		if from != 1 {
			t.Errorf("migrating from version %d", from)
		}
		err = json.Unmarshal(stored, &s)
		s.N *= 100
		return s, err
	}

	run(broken, func(y tally, c *sk.Cluster) {
		_, err := y.add.Call(t.Context(), c, "a", 1)
		wantError(t, err, 500, "handler_failed")
		y.mustAdd(t, c, "new", 1, 1)
	})
	run(toCents, func(y tally, c *sk.Cluster) { y.mustAdd(t, c, "a", 1, 501) })
	run(broken, func(y tally, c *sk.Cluster) { y.mustAdd(t, c, "a", 1, 502) })
}

func TestAnotherShardCountIsRefused(t *testing.T) {
	cfg := newConfig(t)
	seed(t, cfg, sk.Shards(13))
	app := sk.NewApp(cfg)
	hostTally(app, "tally", sk.Shards(17))
	err := app.Run(within(t, patience))
	if err == nil || !strings.Contains(err.Error(), "13") || !strings.Contains(err.Error(), "17") {
		t.Errorf("got %v, want both counts", err)
	}
}

func TestPassivationAndHooks(t *testing.T) {
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally", sk.MaxIdle(20*time.Millisecond))
	started, stopped := make(chan int64, 16), make(chan string, 16)
	y.OnStart(app, func(_ *sk.Turn, s *tallyState) error {
		started <- s.N
		return nil
	})
	y.OnStop(app, func(t *sk.Turn, s *tallyState) error {
		s.N += 10
		stopped <- y.ID(t)
		return nil
	})
	start(t, app)
	c := app.Cluster()

	y.mustAdd(t, c, "a", 1, 1)
	if n, id := receive(t, started), receive(t, stopped); n != 0 || id != "a" {
		t.Fatalf("started at %d, and stopped %q", n, id)
	}
	y.mustAdd(t, c, "a", 1, 12)
	if n := receive(t, started); n != 11 {
		t.Errorf("started again at %d", n)
	}
}

func TestStopHookRunsInADrainAndCreatesNothing(t *testing.T) {
	cfg := newConfig(t)
	app := sk.NewApp(cfg)
	y := hostTally(app, "tally", sk.Deletable())
	y.OnStop(app, func(_ *sk.Turn, s *tallyState) error {
		s.N += 10
		return nil
	})
	stop := start(t, app)
	y.mustAdd(t, app.Cluster(), "a", 1, 1)
	y.mustAdd(t, app.Cluster(), "deleted", 1, 1)
	if err := y.Delete(t.Context(), app.Cluster(), "deleted"); err != nil {
		t.Fatal(err)
	}
	stop()

	app = sk.NewApp(cfg)
	y = hostTally(app, "tally")
	start(t, app)
	y.mustAdd(t, app.Cluster(), "a", 0, 11)
	y.mustBeAbsent(t, app.Cluster(), "deleted")
}

func TestStartHookPreparesAnAbsentEntity(t *testing.T) {
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally")
	y.OnStart(app, func(t *sk.Turn, s *tallyState) error {
		if y.ID(t) == "barred" {
			return sk.Reject(403, "barred", "not this one")
		}
		s.N = 100
		return nil
	})
	start(t, app)
	y.mustBeAbsent(t, app.Cluster(), "a")
	y.mustAdd(t, app.Cluster(), "a", 1, 101)
	_, err := y.add.Call(t.Context(), app.Cluster(), "barred", 1)
	wantError(t, err, 403, "barred")
}
