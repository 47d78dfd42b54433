package workflow

import (
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// undo takes a step back.
type undo struct {
	step     string
	function Function
}

func undoWaiver(step string) string { return "undo " + step }

// Undo says how to take back a step that the function has asked for, should the run fail or be cancelled.
func (f *Flow) Undo(step string, function Function) {
	f.enter()
	m := f.markOf(step)
	if m.undone || f.undoing != "" {
		f.bug(step, "a step has one undo, and an undo has none of its own")
	}
	m.undone, f.undos = true, append(f.undos, undo{step, function})
	if _, noted := f.journal.Undos[step]; !noted {
		f.add(run.Record{Name: step, Kind: flow.KindUndo})
	}
	f.leave()
}

// conclude follows the function's return, and halts the Flow.
func (f *Flow) conclude(out Outcome) {
	ending := f.endingOf(out)
	if ending == nil {
		if err := run.CheckPayload("what the function has returned", out.Result); err != nil {
			f.fault(flow.Park{Code: flow.ParkTooLarge, Detail: err.Detail, ByCode: true})
		}
		f.wind(nil)
		// A step that the function has not waited for is missing, or the run has more to do, and would forget its undos.
		if f.state.Cancel && (f.cutShort || out.Continue) {
			ending = &run.Ending{Status: flow.Cancelled}
		}
	}
	switch {
	case ending != nil:
		f.unwind(ending)
		f.add(run.End{})
	case out.Continue:
		f.add(run.Continue{Input: out.Result})
	default:
		f.add(run.End{Result: out.Result})
	}
	f.flush()
	f.halt()
}

// endingOf returns nil for a success. Once an undo may have run, the run ends as it was going to, whatever the code now returns.
func (f *Flow) endingOf(out Outcome) *run.Ending {
	switch {
	case f.state.Ending != nil:
		return f.state.Ending
	case f.cancelled:
		return &run.Ending{Status: flow.Cancelled}
	case out.Problem == nil:
		return nil
	}
	problem := *out.Problem
	problem.Detail = run.Clip(problem.Detail, run.MaxDetail)
	return &run.Ending{Status: flow.Failed, Problem: &problem, Cause: "the function returned: " + run.Clip(out.Cause, run.MaxDetail), Failed: f.failedSteps(out)}
}

// failedSteps returns those whose errors have led to a failure: the one that was returned, and the last that the function got.
func (f *Flow) failedSteps(out Outcome) []string {
	steps := slices.Clone(f.errored[:min(len(f.errored), flow.MaxOpen)])
	if out.Step != "" && !slices.Contains(steps, out.Step) {
		steps = append(steps, out.Step)
	}
	return steps
}

func (f *Flow) unwind(ending *run.Ending) {
	if step, found := f.unreachedUndo(); found {
		f.parkIfStoppedAhead(step)
		f.misfit(step, undoWaiver(step), "the run must undo this step, and the code has returned without naming that undo; deploy code that does, or resume with force to leave the step as it is")
	}
	if step, found := f.unsettledAhead(); found && f.state.Ending == nil {
		f.parkIfStoppedAhead(step)
		f.misfit(step, undoWaiver(step), "the run was in this step when its code changed, and the code has failed without coming to it, so any undo of it is not known; "+
			"deploy code that comes to it or says that it is dropped, or resume with force to leave the step as it is")
	}
	f.wind(ending)
	for _, u := range slices.Backward(f.undos) {
		if f.journal.Undos[u.step] || f.journal.Waived[undoWaiver(u.step)] || f.marks[u.step].futile {
			continue
		}
		f.undoing, f.errored = u.step, nil
		out := f.outside(u.function, nil)
		// An undo may return the error of the step that it takes back, which must stay as it has ended.
		again := slices.DeleteFunc(f.failedSteps(out), func(step string) bool { return f.marks[step] == nil || f.marks[step].undoes != u.step })
		f.wind(nil)
		if out.Problem != nil {
			if f.host != nil {
				f.flush() // so that the run is known to be ending
				f.check()
			}
			f.fault(flow.Park{Code: flow.ParkUndoFailed, Step: u.step, Waiver: undoWaiver(u.step), Again: again, Detail: fmt.Sprintf(
				"its undo returned: %s. A resume tries that again, and one with force leaves the step as it is", run.Clip(out.Cause, run.MaxDetail/2))})
		}
		f.add(run.Record{Name: u.step, Kind: flow.KindUndone})
		f.spill()
	}
}

// parkIfStoppedAhead is for a function that has returned before it came to a step or its undo.
// If a cancel has caused that, a resume makes the steps that were stopped, and then no cancel stops them.
func (f *Flow) parkIfStoppedAhead(step string) {
	if f.state.Cancel && len(f.stopped) > 0 {
		f.fault(flow.Park{Code: flow.ParkMisfit, Step: step, ByCode: true, Waiver: undoWaiver(step), Again: f.stopped[:min(len(f.stopped), 2*flow.MaxOpen)], Detail: fmt.Sprintf(
			"the cancel has stopped the step %q, so the code has returned before it came to this step and any undo of it. If it still has this step, resume the run, "+
				"to make %[1]q after all and go on to that undo; or deploy code that has %[1]q under Patched. If it has dropped this step, resume with force to leave it as it is", f.stopped[0])})
	}
}

// wind waits for the steps that the function, or the undo that has just run, has left under way.
func (f *Flow) wind(ending *run.Ending) {
	own := func(o *run.Open) bool { return o.Undoes == f.undoing && !o.Detached }
	w := run.Wind{Undoes: f.undoing, Ending: ending}
	for _, o := range f.state.Open {
		if own(o) && f.marks[o.Name] == nil {
			w.Unknown = append(w.Unknown, o.Name)
		}
	}
	left := func(fut *Future) bool { return own(&fut.Open) && !fut.Kind.Waits() }
	if ending != nil || len(w.Unknown)+len(f.pending) > 0 {
		f.add(w)
	}
	// A message that the code no longer sends is on its way all the same.
	for _, name := range w.Unknown {
		if o := f.state.Find(name); o.Kind.Sends() && o.Lost == nil {
			f.marks[name], f.pending[name] = new(mark), &Future{Open: *o}
			f.underWay++
		}
	}
	for _, fut := range f.pending {
		if fut.Kind.Waits() && !fut.Transient && own(&fut.Open) {
			fut.Transient = true // it is no longer open, and an undo may yet wait for it
			f.underWay--
		}
	}
	if len(f.unended(func(fut *Future) bool { return fut.Detached })) > 0 {
		f.flush() // a cancel may keep it from beginning
		f.check()
	}
	for futures := f.unended(left); len(futures) > 0; futures = f.unended(left) {
		f.await(futures...)
	}
}
