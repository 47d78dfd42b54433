package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type effectsOptions struct {
	baseline                            string
	rounds, pending, perEntity, viewers int
	duration                            time.Duration
	// size is how many rows, or index entries, the tables benchmark has.
	size int
	// peers has the transactions and workflows benchmarks measure their peers on PostgreSQL too.
	peers     bool
	workflows workflowOptions
	sockets   socketOptions
}

var effectScenarios = map[string]func(*stage, context.Context) error{
	"keys":    (*stage).keys,
	"timers":  (*stage).timers,
	"piles":   (*stage).piles,
	"burst":   (*stage).burst,
	"viewers": (*stage).viewers,
	"idle":    (*stage).idleLoad,
}

// effects measures idempotency keys, timers, sends and events. It fails if a target is missed.
func effects(ctx context.Context, args []string) error {
	var o effectsOptions
	names := strings.Join(slices.Sorted(maps.Keys(effectScenarios)), ",")
	flags := flag.NewFlagSet("go run ./bench effects", flag.ExitOnError)
	list := flags.String("scenario", names, "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 3, "how often keyed and unkeyed writes are each measured")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "the length of one measurement of writes, in whole seconds")
	flags.IntVar(&o.pending, "pending", 1_000_000, "how many timers are pending in timers and idle")
	flags.IntVar(&o.perEntity, "per-entity", 10, "how many of them each entity has")
	flags.IntVar(&o.viewers, "viewers", 5000, "how many streams are open")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case min(o.rounds, o.pending, o.viewers, o.perEntity) < 1 || o.perEntity > 1000:
		return errors.New("-rounds, -pending and -viewers must be at least 1, and -per-entity from 1 to 1000")
	}
	return playAll(ctx, effectScenarios, *list, o)
}

// parse reads the flags of a command with scenarios, and makes the checks that all of those share.
func (o *effectsOptions) parse(flags *flag.FlagSet, args []string) error {
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	switch {
	case o.duration <= 0 || o.duration%time.Second != 0:
		return errors.New("wrk counts in whole seconds: use a -duration of 1s or more")
	}
	return nil
}

// playAll runs a comma-separated list of scenarios, each on a stage of its own.
func playAll(ctx context.Context, all map[string]func(*stage, context.Context) error, list string, o effectsOptions) error {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if all[name] == nil {
			return fmt.Errorf("there is no scenario %q; use %s", name, strings.Join(slices.Sorted(maps.Keys(all)), ","))
		}
	}
	var figures []figure
	for _, name := range chosen {
		s := &stage{name: name, options: o}
		err := s.play(ctx, all[name])
		if figures = append(figures, s.figures...); err != nil {
			return judge(figures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return judge(figures, nil)
}
