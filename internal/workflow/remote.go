package workflow

import (
	"maps"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These serve a function that runs elsewhere, beside Block and Restart.

// Recorded returns the steps that have ended, and that the function has not asked for yet.
func (f *Flow) Recorded() map[string]*run.Recorded {
	f.enter()
	steps := maps.Clone(f.journal.Steps)
	f.leave()
	return steps
}

// Ended returns a step's entry, or nil while it is under way. It does not wait, and the function has not thereby got the step.
func (f *Flow) Ended(fut *Future) (entry *flow.Step) {
	f.enter()
	if fut.ended != nil {
		entry = fut.ended.Step
	}
	f.leave()
	return entry
}

// Unwinding reports whether the run has been cancelled or has failed.
func (f *Flow) Unwinding() bool {
	f.enter()
	unwinding := f.state.Cancel || f.state.Ending != nil || f.undoing != ""
	f.leave()
	return unwinding
}

// Pause waits in memory, and meanwhile stores how the run's attempts end. It does not return if the run is killed or must make way.
func (f *Flow) Pause(d time.Duration) {
	f.enter()
	for until := time.Now().Add(d); time.Now().Before(until); {
		f.absorb()
		f.halting = f.halting || f.makesWay(time.Now())
		f.check()
		// A turn would unpark a run on probation, before its code is known to fit.
		if len(f.batch.Ops) > 0 && !f.probation {
			f.flush()
		} else {
			f.sleep(until)
		}
	}
	f.leave()
}
