package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	flowPackage = "github.com/shardkeel/shardkeel/bench/flowworker"
	// peerTarget is how many runs of three steps there must be for each of the peer's.
	peerTarget = 5
	// earlyStep is the first of the early window of a long run. The late one ends with the run.
	earlyStep, stepWindow = 10, 100
	// longRunPatience bounds one long run.
	longRunPatience = 5 * time.Minute
)

type workflowOptions struct {
	workers, connections, wallets, steps, waiting int
	// profiles is the folder for CPU profiles, if any are wanted.
	profiles string
}

var workflowScenarios = map[string]func(*stage, context.Context) error{
	"checkout": (*stage).checkouts,
	"three":    (*stage).threeSteps,
	"long":     (*stage).longRuns,
	"waiting":  (*stage).waitingRuns,
}

// workflows measures the rate of runs, the cost of a long one and the memory of those that wait. It fails if a target is missed.
func workflows(ctx context.Context, args []string) error {
	var o effectsOptions
	w := &o.workflows
	flags := flag.NewFlagSet("go run ./bench workflows", flag.ExitOnError)
	list := flags.String("scenario", "checkout,three,long,waiting", "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each side of a ratio is measured, and how many long runs are")
	flags.DurationVar(&o.duration, "duration", 5*time.Second, "the length of one measurement, in whole seconds")
	flags.BoolVar(&o.peers, "peers", false, "also measure DBOS in three; PostgreSQL's server must be installed")
	flags.IntVar(&w.workers, "workers", 1, "how many workers there are in checkout, three and long")
	flags.IntVar(&w.connections, "connections", 64, "how many callers make runs at once; the reference always has 64")
	flags.IntVar(&w.wallets, "wallets", manyIDs, "how many wallets checkout has, and how many articles")
	flags.IntVar(&w.steps, "steps", 10_000, "the last step that is measured in long")
	flags.IntVar(&w.waiting, "waiting", 1_000_000, "how many runs wait in waiting")
	flags.StringVar(&w.profiles, "profiles", "", "a `folder` for CPU profiles of the gateway and a worker, from a further round of checkout and of three")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case min(o.rounds, w.workers, w.connections, w.wallets, w.waiting) < 1:
		return errors.New("-rounds, -workers, -connections, -wallets and -waiting must be at least 1")
	case w.steps < earlyStep+2*stepWindow:
		return fmt.Errorf("-steps must be at least %d, or the two windows of steps would meet", earlyStep+2*stepWindow)
	}
	return playAll(ctx, workflowScenarios, *list, o)
}

// openFlows starts a gateway and workers of a package, at their default settings.
func (s *stage) openFlows(ctx context.Context, pkg string, workers int, env ...string) (*cluster, error) {
	if s.options.workflows.profiles != "" {
		env = append(env, "SHARDKEEL_PPROF=true")
	}
	c, err := newClusterOf(ctx, s.rig, pkg, env...)
	if err != nil {
		return nil, err
	}
	return c, c.resize(ctx, workers)
}

// threeSteps starts and awaits each run with one request. Its target needs the peer.
func (s *stage) threeSteps(ctx context.Context) error {
	c, err := s.openFlows(ctx, flowPackage, s.options.workflows.workers)
	if err != nil {
		return err
	}
	loadOn := func(name, url string) *runLoad {
		return &runLoad{name: name, url: url, connections: s.options.workflows.connections, job: func(c runCaller, n int) error {
			return c.finish("three/"+strconv.Itoa(n), strconv.Itoa(n), strconv.Itoa(n+3))
		}}
	}
	loads := []*runLoad{loadOn("Shardkeel", c.gateway.URL)}
	if s.options.peers {
		peers, stop, err := s.startPostgresPeers(ctx, postgresPeer{"DBOS", "dbos"})
		defer stop()
		if err != nil {
			return err
		}
		loads = append(loads, loadOn(peers[0].name, peers[0].url))
	}
	rates, err := s.compareRuns(ctx, c, "three", loads...)
	if err != nil {
		return err
	}
	for i, l := range loads {
		s.tell("three steps to the reference, "+l.name, rates[i].String())
	}
	if s.options.peers {
		ratios := ratiosOf(rates[0].samples, rates[1].samples, sample.rate)
		s.note("Shardkeel to DBOS", ratioOf(ratios), fmt.Sprint(peerTarget), median(ratios) >= peerTarget)
	}
	return nil
}

// longRuns makes one run at a time, so that a step's time is all that it costs: its function, its commit and the way between.
func (s *stage) longRuns(ctx context.Context) error {
	const limit = 2
	steps := s.options.workflows.steps
	c, err := s.openFlows(ctx, flowPackage, s.options.workflows.workers)
	if err != nil {
		return err
	}
	var early, late, ratios []float64
	var slowest int64
	load := &runLoad{name: "long runs", url: c.gateway.URL, connections: 1, job: func(c runCaller, n int) error {
		took, err := c.timeSteps("long/"+strconv.Itoa(n), steps)
		if err != nil || n == 0 { // the first run warms up
			return err
		}
		first, last := meanOf(took[earlyStep-1:][:stepWindow]), meanOf(took[steps-stepWindow:])
		progress("long, run %d of %d: %.0f µs a step at first, and %.0f at last", n, s.options.rounds, first, last)
		early, late, ratios = append(early, first), append(late, last), append(ratios, last/first)
		slowest = max(slowest, slices.Max(took))
		return nil
	}}
	if _, err := load.times(ctx, s.options.rounds+1); err != nil {
		return err
	}
	s.note(fmt.Sprintf("steps %d to %d, to steps %d to %d", steps-stepWindow+1, steps, earlyStep, earlyStep+stepWindow-1),
		fmt.Sprintf("%s: %.0f and %.0f µs a step", ratioOf(ratios), median(late), median(early)), fmt.Sprint("at most ", limit), median(ratios) <= limit)
	s.tell("the slowest step of all", millis(time.Duration(slowest)*time.Microsecond))
	return nil
}

// timeSteps makes a long run, and returns the microseconds that each of its steps took.
func (c runCaller) timeSteps(path string, steps int) (took []int64, _ error) {
	until := time.Now().Add(longRunPatience)
	answer, err := c.ask(http.MethodPost, path, preferWait, strconv.Itoa(steps))
	for err == nil && (answer.Status == "running" || answer.Status == "waiting") && time.Now().Before(until) {
		answer, err = c.ask(http.MethodGet, path, preferWait, "")
	}
	if err != nil {
		return nil, err
	}
	if answer.Status != "done" || json.Unmarshal(answer.Result, &took) != nil || len(took) != steps {
		return nil, fmt.Errorf("%s is %q with the times of %d steps, not done with %d", path, answer.Status, len(took), steps)
	}
	return took, nil
}

func meanOf(values []int64) float64 {
	var sum int64
	for _, v := range values {
		sum += v
	}
	return float64(sum) / float64(len(values))
}
