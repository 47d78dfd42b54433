package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const keyedTarget = 0.7

// keys compares writes that each have a new idempotency key with writes that
// have none, and weighs the records that the keys leave in Redis.
func (s *stage) keys(ctx context.Context) (err error) {
	counters := &target{name: "shardkeel"}
	if counters.url, err = s.startCluster(ctx); err != nil {
		return err
	}
	if err := counters.seed(ctx, manyIDs); err != nil {
		return err
	}
	w, err := newWrk(s.dir, 1)
	if err != nil {
		return err
	}
	before, err := s.dataBytes(ctx)
	if err != nil {
		return err
	}
	var keys int64
	for _, load := range scenarios[:2] {
		if _, err := counters.measure(ctx, w, load, time.Second); err != nil {
			return err
		}
		samples, order := map[bool][]sample{}, []bool{true, false}
		for range s.options.rounds {
			for _, load.keyed = range order {
				result, err := counters.measure(ctx, w, load, s.options.duration)
				if err != nil {
					return err
				}
				samples[load.keyed] = append(samples[load.keyed], result)
			}
			slices.Reverse(order)
		}
		for _, result := range samples[true] {
			keys += result.Requests
		}
		ratios := comparison{shardkeel: samples[true], reference: samples[false]}.ratios()
		s.note("keyed to unkeyed "+load.title, fmt.Sprintf("%.2f (%.2f-%.2f): %.0f and %.0f a second", median(ratios), slices.Min(ratios),
			slices.Max(ratios), medianOf(samples[true], sample.rate), medianOf(samples[false], sample.rate)),
			fmt.Sprint(keyedTarget), median(ratios) >= keyedTarget)
	}
	// A key that was used twice would be replayed, and show here as a lost add.
	if err := counters.audit(ctx); err != nil {
		return err
	}
	after, err := s.dataBytes(ctx)
	if err == nil {
		s.tell("Redis memory for a key", fmt.Sprintf("%d bytes, over %d keys", (after-before)/keys, keys))
	}
	return err
}
