package storagetest

import (
	"math"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var wholeOrder = storage.Range{Place: record.Order, Limit: math.MaxInt32}

func testOrderRanges(f Fixture) {
	c := f.Own(0, 1)
	f.wantRange(c, wholeOrder, storage.Ranged{})
	f.wantRange(c, storage.Range{Place: record.Order}, storage.Ranged{})

	all := []string{"(", "+", "-", "[", "a\t1", "a\t1\x00", "a\t2", "a\n", "ab\t1", "é", "\U0010ffff"}
	var ops []record.Op
	for _, name := range slices.Backward(all) {
		ops = append(ops, record.List(name))
	}
	f.apply(&c, ops...)
	for r, within := range map[storage.Range][]string{
		{}:                           all,
		{From: "a\t", Before: "a\n"}: all[4:7],
		{From: "a\t1\x00"}:           all[5:],
		{Before: "a\t1\x00"}:         all[:5],
		{From: "(", Before: "["}:     all[:3],
		{From: "*", Before: ","}:     all[1:2],
		{From: "z", Before: "\xff"}:  all[9:],
		{From: "[", Before: "["}:     nil,
		{From: "b", Before: "a"}:     nil,
	} {
		r.Place = record.Order
		names := slices.Clone(within)
		for _, r.Reverse = range []bool{false, true} {
			r.Limit = 0
			f.wantRange(c, r, storage.Ranged{Total: len(names)})
			for _, r.Limit = range []int{1, 2, 99} {
				f.wantRange(c, r, storage.Ranged{Names: names[:min(r.Limit, len(names))]})
			}
			slices.Reverse(names)
		}
	}

	f.apply(&c, record.Unlist("+"), record.Unlist("absent"), record.List("("), record.List("*"))
	f.wantRange(c, storage.Range{Place: record.Order, Before: "[", Limit: 99}, storage.Ranged{Names: []string{"(", "*", "-"}})
}

// The Redis driver sends only the sorted sets that a commit uses, so each choice of them is laid out in its own way.
func testOrderBesideOtherPlaces(f Fixture) {
	places := []struct {
		op    record.Op
		whole storage.Range
		holds storage.Ranged
	}{
		{record.List("order"), wholeOrder, storage.Ranged{Names: []string{"order"}}},
		{record.Append("queue"), wholeQueue, storage.Ranged{Names: []string{"queue"}}},
		{record.Schedule("due", 5), wholeSchedule, storage.Ranged{Names: []string{"due"}, Total: 1}},
	}
	const choices = 1 << 3
	var batch []storage.Commit
	var want []storage.Result
	for n := range choices * choices {
		written, read := n/choices, n%choices
		c, result := f.Own(n, 1), storage.Result{}
		for i, place := range places {
			var holds storage.Ranged
			if written>>i&1 == 1 {
				c.Ops, holds = append(c.Ops, place.op), place.holds
			}
			if read>>i&1 == 1 {
				c.Ranges, result.Ranged = append(c.Ranges, place.whole), append(result.Ranged, holds)
			}
		}
		batch, want = append(batch, c), append(want, result)
	}
	f.Equal("commits read their own changes", f.S.Commit(f.T.Context(), batch), want)
	f.Equal("and so do their repeats", f.S.Commit(f.T.Context(), batch), want)

	for n, c := range batch {
		for i, place := range places {
			found := f.peek(storage.Look{Shard: c.Shard, Ranges: []storage.Range{place.whole}})
			f.Equal("the count of names in a place", len(found.Ranged[0].Names), n/choices>>i&1)
		}
	}
}

func testPagedGets(f Fixture) {
	c, half := f.Own(0, 1), make([]byte, storage.PageBytes/2)
	f.apply(&c, record.Put("w:a", half), record.Put("w:b", half[1:]), record.Put("w:c", []byte("12")), record.Put("w:d", []byte("3")))
	c.Gets = [][]string{{"w:a", "w:absent", "w:b", "w:c", "w:d", storage.PageEnd}, {"w:c", "w:d", storage.PageEnd}}
	r := f.Send(c)
	f.OK(r.Err)
	var sizes [][]int
	for _, got := range r.Got {
		var page []int
		for _, value := range got.Values {
			page = append(page, len(value))
		}
		sizes = append(sizes, page)
	}
	f.Equal("the sizes in the pages", sizes, [][]int{{len(half), 0, len(half) - 1, 2, 0, 0}, {2, 1, 0}})
}
