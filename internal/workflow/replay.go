package workflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// Replayed is how a function differs from a run that it has been tried on. All three have names of steps.
type Replayed struct {
	// Added are those that it would make ahead of recorded ones, and Next those that it would make after the last.
	Added, Next []string
	// Unreached are the recorded ones that it has not asked for.
	Unreached []string
}

// pretend is a replay's wait. It gives a zero result to an added step, or to one under way that has been
// moved ahead of an undo, so that the recorded ones behind it are tried too. Otherwise it halts.
func (f *Flow) pretend(futures []*Future) {
	owed, owes := f.unreachedUndo()
	i := slices.IndexFunc(futures, func(fut *Future) bool {
		return fut.Added && f.unaskedAhead() || owes && !fut.Kind.Waits() && f.state.Find(fut.Name) != nil
	})
	if i < 0 || len(f.batch.Ops) > flow.MaxOpen {
		f.halt()
	}
	fut, result := futures[i], json.RawMessage("null")
	ahead, _ := f.unsettledAhead()
	if step := cmp.Or(owed, ahead); step != "" && f.undoing == "" && f.exposed == nil && slices.ContainsFunc(futures, func(fut *Future) bool { return fut.Kind.Waits() }) {
		f.exposed = fmt.Errorf("the run would be parked if it were cancelled, since the code waits at %q before it comes to the step %q and any undo of it; put that wait under Patched", fut.Name, step)
	}
	if fut.Kind == flow.KindTransaction {
		result = record.Line(call.Results{Results: slices.Repeat([]call.Result{{Result: result}}, fut.parts)})
	}
	if fut.Transient {
		f.add(run.Begin{Open: fut.Open})
	}
	f.resolve(fut, f.journal.Ordered(&flow.Step{Name: fut.Name, Kind: fut.Kind, Result: result}))
}

func (f *Flow) unaskedAhead() bool {
	for s := range f.unasked {
		if s.Undoes == f.undoing && s.N > f.reached[f.undoing] {
			return true
		}
	}
	return false
}

// Replay runs a workflow's function over a flow.History until it would have to wait. It runs no step. The error is why the run would be parked.
func Replay(name string, function Function, history []byte) (r Replayed, _ error) {
	var h flow.History
	if err := decode(history, &h); err != nil {
		return r, fmt.Errorf("the history, of %d bytes, is not what `shardkeel run show --json` prints: %w", len(history), err)
	} else if h.Workflow != name {
		return r, fmt.Errorf("the history is of the workflow %q", h.Workflow)
	} else if len(h.Steps) == 0 || h.Steps[0].Kind != flow.KindStart || h.Cursor != "" {
		return r, errors.New("it is not the whole history of a run")
	}
	replayed := make(chan *Flow, 1)
	f := newFlow(nil, h.ID)
	f.state = &run.State{Status: flow.Running, Key: h.Key, Starter: h.Starter, Cancel: h.Cancelling || h.Status.Status == flow.Cancelled}
	f.start, f.replayed = f.state, replayed
	for _, open := range h.Open {
		f.state.Open = append(f.state.Open, &run.Open{Step: open, Acted: true})
	}
	for i := range h.Steps {
		f.journal.Add(&h.Steps[i])
	}
	go f.execute(function)
	<-replayed

	for _, op := range f.batch.Ops {
		var step flow.Step
		switch op := op.(type) {
		case run.Begin:
			step = op.Open.Step
		case run.Record:
			step = flow.Step(op)
		}
		if step.Added {
			r.Added = append(r.Added, step.Name)
		} else if step.Name != "" && step.Kind.IsStep() {
			r.Next = append(r.Next, step.Name)
		}
	}
	unreached := slices.SortedFunc(maps.Values(f.journal.Steps), func(a, b *run.Recorded) int { return a.N - b.N })
	for _, step := range unreached {
		if !f.journal.Undos[step.Undoes] && !f.dropped[step.Name] && !f.journal.Aside[step.Name] {
			r.Unreached = append(r.Unreached, step.Name)
		}
	}
	for _, open := range h.Open {
		if f.marks[open.Name] == nil && !f.dropped[open.Name] {
			r.Unreached = append(r.Unreached, open.Name)
		}
	}
	if p := f.park; p != nil {
		return r, fmt.Errorf("the run would be parked as %s, at the step %q: %s", p.Code, p.Step, p.Detail)
	} else if !flow.Going(h.Status.Status) {
		return r, nil
	} else if step, owes := f.unreachedUndo(); owes {
		return r, fmt.Errorf("the run would be parked if it failed or were cancelled, since the code does not name its undo of the step %q", step)
	} else if step, unsure := f.unsettledAhead(); unsure {
		return r, fmt.Errorf("the run would be parked if it failed or were cancelled, since it is in the step %q, and the code neither comes to that nor says that it is dropped", step)
	}
	return r, f.exposed
}
