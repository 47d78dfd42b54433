package storagetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func spaceOf(prefix string, shards int) *record.Space {
	return &record.Space{Prefix: prefix, Shards: make([]record.Assignment, shards)}
}

func testIDs(f Fixture) {
	all := []string{"a*b", "a[1]", `a\b`, "é/1", "e:e"}
	for i := range 600 {
		all = append(all, fmt.Sprint("id-", i))
	}
	// On Redis, shard 0 takes several steps to scan, shard 1 is empty, and shard 2 takes one.
	for shard, ids := range map[int][]string{0: all[20:], 2: all[:20]} {
		var fill storage.Commit
		for _, id := range ids {
			fill.Writes, fill.Ops = append(fill.Writes, Put(id, "{}")), append(fill.Ops, record.Put(record.MetaField(id), []byte("{}")))
		}
		c := f.Own(shard, 1)
		f.advance(&c, fill)
	}
	for prefix, limit := range map[string]int{"": 50, "id-": 1000, "id-1": 7, "a": 1, "a*": 1, "a[": 1, `a\`: 1, "é": 1, "e:": 1, "none": 1} {
		got := []string{}
		for at := new(storage.IDCursor); at != nil; {
			ids, next, err := f.S.IDs(f.T.Context(), spaceOf("p", 3), prefix, *at, limit)
			if err != nil || len(ids) > limit {
				f.T.Fatalf("prefix %q: got %d ids, %v, with a limit of %d", prefix, len(ids), err, limit)
			}
			got, at = append(got, ids...), next
		}
		want := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return !strings.HasPrefix(id, prefix) })
		slices.Sort(got)
		slices.Sort(want)
		f.Equal("the ids with the prefix "+prefix, got, want)
	}
}

func testDeadLetters(f Fixture) {
	store := func(prefix string, shard int, ops ...record.Op) {
		c := f.own(storage.Claim{Shard: f.S.ShardKey(prefix, shard)})
		f.apply(&c, ops...)
	}
	list := func(after storage.DeadPlace, limit int, spaces ...*record.Space) ([]storage.DeadLetter, *storage.DeadPlace) {
		letters, next, err := storage.DeadLetters(f.T.Context(), f.S, spaces, "", after, limit)
		if err != nil || len(letters) == 0 || len(letters) > limit {
			f.T.Fatalf("got %d letters, %v, with a limit of %d", len(letters), err, limit)
		}
		return letters, next
	}
	// Most die in the same millisecond as others, in their own shard and beyond it.
	var want []string
	for _, died := range []int64{1_800_000_000_002, 1_800_000_000_001} {
		for _, prefix := range []string{"a", "b"} {
			for i := range 9 {
				m := record.Message{ID: fmt.Sprint(died, prefix, i), From: "sender", Died: died}
				store(prefix, i/3, m.Store()...)
				want = append(want, m.ID)
			}
		}
	}
	for _, m := range []record.Message{{ID: "delayed", Due: 5}, {ID: "due", Order: record.Stamp(5)}} {
		store("a", 0, m.Store()...)
	}
	for _, limit := range []int{1, 4, 36, 100} {
		var got []string
		for after := new(storage.DeadPlace); after != nil; {
			var letters []storage.DeadLetter
			letters, after = list(*after, limit, spaceOf("b", 3), spaceOf("a", 4))
			for _, l := range letters {
				got = append(got, l.Message.ID)
			}
		}
		f.Equal(fmt.Sprint("the letters by ", limit), got, want)
	}

	// The offset in a cursor is only a hint.
	for _, ties := range []int{0, 2, 1000} {
		after := storage.DeadPlace{Died: 1_800_000_000_002, Prefix: "a", Field: record.DeadField("sender", want[1]), Ties: ties}
		letters, _ := list(after, 1, spaceOf("a", 4))
		f.Equal(fmt.Sprint("the letter after an offset of ", ties), letters[0].Message.ID, want[2])
	}

	for i := range 3 {
		m := record.Message{ID: fmt.Sprint(i), Died: 1, Input: []byte(`"` + strings.Repeat("x", 2<<20) + `"`)}
		store("big", 0, m.Store()...)
	}
	letters, next := list(storage.DeadPlace{}, 100, spaceOf("big", 1))
	f.Equal("a page of large letters, and whether one follows", []any{len(letters), next != nil}, []any{2, true})

	field := record.DeadField("ann", "1")
	store("odd", 0, record.Put(field, []byte("{")), record.Schedule(field, -5), record.Schedule(record.DeadField("ann", "gone"), -4))
	letters, _ = list(storage.DeadPlace{}, 100, spaceOf("odd", 1))
	f.Equal("a damaged letter", letters, []storage.DeadLetter{{DeadPlace: storage.DeadPlace{Died: 5, Prefix: "odd", Field: field}, Sender: "ann", MessageID: "1"}})
}

func testPages(f Fixture) {
	c := f.Own(0, 1)
	f.apply(&c, record.Put("v:a", make([]byte, storage.PageBytes-1)), record.Put("v:b", []byte("1")), record.Put("v:c", []byte("22")))
	for fields, want := range map[string][]int{
		"v:b v:absent v:c": {1, 0, 2, 0},
		"v:a v:b v:c":      {storage.PageBytes - 1, 1, 0, 0},
		"v:a v:c v:b":      {storage.PageBytes - 1, 2, 0, 0},
	} {
		c.Gets = [][]string{append(strings.Fields(fields), storage.PageEnd)}
		r := f.Send(c)
		f.OK(r.Err)
		var sizes []int
		for _, value := range r.Got[0].Values {
			sizes = append(sizes, len(value))
		}
		f.Equal("the sizes in the page "+fields, sizes, want)
	}
}

func testInspect(f Fixture) {
	c := f.Own(0, 1)
	timer := func(name string) []*record.Timer {
		return []*record.Timer{record.Timer{Name: name, Input: []byte("{}")}.Seal()}
	}
	// Most of the pages are absent, and they take two reads.
	meta := record.Meta{Expires: 7, Pages: storage.MaxGet + 1, Timers: timer("a")}
	f.Pass(&c, Put("x", "1"), Put("plain", "1"))
	f.apply(&c, record.Put(record.MetaField("x"), meta.Encode()),
		record.Put(record.PageField("x", 2), record.EncodeTimers(timer("b"))), record.Put(record.PageField("x", meta.Pages), record.EncodeTimers(timer("c"))))
	meta.Timers = slices.Concat(timer("a"), timer("b"), timer("c"))
	stored := Put("", "1").Entity
	for id, want := range map[string][]any{"x": {stored, meta}, "plain": {stored, record.Meta{}}, "absent": {record.Entity{}, record.Meta{}}} {
		e, m, err := storage.Inspect(f.T.Context(), f.S, c.Shard, id)
		f.OK(err)
		f.Equal("the entity "+id, []any{e, m}, want)
	}
	for id, field := range map[string]string{"x": record.PageField("x", 1), "plain": record.MetaField("plain"), "absent": record.EntityField("absent")} {
		f.apply(&c, record.Put(field, []byte("{")))
		_, _, err := storage.Inspect(f.T.Context(), f.S, c.Shard, id)
		f.Equal(field+" is damaged", errors.Is(err, storage.ErrDamaged), true)
	}
}
