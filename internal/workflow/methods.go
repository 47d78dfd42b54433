package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/key"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const (
	// maxIdle is short, so that a run which waits takes no memory.
	maxIdle      = 2 * time.Second
	eventHistory = 1024
)

// runType is the entity type of the workflow's runs.
func (w *workflow) runType() *entity.Type {
	runs := &entity.Index{Index: flow.Runs}
	t := &entity.Type{
		Name: w.typ, Prefix: w.typ, Role: w.Role, Shards: w.Shards, StateVersion: 1, MaxIdle: maxIdle, Emits: true, EventHistory: eventHistory,
		Tables:  map[string]*entity.Table{journalTable.Name: journalTable, signalTable.Name: signalTable},
		Indexes: []*entity.Index{runs}, Entries: listRun(&runs.Index), Companion: w.newHost, Removable: removable,
		Methods: map[string]entity.Method{
			flow.Start:        {Kind: call.Command, Public: w.Public, Input: w.Input.Schema, Run: w.shown(w.start)},
			flow.Cancel:       {Kind: call.Command, Public: w.Public, Run: w.shown(func(_ *entity.Turn, r *run.Turn) *call.Error { return r.CancelRun() })},
			call.ViewMethod:   {Kind: call.View, Public: w.Public, Output: w.Result, Run: view},
			flow.Await:        {Kind: call.Query, Public: w.Public, Run: view},
			call.EventsMethod: {Kind: call.Watch, Public: w.Public, Output: w.Events},

			flow.Inspect: {Kind: call.Query, Run: w.inspect},
			flow.Kill:    internal(w, func(_ *entity.Turn, r *run.Turn, _ struct{}) *call.Error { return r.Kill() }),
			flow.Rerun:   internal(w, func(_ *entity.Turn, r *run.Turn, _ struct{}) *call.Error { return r.Rerun() }),
			flow.Resume:  internal(w, func(_ *entity.Turn, r *run.Turn, in flow.Resumption) *call.Error { return r.Resume(in.Force) }),

			flow.Begin:      internal(w, w.begin),
			flow.Stop:       internal(w, infallible((*run.Turn).Stop)),
			flow.Replied:    internal(w, infallible((*run.Turn).Replied)),
			flow.ChildEnded: internal(w, infallible((*run.Turn).EndChild)),
			flow.Due:        internal(w, infallible(func(r *run.Turn, _ struct{}) { r.Due() })),
		},
	}
	for name, s := range w.Signals {
		t.Methods[name] = entity.Method{Kind: call.Command, Public: s.Public, Input: s.Schema, Run: w.shown(func(t *entity.Turn, r *run.Turn) *call.Error {
			return w.signal(t, r, name, t.Input)
		})}
		t.Methods[flow.WithStart(name)] = entity.Method{Kind: call.Command, Public: s.Public && w.Public, Run: w.shown(func(t *entity.Turn, r *run.Turn) *call.Error {
			return w.signalWithStart(t, r, name)
		})}
	}
	if w.Authorize != nil {
		t.Authorize = w.authorize
	}
	return t
}

// shown makes a command whose result is the run's status.
func (w *workflow) shown(do func(*entity.Turn, *run.Turn) *call.Error) entity.Handler {
	return func(t *entity.Turn, stored []byte) (state, result []byte, _ error) {
		s, state, err := w.change(t, stored, func(r *run.Turn) *call.Error { return do(t, r) }, nil)
		if errors.Is(err, run.ErrAbsent) && !t.Durable() {
			// As a rejection it would be its key's answer, and a signal that has raced the start could never get through.
			err = run.ErrAbsent.Cause().Err()
		}
		if err != nil {
			return nil, nil, err
		}
		// A start may see the result, as its repeat would. Any other caller may only if the view is open to all.
		if flow.Going(s.Status) && (w.Public && w.Authorize == nil || t.Method() == flow.Start) {
			t.Attend()
		}
		return state, encode(s.Shown()), nil
	}
}

// internal makes a command that only the runtime and operators reach, and that has no result.
func internal[In any](w *workflow, do func(*entity.Turn, *run.Turn, In) *call.Error) entity.Method {
	return entity.Method{Kind: call.Command, Run: func(t *entity.Turn, stored []byte) (state, result []byte, _ error) {
		var in In
		if err := decode(orEmpty(t.Input), &in); err != nil {
			return nil, nil, call.Errorf(call.CodeInvalidInput, "%v", err)
		}
		_, state, err := w.change(t, stored, func(r *run.Turn) *call.Error { return do(t, r, in) }, nil)
		return state, orEmpty(nil), err
	}}
}

func infallible[In any](do func(*run.Turn, In)) func(*entity.Turn, *run.Turn, In) *call.Error {
	return func(_ *entity.Turn, r *run.Turn, in In) *call.Error {
		do(r, in)
		return nil
	}
}

func orEmpty(input []byte) []byte {
	if len(bytes.TrimSpace(input)) == 0 {
		return []byte("{}")
	}
	return input
}

// read checks a payload, and returns it as it is stored.
func (p Payload) read(t *entity.Turn, what string, input []byte) (json.RawMessage, *call.Error) {
	compact := record.Compact(orEmpty(input))
	if err := run.CheckPayload(what, compact); err != nil {
		return nil, err
	}
	return compact, p.Check(t, input)
}

// startOf returns what a run that this turn starts knows of that. The key of one that a timer or a send
// starts follows from that message, so a restored backup gives its steps the same keys.
func (w *workflow) startOf(t *entity.Turn, input []byte) run.State {
	s := run.State{Starter: t.Caller(), Print: record.Digest(string(dedupe.Canonical(codec.WithoutNulls(input))))}
	s.Trace, s.Baggage = t.Origin()
	if t.Durable() {
		s.Key = record.Digest(w.typ, t.ID, t.MessageID())
	} else {
		s.Key = record.Digest(w.typ, t.ID, record.NewID(), record.NewID())
	}
	return s
}

func (w *workflow) start(t *entity.Turn, r *run.Turn) *call.Error {
	input, err := w.Input.read(t, "the input", t.Input)
	if err != nil {
		return err
	}
	return r.Start(w.startOf(t, input), input)
}

func (w *workflow) begin(t *entity.Turn, r *run.Turn, b run.Beginning) (err *call.Error) {
	if b.Input, err = w.Input.read(t, "the input", b.Input); err != nil {
		return err
	}
	return r.Begin(w.startOf(t, b.Input), b)
}

func (w *workflow) signal(t *entity.Turn, r *run.Turn, name string, input []byte) *call.Error {
	input, err := w.Signals[name].read(t, "the signal", input)
	if err != nil {
		return err
	}
	return r.TakeSignal(name, input)
}

func readSignalled(input []byte) (in flow.Signalled, _ *call.Error) {
	d := json.NewDecoder(bytes.NewReader(orEmpty(input)))
	d.DisallowUnknownFields()
	if d.Decode(&in) != nil {
		return in, call.Errorf(call.CodeInvalidInput, `the body is an object with the run's input as "start" and the signal's as "signal", and nothing else`)
	}
	return in, nil
}

// signalWithStart signals a run that exists whatever that was started with.
func (w *workflow) signalWithStart(t *entity.Turn, r *run.Turn, name string) *call.Error {
	in, err := readSignalled(t.Input)
	if err != nil {
		return err
	}
	input, err := w.Input.read(t, "the input", in.Start)
	if err == nil && r.State == nil {
		err = r.Start(w.startOf(t, input), input)
	}
	if err != nil {
		return err
	}
	return w.signal(t, r, name, in.Signal)
}

func view(t *entity.Turn, stored []byte) (_, result []byte, _ error) {
	s, err := decodeState(stored)
	if err != nil {
		return nil, nil, err
	} else if s == nil {
		return nil, nil, run.ErrAbsent
	} else if flow.Going(s.Status) {
		t.Attend()
	}
	return nil, encode(s.Shown()), nil
}

// removable lets a damaged run go, since that cannot be killed.
func removable(stored []byte) *call.Error {
	if s, err := decodeState(stored); err == nil && s != nil {
		return s.CheckRemoval()
	}
	return nil
}

// authorize judges a signal with a start as both.
func (w *workflow) authorize(t *entity.Turn, stored []byte) (_, _ []byte, _ error) {
	s, err := decodeState(stored)
	if err != nil {
		return nil, nil, err
	}
	a := Access{Method: t.Method()}
	if s != nil {
		a.Starter = s.Starter
	}
	signal, withStart := flow.SignalOf(a.Method)
	switch {
	case a.Method == flow.Await:
		a.Method = call.ViewMethod
	case a.Method == flow.Start:
		return nil, nil, w.authorizeStart(t, &a, t.Request())
	case withStart:
		in, refusal := readSignalled(t.Request())
		if refusal != nil {
			return nil, nil, refusal
		} else if err := w.authorizeStart(t, &a, in.Start); err != nil {
			return nil, nil, err
		}
		a.Method = signal
	}
	if s != nil {
		first, _, err := readJournal(t, s, "", 1)
		if err != nil {
			return nil, nil, err
		}
		a.Input = first[0].Result
	}
	return nil, nil, w.Authorize(t, a)
}

func (w *workflow) authorizeStart(t *entity.Turn, a *Access, sent []byte) error {
	input, err := w.Input.read(t, "the input", sent)
	if err != nil {
		return err
	}
	a.Method, a.Input = flow.Start, input
	return w.Authorize(t, *a)
}

var errCursor = call.Errorf(call.CodeInvalidRequest, "the cursor is not one of this run's, or the run has continued as new since; leave it out to start over")

func (w *workflow) inspect(t *entity.Turn, stored []byte) (_, result []byte, _ error) {
	var q flow.Inspection
	s, err := decodeState(stored)
	if err = cmp.Or(err, decode(orEmpty(t.Input), &q)); err != nil {
		return nil, nil, err
	} else if s == nil {
		return nil, nil, run.ErrAbsent
	}
	var after string
	if q.Cursor != "" {
		row, err := strconv.ParseUint(strings.TrimPrefix(q.Cursor, s.Key+"."), 10, 64)
		if err != nil || !strings.HasPrefix(q.Cursor, s.Key) {
			return nil, nil, errCursor
		}
		after = key.Uint(row)
	}
	entries, next, err := readJournal(t, s, after, cmp.Or(q.Limit, pageEntries))
	h := w.history(t.ID, s, entries)
	if next != "" {
		h.Cursor = s.Key + "." + strconv.FormatUint(key.Count(next), 10)
	}
	return nil, encode(h), err
}

func (w *workflow) history(id string, s *run.State, entries []*flow.Step) *flow.History {
	h := &flow.History{Workflow: w.Name, ID: id, Status: s.Shown(), Key: s.Key, Starter: s.Starter, Continued: s.Continued, Parked: s.Park, Unread: map[string]int{}}
	h.TraceID, _, _ = strings.Cut(s.Trace, "-")
	if p := s.Parent(); p != nil {
		name, _ := flow.Name(p.To.Type)
		h.Parent = name + "/" + p.To.ID
	}
	if s.Ending != nil {
		h.Cause = s.Ending.Cause
	}
	for name, q := range s.Inbox {
		h.Unread[name] = q.Next - q.First
	}
	for _, o := range s.Open {
		h.Open = append(h.Open, o.Step)
	}
	for _, entry := range entries {
		h.Steps = append(h.Steps, *entry)
	}
	return h
}
