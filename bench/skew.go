package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

const (
	skewTarget = 1.3
	// skewPatience bounds the wait for the target, and skewWindow is the time over which calls are compared.
	skewPatience, skewWindow = 3 * time.Minute, 3 * time.Second
)

// skews each list a shard for every caller, given the shards of the worker that is to be busy.
var skews = []struct {
	name    string
	callers func(own []int) []int
}{
	{"twelve-hot", func(own []int) []int { return slices.Repeat(own[:12], 8) }},
	{"all-on-one", func(own []int) []int { return own }},
	{"one-hot-among-warm", func(own []int) (shards []int) {
		for shard := 0; shard < defaultShards; shard += 2 {
			shards = append(shards, shard)
		}
		return append(shards, slices.Repeat(own[:1], 48)...)
	}},
}

// skew measures balancing by load, at default settings. It fails if a target is missed.
func skew(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("go run ./bench skew", flag.ExitOnError)
	only := flags.String("scenario", "", "run only this one: twelve-hot, all-on-one or one-hot-among-warm")
	watch := flags.Duration("watch", 30*time.Second, "how long the load goes on once the target is met")
	if err := parseFlags(flags, args); err != nil {
		return err
	} else if *watch < skewWindow || *watch > 10*time.Minute {
		return fmt.Errorf("-watch must be from %v to 10m", skewWindow)
	}
	var figures []figure
	for _, s := range skews {
		if *only != "" && *only != s.name {
			continue
		}
		t := &trial{event: event{name: s.name}}
		err := t.skewed(ctx, s.callers, *watch)
		if figures = append(figures, t.figures...); err != nil {
			return judge(figures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	if figures == nil {
		return fmt.Errorf("there is no scenario %q; -help lists them", *only)
	}
	return judge(figures, nil)
}

func (t *trial) skewed(ctx context.Context, callers func(own []int) []int, watch time.Duration) (err error) {
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = r.close(err) }()
	if t.cluster, err = newCluster(ctx, r); err != nil {
		return err
	}
	if err := t.resize(ctx, 3); err != nil {
		return err
	}
	first, err := t.gateway.Shards(ctx, "counter")
	if err != nil {
		return err
	}
	var own []int
	for _, s := range first {
		if s.Owner == first[0].Owner {
			own = append(own, s.Shard)
		}
	}
	t.traffic, t.began = startSkewed(ctx, t.gateway.URL, callers(own)), time.Now()
	defer t.traffic.finish()

	pause(ctx, skewWindow)
	before := t.busiest(first)
	table := first
	for t.busiest(table) > skewTarget && time.Since(t.began) < skewPatience {
		if !pause(ctx, 500*time.Millisecond) {
			return ctx.Err()
		}
		if table, err = t.gateway.Shards(ctx, "counter"); err != nil {
			return err
		}
	}
	took := time.Since(t.began)
	pause(ctx, watch)
	last, err := t.gateway.Shards(ctx, "counter")
	if err != nil {
		return err
	}
	after := t.busiest(last)
	if before <= skewTarget {
		return errors.New("the load was not skewed")
	}
	forLoad, moves, most := 0.0, uint64(0), uint64(0)
	for _, w := range t.workers {
		for _, r := range w.Records("the shard manager changed the cluster") {
			if n, _ := r["records"].(float64); r.Text("change") == "moved shards for load" {
				forLoad += n
			}
		}
	}
	for i, s := range last {
		moves, most = moves+s.Epoch-first[i].Epoch, max(most, s.Epoch-first[i].Epoch)
	}
	t.note("busiest worker to the mean, before", fmt.Sprintf("%.2f", before), "", true)
	t.note("busiest worker to the mean, after", fmt.Sprintf("%.2f", after), fmt.Sprint(skewTarget), after <= skewTarget)
	t.note("time until within the target", fmt.Sprintf("%.0f s", took.Seconds()), "", true)
	t.note("moves for load, and for even counts", fmt.Sprintf("%.0f, %.0f", forLoad, float64(moves)-forLoad), "", true)
	t.note("most moves of one shard", fmt.Sprint(most), "", true)
	calls := t.traffic.finish()
	t.none("failed calls", calls.failed(), calls)
	t.within("slowest call", calls.slowest(), callTarget)
	return nil
}

// startSkewed starts a steady caller for each entry of shards.
func startSkewed(ctx context.Context, gatewayURL string, shards []int) *traffic {
	t := startTraffic(ctx, gatewayURL, "skew", shape{ids: defaultShards})
	t.client.Transport = &http.Transport{MaxIdleConnsPerHost: len(shards)}
	running, stop := context.WithCancel(ctx)
	t.stop = stop
	for i, shard := range shards {
		t.callers.Go(func() {
			for wait := steady.period * time.Duration(i) / time.Duration(len(shards)); pause(running, wait); {
				c := t.add(ctx, shard)
				wait = time.Until(c.start.Add(steady.period))
				t.mu.Lock()
				t.calls = append(t.calls, c)
				t.mu.Unlock()
			}
		})
	}
	return t
}

// busiest is the most recent calls that one owner in the table has, as a multiple of the mean.
func (t *trial) busiest(table []admin.Shard) float64 {
	calls, byOwner, most := t.traffic.since(time.Now().Add(-skewWindow)), map[string]int{}, 0
	for _, c := range calls {
		byOwner[table[c.shard].Owner]++
		most = max(most, byOwner[table[c.shard].Owner])
	}
	return float64(most*len(t.workers)) / float64(len(calls))
}
