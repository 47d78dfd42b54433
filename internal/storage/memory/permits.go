package memory

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
)

// holds has when each of a counter's holds lapses, by permit.
type holds map[string]time.Time

// StepPermits takes steps with the holds on the counters that limit services.
func (s *Store) StepPermits(_ context.Context, steps []storage.PermitStep) (full []int, err error) {
	err = s.with(func(d *Data) {
		for _, step := range steps {
			full = append(full, d.stepPermit(time.Now(), step))
		}
	})
	return full, err
}

func (d *Data) stepPermit(now time.Time, step storage.PermitStep) int {
	for _, h := range step.Holds {
		maps.DeleteFunc(d.counters[h.Counter], func(_ string, until time.Time) bool { return until.Before(now) })
	}
	has := func(h storage.Hold) bool { return !d.counters[h.Counter][step.Permit].IsZero() }
	full := slices.IndexFunc(step.Holds, func(h storage.Hold) bool { return step.Take && len(d.counters[h.Counter]) >= h.Limit && !has(h) })
	if full >= 0 {
		return full
	}
	for _, h := range step.Holds {
		if d.counters[h.Counter] == nil {
			d.counters[h.Counter] = holds{}
		}
		if h.For == 0 {
			delete(d.counters[h.Counter], step.Permit)
		} else if step.Take || has(h) {
			d.counters[h.Counter][step.Permit] = now.Add(h.For)
		}
	}
	return -1
}
