package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/bench/workload"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	workloadPackage = "github.com/shardkeel/shardkeel/bench/workload/worker"
	beatsKey        = "shardkeel:{control}:beats"
	workCallers     = 128
	spinTime        = 3 * time.Second
)

// A configuration is one way to run the workload's handler.
type configuration struct {
	title string
	call  func(ctx context.Context, id string, w workload.Work) error
}

// dispatchers compares configurations on three kinds of work, and then measures
// what spinning handlers do to the worker's heartbeats.
func dispatchers(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("go run ./bench dispatchers", flag.ExitOnError)
	duration := flags.Duration("duration", time.Second, "the length of one measurement of calls")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 || *duration <= 0 {
		return errors.New("the only flag is -duration, which must be positive")
	}
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = r.close(err) }()
	cluster, err := r.startWorkload(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Close() }()
	router, err := workload.Service.Router(ctx, cluster)
	if err != nil {
		return err
	}
	defer router.Close()

	entities := func(title string, c workload.Command) configuration {
		return configuration{title, func(ctx context.Context, id string, w workload.Work) error {
			_, err := c.Call(ctx, cluster, id, w)
			return err
		}}
	}
	custom := entities(fmt.Sprintf("custom shared, %d", workload.CustomConcurrency), workload.Custom)
	configurations := []configuration{
		entities("default shared", workload.Default), entities("cpu", workload.CPU), custom, entities("pinned", workload.Pinned),
		{fmt.Sprintf("routed, a pool of %d", workload.PoolSize), func(ctx context.Context, _ string, w workload.Work) error {
			_, err := workload.Routed.Ask(ctx, router, w)
			return err
		}},
	}
	fmt.Println(machine())
	if err := compareConfigurations(ctx, configurations, *duration); err != nil {
		return err
	}
	return compareSpinners(ctx, custom, r.redisURL)
}

func (r *rig) startWorkload(ctx context.Context) (*sk.Cluster, error) {
	spec, err := r.build(ctx, "the worker", workloadPackage)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	worker, err := proc.StartWorker(ctx, spec)
	if err != nil {
		return nil, err
	}
	r.processes = append(r.processes, worker.Process)
	if _, err := worker.UID(ctx); err != nil {
		return nil, err
	}
	return sk.Connect(ctx, sk.Config{RedisURL: r.redisURL, ClusterName: "shardkeel", Logger: slog.New(slog.DiscardHandler)})
}

func compareConfigurations(ctx context.Context, configurations []configuration, duration time.Duration) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(w, "\ncalls/s (p99 ms)\ttrivial\tblocking\tCPU-bound")
	for _, c := range configurations {
		progress("measuring %s", c.title)
		warmUp, cancel := context.WithTimeout(ctx, startTimeout)
		err := proc.Until(warmUp, func() error {
			_, err := c.load(warmUp, workload.Work{}, workCallers, duration/5)
			return err
		})
		cancel()
		if err != nil {
			return fmt.Errorf("warm up %s: %w", c.title, err)
		}
		_, _ = fmt.Fprint(w, c.title)
		for _, work := range []workload.Work{{}, {Sleep: 5 * time.Millisecond}, {Hashes: 1000}} {
			began := time.Now()
			took, err := c.load(ctx, work, workCallers, duration)
			if err != nil {
				return fmt.Errorf("measure %s: %w", c.title, err)
			}
			rate := float64(len(took)) / time.Since(began).Seconds()
			slices.Sort(took)
			_, _ = fmt.Fprintf(w, "\t%.0f (%.0f)", rate, took[len(took)*99/100].Seconds()*1000)
		}
		_, _ = fmt.Fprintln(w)
	}
	return w.Flush()
}

// load has each caller call an id of its own, at least once and until the
// duration is over, and returns how long each call took.
func (c configuration) load(ctx context.Context, work workload.Work, callers int, duration time.Duration) ([]time.Duration, error) {
	took, errs := make([][]time.Duration, callers), make([]error, callers)
	end := time.Now().Add(duration)
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			for id := strconv.Itoa(i); errs[i] == nil && (took[i] == nil || time.Now().Before(end)); {
				began := time.Now()
				errs[i] = c.call(ctx, id, work)
				took[i] = append(took[i], time.Since(began))
			}
		})
	}
	wg.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return nil, errs[i]
	}
	return slices.Concat(took...), nil
}

func compareSpinners(ctx context.Context, c configuration, redisURL string) error {
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	defer func() { _ = client.Close() }()

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(w, "\nspinning handlers\tlongest time between heartbeats, ms")
	for _, spinners := range []int{2, 16, 32, 64, 128} {
		progress("spinning %d handlers", spinners)
		from := time.Now().Add(200 * time.Millisecond)
		work := workload.Work{SpinFrom: from, SpinUntil: from.Add(spinTime)}
		done := make(chan error, 1)
		go func() {
			_, err := c.load(ctx, work, spinners, 0)
			done <- err
		}()
		gap, err := longestSilence(ctx, client, work.SpinUntil)
		if err := errors.Join(err, <-done); err != nil {
			return fmt.Errorf("spin %d handlers: %w", spinners, err)
		}
		_, _ = fmt.Fprintf(w, "%d\t%.0f\n", spinners, gap)
	}
	return w.Flush()
}

// longestSilence watches the only member's heartbeats, as Redis stamps them in
// milliseconds, up to the first one after until.
func longestSilence(ctx context.Context, client *redis.Client, until time.Time) (longest float64, err error) {
	for last := 0.0; last < float64(until.UnixMilli()); time.Sleep(10 * time.Millisecond) {
		beats, err := client.ZRangeWithScores(ctx, beatsKey, 0, -1).Result()
		switch {
		case err != nil:
			return 0, err
		case len(beats) != 1 || time.Since(until) > startTimeout:
			return 0, errors.New("the worker has lost its lease")
		case last > 0:
			longest = max(longest, beats[0].Score-last)
		}
		last = beats[0].Score
	}
	return longest, nil
}
