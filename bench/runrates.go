package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// longestProfile is the most that a process gives.
const longestProfile = 20 * time.Second

// runRates are a load's rounds, and their ratios to the reference's.
type runRates struct {
	samples []sample
	ratios  []float64
}

func (r runRates) String() string {
	return fmt.Sprintf("%.3f (%.3f to %.3f): %s a second; p50 and p99 %s ms",
		median(r.ratios), slices.Min(r.ratios), slices.Max(r.ratios), rateOf(r.samples), latencyOf(r.samples))
}

// compareRuns alternates loads with the reference's plain writes. The first load is that of a workflow on c.
func (s *stage) compareRuns(ctx context.Context, c *cluster, workflow string, loads ...*runLoad) (rates []runRates, err error) {
	reference := &target{name: "the reference"}
	if reference.url, err = s.startReference(ctx); err != nil {
		return nil, err
	}
	adds, err := newWrk(s.dir, 1)
	if err := errors.Join(err, reference.seed(ctx, manyIDs)); err != nil {
		return nil, err
	}
	var costs []runCost
	sides := []contender{
		{reference.name, func(ctx context.Context) (sample, error) {
			return reference.measure(ctx, adds, scenarios[0], s.options.duration)
		}},
		{loads[0].name, func(ctx context.Context) (sample, error) {
			result, cost, err := s.measureRuns(ctx, c, workflow, loads[0])
			costs = append(costs, cost)
			return result, err
		}},
	}
	for _, peer := range loads[1:] {
		sides = append(sides, contender{peer.name, func(ctx context.Context) (sample, error) { return peer.during(ctx, s.options.duration) }})
	}
	samples, err := alternate(ctx, s.name, s.options.rounds+1, sides...)
	if err != nil {
		return nil, err
	}
	against := samples[0][1:] // the first round warms up
	for _, with := range samples[1:] {
		rates = append(rates, runRates{with[1:], ratiosOf(with[1:], against, sample.rate)})
	}
	s.tell("the reference", rateOf(against)+" writes a second")
	s.tell("CPU for a run", describeCosts(costs[1:]))
	return rates, errors.Join(s.profileRuns(ctx, c, loads[0]), reference.audit(ctx))
}

// runCost is seconds of CPU for each run.
type runCost struct{ gateway, workers, redis float64 }

func describeCosts(costs []runCost) string {
	var gateway, workers, redis []float64
	for _, c := range costs {
		gateway, workers, redis = append(gateway, c.gateway), append(workers, c.workers), append(redis, c.redis)
	}
	return fmt.Sprintf("gateway %.0f µs, workers %.0f µs, Redis %.0f µs", median(gateway)*1e6, median(workers)*1e6, median(redis)*1e6)
}

// measureRuns returns only when the runs have left memory, or what follows their end would slow the next side. The cost includes that.
func (s *stage) measureRuns(ctx context.Context, c *cluster, workflow string, load *runLoad) (result sample, _ runCost, _ error) {
	gatewayBefore, workersBefore, err := c.cpuSeconds(ctx)
	if err != nil {
		return result, runCost{}, err
	}
	redis, err := s.redisCPU(ctx, func() (err error) {
		if result, err = load.during(ctx, s.options.duration); err != nil {
			return err
		}
		return c.awaitRest(ctx, workflow)
	})
	if err != nil {
		return result, runCost{}, err
	}
	gateway, workers, err := c.cpuSeconds(ctx)
	runs := float64(result.Requests)
	return result, runCost{(gateway - gatewayBefore) / runs, (workers - workersBefore) / runs, redis.Seconds() / runs}, err
}

// awaitRest waits until no run of a workflow is in a worker's memory.
func (c *cluster) awaitRest(ctx context.Context, workflow string) error {
	return await(ctx, func(ctx context.Context) error {
		for _, w := range c.workers {
			text, err := w.Metrics(ctx)
			if err != nil {
				return err
			}
			active, found := harness.Sum(text, "shardkeel_entities_active", `type="`+flow.Type(workflow)+`"`)
			if !found {
				return fmt.Errorf("%s does not count the runs of %q in its memory", w.Name, workflow)
			} else if active > 0 {
				return fmt.Errorf("%s has %.0f runs in memory", w.Name, active)
			}
		}
		return nil
	})
}

// profileRuns takes a round of its own, since a profile slows what it watches.
func (s *stage) profileRuns(ctx context.Context, c *cluster, load *runLoad) error {
	dir, d := s.options.workflows.profiles, min(s.options.duration, longestProfile)
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	saved := make(chan error, 2)
	for name, p := range map[string]proc.Admin{"gateway": c.gateway.Admin, "worker": c.workers[0].Admin} {
		go func() { saved <- s.saveProfile(ctx, p, d, filepath.Join(dir, s.name+"-"+name+".pprof")) }()
	}
	_, err := load.during(ctx, d)
	return errors.Join(err, <-saved, <-saved)
}

func (s *stage) saveProfile(ctx context.Context, p proc.Admin, d time.Duration, path string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", p.AdminURL, d.Seconds()), nil)
	if err != nil {
		return err
	}
	profile, err := s.fetch(req)
	if err != nil {
		return err
	}
	progress("writing %s", path)
	return os.WriteFile(path, profile, 0o600)
}
