package workflow

import (
	"encoding/json"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These are the steps that end as they begin.

const (
	maxEventBytes = 64 << 10
	// timerSuffix makes the name of the entry that has a timer's time.
	timerSuffix = " (set)"
)

// Timer is a sleep that begins now, and that the function may or may not wait for.
func (f *Flow) Timer(name string, d time.Duration) *Future {
	f.enter()
	fut := f.issue(Step{Name: name, Kind: flow.KindSleep, Lazy: true, At: f.instant(name+timerSuffix, time.Now().Add(d))})
	f.leave()
	return fut
}

// Time returns what a time was when the run first came here.
func (f *Flow) Time(name string, now time.Time) time.Time {
	f.enter()
	at := f.instant(name, now)
	f.leave()
	return at
}

func (f *Flow) instant(name string, at time.Time) (recorded time.Time) {
	value := f.record(flow.Step{Name: name, Kind: flow.KindTime, Result: encode(run.Instant(at))})
	_ = decode(value, &recorded) // it was written just above
	return recorded
}

// Patched reports whether the run had not yet passed this place when the code first asked.
func (f *Flow) Patched(name string) bool {
	f.enter()
	value := f.record(flow.Step{Name: name, Kind: flow.KindPatch, Result: encode(!f.behind())})
	f.leave()
	return string(value) == "true"
}

// Emit adds an event to the run's stream, once.
func (f *Flow) Emit(name, event string, data []byte) {
	f.enter()
	if len(data) > maxEventBytes || run.CheckPayload("", data) != nil {
		f.bug(name, "the event has %d bytes, and the limit is %d; or it is nested too deep", len(data), maxEventBytes)
	}
	f.record(flow.Step{Name: name, Kind: flow.KindEvent, Target: event, Input: data})
	f.leave()
}

// record journals a step that ends as it begins, unless that has been done, and returns the result that counts.
func (f *Flow) record(s flow.Step) json.RawMessage {
	f.reserve(s.Name, flow.MaxName+len(timerSuffix))
	if result, found := f.recall(s); found {
		return result
	}
	return f.note(s)
}

func (f *Flow) recall(s flow.Step) (_ json.RawMessage, found bool) {
	s.Undoes = f.undoing
	fut := &Future{Open: run.Open{Step: s}}
	if open := f.state.Find(s.Name); open != nil {
		f.fit(fut, &open.Step) // which it cannot
	}
	recorded := f.journal.Steps[s.Name]
	if recorded == nil {
		return nil, false
	}
	f.fit(fut, recorded.Step)
	delete(f.journal.Steps, s.Name)
	return recorded.Result, true
}

func (f *Flow) note(s flow.Step) json.RawMessage {
	f.checkRoom(s.Name)
	s.Undoes, s.Added = f.undoing, f.behind()
	f.add(run.Record(s))
	f.spill()
	return s.Result
}
