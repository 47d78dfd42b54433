package memory

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Beat renews a member's lease.
func (s *Store) Beat(_ context.Context, uid string, late time.Duration) (silent map[string]int64, err error) {
	err = s.with(func(d *Data) {
		if _, leased := d.beats[uid]; !leased {
			return
		}
		now, least := time.Now().UnixMilli(), max(late.Milliseconds(), 1)
		d.beats[uid], silent = now, map[string]int64{}
		for other, last := range d.beats {
			if now-last >= least {
				silent[other] = last
			}
		}
	})
	if err == nil && silent == nil {
		return nil, storage.ErrNoLease
	}
	return silent, err
}

// Report replaces an observer's report.
func (s *Store) Report(_ context.Context, report storage.Report, ttl time.Duration) error {
	return s.with(func(d *Data) { d.reports[report.Observer] = lasting[storage.Report]{report, time.Now().Add(ttl)} })
}

// Reports returns the reports that still hold, by observer.
func (s *Store) Reports(context.Context) (reports []storage.Report, err error) {
	err = s.with(func(d *Data) {
		maps.DeleteFunc(d.reports, func(_ string, r lasting[storage.Report]) bool { return !r.holds() })
		for _, observer := range slices.Sorted(maps.Keys(d.reports)) {
			reports = append(reports, d.reports[observer].value)
		}
	})
	return reports, err
}

// Timed takes a step with a timed lock.
func (s *Store) Timed(_ context.Context, step storage.LockStep, claim storage.TimedClaim) (held bool, err error) {
	err = s.with(func(d *Data) {
		under, inView := d.view[record.LockField(claim.Name)]
		switch lock := d.timed[claim.Name]; {
		case lock.value != claim.Run && (step != storage.Take || lock.holds()): // not this run's, and not free to take
		case step == storage.Take && (!inView || under != claim.Under.Stored()): // the view's lock has passed on
		case step == storage.Release:
			delete(d.timed, claim.Name)
		case lock.value == claim.Run && time.Until(lock.until) > claim.TTL: // it is never shortened
			held = true
		default:
			d.timed[claim.Name], held = lasting[string]{claim.Run, time.Now().Add(claim.TTL)}, true
		}
	})
	return held, err
}

// MarkRuns takes steps with the marks of messages that are being handled.
func (s *Store) MarkRuns(_ context.Context, process string, steps []storage.RunStep) (counts []int, err error) {
	err = s.with(func(d *Data) {
		for _, step := range steps {
			var others []string
			if marks := d.runs[step.Message]; marks.holds() {
				others = slices.DeleteFunc(slices.Clone(marks.value), func(p string) bool { return p == process })
			}
			counts = append(counts, len(others))
			if step.Verb == storage.EndRun || step.Verb == storage.UndoRun && len(others) == 0 {
				delete(d.runs, step.Message)
			} else if step.Verb == storage.UndoRun {
				d.runs[step.Message] = lasting[[]string]{others, time.Now().Add(storage.RunMarkLife)}
			} else if step.Verb == storage.BeginRun || len(others) == 0 {
				d.runs[step.Message] = lasting[[]string]{append(others, process), time.Now().Add(storage.RunMarkLife)}
			}
		}
	})
	return counts, err
}
