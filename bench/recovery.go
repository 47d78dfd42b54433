package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// event is one scenario of the recovery benchmark.
type event struct {
	name string
	// workers is how many run, with even shares, as it begins. With none it gets
	// no cluster and no traffic.
	workers int
	traffic shape
	// prepare, if any, runs before the cluster is brought to size.
	prepare func(*trial, context.Context) error
	run     func(*trial, context.Context) error
}

// events share a cluster and always run in this order, because rolling and idle
// leave their settings behind, and singleton its program.
var events = []event{
	{name: "planner", run: (*trial).planner},
	{name: "scale", workers: 1, traffic: steady, run: (*trial).scale},
	{name: "replace", workers: 3, traffic: steady, run: (*trial).replace},
	{name: "kill", workers: 3, traffic: steady, run: (*trial).killPlain},
	{name: "kill-manager", workers: 3, traffic: steady, run: (*trial).killManager},
	{name: "freeze", workers: 3, traffic: steady, run: (*trial).freezePlain},
	{name: "freeze-manager", workers: 3, traffic: steady, run: (*trial).freezeManager},
	{name: "redis-restart", workers: 3, traffic: steady, run: (*trial).restartRedis},
	{name: "redis-freeze", workers: 3, traffic: steady, run: (*trial).freezeRedis},
	{name: "export", workers: 3, traffic: steady, run: (*trial).export},
	{name: "rolling", workers: 3, traffic: steady, run: (*trial).rollingUpdate},
	{name: "idle", workers: 1, traffic: flickering, prepare: (*trial).shortenIdle, run: (*trial).idle},
	{name: "singleton", workers: 3, traffic: onBeacon, prepare: (*trial).hostBeacons, run: (*trial).singleton},
}

type recoveryOptions struct {
	events []event
	kills  int
	outage time.Duration
}

func parseRecovery(args []string) (recoveryOptions, error) {
	var o recoveryOptions
	var names []string
	for _, e := range events {
		names = append(names, e.name)
	}
	flags := flag.NewFlagSet("go run ./bench recovery", flag.ExitOnError)
	list := flags.String("scenario", strings.Join(names, ","), "which scenarios to run, comma-separated")
	flags.IntVar(&o.kills, "kills", 5, "how many workers kill and kill-manager each kill")
	flags.DurationVar(&o.outage, "outage", 30*time.Second, "how long Redis is away")
	if err := parseFlags(flags, args); err != nil {
		return o, err
	}

	switch {
	case o.kills < 1 || o.kills > 100:
		return o, errors.New("-kills must be from 1 to 100")
	case o.outage <= 0 || o.outage > 10*time.Minute:
		return o, errors.New("-outage must be above 0s and at most 10m")
	}
	chosen := strings.Split(*list, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("there is no scenario %q; use %s", name, strings.Join(names, ", "))
		}
	}
	o.events = slices.DeleteFunc(slices.Clone(events), func(e event) bool { return !slices.Contains(chosen, e.name) })
	return o, nil
}

// recovery measures how a cluster under load gets over failures and deploys. It
// fails if a target is missed.
func recovery(ctx context.Context, args []string) error {
	o, err := parseRecovery(args)
	if err != nil {
		return err
	}
	figures, err := runEvents(ctx, o)
	return judge(figures, err)
}

// judge prints the figures, and adds to err if one misses its target.
func judge(figures []figure, err error) error {
	if len(figures) == 0 {
		return err
	}
	missed := 0
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(w, "\nscenario\tfigure\tmeasured\ttarget\tverdict")
	for _, f := range figures {
		verdict := "met"
		if f.target == "" {
			verdict = ""
		} else if !f.met {
			verdict = "MISSED"
			missed++
		}
		_, _ = fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", f.event, f.what, f.measured, f.target, verdict)
	}
	_ = w.Flush()
	fmt.Printf("\nOne gateway, the workers, Redis with appendfsync everysec and the load, all on\n%s.\n", machine())
	if missed > 0 {
		err = errors.Join(fmt.Errorf("%d of %d figures missed their target", missed, len(figures)), err)
	}
	return err
}

// runEvents returns the figures so far even with an error.
func runEvents(ctx context.Context, o recoveryOptions) (figures []figure, err error) {
	var c *cluster
	if slices.ContainsFunc(o.events, func(e event) bool { return e.workers > 0 }) {
		var r *rig
		if r, err = newRig(ctx); err != nil {
			return nil, err
		}
		defer func() { err = r.close(err) }()
		if c, err = newCluster(ctx, r); err != nil {
			return nil, err
		}
	}
	for _, e := range o.events {
		began := time.Now()
		t := trial{cluster: c, options: o, event: e}
		err := t.run(ctx)
		figures = append(figures, t.figures...)
		if err != nil {
			return figures, fmt.Errorf("%s: %w", e.name, err)
		}
		progress("%s took %.1f s", e.name, time.Since(began).Seconds())
	}
	return figures, nil
}
