package workflow

import (
	"cmp"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// describe returns a step as the journal has it, and its message. nameOf says what it calls a type.
func (f *Flow) describe(s Step, key string, nameOf func(record.Address) string) (*Future, run.Send) {
	fut := &Future{Task: s.Task, parts: len(s.Steps), Open: run.Open{
		Step: flow.Step{Name: s.Name, Kind: s.Kind, Target: s.Signal, Undoes: f.undoing},
		Last: s.Last, Transient: s.Lazy, Detached: s.Detached,
	}}
	if !s.At.IsZero() {
		fut.DueAt = run.Instant(s.At)
	}
	if !s.Kind.Waits() {
		fut.Key = key
	}
	send := run.Send{Step: s.Name, To: s.To, Method: s.Method, Payload: s.Input, Steps: s.Steps, Retry: f.journal.Retried[s.Name]}
	var refusal *call.Error
	switch {
	case s.Kind == flow.KindTransaction:
		refusal, send.Payload = call.CheckSteps(s.Steps), record.Line(call.Steps{Steps: withNames(s.Steps, nameOf)})
	case s.Kind == flow.KindChild:
		send.To.ID = cmp.Or(s.To.ID, key)
		name, _ := flow.Name(s.To.Type)
		refusal, fut.Child, fut.Target = call.CheckID(send.To.ID), send.To, name+"/"+send.To.ID
	case s.Kind != flow.KindCall:
		return fut, send
	case s.To.ID == "" && (s.To.Singleton || s.To.Service):
		fut.Target = nameOf(s.To) + " " + s.Method
	default:
		refusal, fut.Target = call.CheckID(s.To.ID), nameOf(s.To)+"/"+s.To.ID+" "+s.Method
	}
	fut.Print = record.Digest(string(codec.Essence(send.Payload)))
	if refusal = cmp.Or(refusal, run.CheckPayload("its input", send.Payload)); refusal != nil {
		// The caller's data has caused it, so the function gets it as a rejection, the same on every replay.
		fut.Target, fut.Error = run.Clip(fut.Target, call.MaxIDBytes), refusal.Cause()
		send = run.Send{}
	}
	return fut, send
}

// firstName is what the journal calls a type, so that a run still fits after a rename.
func (f *Flow) firstName(to record.Address) string {
	if f.host == nil || to.Service {
		return to.Type
	}
	return f.host.env.Names(to.Type).First
}

// allowOwnNames lets a step fit that was recorded before the cluster knew of a rename, and so under the code's own name for the type.
func (f *Flow) allowOwnNames(fut *Future, s Step, had *flow.Step) {
	if fut.Target == had.Target && fut.Print == had.Print {
		return
	}
	if own, _ := f.describe(s, fut.Key, func(to record.Address) string { return to.Type }); own.Target == had.Target && own.Print == had.Print {
		fut.Target, fut.Print = had.Target, had.Print
	}
}

func withNames(steps []call.Step, nameOf func(record.Address) string) []call.Step {
	steps = slices.Clone(steps)
	for i := range steps {
		for _, name := range []*string{&steps[i].Type, &steps[i].Singleton} {
			*name = nameOf(record.Address{Type: *name})
		}
	}
	return steps
}
