package eventlog

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestAViewerGetsEveryEventOrStartsAnew(t *testing.T) {
	fields, ids := map[string][]byte{}, 0
	unique := func() string { ids++; return strconv.Itoa(ids) }
	emit := func(l Log, count int) {
		for _, op := range l.Step(make([]call.Event, count), unique) {
			fields[op.Name] = op.Value
		}
		if err := l.Check(); err != nil {
			t.Fatal(err)
		}
	}
	follow := func(l Log, cursor string) (call.Feed, bool) {
		next, found := l.Locate(cursor, true)
		var values [][]byte
		for _, field := range next {
			values = append(values, fields[field])
		}
		return Continue(cursor, values), found
	}
	l := Log{Log: new(record.Log), ID: "a", History: 4}
	l.Begin(unique())
	first := l.End(true)
	emit(l, 2)
	second := l.End(true)
	if feed, _ := follow(l, first); len(feed.Events) != 2 || feed.Cursor != second {
		t.Errorf("from the start: %+v", feed)
	}
	emit(l, 4)
	if _, found := follow(l, first); found {
		t.Error("a cursor before the history is found")
	}
	if feed, _ := follow(l, second); len(feed.Events) != 4 || feed.Cursor != l.End(true) {
		t.Errorf("from the history's edge: %+v", feed)
	}
	reborn := Log{Log: new(record.Log), ID: "a", History: 4}
	reborn.Begin(unique())
	emit(reborn, 3)
	if feed, _ := follow(reborn, second); len(feed.Events) > 0 {
		t.Errorf("a cursor of the deleted entity goes on with %+v", feed)
	}
}

func TestALogKeepsItsInvariantsAndReplaysFromASeed(t *testing.T) {
	run := func(seed uint64) (trace []record.Op) {
		random := rand.New(rand.NewPCG(seed, 0))
		unique := func() string { return strconv.FormatUint(random.Uint64(), 36) }
		l := Log{Log: new(record.Log), ID: "a"}
		l.Begin(unique())
		for range 100 {
			l.History = 1 + random.IntN(20) // as a deploy may change it
			trace = append(trace, l.Step(make([]call.Event, random.IntN(6)), unique)...)
			if err := l.Check(); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		return trace
	}
	for seed := range uint64(20) {
		if first, again := run(seed), run(seed); len(first) == 0 || !reflect.DeepEqual(first, again) {
			t.Errorf("seed %d does not replay", seed)
		}
	}
}
