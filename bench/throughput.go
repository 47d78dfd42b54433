package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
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
	_ = flags.Parse(args) // It exits on an error.

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -help lists the flags", flags.Arg(0))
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

// throughput compares one gateway and one worker with the reference.
func throughput(ctx context.Context, args []string) (err error) {
	o, err := parseThroughput(args)
	if err != nil {
		return err
	}
	rig, err := newRig(ctx, "wrk")
	if err != nil {
		return err
	}
	defer func() { err = rig.close(err) }()
	shardkeel, reference, err := startTargets(ctx, rig)
	if err != nil {
		return err
	}
	w, err := newWrk(rig.dir, o.threads)
	if err != nil {
		return err
	}

	var results []comparison
	for _, s := range o.scenarios {
		c, err := compare(ctx, w, o, s, shardkeel, reference)
		if err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
		results = append(results, c)
	}
	fmt.Printf("\n%s\n", table(results))
	fmt.Printf("Medians of %d x %s. One gateway, one worker, Redis with appendfsync everysec and wrk, all on\n%s.\n",
		o.rounds, o.duration, machine())
	return nil
}

func startTargets(ctx context.Context, rig *rig) (shardkeel, reference *target, err error) {
	shardkeel, reference = &target{name: "shardkeel"}, &target{name: "the reference"}
	if shardkeel.url, err = rig.startCluster(ctx); err != nil {
		return nil, nil, err
	}
	if reference.url, err = rig.startReference(ctx); err != nil {
		return nil, nil, err
	}
	return shardkeel, reference, errors.Join(shardkeel.seed(ctx, manyIDs), reference.seed(ctx, manyIDs))
}

func compare(ctx context.Context, w wrk, o throughputOptions, s scenario, shardkeel, reference *target) (comparison, error) {
	order := []*target{shardkeel, reference}
	if o.warmUp > 0 {
		for _, t := range order {
			if _, err := t.measure(ctx, w, s, o.warmUp); err != nil {
				return comparison{}, err
			}
		}
	}
	samples := map[*target][]sample{}
	for round := range o.rounds {
		for _, t := range order {
			result, err := t.measure(ctx, w, s, o.duration)
			if err != nil {
				return comparison{}, err
			}
			samples[t] = append(samples[t], result)
		}
		progress("%s, round %d of %d: shardkeel %.0f, reference %.0f req/s",
			s.title, round+1, o.rounds, samples[shardkeel][round].rate(), samples[reference][round].rate())
		// Neither side always inherits the other's unflushed writes.
		slices.Reverse(order)
	}
	c := comparison{scenario: s, shardkeel: samples[shardkeel], reference: samples[reference]}
	return c, errors.Join(shardkeel.audit(ctx), reference.audit(ctx))
}
