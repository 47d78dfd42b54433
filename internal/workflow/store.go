package workflow

import (
	"cmp"
	stdjson "encoding/json"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/key"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const (
	alarmName = "due"
	// eventBytes is the largest status that its event carries with the result.
	eventBytes = 32 << 10
	// A turn reads up to pageEntries of a journal, and about pageBytes.
	pageEntries, pageBytes = 2000, 4 << 20
)

var (
	journalTable = &entity.Table{Spec: table.Spec{Name: "journal", Key: key.Shape{{Kind: key.Integer}}, Version: 1}}
	signalTable  = &entity.Table{Spec: table.Spec{Name: "signals", Key: key.Shape{{Kind: key.String}}, Version: 1}}

	// A payload has been checked where it entered, and is kept as it is, an empty object or text too.
	asItIs = json.JoinOptions(json.Deterministic(true), jsonv1.OmitEmptyWithLegacySemantics(true),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
)

func encode(v any) []byte {
	data, err := json.Marshal(v, asItIs)
	if err != nil {
		panic(err) // plain data, and JSON that has been checked
	}
	return data
}

func decode(data []byte, v any) error {
	if err := json.Unmarshal(data, v, asItIs); err != nil {
		return fmt.Errorf("read a run's %T: %w", v, err)
	}
	return nil
}

// decodeState returns nil for an absent run.
func decodeState(stored []byte) (*run.State, error) {
	if stored == nil {
		return nil, nil
	}
	s := new(run.State)
	return s, decode(stored, s)
}

// world is a run.World in an entity's turn. An error of a table breaks the turn by itself.
type world struct{ t *entity.Turn }

func (w world) Append(entry *flow.Step) int {
	value := encode(entry)
	_, _ = w.t.PutRow(journalTable, entity.Row{Value: value})
	return len(value)
}

func (w world) ClearJournal() { _ = w.t.ClearRows(journalTable) }
func (w world) ClearSignals() { _ = w.t.ClearRows(signalTable) }

// textKey is for a signal's or a status's name, which is plain ASCII.
func textKey(text string) string {
	k, _ := key.Text(text)
	return k
}

func (w world) PutSignal(k string, s run.Signal) {
	_, _ = w.t.PutRow(signalTable, entity.Row{Key: textKey(k), Value: encode(&s)})
}

func (w world) Signal(k string) (s run.Signal) {
	row, err := w.t.GetRow(signalTable, textKey(k))
	if err == nil && row == nil {
		_ = w.t.Break(fmt.Errorf("the signal %q is not stored", k))
	} else if err == nil {
		if err := decode(row.Value, &s); err != nil {
			_ = w.t.Break(err)
		}
	}
	return s
}

func (w world) DeleteSignal(k string) { _ = w.t.DeleteRow(signalTable, textKey(k)) }

func (w world) Send(m record.Message, steps []call.Step) {
	if steps != nil {
		w.t.Transact(steps, &m, 0)
	} else {
		w.t.Send(&m, 0)
	}
}

func (w world) Emit(name string, data stdjson.RawMessage) { w.t.Emit(name, data) }

// readJournal returns up to limit entries from behind a key. The key that it returns is empty after the last.
func readJournal(t *entity.Turn, s *run.State, after string, limit int) (entries []*flow.Step, next string, _ error) {
	limit = min(limit, pageEntries, max(pageBytes/max(s.Largest, 1), 1))
	for row, err := range t.ScanRows(journalTable, key.Range{After: after}, limit) {
		entry := new(flow.Step)
		if err == nil {
			err = decode(row.Value, entry)
		}
		if err != nil {
			return nil, "", err
		}
		entries, next = append(entries, entry), row.Key
	}
	last, err := t.LastRowKey(journalTable)
	if key.Count(next) == last {
		next = ""
	}
	return entries, next, err
}

// change runs a turn that may change a run. It returns the new state, which is nil if there is no run.
// The change is passed to heard, if that is set, and else to the run's Flow.
func (w *workflow) change(t *entity.Turn, stored []byte, do func(*run.Turn) *call.Error, heard func(*news)) (*run.State, []byte, error) {
	h := t.Companion().(*host)
	before, err := h.stateOf(t.ID, stored)
	if err != nil {
		return nil, nil, err
	}
	r := &run.Turn{
		State: before, World: world{t}, Self: record.Address{Type: w.typ, ID: t.ID},
		Now: time.UnixMilli(t.Now().UnixMilli()).UTC(), Tenure: t.Token(), Keep: cmp.Or(w.Keep, defaultKeep),
	}
	var was string
	var alarm time.Time
	if before != nil {
		was = before.Status
		if name, _ := t.Tick(); name == "" {
			alarm = before.Alarm
		}
	}
	if refusal := do(r); refusal != nil {
		return nil, nil, refusal
	} else if r.State == nil {
		return nil, nil, nil
	}
	r.Settle(was)
	s := r.State
	if s.Alarm.IsZero() && !alarm.IsZero() {
		t.CancelTimer(alarmName)
	} else if !s.Alarm.Equal(alarm) {
		t.SetTimer(record.Timer{Name: alarmName, Method: flow.Due, Input: []byte("{}"), Due: s.Alarm.UnixMilli()})
	}
	if s.Status != was {
		publish(t, s, was)
	}
	n := &news{state: s, stored: encode(s), entries: r.Appended, restart: r.Restart, probe: r.Probe}
	t.Memo = s
	t.OnApplied(func() {
		w.check(t.ID, s)
		w.count(t.ID, was, s)
		h.hear(t.ID, n)
		if heard != nil {
			heard(n)
		}
	})
	return s, n.stored, nil
}

// check is only for a turn that is applied. One whose read of a signal has failed leaves a state that is dropped.
func (w *workflow) check(id string, s *run.State) {
	if w.env.Broken == nil {
		return
	} else if err := s.Check(); err != nil {
		w.env.Broken(fmt.Errorf("%s %q: %w", w.typ, id, err))
	}
}

// publish tells of a new status.
func publish(t *entity.Turn, s *run.State, was string) {
	shown := s.Shown()
	data := encode(&shown)
	if !flow.Going(s.Status) {
		t.Announce(data)
	}
	if !flow.Going(s.Status) || was != "" && !flow.Going(was) {
		t.ExpireAt(s.ExpiresAt)
	}
	if len(data) > eventBytes {
		shown.Result = nil
		data = encode(&shown)
	}
	t.Emit(flow.StatusEvent, data)
}

func (w *workflow) count(id, was string, s *run.State) {
	if was == "" {
		w.env.Telemetry.Run(w.typ, "started")
	}
	if s.Status == was || s.Status == flow.Running || s.Status == flow.Waiting {
		return
	}
	w.env.Telemetry.Run(w.typ, s.Status)
	if p := s.Park; p != nil {
		go w.env.Log.Warn("a workflow's run is parked", "workflow", w.Name, "id", id, "code", p.Code, "step", p.Step, "detail", p.Detail)
	}
}

// listRun is the entity type's Entries.
func listRun(x *call.Index) func(*entity.Turn, []byte) ([]index.Entry, error) {
	return func(t *entity.Turn, stored []byte) (_ []index.Entry, err error) {
		s, known := t.Memo.(*run.State)
		if !known {
			if s, err = decodeState(stored); err != nil {
				return nil, err
			}
		}
		listed := flow.Listed{UpdatedAt: s.UpdatedAt}
		if s.Park != nil {
			listed.Code, listed.ByCode = s.Park.Code, s.Park.ByCode
		} else if s.Status == flow.Failed {
			listed.Code = s.Ending.Problem.Code
		}
		started, err := key.Instant(s.StartedAt)
		return []index.Entry{{Index: x, Key: textKey(s.Status) + started, Value: encode(&listed)}}, err
	}
}
