package workflow

import (
	"errors"
	"fmt"
	"maps"
	"slices"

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

// Replay runs a function over a flow.History until it would have to wait. It runs no step. The error is why the run would be parked.
func Replay(function Function, history []byte) (r Replayed, _ error) {
	var h flow.History
	if err := decode(history, &h); err != nil {
		return r, err
	} else if len(h.Steps) == 0 || h.Steps[0].Kind != flow.KindStart || h.Cursor != "" {
		return r, errors.New("it is not the whole history of a run")
	}
	replayed := make(chan *Flow, 1)
	f := newFlow(nil, h.ID)
	f.state = &run.State{Status: flow.Running, Key: h.Key, Starter: h.Starter, Cancel: h.Cancelling || h.Status.Status == flow.Cancelled}
	f.start, f.replayed = f.state, replayed
	for _, open := range h.Open {
		f.state.Open = append(f.state.Open, &run.Open{Step: open})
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
		if !f.journal.Undos[step.Undoes] {
			r.Unreached = append(r.Unreached, step.Name)
		}
	}
	for _, open := range h.Open {
		if f.marks[open.Name] == nil {
			r.Unreached = append(r.Unreached, open.Name)
		}
	}
	if p := f.park; p != nil {
		return r, fmt.Errorf("the run would be parked as %s, at the step %q: %s", p.Code, p.Step, p.Detail)
	}
	return r, nil
}
