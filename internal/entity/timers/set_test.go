package timers

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// stored is an entity's timers as the store has them.
type stored struct {
	meta   record.Meta
	fields map[string][]byte
	// written counts the bytes of all writes.
	written int
	trace   []record.Op
}

func (s *stored) step(t *testing.T, set *Set, changes ...Change) {
	t.Helper()
	ops, metaChanged := set.Step("e", changes, &s.meta)
	if metaChanged {
		ops = append(ops, record.Put("x:e", s.meta.Encode()))
	}
	s.trace = append(s.trace, ops...)
	for _, op := range ops {
		s.fields[op.Name], s.written = op.Value, s.written+len(op.Value)
		if op.Value == nil {
			delete(s.fields, op.Name)
		}
	}
}

func (s *stored) load(t *testing.T) (set Set) {
	t.Helper()
	meta, err := record.DecodeMeta(s.fields["x:e"])
	pages := [][]*record.Timer{meta.Timers}
	for _, field := range meta.PageFields("e") {
		page, damage := record.DecodeTimers(s.fields[field])
		pages, err = append(pages, page), cmp.Or(err, damage)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.meta = meta
	return Load(pages)
}

func timer(name string, due int64, size int) Change {
	return Change{name, record.Timer{Name: name, Due: due, Input: []byte(`"` + strings.Repeat("x", size) + `"`)}.Seal()}
}

func TestASetIsItsModelThroughChangesAndReloads(t *testing.T) {
	run := func(seed uint64) []record.Op {
		r, store := rand.New(rand.NewPCG(seed, 0)), stored{fields: map[string][]byte{}}
		var set Set
		var model []Change // in the order in which they were set
		for range 300 {
			var changes []Change
			for range r.IntN(4) {
				c := timer(strconv.Itoa(r.IntN(60)), 10+r.Int64N(5), r.IntN(10)/9*r.IntN(6000))
				model = slices.DeleteFunc(model, func(old Change) bool { return old.Name == c.Name })
				if r.IntN(3) == 0 {
					c.Timer = nil
				} else {
					model = append(model, c)
				}
				changes = append(changes, c)
			}
			if size := set.After(changes); size.Timers != len(model) {
				t.Fatalf("seed %d: %d timers are foreseen, want %d", seed, size.Timers, len(model))
			}
			store.step(t, &set, changes...)
			if r.IntN(10) == 0 {
				set = store.load(t)
			}
			if err := set.Check(); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		slices.SortStableFunc(model, func(a, b Change) int { return cmp.Compare(a.Timer.Due, b.Timer.Due) })
		for _, want := range model {
			if got := set.Due(time.UnixMilli(20), 0); got == nil || got.Name != want.Name || !bytes.Equal(got.Input, want.Timer.Input) {
				t.Fatalf("seed %d: %+v is due, want %s", seed, got, want.Name)
			}
			store.step(t, &set, Change{Name: want.Name})
		}
		if len(store.fields) > 0 || set.Next() != 0 {
			t.Fatalf("seed %d: %d fields are left", seed, len(store.fields))
		}
		return store.trace
	}
	for seed := range uint64(10) {
		if first, again := run(seed), run(seed); !reflect.DeepEqual(first, again) {
			t.Errorf("seed %d does not replay", seed)
		}
	}
}

func TestTicksWriteInProportionToTheirNumber(t *testing.T) {
	written := func(count int) int {
		// All are in one field at first, as format 1 has them.
		store := stored{fields: map[string][]byte{}}
		for n := range count {
			store.meta.Timers = append(store.meta.Timers, timer(strconv.Itoa(n), 10, 20).Timer)
		}
		store.fields["x:e"] = store.meta.Encode()
		set := store.load(t)
		for n := range count {
			due := set.Due(time.UnixMilli(10), 0)
			if due.Name != strconv.Itoa(n) {
				t.Fatalf("%s ran in place %d", due.Name, n)
			}
			store.step(t, &set, Ticked(due, time.UnixMilli(10)))
			if n == count/2 {
				set = store.load(t)
			}
		}
		return store.written
	}
	if few, many := written(1000), written(10_000); many > 11*few {
		t.Errorf("1,000 ticks wrote %d bytes, and 10,000 wrote %d", few, many)
	}
}

func TestARepeatingTimerKeepsItsLastLetters(t *testing.T) {
	timer, letters := record.Timer{Name: "poll", ID: "id", Due: 1000, Every: time.Second}.Seal(), map[string]bool{}
	for range 3 * MaxLetters {
		letters[timer.TickID(timer.Due)] = true
		next, replaced := Buried(timer, time.UnixMilli(timer.Due), false)
		for _, id := range replaced {
			delete(letters, id)
		}
		timer = next.Timer
	}
	if len(letters) != MaxLetters || !letters[timer.TickID(timer.Due-1000)] {
		t.Errorf("%d letters are kept, and the last: %t", len(letters), letters[timer.TickID(timer.Due-1000)])
	}
}
