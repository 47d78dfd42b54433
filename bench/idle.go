package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// flickering leaves gaps on either side of 1 ms between an id's calls, so that
// they meet it before, during and after its passivation.
var flickering = shape{ids: 16, callersPerID: 2, period: time.Millisecond, jitter: 8 * time.Millisecond}

var activeEntities = regexp.MustCompile(`(?m)^shardkeel_entities_active(?:\{.*\})? (\S+)$`)

// shortenIdle clears the way for workers that passivate after 1 ms.
func (t *trial) shortenIdle(ctx context.Context) error {
	t.set("ENTITY_MAX_IDLE", "1ms")
	for len(t.workers) > 0 {
		if err := t.stopOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// idle only lets the traffic run, for the audit to judge. That would prove
// nothing if no entity were passivated, so it also samples how many are in memory.
func (t *trial) idle(ctx context.Context) error {
	const samples = 25
	var active float64
	for range samples {
		pause(ctx, 200*time.Millisecond)
		text, err := t.workers[0].Metrics(ctx)
		if err != nil {
			return err
		}
		series := activeEntities.FindAllStringSubmatch(text, -1)
		if len(series) == 0 {
			return fmt.Errorf("the metrics of %s do not match %s", t.workers[0].Name, activeEntities)
		}
		for _, match := range series {
			n, err := strconv.ParseFloat(match[1], 64)
			if err != nil {
				return fmt.Errorf("read %s: %w", match[0], err)
			}
			active += n
		}
	}
	mean, ids := active/samples, t.event.traffic.ids
	t.note("ids in memory, on average", fmt.Sprintf("%.1f", mean), fmt.Sprint("under ", ids), mean < float64(ids))
	calls, err := t.settled(ctx, t.began)
	if err != nil {
		return err
	}
	t.none("failed calls", calls.failed(), calls)
	t.within("slowest call", calls.slowest(), callTarget)
	return nil
}
