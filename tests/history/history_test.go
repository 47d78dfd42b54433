package history

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func write(call, ret time.Duration, value int64, outcome Outcome, list ...int64) Op {
	return Op{Entity: "a", Value: value, Call: call, Return: ret, Result: Result{Outcome: outcome, List: list}}
}

func read(call, ret time.Duration, list ...int64) Op { return write(call, ret, 0, OK, list...) }

func TestSoundHistoriesPass(t *testing.T) {
	other := write(3, 4, 2, OK, 2)
	other.Entity = "b"
	for name, ops := range map[string][]Op{
		"in turn":                    {read(0, 1), write(2, 3, 1, OK, 1), write(4, 5, 2, OK, 1, 2), read(6, 7, 1, 2)},
		"concurrent":                 {write(0, 9, 1, OK, 2, 1), write(1, 8, 2, OK, 2), read(2, 3), read(4, 5, 2)},
		"not applied, and absent":    {write(0, 1, 1, NotApplied), read(2, 3)},
		"unknown, and absent":        {write(0, 1, 1, Unknown), read(2, 3)},
		"unknown, and applied late":  {write(0, 1, 1, Unknown), write(2, 3, 2, OK, 2), read(4, 5, 2, 1)},
		"a failed read says nothing": {write(0, 1, 1, OK, 1), write(2, 3, 0, Unknown), write(4, 5, 0, NotApplied)},
		"entities are apart":         {write(0, 1, 1, OK, 1), other},
	} {
		if got := Check(ops, time.Minute); got != nil {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestEachBreachIsCaughtAndNamed(t *testing.T) {
	first, rejected := write(0, 1, 1, OK, 1), write(0, 1, 1, NotApplied)
	rejected.Discarded = true
	for name, tc := range map[string]struct {
		want  Guarantee
		words string
		ops   []Op
	}{
		"not applied, yet there": {HonestErrors, "append of 1", []Op{write(0, 1, 1, NotApplied), read(2, 3, 1)}},
		"rejected, yet there":    {OneTurnOneCommit, "discarded", []Op{rejected, write(2, 3, 2, OK, 1, 2)}},
		"lost write":             {NoAnswerBeforeCommit, "lost", []Op{first, write(2, 3, 2, OK, 2)}},
		"read of a lost write":   {NoAnswerBeforeCommit, "lost", []Op{write(0, 1, 1, Unknown), read(2, 3, 1), read(4, 5)}},
		"repeated write":         {OneWriter, "repeated", []Op{first, read(2, 3, 1, 1)}},
		"repeated unknown write": {OneWriter, "repeated", []Op{write(0, 1, 1, Unknown), read(2, 3, 1, 1)}},
		"stale read":             {OneWriter, "stale read", []Op{first, read(2, 3), read(4, 5, 1)}},
		"write to a stale state": {OneWriter, "stale state", []Op{first, write(2, 3, 2, OK, 2), read(4, 5, 1)}},
		"two owners at once":     {OneWriter, "no order", []Op{first, write(0, 1, 2, OK, 2)}},
		"value from nowhere":     {OneWriter, "nobody", []Op{read(0, 1, 7)}},
		"value from the future":  {OneWriter, "nobody", []Op{read(0, 1, 1), write(2, 3, 1, Unknown)}},
	} {
		got := Check(tc.ops, time.Minute)
		if len(got) != 1 || got[0].Guarantee != tc.want || !strings.Contains(got[0].Detail, tc.words) {
			t.Errorf("%s: got %v, want %q with %q", name, got, tc.want, tc.words)
		}
	}
}

func TestManyUnknownWritesNeedNoSearch(t *testing.T) {
	var ops []Op
	var list []int64
	for value := int64(1000); value > 0; value-- {
		if ops = append(ops, write(0, 1, value, Unknown)); value%2 == 0 {
			list = append(list, value)
		}
	}
	if got := Check(append(ops, read(2, 3, list...)), time.Minute); got != nil {
		t.Errorf("got %v", got)
	}
	got := Check(append(ops, read(2, 3, list...), read(4, 5, list[:9]...), read(6, 7, list...)), time.Minute)
	if len(got) != 1 || got[0].Guarantee != OneWriter {
		t.Errorf("got %v, want a stale read", got)
	}
}

func TestATimeOutIsAFailure(t *testing.T) {
	// Every subset of the concurrent reads is tried before the last is given up.
	ops := append(slices.Repeat([]Op{read(0, 1)}, 64), read(2, 3, 7))
	if got := Check(ops, 10*time.Millisecond); len(got) != 1 || got[0].Guarantee != Undecided {
		t.Errorf("got %v, want no verdict", got)
	}
}

// spy is a test whose failures are only noted.
type spy struct {
	testing.TB
	failures []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}
func (s *spy) Failed() bool { return s.failures != nil }

func TestVerifySavesAFailedHistory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	r := NewRecorder(42)
	var mu sync.Mutex
	var list []int64
	var wg sync.WaitGroup
	for client := range 50 {
		wg.Go(func() {
			r.Append(client, "a", func(value int64) Result {
				mu.Lock()
				defer mu.Unlock()
				list = append(list, value)
				return Result{Outcome: OK, List: slices.Clone(list)}
			})
		})
	}
	wg.Wait()
	r.Verify(t)

	r.Note("the list is forgotten")
	r.Read(0, "a", func() Result { return Result{Outcome: OK} })
	s := &spy{TB: t}
	r.Verify(s)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(s.failures) != 1 || len(files) != 1 {
		t.Fatalf("got the failures %q and the files %q, want one of each", s.failures, files)
	}
	text, _ := os.ReadFile(files[0])
	var saved Saved
	if err := json.Unmarshal(text, &saved); err != nil || saved.Seed != 42 || len(saved.Events) != 1 {
		t.Fatalf("saved %.200s (%v)", text, err)
	}
	if again := Check(saved.Ops, time.Minute); len(again) != 1 || again[0].String() != s.failures[0] {
		t.Errorf("the saved history gives %v, want %q", again, s.failures)
	}
}

func TestAnEmptyHistoryProvesNothing(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	s := &spy{TB: t}
	if NewRecorder(1).Verify(s); !s.Failed() {
		t.Error("it passed")
	}
}
