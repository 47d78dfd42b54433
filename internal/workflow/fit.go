package workflow

import (
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These judge whether the code still fits what the run has recorded.

// undoRoom is the part of a journal's limits that a run may pass them by, to be cancelled and undone.
const undoRoom = 4

func (f *Flow) findFrontier() {
	note := func(s *flow.Step) {
		if s.Undoes == "" && !s.Added {
			f.frontier = max(f.frontier, s.N)
		}
	}
	for _, recorded := range f.journal.Steps {
		note(recorded.Step)
	}
	for _, open := range f.state.Open {
		note(&open.Step)
	}
}

func (f *Flow) reach(s *flow.Step) {
	if s.Undoes == "" && !s.Added {
		f.reached = max(f.reached, s.N)
	}
}

// behind reports whether the run has recorded steps that lie beyond where the function is now.
func (f *Flow) behind() bool { return f.undoing == "" && f.reached < f.frontier }

// misfit parks the run, unless an operator has overruled the objection. One with no waiver cannot be.
func (f *Flow) misfit(step, waiver, detail string) {
	if waiver == "" {
		detail += "; deploy code that fits"
	} else if f.journal.Waived[waiver] {
		return
	}
	f.fault(flow.Park{Code: flow.ParkMisfit, Step: step, Detail: detail, ByCode: true, Waiver: waiver})
}

// fit compares a step with the one that the run has under its name.
func (f *Flow) fit(fut *Future, had *flow.Step) {
	switch {
	case fut.Kind != had.Kind || fut.Undoes != had.Undoes:
		f.misfit(fut.Name, "", fmt.Sprintf("the run has this step as %s, and the code makes it %s", role(had), role(&fut.Step)))
	case !fut.Kind.Sends() && fut.Target != had.Target:
		f.misfit(fut.Name, "", fmt.Sprintf("the run has this step for %q, and the code for %q", had.Target, fut.Target))
	case fut.Target != had.Target:
		f.misfit(fut.Name, "input "+fut.Name, fmt.Sprintf(
			"the run has sent this step to %q, and the code sends it to %q; deploy code that fits, or resume with force to keep what was sent", had.Target, fut.Target))
	case fut.Print != had.Print:
		f.misfit(fut.Name, "input "+fut.Name,
			"the code gives this step another input than the run has sent; deploy code that fits, or resume with force to keep what was sent")
	}
	if !fut.Transient {
		f.reach(had)
	}
}

func role(s *flow.Step) string {
	if s.Undoes != "" {
		return fmt.Sprintf("a %q in the undo of %q", s.Kind, s.Undoes)
	}
	return fmt.Sprintf("a %q", s.Kind)
}

// admit judges a step that the run does not have.
func (f *Flow) admit(fut *Future) {
	f.checkRoom(fut.Name)
	// A cancel here would have the function return before it has named all that the run must undo.
	fut.Firm = !fut.Kind.Waits() && fut.Kind != flow.KindChild && f.effectAhead()
	if !f.behind() {
		return
	}
	fut.Added = true
	if _, owes := f.unreachedUndo(); owes && !fut.Kind.Waits() {
		fut.Firm = true
	}
	if _, again := f.journal.Again[fut.Name]; again {
		return
	} else if twin := f.twinOf(fut); twin != "" {
		f.misfit(fut.Name, "new "+fut.Name, fmt.Sprintf(
			"this step is new, and is the same as the run's step %q, which would so be done twice; give it that name again, or resume with force to do it", twin))
	}
}

// effectAhead reports whether a step that the function has not come to may have had an effect. The run
// may not know of its undo, which the function names only behind it. A step that the code has dropped looks the same.
func (f *Flow) effectAhead() bool {
	ahead := func(s *flow.Step) bool {
		return s.N > f.reached && (s.Kind == flow.KindRun || s.Kind.Sends()) && s.Undoes == "" && !s.Cancelled && f.marks[s.Name] == nil
	}
	for _, recorded := range f.journal.Steps {
		if ahead(recorded.Step) {
			return true
		}
	}
	return slices.ContainsFunc(f.state.Open, func(o *run.Open) bool { return ahead(&o.Step) })
}

// twinOf returns a step ahead of the function that has sent the same message, or taken the same signal, under another name.
func (f *Flow) twinOf(fut *Future) (twin string) {
	consider := func(s *flow.Step) {
		if s.N > f.reached && f.marks[s.Name] == nil && s.Kind == fut.Kind && s.Target == fut.Target && s.Print == fut.Print && s.Undoes == "" {
			twin = max(twin, s.Name)
		}
	}
	for _, recorded := range f.journal.Steps {
		if fut.Kind.Sends() || fut.Kind == flow.KindSignal && recorded.Error == nil {
			consider(recorded.Step)
		}
	}
	for _, open := range f.state.Open {
		if fut.Kind.Sends() {
			consider(&open.Step)
		}
	}
	return twin
}

// unreachedUndo returns a step whose undo the run has recorded and not run, and the function has not named.
func (f *Flow) unreachedUndo() (step string, found bool) {
	for name, done := range f.journal.Undos {
		if m := f.marks[name]; !done && (m == nil || !m.undone) && !f.journal.Waived[undoWaiver(name)] {
			step = max(step, name)
		}
	}
	return step, step != ""
}

func (f *Flow) checkRoom(step string) {
	steps, bytes := flow.MaxSteps, flow.MaxJournalBytes
	if f.state.Cancel {
		steps, bytes = steps+steps/undoRoom, bytes+bytes/undoRoom
	}
	if f.undoing == "" && (f.state.Entries+len(f.state.Open)+f.unbegun() >= steps || f.state.Bytes >= bytes) {
		f.fault(flow.Park{Code: flow.ParkTooLarge, Step: step, ByCode: true, Detail: fmt.Sprintf(
			"the journal has reached its limit of %d entries or %d bytes; have the function continue as a new run before that, or cancel the run", flow.MaxSteps, flow.MaxJournalBytes)})
	} else if f.state.Entries >= 2*flow.MaxSteps || f.state.Bytes >= 2*flow.MaxJournalBytes {
		f.fault(flow.Park{Code: flow.ParkTooLarge, Step: step, ByCode: true, Detail: "the run's undos have taken its journal to twice its limit; kill the run"})
	}
}

// unbegun counts the entries that the batch will lead to, and that the state does not show yet.
func (f *Flow) unbegun() (n int) {
	for _, op := range f.batch.Ops {
		switch op.(type) {
		case run.Begin, run.Record:
			n++
		}
	}
	return n
}
