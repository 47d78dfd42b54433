package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	typesPackage = "github.com/shardkeel/shardkeel/bench/typesworker"
	// The callers offer 1,000 calls a second, each to any of the ids.
	scatteredCallers, scatteredIDs = 200, 100_000
	scatteredPeriod                = 200 * time.Millisecond

	joiners = 30
)

// grown is one case of the growth benchmark, on a Redis of its own.
type grown struct {
	name          string
	types, shards int
	run           func(*growthTrial, context.Context) error
}

type growthTrial struct {
	trial
	grown
	relay    *redistest.Late
	lateness time.Duration
}

// growth measures how members come and go when there are many shards or many members, or Redis is late.
func growth(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("go run ./bench growth", flag.ExitOnError)
	prefix := flags.String("scenario", "", "run only the cases whose names begin with this")
	lateness := flags.Duration("late", 1200*time.Millisecond, "how late Redis answers in the last case")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	builder, err := newRig(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	var missed error
	for _, g := range []grown{
		{"200 types of 256 shards", 200, defaultShards, (*growthTrial).stopAndKill},
		{"one type of 16,384 shards", 1, 16384, (*growthTrial).stopAndKill},
		{"joins of 30 workers at once", 200, defaultShards, (*growthTrial).joinAtOnce},
		{fmt.Sprint("late Redis, by ", *lateness), 1, defaultShards, (*growthTrial).killWhileLate},
	} {
		if err != nil || !strings.HasPrefix(g.name, *prefix) {
			continue
		}
		progress("%s", g.name)
		t := &growthTrial{trial: trial{event: event{name: g.name}}, grown: g, lateness: *lateness}
		if err = t.play(ctx, builder); err != nil {
			err = fmt.Errorf("%s: %w", g.name, err)
		}
		for _, f := range t.figures {
			rows = append(rows, []string{f.event, f.what, f.measured, f.target})
			if !f.met {
				missed = errors.New("a figure missed its target")
			}
		}
	}
	fmt.Printf("%s\n\n%s", machine(), markdown([]string{"case", "figure", "measured", "target"}, rows))
	return errors.Join(builder.close(err), missed)
}

func (t *growthTrial) play(ctx context.Context, builder *rig) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	r.builder = builder
	if t.cluster, err = newCluster(ctx, r); err != nil {
		return r.close(err)
	}
	if t.workerSpec, err = r.build(ctx, "the worker of many types", typesPackage); err != nil {
		return r.close(err)
	}
	t.workerSpec.Args = []string{strconv.Itoa(t.types)}
	t.set("SHARDS", strconv.Itoa(t.shards))
	return r.close(t.grown.run(t, ctx))
}

// scatter starts calls to random ids of all the types.
func (t *growthTrial) scatter(ctx context.Context) {
	running, stop := context.WithCancel(ctx)
	calls := &traffic{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: scatteredCallers}, Timeout: hangAfter}, stop: stop}
	for n := range scatteredIDs {
		calls.urls = append(calls.urls, fmt.Sprint(t.gateway.URL, "/v1/entities/tally", n%t.types, "/", n))
	}
	for range scatteredCallers {
		calls.callers.Go(func() {
			for pause(running, rand.N(2*scatteredPeriod)) {
				c := calls.add(ctx, rand.N(scatteredIDs))
				calls.mu.Lock()
				calls.calls = append(calls.calls, c)
				calls.mu.Unlock()
			}
		})
	}
	t.traffic = calls
}

// under returns the calls of the time in which an event happens, and of the seconds after it.
func (t *growthTrial) under(ctx context.Context, event func() error) (history, error) {
	if err := t.resize(ctx, 2); err != nil {
		return nil, err
	}
	t.scatter(ctx)
	pause(ctx, 2*time.Second) // for the last acquisitions, and the callers' connections
	t.began = time.Now()
	err := event()
	pause(ctx, 2*time.Second)
	t.traffic.finish()
	return t.traffic.since(t.began), err
}

// stopAndKill ends the manager's worker, which has half of the shards, in both ways.
func (t *growthTrial) stopAndKill(ctx context.Context) error {
	t.set("REBALANCE_RATE", "1") // Balancing is only waited for, and not measured.
	calls, err := t.under(ctx, func() error {
		oldest := t.workers[0]
		err := t.stopOldest(ctx)
		took := time.Since(t.began)
		t.note("SIGTERM: the worker has ended after", millis(took), "a whole drain", !strings.Contains(oldest.Output(), "DRAIN_TIMEOUT"))
		return err
	})
	if err != nil {
		return err
	}
	t.within("SIGTERM: the slowest call", calls.slowest(), time.Second)
	t.none("SIGTERM: failed calls", calls.failed(), calls)

	calls, err = t.under(ctx, func() error {
		t.workers[0].Kill()
		return nil
	})
	if err == nil {
		t.within("SIGKILL: the slowest call", calls.slowest(), 1500*time.Millisecond)
		// Those in flight have an unknown outcome.
		later := calls.where(func(c call) bool { return c.start.Sub(t.began) > 100*time.Millisecond })
		t.none("SIGKILL: failed calls begun 100 ms after it", later.failed(), later)
	}
	return err
}

func (t *growthTrial) joinAtOnce(ctx context.Context) error {
	began := time.Now()
	var started []*proc.Process
	for range joiners {
		p, err := proc.Start(t.workerSpec.AsWorker())
		if err != nil {
			return err
		}
		t.processes, started = append(t.processes, p), append(started, p)
	}
	err := t.awaitMembers(ctx, "up", joiners)
	t.note("all are up after", millis(time.Since(began)), "", true)
	pause(ctx, 3*time.Second)
	downed := timesDowned(started)
	t.note("living workers marked down", strconv.Itoa(downed), "0", downed == 0)
	return err
}

// killWhileLate has the workers reach Redis through a relay. The gateway, from which it is watched, is not late.
func (t *growthTrial) killWhileLate(ctx context.Context) (err error) {
	if t.relay, err = redistest.StartLate(ctx, t.redisAddr()); err != nil {
		return err
	}
	t.set("REDIS_URL", t.relay.URL)
	t.set("REBALANCE_RATE", "1")
	if err := t.resize(ctx, 3); err != nil {
		return err
	}
	t.relay.Set(t.lateness)
	pause(ctx, 3*t.lateness)
	victim, living := t.workers[0], []*proc.Process{t.workers[1].Process, t.workers[2].Process}
	t.forget(victim)
	killed := time.Now()
	victim.Kill()
	if err := t.awaitMembers(ctx, "down", 1); err != nil {
		return err
	}
	t.note("the killed manager is marked down after", millis(time.Since(killed)), "", true)

	calls := &traffic{client: &http.Client{Timeout: hangAfter}}
	defer calls.client.CloseIdleConnections()
	for shard := 0; shard < defaultShards; shard += defaultShards / stageCallers {
		calls.urls = append(calls.urls, t.gateway.URL+"/v1/entities/tally0/"+idIn(shard, "late"))
	}
	err = each(ctx, len(calls.urls), func(ctx context.Context, n int) error {
		for calls.add(ctx, n).outcome != acknowledged {
			if time.Since(killed) > 2*patience || !pause(ctx, 100*time.Millisecond) {
				return fmt.Errorf("%s does not answer", calls.urls[n])
			}
		}
		return nil
	})
	t.note("64 shards have all answered after", millis(time.Since(killed)), "", err == nil)
	downed := timesDowned(living)
	t.note("living workers marked down", strconv.Itoa(downed), "0", downed == 0)
	return err
}

func (t *growthTrial) awaitMembers(ctx context.Context, status string, n int) error {
	return await(ctx, func(ctx context.Context) error {
		members, err := t.gateway.Members(ctx)
		members = slices.DeleteFunc(members, func(m admin.Member) bool { return string(m.Status) != status })
		if err == nil && len(members) < n {
			err = fmt.Errorf("%d of %d members are %s", len(members), n, status)
		}
		return err
	})
}

func timesDowned(workers []*proc.Process) (n int) {
	for _, w := range workers {
		n += strings.Count(w.Output(), "this member is down")
		for _, r := range w.Records("marked a member down") {
			progress("a member was marked down: %s", r.Text("reason"))
		}
	}
	return n
}
