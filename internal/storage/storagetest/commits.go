package storagetest

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// The ranges that have all of a shard's schedule and queue.
var (
	wholeSchedule = storage.Range{Place: record.Due, Min: math.MinInt64, Max: math.MaxInt64, Limit: math.MaxInt32}
	wholeQueue    = storage.Range{Place: record.Queue, Limit: math.MaxInt32}
)

func testAcquire(f Fixture) {
	f.Equal("no claims", len(f.S.Acquire(f.T.Context(), "w", nil)), 0)
	first := f.Own(0, 5)
	f.Equal("a new shard's sequence", first.Fence.Seq, uint64(0))
	f.Pass(&first, Put("x", "1"))
	f.Equal("a lower epoch", f.Claim(0, 4), storage.Acquisition{Fence: first.Fence, Refused: true, Epoch: 5})
	for _, epoch := range []uint64{5, 6} {
		next := f.Own(0, epoch)
		f.Equal("the sequence", next.Fence.Seq, uint64(1))
		f.Equal("the old owner's check", f.Send(first), storage.Result{Fenced: true, Found: next.Fence})
		first = next
	}

	several := f.S.Acquire(f.T.Context(), "w", []storage.Claim{{Shard: first.Shard, Epoch: 1}, {Shard: f.S.ShardKey("p", 1), Epoch: 1}})
	f.Equal("refusals in a batch", []bool{several[0].Refused, several[1].Refused}, []bool{true, false})
	for _, op := range []record.Op{{Place: record.Due, Name: "n", Score: 1}, {Place: record.Queue, Name: "n"}, record.List("n")} {
		for _, op.Remove = range []bool{false, true} {
			c := f.Own(2, 1)
			c.Ops = []record.Op{op}
			f.Send(c)
			f.Equal("whether the sorted sets are blank", f.Claim(2, 1).Blank, op.Remove)
		}
	}
	f.Equal("a shard's name", first.Shard.Name(), "p:0")
}

func testCommitAgain(f Fixture) {
	f.Equal("an empty batch", len(f.S.Commit(f.T.Context(), nil)), 0)
	c := f.Own(0, 1)
	stale := c
	first := f.Pass(&c, Put("x", "1"), Put("y", "1"))
	f.Equal("a check that is one behind", f.Send(stale), storage.Result{Fenced: true, Found: c.Fence})
	f.Equal("already applied, with loads", f.States(first, "x", "absent"), []string{"1", ""})

	second := f.Pass(&c, record.Write{ID: "x"})
	f.Equal("a delete again", f.Send(second), storage.Result{})
	f.Equal("late", f.Send(first), storage.Result{Fenced: true, Found: c.Fence})

	next := f.Own(0, 2)
	c.Writes = []record.Write{Put("y", "2")}
	for _, old := range []storage.Commit{second, c} {
		f.Equal("under a new owner", f.Send(old), storage.Result{Fenced: true, Found: next.Fence})
	}
	f.Equal("states", f.States(next, "x", "y"), []string{"", "1"})

	f.cluster.Wipe()
	for _, fence := range []record.Fence{next.Fence, {}} {
		c.Fence = fence
		f.Equal("a commit to a shard with no record", f.Send(c), storage.Result{Fenced: true})
	}
	f.Equal("states after that", f.States(f.Own(0, 1), "y"), []string{""})
}

func testShardsAreFencedApart(f Fixture) {
	batch := make([]storage.Commit, 3)
	for i := range batch {
		batch[i] = f.Own(i, 1)
		batch[i].Writes, batch[i].Loads = []record.Write{Put("x", strconv.Itoa(i))}, []string{"x"}
		batch[i].Ops = []record.Op{record.Schedule("x:x", 5), record.Append(record.Entry(strconv.Itoa(i))), record.List("row")}
		batch[i].Ranges = []storage.Range{wholeQueue}
	}
	taken := f.Own(1, 2)
	results := f.S.Commit(f.T.Context(), batch)
	for _, i := range []int{0, 2} {
		f.Equal("an owned shard", results[i], storage.Result{
			Loaded: []storage.Loaded{{Entity: batch[i].Writes[0].Entity}},
			Reads:  storage.Reads{Ranged: []storage.Ranged{{Names: []string{strconv.Itoa(i)}}}},
		})
	}
	f.Equal("the taken shard", results[1], storage.Result{Fenced: true, Found: taken.Fence})
	f.Equal("its state", f.States(taken, "x"), []string{""})
	f.wantRange(taken, wholeSchedule, storage.Ranged{})
	f.wantRange(taken, wholeQueue, storage.Ranged{})
	f.wantRange(taken, wholeOrder, storage.Ranged{})
}

func testFloors(f Fixture) {
	c := f.Own(0, 1)
	// A stamp has 16 digits. Lua prints 14, and counts exactly only up to 2^53.
	for _, floor := range []uint64{7, 1_800_000_000_000_001, 1<<53 - 2, 1<<53 + 1} {
		before := c
		leap := f.advance(&c, storage.Commit{Floor: floor})
		f.Equal("the sequence", c.Fence.Seq, floor)
		f.Equal("the same again", f.Send(leap), storage.Result{})
		before.Writes = []record.Write{Put("x", "late")}
		f.Equal("another commit from before it", f.Send(before), storage.Result{Fenced: true, Found: c.Fence})

		f.advance(&c, storage.Commit{Floor: floor})
		c = f.Own(0, 1)
		f.Equal("the sequence after a floor that it had reached", c.Fence.Seq, floor)
		f.advance(&c, storage.Commit{Floor: 1, Writes: []record.Write{Put("x", "1")}})
		f.Equal("the sequence after a write", f.Claim(0, 0).Fence.Seq, floor+1)
	}
}

func testOperations(f Fixture) {
	c := f.Own(0, 1)
	const name = "k:é\t\x00\xff" // one name in all four places
	set := c
	set.Writes = []record.Write{Put("x", "1")}
	set.Ops = []record.Op{
		record.Put(name, []byte("\x00\xff")), record.Put("v:empty", nil), record.Put("x:x", []byte("{}")), record.Put("x:stateless", []byte("{}")),
		record.Schedule(name, 5), record.Append(name), record.Delete("v:absent"), record.Unschedule("absent"), record.Dequeue("absent"),
		record.List(name), record.Unlist("absent"),
	}
	set.Loads, set.Gets = []string{"x", "stateless"}, [][]string{{name, "v:absent", "v:empty"}, {"e:x"}}
	set.Ranges = []storage.Range{wholeOrder, wholeQueue, wholeSchedule, wholeQueue}
	want := storage.Result{
		Loaded: []storage.Loaded{{Entity: set.Writes[0].Entity, Meta: []byte("{}")}, {}},
		Reads: storage.Reads{
			Got:    []storage.Got{{Values: [][]byte{[]byte("\x00\xff"), nil, {}}}, {Values: [][]byte{[]byte("v.1 1 1")}}},
			Ranged: []storage.Ranged{{Names: []string{name}}, {Names: []string{name}}, {Names: []string{name}, Total: 1}, {Names: []string{name}}},
		},
	}
	f.Equal("a commit reads its own changes", f.Send(set), want)
	f.Equal("and so does its repeat", f.Send(set), want)
	f.Equal("a peek", f.peek(storage.Look{Shard: c.Shard, Gets: set.Gets}).Got, want.Got)

	c.Fence = set.After()
	f.apply(&c, record.Delete(name), record.Schedule(name, -7), record.Append(name))
	f.wantRange(c, wholeSchedule, storage.Ranged{Names: []string{name}, Scores: []int64{-7}, Total: 1})
	f.wantRange(c, wholeQueue, storage.Ranged{Names: []string{name}})
	f.apply(&c, record.Dequeue(name))
	f.wantRange(c, wholeQueue, storage.Ranged{})
	f.wantRange(c, wholeSchedule, storage.Ranged{Names: []string{name}, Scores: []int64{-7}, Total: 1})
	f.apply(&c, record.Unschedule(name))
	f.wantRange(c, wholeSchedule, storage.Ranged{})
	f.wantRange(c, wholeOrder, storage.Ranged{Names: []string{name}})
	f.apply(&c, record.Unlist(name))
	f.wantRange(c, wholeOrder, storage.Ranged{})
	f.Equal("the removed field", f.peek(storage.Look{Shard: c.Shard, Gets: [][]string{{name}}}).Got[0].Values, [][]byte{nil})
}

// wantRange reads a range both by Peek and by a commit, which leaves the scores out.
func (f Fixture) wantRange(c storage.Commit, r storage.Range, want storage.Ranged) {
	f.T.Helper()
	c.Ranges = []storage.Range{r}
	f.Equal("the peeked range", f.peek(storage.Look{Shard: c.Shard, Ranges: c.Ranges}).Ranged, []storage.Ranged{want})
	want.Scores = nil
	f.Equal("the committed range", f.Send(c), storage.Result{Reads: storage.Reads{Ranged: []storage.Ranged{want}}})
}

func testScheduleRanges(f Fixture) {
	const now, never = 1_800_000_000_001, 253_402_300_799_001
	c := f.Own(0, 1)
	f.apply(&c, record.Schedule("b", now), record.Schedule("a", now), record.Schedule("dead", -now), record.Schedule("c", now+1), record.Schedule("far", never))
	due := func(least, most int64, limit int) storage.Range {
		return storage.Range{Place: record.Due, Min: least, Max: most, Limit: limit}
	}
	f.wantRange(c, due(now, now, 9), storage.Ranged{Names: []string{"a", "b"}, Scores: []int64{now, now}, Total: 2, Next: now + 1})
	f.wantRange(c, due(record.Earliest, now+1, 1), storage.Ranged{Names: []string{"a"}, Scores: []int64{now}, Total: 3, Next: never})
	f.wantRange(c, due(math.MinInt64, -1, 9), storage.Ranged{Names: []string{"dead"}, Scores: []int64{-now}, Total: 1, Next: now})
	f.wantRange(c, due(math.MinInt64, -1, 0), storage.Ranged{Total: 1, Next: now})
	f.wantRange(c, due(never, never, 9), storage.Ranged{Names: []string{"far"}, Scores: []int64{never}, Total: 1})
	f.wantRange(c, due(now+1, now-1, 9), storage.Ranged{Next: now})
}

func testQueueRanges(f Fixture) {
	c := f.Own(0, 1)
	all := []string{"(", "+", "-", "[", "a\t1", "a\t1\x00", "a\t2", "a\n", "ab\t1", "é"}
	var ops []record.Op
	for _, name := range slices.Backward(all) {
		ops = append(ops, record.Append(record.Entry(name)))
	}
	f.apply(&c, ops...)
	for r, want := range map[storage.Range][]string{
		{Limit: 99}:                             all,
		{Limit: 2}:                              all[:2],
		{Limit: 0}:                              nil,
		{From: "a\t", Before: "a\n", Limit: 99}: all[4:7],
		{From: "a\t1\x00", Limit: 1}:            all[5:6],
		{From: "(", Before: "[", Limit: 99}:     all[:3],
		{From: "z", Limit: 99}:                  all[9:],
		{From: "b", Before: "a", Limit: 99}:     nil,
	} {
		r.Place = record.Queue
		f.wantRange(c, r, storage.Ranged{Names: want})
	}
}

func testBigCommits(f Fixture) {
	// The Redis driver sends 1,000 arguments at a time, and Lua unpacks fewer than 8,000.
	for shard, n := range []int{499, 500, 501, 1000, 1001, 8200} {
		c := f.Own(shard, 1)
		var ids, fields []string
		var sets, removals storage.Commit
		for i := range n {
			id := strconv.Itoa(10000 + i)
			ids, fields = append(ids, id), append(fields, record.EntityField(id))
			sets.Writes = append(sets.Writes, Put(id, id))
			sets.Ops = append(sets.Ops, record.Schedule(id, 5), record.Append(record.Entry(id)), record.List(id))
			removals.Writes = append(removals.Writes, record.Write{ID: id})
			removals.Ops = append(removals.Ops, record.Unschedule(id), record.Dequeue(record.Entry(id)), record.Unlist(id))
		}
		f.advance(&c, sets)
		f.Equal("the states", f.States(c, ids...), ids)
		for _, ranged := range f.peek(storage.Look{Shard: c.Shard, Ranges: []storage.Range{wholeSchedule, wholeQueue, wholeOrder}}).Ranged {
			f.Equal("the names", ranged.Names, ids)
		}
		f.advance(&c, removals)
		f.wantRange(c, wholeSchedule, storage.Ranged{})
		f.wantRange(c, wholeQueue, storage.Ranged{})
		f.wantRange(c, wholeOrder, storage.Ranged{})
		c.Gets = slices.Collect(slices.Chunk(fields, storage.MaxGet))
		left := f.Send(c)
		f.OK(left.Err)
		for i, asked := range c.Gets {
			f.Equal("the states that are left", left.Got[i].Values, make([][]byte, len(asked)))
		}
	}
}

func testLoadBudget(f Fixture) {
	c := f.Own(0, 1)
	f.apply(&c, record.Put("k:small", make([]byte, 40)), record.Put("k:large", make([]byte, 101)), record.Put("e:x", []byte("v 1 "+strings.Repeat("1", 196))))
	c.Budget, c.Loads, c.Sized = 100, []string{"x"}, [][]string{{"k:large", "k:small"}}
	c.Gets = [][]string{{"k:large"}, {"k:small"}, {"k:small"}, {"k:small"}, {"k:absent"}}
	c.Ranges = []storage.Range{wholeQueue}
	r := f.Send(c)
	f.OK(r.Err)
	deferrals := []storage.Deferral{r.Loaded[0].Deferral}
	for _, g := range r.Got {
		deferrals = append(deferrals, g.Deferral)
	}
	over := func(size int) storage.Deferral { return storage.Deferral{Deferred: true, Size: size} }
	f.Equal("deferrals", deferrals, []storage.Deferral{over(200), over(101), {}, {}, over(40), {}})
	f.Equal("a sized read", r.Sized, []storage.Got{{Values: [][]byte{make([]byte, 101), make([]byte, 40)}}})
	f.Equal("a range is never deferred", len(r.Ranged), 1)
	f.Equal("a local load", f.LocalStep(0, storage.LocalOp{Load: true, Budget: 199}).Loaded.Deferral, over(200))
	f.Equal("a local load that fits", len(f.LocalStep(0, storage.LocalOp{Load: true, Budget: 200}).Loaded.State), 196)
	f.OK(f.S.TryWrite(f.T.Context(), c.Shard))
	_, err := f.S.Refusals(f.T.Context(), c.Shard)
	f.OK(err)
}

func testDamagedEntities(f Fixture) {
	c := f.Own(0, 1)
	f.apply(&c, record.Put("e:a", nil), record.Put("e:b", []byte("v x {}")), record.Put("e:x", []byte("v 1")))
	c.Loads = []string{"a", "b", "x"}
	r := f.Send(c)
	f.OK(r.Err)
	for i, id := range c.Loads {
		f.Equal("entity "+id+" fails", r.Loaded[i].Err != nil, true)
	}
	f.Equal("a local load fails", f.LocalStep(0, storage.LocalOp{Load: true}).Loaded.Err != nil, true)
}
