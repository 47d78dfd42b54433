package workflow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These judge whether the code still fits what the run has recorded.

const (
	// undoRoom is the part of a journal's limits that a run may pass them by, to be cancelled and undone.
	undoRoom = 4
	// maxNames is how many of its steps' names a workflow remembers.
	maxNames = 1024
)

// unasked yields the steps that the run has, and that the function has not asked for. Open is nil for one that has ended.
func (f *Flow) unasked(yield func(*flow.Step, *run.Open) bool) {
	for name, recorded := range f.journal.Steps {
		if f.marks[name] == nil && !yield(recorded.Step, nil) {
			return
		}
	}
	for _, open := range f.state.Open {
		if f.marks[open.Name] == nil && !yield(&open.Step, open) {
			return
		}
	}
}

// acted reports whether a step is a call, a child or a function that may have had an effect.
func acted(s *flow.Step, open *run.Open) bool {
	if s.Kind == flow.KindRun && open != nil {
		return open.Running || open.Acted
	}
	return (s.Kind == flow.KindRun || s.Kind.Sends()) && !futile(s)
}

func (f *Flow) findFrontier() {
	f.frontier, f.reached = map[string]int{}, map[string]int{}
	last := f.journal.Returned
	for s := range f.unasked {
		if !s.Added && !f.journal.Aside[s.Name] {
			f.frontier[s.Undoes] = max(f.frontier[s.Undoes], s.N)
		}
		if s.Undoes == "" {
			last = max(last, s.N)
		}
	}
	// A function names an undo only behind its step. So the run is sure to have heard of it only once a later step has begun.
	for s, open := range f.unasked {
		passed := max(f.frontier[""], f.journal.Returned)
		if s.Added {
			passed = last
		}
		if s.Undoes == "" && acted(s, open) && (open != nil || passed <= max(s.N, s.EndedAfter)) {
			f.unsettled = append(f.unsettled, s.Name)
		}
	}
	slices.Sort(f.unsettled)
}

// unsettledAhead returns a step that may have had an effect, and whose undo the function may have yet to name. Or the code has dropped it.
func (f *Flow) unsettledAhead() (step string, found bool) {
	for _, name := range f.unsettled {
		recorded := f.journal.Steps[name]
		if f.marks[name] == nil && !f.dropped[name] && !f.journal.Waived[undoWaiver(name)] && (recorded == nil || !futile(recorded.Step)) {
			return name, true
		}
	}
	return "", false
}

// Dropped says that the code once had a step here, with no undo.
func (f *Flow) Dropped(step string) {
	f.enter()
	if f.dropped == nil {
		f.dropped = map[string]bool{}
	}
	f.dropped[step] = true
	if recorded := f.journal.Steps[step]; recorded != nil {
		f.reach(recorded.Step)
	} else if open := f.state.Find(step); open != nil {
		f.reach(&open.Step)
	}
	f.leave()
}

// noteName remembers that this worker's code has a step. That of another program can change at any time.
func (f *Flow) noteName(fut *Future) {
	if f.host == nil || f.elsewhere || fut.Kind.Waits() || f.host.named.Load() >= maxNames {
		return
	} else if _, known := f.host.names.LoadOrStore(fut.Name, nil); !known {
		f.host.named.Add(1)
	}
}

func (f *Flow) codeHas(step string) (known bool) {
	if f.host != nil {
		_, known = f.host.names.Load(step)
	}
	return known
}

func (f *Flow) reach(s *flow.Step) {
	if !s.Added {
		f.reached[s.Undoes] = max(f.reached[s.Undoes], s.N)
	}
}

// behind reports whether the run has recorded steps that lie beyond where the function, or its undo, is now.
func (f *Flow) behind() bool { return f.reached[f.undoing] < f.frontier[f.undoing] }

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
	fut.Added = f.behind()
	_, again := f.journal.Again[fut.Name]
	if twin := f.twinOf(fut); twin != "" && !again {
		f.misfit(fut.Name, twinWaiver(twin), fmt.Sprintf(
			"this step is new, and is the same as the run's step %q, which would so be done twice; give it that name again, or resume with force to do it", twin))
	}
	// A wait may never end, so a cancel stops it unless an operator has asked for it.
	asked := again && f.state.Cancel
	if f.undoing != "" || fut.Kind.Waits() && !asked {
		return
	}
	// A cancel here would have the function return before it has named all that the run must undo. But if
	// the step ahead is one that the code has dropped, the function would never stop.
	_, owes := f.unreachedUndo()
	ahead, unsure := f.unsettledAhead()
	fut.Firm = owes && fut.Added || unsure && (asked || fut.Detached || f.codeHas(ahead))
	if unsure && !owes && f.state.Cancel && !asked && !f.codeHas(ahead) {
		f.fault(flow.Park{Code: flow.ParkMisfit, Step: fut.Name, ByCode: true, Waiver: undoWaiver(ahead), Again: []string{fut.Name}, Detail: fmt.Sprintf(
			"the run was cancelled in the step %q, and the code makes this one first. If it still has that step, resume the run, to make this one and go on to that undo. "+
				"If it has dropped that step, resume with force", ahead)})
	}
}

func twinWaiver(step string) string { return "twin " + step }

// twinOf returns a step that has sent the same message, or taken or awaited the same signal, under a name that the function has not asked for.
func (f *Flow) twinOf(fut *Future) (twin string) {
	if !fut.Kind.Sends() && fut.Kind != flow.KindSignal {
		return ""
	}
	// A child with no id of its own has its step's key as that.
	target := func(s *flow.Step) string { return strings.TrimSuffix(s.Target, "/"+s.Key) }
	for s, open := range f.unasked {
		done := fut.Kind.Sends() && acted(s, open) || fut.Kind == flow.KindSignal && s.Error == nil && s.N > f.reached[f.undoing]
		if done && s.Kind == fut.Kind && s.Undoes == fut.Undoes && s.Print == fut.Print && target(s) == target(&fut.Step) &&
			!f.dropped[s.Name] && !f.journal.Waived[twinWaiver(s.Name)] {
			twin = max(twin, s.Name)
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
