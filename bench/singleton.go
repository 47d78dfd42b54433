package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	beaconPackage = "github.com/shardkeel/shardkeel/bench/beacon"
	// What a beacon logs at its first call on a new host, and as its background function starts.
	beaconCalled, beaconLit = "beacon called", "beacon lit"

	handOvers = 3
)

var onBeacon = shape{singleton: "beacon", ids: 1, callersPerID: 1, period: 5 * time.Millisecond}

// hostBeacons stops the workers. Their successors host the beacon, at default settings.
func (t *trial) hostBeacons(ctx context.Context) (err error) {
	for len(t.workers) > 0 {
		if err := t.stopOldest(ctx); err != nil {
			return err
		}
	}
	t.workerSpec, err = t.build(ctx, "the beacon", beaconPackage)
	return err
}

func (t *trial) singleton(ctx context.Context) error {
	for _, way := range []struct {
		signal    string
		end       func(context.Context, *proc.Worker) error
		litTarget time.Duration
	}{
		{"SIGTERM", t.stop, killTarget},
		{"SIGKILL", func(_ context.Context, w *proc.Worker) error { w.Kill(); t.forget(w); return nil }, freezeTarget},
	} {
		var answers, lights []time.Duration
		for range handOvers {
			host, err := t.beaconHost(ctx)
			if err != nil {
				return err
			}
			pause(ctx, rand.N(defaultHeartbeat))
			signalled := time.Now()
			if err := way.end(ctx, host); err != nil {
				return err
			}
			answered, lit, err := t.beaconBack(ctx, signalled)
			if err != nil {
				return err
			}
			answers, lights = append(answers, answered.Sub(signalled)), append(lights, lit.Sub(signalled))
			if err := t.add(ctx); err != nil {
				return err
			}
		}
		t.spread("answers again after "+way.signal, answers, killTarget)
		t.spread("background runs after "+way.signal, lights, way.litTarget)
	}
	return nil
}

// beaconHost waits until the beacon's owner runs its background function.
func (t *trial) beaconHost(ctx context.Context) (host *proc.Worker, err error) {
	err = await(ctx, func(ctx context.Context) error {
		s, err := t.gateway.Singleton(ctx, onBeacon.singleton)
		if err != nil {
			return err
		}
		uids, err := t.uids(ctx)
		if err != nil {
			return err
		}
		i := slices.Index(uids, s.Owner)
		if i < 0 || len(t.workers[i].Records(beaconLit)) == 0 {
			return fmt.Errorf("the beacon is not lit on its owner %q", s.Owner)
		}
		host = t.workers[i]
		return nil
	})
	return host, err
}

// beaconBack says when a new host first answered, and first ran the background
// function. The old one may still answer after SIGTERM, which does not count.
func (t *trial) beaconBack(ctx context.Context, signalled time.Time) (answered, lit time.Time, err error) {
	called, err := t.logged(ctx, beaconCalled, signalled)
	if err != nil {
		return answered, lit, err
	}
	calls, err := t.settled(ctx, called)
	if err != nil {
		return answered, lit, err
	}
	// There is one caller, so the first to end is the call that was logged, or a later one.
	answered = calls.firstAnswers(time.Time{})[0]
	lit, err = t.logged(ctx, beaconLit, signalled)
	return answered, lit, err
}

// logged waits for a running worker to log msg after a moment, and says when it first did.
func (c *cluster) logged(ctx context.Context, msg string, moment time.Time) (first time.Time, err error) {
	err = await(ctx, func(context.Context) error {
		var times []time.Time
		for _, w := range c.workers {
			for _, r := range w.Records(msg) {
				if at, err := time.Parse(time.RFC3339Nano, r.Text("time")); err == nil && at.After(moment) {
					times = append(times, at)
				}
			}
		}
		if len(times) == 0 {
			return fmt.Errorf("no worker has logged %q", msg)
		}
		first = slices.MinFunc(times, time.Time.Compare)
		return nil
	})
	return first, err
}
