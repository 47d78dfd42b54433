package main

import (
	"context"
	"fmt"
	"time"
)

const (
	callTarget  = 500 * time.Millisecond
	movesTarget = 1.2

	// deployStep is longer than REBALANCE_INTERVAL, so that a balancing round
	// falls within each step of a deploy.
	deployStep = 1200 * time.Millisecond
)

func (t *trial) scale(ctx context.Context) error {
	for _, n := range []int{5, 1} {
		if err := t.resize(ctx, n); err != nil {
			return err
		}
	}
	return t.unnoticed(ctx)
}

// replace stops each worker before its successor starts, at the same version.
func (t *trial) replace(ctx context.Context) error {
	for range t.event.workers {
		if err := t.stopOldest(ctx); err != nil {
			return err
		}
		if err := t.add(ctx); err != nil {
			return err
		}
		pause(ctx, deployStep)
	}
	if err := t.resize(ctx, t.event.workers); err != nil {
		return err
	}
	return t.unnoticed(ctx)
}

// rollingUpdate starts each worker of a higher version before an old one stops.
func (t *trial) rollingUpdate(ctx context.Context) error {
	before, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	t.set("WORKER_VERSION", "1000.0.0")
	for range t.event.workers {
		if err := t.add(ctx); err != nil {
			return err
		}
		pause(ctx, deployStep)
		if err := t.stopOldest(ctx); err != nil {
			return err
		}
	}
	// The balancing that follows the update is part of its cost.
	if err := t.resize(ctx, t.event.workers); err != nil {
		return err
	}
	after, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	moves := after.movesSince(before)
	each := float64(moves) / float64(len(before))
	t.note("moves per shard", fmt.Sprintf("%.2f (%d moves, %d shards)", each, moves, len(before)), fmt.Sprint(movesTarget), each <= movesTarget)
	return t.unnoticed(ctx)
}

// unnoticed expects that no call since the event began failed or was slow.
func (t *trial) unnoticed(ctx context.Context) error {
	calls, err := t.settled(ctx, t.began)
	if err != nil {
		return err
	}
	t.none("failed calls", calls.failed(), calls)
	t.within("slowest call", calls.slowest(), callTarget)
	return nil
}
