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
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	residentTarget = 1 << 30
	// pacedRate is the calls a second during a kill, however many connections make them.
	pacedRate = 2560
	// probedShards is fixed, or the probes themselves would take longer with more shards.
	probedShards = 32
)

type scaleOptions struct {
	active, entities, kills int
	duration                time.Duration
}

// extent is the size of a cluster and its load.
type extent struct {
	name                          string
	entities, shards, connections int
}

// scale measures the memory of many active entities, and whether a call and a
// failover cost more in a larger cluster.
func scale(ctx context.Context, args []string) error {
	var o scaleOptions
	flags := flag.NewFlagSet("go run ./bench scale", flag.ExitOnError)
	flags.IntVar(&o.active, "active", 1_000_000, "how many counters one worker holds for the measurement of memory")
	flags.IntVar(&o.entities, "entities", manyIDs, "how many counters the base case has")
	flags.IntVar(&o.kills, "kills", 3, "how many workers are killed in each case")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "the length of one load, in whole seconds")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	switch {
	case min(o.active, o.entities, o.kills) < 1 || o.duration <= 0 || o.duration%time.Second != 0:
		return errors.New("use -active, -entities and -kills of 1 or more, and a -duration of whole seconds")
	}
	return new(stage).play(ctx, func(s *stage, ctx context.Context) error {
		for _, p := range [][2]string{{"the gateway", proc.GatewayPackage}, {"the worker", proc.WorkerPackage}} {
			spec, err := s.build(ctx, p[0], p[1])
			if err != nil {
				return err
			}
			s.specs = append(s.specs, spec)
		}
		fmt.Printf("%s\n\n", machine())
		resident, err := s.memoryOfActive(ctx, o.active)
		if err != nil {
			return err
		}
		fmt.Println("\n| case | entities | shards | connections | writes/s | CPU a write, µs | gateway, workers, Redis | failover, median and worst |")
		fmt.Println("|---|---|---|---|---|---|---|---|")
		for _, e := range []extent{
			{"base", o.entities, defaultShards, 64},
			{"entities × 10", 10 * o.entities, defaultShards, 64},
			{"shards × 10", o.entities, 10 * defaultShards, 64},
			{"connections × 10", o.entities, defaultShards, 640},
		} {
			if err := s.measureExtent(ctx, e, o); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
		if resident >= residentTarget {
			return errors.New("the worker's memory missed its target")
		}
		return nil
	})
}

// freshCluster ends the stage's programs, empties its Redis and starts others.
func (s *stage) freshCluster(ctx context.Context, workers, shards int) (c *cluster, err error) {
	for _, p := range s.processes {
		if p != s.redis {
			p.Kill()
		}
	}
	if err := s.store.FlushAll(ctx).Err(); err != nil {
		return nil, err
	}
	c = &cluster{rig: s.rig, workerSpec: s.specs[1]}
	c.set("BUILTINS", "counter")
	c.set("SHARDS", strconv.Itoa(shards))
	c.set("ENTITY_MAX_IDLE", "1h")
	c.set("MAX_ACTIVE_ENTITIES", "1000000000")
	// Balancing is only waited for, and not measured.
	c.set("REBALANCE_RATE", "1")
	c.set("REBALANCE_INTERVAL", "200ms")
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if c.gateway, err = proc.StartGateway(starting, s.specs[0]); err != nil {
		return nil, err
	}
	s.processes = append(s.processes, c.gateway.Process)
	return c, c.resize(ctx, workers)
}

// activate adds 1 to each of n counters. The Go client does that faster than a gateway.
func (c *cluster) activate(ctx context.Context, n int) error {
	const callers = 512
	client, err := sk.Connect(ctx, sk.Config{RedisURL: c.redisURL, LogLevel: "error"})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	for first := range callers {
		wg.Go(func() {
			for id := first; id < n && ctx.Err() == nil; id += callers {
				if _, err := builtin.CounterAdd.Call(ctx, client, builtin.CounterID(strconv.Itoa(id)), builtin.AddInput{}); err != nil {
					fail(fmt.Errorf("add to counter %d: %w", id, err))
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(context.Cause(ctx), client.Close())
}

func (s *stage) memoryOfActive(ctx context.Context, n int) (resident int64, err error) {
	c, err := s.freshCluster(ctx, 1, defaultShards)
	if err != nil {
		return 0, err
	}
	w := c.workers[0]
	empty, err := w.ResidentBytes()
	if err != nil {
		return 0, err
	}
	progress("activating %d counters", n)
	if resident, err = peakResident(w.Process, func() error { return c.activate(ctx, n) }); err != nil {
		return 0, err
	}
	active, err := metricOf(ctx, "shardkeel_entities_active", w.Admin)
	if err != nil {
		return 0, err
	}
	if int(active) != n {
		return 0, fmt.Errorf("the worker has %.0f entities in memory, not %d", active, n)
	}
	// Under further load the heap grows to this before it is collected.
	goal, err := metricOf(ctx, "go_memstats_next_gc_bytes", w.Admin)
	if err != nil {
		return 0, err
	}
	fmt.Println("| active counters | resident when empty | resident at most | for each counter | heap at the next collection | target |\n|---|---|---|---|---|---|")
	fmt.Printf("| %d | %d MiB | %d MiB | %d bytes | %d MiB | under %d MiB |\n",
		n, empty>>20, resident>>20, (resident-empty)/int64(n), int64(goal)>>20, residentTarget>>20)
	return resident, nil
}

// peakResident samples a process's resident size every 100 ms during some work.
func peakResident(p *proc.Process, work func() error) (peak int64, err error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for working := true; working; {
		select {
		case err = <-done:
			working = false
		case <-time.After(100 * time.Millisecond):
		}
		now, readErr := p.ResidentBytes()
		if err := errors.Join(err, readErr); err != nil {
			return 0, err
		}
		peak = max(peak, now)
	}
	return peak, nil
}

// cpuSeconds is the time that the gateway and the workers have used so far.
func (c *cluster) cpuSeconds(ctx context.Context) (gateway, workers float64, _ error) {
	const metric = "process_cpu_seconds_total"
	var admins []proc.Admin
	for _, w := range c.workers {
		admins = append(admins, w.Admin)
	}
	gateway, gatewayErr := metricOf(ctx, metric, c.gateway.Admin)
	workers, workersErr := metricOf(ctx, metric, admins...)
	return gateway, workers, errors.Join(gatewayErr, workersErr)
}

// metricOf adds up a metric over processes.
func metricOf(ctx context.Context, name string, processes ...proc.Admin) (sum float64, err error) {
	for _, p := range processes {
		text, err := p.Metrics(ctx)
		if err != nil {
			return 0, err
		}
		value, found := harness.Sum(text, name)
		if !found {
			return 0, fmt.Errorf("%s has no metric %s", p.AdminURL, name)
		}
		sum += value
	}
	return sum, nil
}

// measureExtent prints one row of the table.
func (s *stage) measureExtent(ctx context.Context, e extent, o scaleOptions) error {
	c, err := s.freshCluster(ctx, 2, e.shards)
	if err != nil {
		return err
	}
	if err := c.activate(ctx, e.entities); err != nil {
		return err
	}
	cost, err := s.costOfWrite(ctx, c, e, o.duration)
	if err != nil {
		return err
	}
	times := make([]float64, o.kills)
	for i := range times {
		if i > 0 {
			if err := c.resize(ctx, 2); err != nil {
				return err
			}
			if err := c.activate(ctx, e.entities); err != nil {
				return err
			}
		}
		took, err := c.timeFailover(ctx, e)
		if err != nil {
			return err
		}
		times[i] = float64(took)
	}
	fmt.Printf("| %s | %d | %d | %d | %s | %s, %s |\n", e.name, e.entities, e.shards, e.connections, cost,
		millis(time.Duration(median(times))), millis(time.Duration(slices.Max(times))))
	return nil
}

// costOfWrite returns the table's cells on rate and CPU.
func (s *stage) costOfWrite(ctx context.Context, c *cluster, e extent, d time.Duration) (string, error) {
	w, err := newWrk(s.dir, 1)
	if err != nil {
		return "", err
	}
	load := scenario{writes: true, ids: e.entities, connections: e.connections}
	if _, err := w.run(ctx, c.gateway.URL, load, time.Second); err != nil {
		return "", err
	}
	var gateway, workers float64
	addCPU := func(sign float64) error {
		g, ws, err := c.cpuSeconds(ctx)
		gateway, workers = gateway+sign*g, workers+sign*ws
		return err
	}
	if err := addCPU(-1); err != nil {
		return "", err
	}
	var result sample
	redis, err := s.redisCPU(ctx, func() (err error) {
		result, err = w.run(ctx, c.gateway.URL, load, d)
		return err
	})
	if err := errors.Join(err, addCPU(1)); err != nil {
		return "", err
	}
	micros := 1e6 / float64(result.Requests)
	return fmt.Sprintf("%.0f | %.0f | %.0f, %.0f, %.0f", result.rate(),
		(gateway+workers+redis.Seconds())*micros, gateway*micros, workers*micros, redis.Seconds()*micros), nil
}

// timeFailover kills the worker that is not the manager under a paced load, and
// times how long a sample of its shards takes to acknowledge a write.
func (c *cluster) timeFailover(ctx context.Context, e extent) (time.Duration, error) {
	v, err := c.pick(ctx, false)
	if err != nil {
		return 0, err
	}
	url := func(id int) string { return fmt.Sprintf("%s/v1/entities/counter/%d/add", c.gateway.URL, id) }
	var probes []string
	for id, seen := 0, map[int]bool{}; len(probes) < min(probedShards, len(v.owned)); id++ {
		if shard := int(xxhash.Sum64String(strconv.Itoa(id)) % uint64(e.shards)); v.owns(shard) && !seen[shard] {
			seen[shard], probes = true, append(probes, url(id))
		}
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: e.connections + probedShards}, Timeout: hangAfter}
	defer client.CloseIdleConnections()
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	period := time.Second * time.Duration(e.connections) / pacedRate
	for range e.connections {
		callers.Go(func() {
			own := &http.Client{Transport: &http.Transport{}}
			defer own.CloseIdleConnections()
			for wait := rand.N(period); pause(ctx, wait); wait = period {
				// Those in flight at the kill fail, which the recovery benchmark judges.
				_, _ = callCounter(ctx, own, http.MethodPost, url(rand.IntN(e.entities)), "{}")
			}
		})
	}
	pause(ctx, 2*period) // Every caller has its connection by then.

	began := time.Now()
	v.Kill()
	c.forget(v.Worker)
	err = each(ctx, len(probes), func(ctx context.Context, i int) error {
		return proc.Until(ctx, func() error {
			_, err := callCounter(ctx, client, http.MethodPost, probes[i], "{}")
			return err
		})
	})
	return time.Since(began), err
}
