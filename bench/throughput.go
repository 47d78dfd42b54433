package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// scenario is one kind of load.
type scenario struct {
	name, title string
	writes      bool
	keyed       bool // each write has an idempotency key of its own
	ids         int
	connections int
}

const manyIDs = 10_000

var scenarios = []scenario{
	{name: "writes", title: "writes, 10,000 ids", writes: true, ids: manyIDs, connections: 64},
	{name: "hot", title: "writes, one id", writes: true, ids: 1, connections: 64},
	{name: "reads", title: "reads, 10,000 ids", ids: manyIDs, connections: 64},
	{name: "single", title: "writes, one connection", writes: true, ids: manyIDs, connections: 1},
}

type throughputOptions struct {
	scenarios        []scenario
	rounds, threads  int
	duration, warmUp time.Duration
	peers            bool
}

func parseThroughput(args []string) (throughputOptions, error) {
	var o throughputOptions
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("go run ./bench [throughput]", flag.ExitOnError)
	chosen := flags.String("scenario", strings.Join(names, ","), "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each side is measured in each scenario")
	flags.IntVar(&o.threads, "threads", 1, "wrk's threads")
	flags.DurationVar(&o.duration, "duration", 5*time.Second, "the length of one measurement, in whole seconds")
	flags.DurationVar(&o.warmUp, "warmup", 2*time.Second, "unmeasured load on each side before a scenario, in whole seconds")
	flags.BoolVar(&o.peers, "peers", false, "also measure Proto.Actor and WATCH/MULTI, with the whole run in a network namespace (Linux)")
	if err := parseFlags(flags, args); err != nil {
		return o, err
	}

	switch {
	case o.rounds < 1 || o.threads < 1:
		return o, errors.New("-rounds and -threads must be at least 1")
	case o.duration <= 0 || o.warmUp < 0 || o.duration%time.Second != 0 || o.warmUp%time.Second != 0:
		return o, errors.New("wrk counts in whole seconds: use a -duration of 1s or more, and a -warmup of 0s or more")
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return o, fmt.Errorf("there is no scenario %q; use %s", name, strings.Join(names, ", "))
		}
		o.scenarios = append(o.scenarios, scenarios[i])
	}
	return o, nil
}

// throughput compares one gateway and one worker with the reference, and with the peers if asked.
func throughput(ctx context.Context, args []string) (err error) {
	o, err := parseThroughput(args)
	if err != nil {
		return err
	}
	var programs map[string]string
	if o.peers {
		if os.Getenv(programsVariable) == "" {
			return buildAndIsolate(ctx)
		}
		if programs, err = enterNamespace(); err != nil {
			return err
		}
	}
	rig, err := newRig(ctx, "wrk")
	if err != nil {
		return err
	}
	defer func() { err = rig.close(err) }()
	rig.programs = programs
	targets, err := startTargets(ctx, rig, o.peers)
	if err != nil {
		return err
	}
	w, err := newWrk(rig.dir, o.threads)
	if err != nil {
		return err
	}

	var results []comparison
	for _, s := range o.scenarios {
		c, err := compare(ctx, w, o, s, targets)
		if err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
		results = append(results, c)
	}
	fmt.Printf("\n%s\n", table(results))
	if o.peers {
		fmt.Println(peersTable(results, targets[2:]))
	}
	fmt.Printf("Medians of %d x %s. One gateway, one worker, Redis with appendfsync everysec and wrk, all on\n%s.\n",
		o.rounds, o.duration, machine())
	return nil
}

// startTargets returns Shardkeel, the reference and any peers, in that order.
func startTargets(ctx context.Context, rig *rig, withPeers bool) (targets []*target, err error) {
	shardkeel, reference := &target{name: "Shardkeel"}, &target{name: "the reference"}
	if shardkeel.url, err = rig.startCluster(ctx); err != nil {
		return nil, err
	}
	if reference.url, err = rig.startReference(ctx); err != nil {
		return nil, err
	}
	targets = []*target{shardkeel, reference}
	if withPeers {
		peers, err := rig.startPeers(ctx)
		if err != nil {
			return nil, err
		}
		targets = append(targets, peers...)
	}
	for _, t := range targets {
		if err := t.seed(ctx, manyIDs); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func compare(ctx context.Context, w wrk, o throughputOptions, s scenario, targets []*target) (comparison, error) {
	var sides []contender
	for _, t := range targets {
		if o.warmUp > 0 {
			if _, err := t.measure(ctx, w, s, o.warmUp); err != nil {
				return comparison{}, err
			}
		}
		sides = append(sides, contender{t.name, func(ctx context.Context) (sample, error) { return t.measure(ctx, w, s, o.duration) }})
	}
	samples, err := alternate(ctx, s.title, o.rounds, sides...)
	if err != nil {
		return comparison{}, err
	}
	for _, t := range targets {
		err = errors.Join(err, t.audit(ctx))
	}
	return comparison{scenario: s, shardkeel: samples[0], reference: samples[1], peers: samples[2:]}, err
}

// contender is one side of a comparison.
type contender struct {
	name    string
	measure func(context.Context) (sample, error)
}

// alternate measures every side once a round, and returns the samples by side.
func alternate(ctx context.Context, title string, rounds int, sides ...contender) ([][]sample, error) {
	samples := make([][]sample, len(sides))
	for round := range rounds {
		rates := make([]string, len(sides))
		for i := range sides {
			// No side always inherits the same one's unflushed writes.
			if round%2 == 1 {
				i = len(sides) - 1 - i
			}
			result, err := sides[i].measure(ctx)
			if err != nil {
				return nil, err
			}
			samples[i], rates[i] = append(samples[i], result), fmt.Sprintf("%s %.0f", sides[i].name, result.rate())
		}
		progress("%s, round %d of %d: %s calls/s", title, round+1, rounds, strings.Join(rates, ", "))
	}
	return samples, nil
}
