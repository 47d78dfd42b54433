package workflow

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const (
	// A run counts as running while it expects a reply or a retry within soon, and as waiting after that.
	soon = time.Second
	// A waiting run stays in memory for a while, and the longer the more there would be to replay.
	leastLinger, lingerPerEntry, longestLinger = 250 * time.Millisecond, time.Millisecond, 30 * time.Second
	// quantum is how long a run keeps its place while others wait for one.
	quantum = 10 * time.Second
)

// await returns once any of some steps has ended.
func (f *Flow) await(futures ...*Future) {
	names := make([]string, len(futures))
	for i, fut := range futures {
		names[i] = fut.Name
	}
	for {
		f.absorb()
		f.check()
		if slices.ContainsFunc(futures, func(fut *Future) bool { return fut.ended != nil }) {
			return
		} else if f.host == nil {
			f.pretend(futures)
			return
		}
		f.endReplay(true)
		now, contended := time.Now(), f.host.contended.Load() > 0
		if f.makesWay(now) {
			f.halt()
		}
		f.planAttempts(now)
		f.check()

		retry := f.nextAttempt()
		rest, look := f.rests(futures, now, retry, contended)
		if rest {
			f.batch.Rest, f.batch.Retry = true, retry
		}
		s := f.state
		if len(f.batch.Ops) > 0 || !slices.Equal(names, s.Awaits) || rest != (s.Status == flow.Waiting) || rest && !retry.Equal(s.Retry) {
			f.arm(names, futures)
			f.flush()
			continue
		}
		f.batch = run.Batch{}
		if rest {
			linger := min(leastLinger+time.Duration(s.Entries)*lingerPerEntry, longestLinger)
			if contended || now.Sub(f.moved) >= linger {
				f.halt()
			}
			look = sooner(f.moved.Add(linger), now.Add(soon))
		}
		f.sleep(sooner(look, retry))
	}
}

// makesWay reports whether the Flow should halt though the run has work to do.
func (f *Flow) makesWay(now time.Time) bool {
	return f.asking.Err() != nil || f.host.shard.Paused() || f.host.contended.Load() > 0 && now.Sub(f.began) >= quantum && !f.busy()
}

// rests reports whether the run has nothing to do for now, and if it has, when to ask again.
func (f *Flow) rests(futures []*Future, now, retry time.Time, contended bool) (rest bool, look time.Time) {
	calls := slices.ContainsFunc(futures, func(fut *Future) bool { return fut.Kind == flow.KindCall || fut.Kind == flow.KindTransaction })
	switch patience := f.moved.Add(soon); {
	case slices.ContainsFunc(f.tasks, func(t *task) bool { return t.phase != resting }):
		return false, now.Add(quantum) // one that only waits for a slot may have to make way
	case contended:
		return true, look
	case !retry.IsZero() && retry.Sub(now) <= soon && f.state.Status != flow.Waiting:
		return false, retry
	case calls && now.Before(patience):
		return false, patience
	}
	return true, look
}

func (f *Flow) arm(names []string, futures []*Future) {
	f.batch.Awaits = names
	for _, fut := range futures {
		if fut.Transient {
			f.batch.Transient = append(f.batch.Transient, fut.Open)
		}
	}
}

// sleep waits for mail, for the shard to leave, or for a time unless that is zero.
func (f *Flow) sleep(until time.Time) {
	var timeUp <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-f.bell:
	case <-timeUp:
	case <-f.asking.Done():
	}
}

// sooner returns the earlier of two times, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
