package workflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const (
	// A batch goes off once it has so much, which is well within what a turn may do.
	batchOps, batchBytes = 128, 1 << 20
)

// Step is what a function asks for.
type Step struct {
	Name string
	Kind flow.Kind
	// Task is that of a KindRun.
	Task *Task
	// A KindCall has To, Method and Input, and a KindTransaction has Steps. A KindChild
	// has To and Input, and gets an id of its own if To has none.
	To       record.Address
	Method   string
	Input    json.RawMessage
	Steps    []call.Step
	Detached bool
	// A KindSignal has the Signal's name. It and a KindSleep end After so long or At a time, if either is set.
	Signal string
	After  *time.Duration
	At     time.Time
	// Last closes the signal when the wait ends. A Lazy wait takes a signal only while the function waits for it.
	Last, Lazy bool
}

// Future is a step that the function has asked for.
type Future struct {
	run.Open
	Task  *Task
	ended *run.Recorded
	// parts counts a transaction's steps.
	parts int
	// heeded says that the function has waited for it, and got that it has had its outcome.
	heeded, got bool
}

// script is how far the function has come.
type script struct {
	// marks has every name that it has used, and pending the steps among those that have not ended.
	marks   map[string]*mark
	pending map[string]*Future
	// underWay counts those that are not lazy.
	underWay int
	// frontier has the last of the steps that the Flow found, and reached the last of those that the
	// function has come to. Both are by the step whose undo those are a part of, which is empty for the function's own.
	frontier, reached map[string]int
	// unsettled has the steps whose undos the run may never have heard of. dropped has those that the code says it lacks.
	unsettled []string
	dropped   map[string]bool
	undos     []undo
	// undoing names the step whose undo is running.
	undoing string
	// errored has the steps whose errors it has got since it last asked for one.
	errored []string
	// cancelled says that it has got a cancel, and cutShort that some step has, whether or not it has waited for that.
	cancelled, cutShort bool
	// stopped has the steps that a deploy may have added and a cancel has ended with no effect, and the choices that those have won.
	stopped []string
	// elsewhere says that its code is another program's.
	elsewhere bool
	// cleared has the grants of suspects whose attempts have returned.
	cleared []*grant
}

// mark is what is remembered of a step once its result has gone to the function.
type mark struct {
	key string
	// undoes names the step whose undo it is a part of.
	undoes string
	// futile says that it is known to have had no effect.
	futile, undone bool
}

// reserve takes a name for one step of this execution.
func (f *Flow) reserve(name string, longest int) *mark {
	if name == "" || len(name) > longest || !utf8.ValidString(name) {
		f.bug("", "a step's name is 1 to %d bytes of UTF-8, and %.40q is not", flow.MaxName, name)
	} else if f.marks[name] != nil {
		f.bug(name, "the name %q is used twice in one run; give each step its own, as with a counter in a loop", name)
	}
	m := &mark{key: run.StepKey(f.start.Key, name, f.journal.Again[name]), undoes: f.undoing}
	f.marks[name] = m
	return m
}

// Issue begins a step, or finds it in the journal. It does not wait for it, unless too many are under way.
func (f *Flow) Issue(s Step) *Future {
	f.enter()
	fut := f.issue(s)
	f.leave()
	return fut
}

func (f *Flow) issue(s Step) *Future {
	for !s.Lazy && f.underWay >= flow.MaxOpen {
		f.await(f.unended(func(fut *Future) bool { return !fut.Transient })...)
	}
	fut, send := f.describe(s, f.reserve(s.Name, flow.MaxName).key, f.firstName)
	f.errored, f.pending[s.Name] = nil, fut
	if !fut.Transient {
		f.underWay++
	}
	f.noteName(fut)
	open := f.state.Find(s.Name)
	switch recorded := f.journal.Steps[s.Name]; {
	case recorded != nil:
		f.allowOwnNames(fut, s, recorded.Step)
		f.fit(fut, recorded.Step)
		delete(f.journal.Steps, s.Name)
		f.resolve(fut, recorded)
		return fut
	case open != nil:
		f.allowOwnNames(fut, s, &open.Step)
		f.fit(fut, &open.Step)
		fut.Added = open.Added
		if open.Lost != nil {
			f.add(send)
		}
	case !fut.Transient:
		f.admit(fut)
		f.add(run.Begin{Open: fut.Open, After: s.After, Send: send})
	}
	if s.Kind == flow.KindRun {
		f.adopt(fut, open)
	}
	f.spill()
	return fut
}

func (f *Flow) add(op run.Op) { f.batch.Ops = append(f.batch.Ops, op) }

// fitting returns how many of the batch's first ops one turn takes.
func (f *Flow) fitting() int {
	bytes := 0
	for n, op := range f.batch.Ops {
		if bytes >= batchBytes {
			return n
		}
		bytes += run.Bytes(op)
	}
	return len(f.batch.Ops)
}

// spill sends a batch off that has grown large before the function waits.
func (f *Flow) spill() {
	if f.host != nil && (len(f.batch.Ops) >= batchOps || f.fitting() < len(f.batch.Ops)) {
		f.flush()
		f.check()
	}
}

// futile reports whether a step has ended with no effect. A child that fails takes its own steps back.
func futile(s *flow.Step) bool {
	return s.Error != nil && (s.Error.Status < http.StatusInternalServerError || s.Kind == flow.KindChild)
}

func (f *Flow) resolve(fut *Future, ended *run.Recorded) {
	fut.ended = ended
	f.marks[fut.Name].futile = futile(ended.Step) && (!fut.Detached || !ended.Cancelled || !ended.TookPlace)
	if ended.Cancelled && fut.Undoes == "" {
		f.cutShort = true
		// Other code may have passed the step over, and gone on to steps that must be undone.
		_, owes := f.unreachedUndo()
		if _, unsure := f.unsettledAhead(); f.marks[fut.Name].futile && (ended.Added || unsure || owes && f.behind()) {
			f.stopped = append(f.stopped, fut.Name)
		}
	}
	delete(f.pending, fut.Name)
	if !fut.Transient {
		f.underWay--
	}
	f.tasks = slices.DeleteFunc(f.tasks, func(t *task) bool {
		if t.Future == fut && t.phase == claimed {
			t.grant.giveBack()
		}
		return t.Future == fut
	})
}

// unended returns some of the pending steps, in a fixed order.
func (f *Flow) unended(wanted func(*Future) bool) (futures []*Future) {
	for _, fut := range f.pending {
		if wanted(fut) {
			futures = append(futures, fut)
		}
	}
	slices.SortFunc(futures, func(a, b *Future) int { return cmp.Compare(a.Name, b.Name) })
	return futures
}

// Get waits for a step, and returns its result or its error.
func (f *Flow) Get(fut *Future) (json.RawMessage, *call.Cause) {
	f.enter()
	f.get(fut)
	f.leave()
	return fut.ended.Result, fut.ended.Error
}

func (f *Flow) get(fut *Future) {
	f.heed(fut)
	f.await(fut)
	fut.got = true
	if fut.ended.Error != nil && !slices.Contains(f.errored, fut.Name) {
		f.errored = append(f.errored, fut.Name)
	}
	f.cancelled = f.cancelled || fut.ended.Cancelled && f.state.Cancel && f.undoing == ""
}

// heed precedes a wait for a step. Only then has the function come to a lazy one.
func (f *Flow) heed(fut *Future) {
	if f.marks[fut.Name] == nil || fut.ended == nil && f.pending[fut.Name] != fut {
		f.bug(fut.Name, "the step is not one of this execution of the run; keep none outside the function")
	} else if fut.heeded || !fut.Transient {
		return
	}
	fut.heeded = true
	if open := f.state.Find(fut.Name); fut.ended != nil {
		f.reach(fut.ended.Step)
	} else if open != nil {
		f.reach(&open.Step)
	} else {
		f.admit(fut)
	}
}

// First waits for any of some steps, and returns the index of the one that ended first. The choice is a step of its own.
func (f *Flow) First(name string, futures []*Future) int {
	f.enter()
	if len(futures) == 0 || len(futures) > flow.MaxOpen {
		f.bug(name, "a choice is among 1 to %d steps, and not %d", flow.MaxOpen, len(futures))
	}
	f.reserve(name, flow.MaxName)
	choice := flow.Step{Name: name, Kind: flow.KindChoice}
	recorded, found := f.recall(choice)
	if !found {
		for _, fut := range futures {
			f.heed(fut)
		}
		choice.Result = encode(f.choose(futures).Name)
		recorded = f.note(choice)
	}
	var winner string
	_ = decode(recorded, &winner) // it was written just above
	i := slices.IndexFunc(futures, func(fut *Future) bool { return fut.Name == winner })
	if i < 0 {
		f.misfit(name, "", fmt.Sprintf("the run has chosen %q, which is no longer among the steps to choose from", winner))
	}
	f.get(futures[i])
	if slices.Contains(f.stopped, winner) {
		f.stopped = append(f.stopped, name)
	}
	f.leave()
	return i
}

// choose waits for the first of some steps. The Flow knows of an attempt's end before the entity does, which may
// give a signal to another of them meanwhile. That one then wins, since a wait that loses must have taken none.
func (f *Flow) choose(futures []*Future) *Future {
	f.await(futures...)
	if slices.ContainsFunc(futures, func(fut *Future) bool {
		return fut.Kind == flow.KindSignal && slices.Contains(f.state.Awaits, fut.Name)
	}) {
		f.flush()
		f.check()
	}
	ended := slices.DeleteFunc(slices.Clone(futures), func(fut *Future) bool { return fut.ended == nil })
	slices.SortStableFunc(ended, func(a, b *Future) int { return a.ended.Order - b.ended.Order })
	signal := slices.IndexFunc(ended, func(fut *Future) bool { return fut.Kind == flow.KindSignal && !fut.got && fut.ended.Error == nil })
	if ended[0].Kind == flow.KindRun && signal >= 0 {
		return ended[signal]
	}
	return ended[0]
}

// KeyOf returns the key of a step that the function has asked for.
func (f *Flow) KeyOf(step string) string {
	f.enter()
	key := f.markOf(step).key
	f.leave()
	return key
}

func (f *Flow) markOf(step string) *mark {
	if f.marks[step] == nil {
		f.bug(step, "the run has no step %q so far; give the name of an earlier step", step)
	}
	return f.marks[step]
}
