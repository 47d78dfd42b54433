package storagetest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var indexFields = []string{record.FieldKept, record.FieldWhole, record.FieldBuild}

// wantIndexes acquires a shard, and requires its three indexFields. An absent one is given as "-".
func (f Fixture) wantIndexes(what string, claim storage.Claim, want ...string) storage.Commit {
	f.T.Helper()
	a := f.S.Acquire(f.T.Context(), "w", []storage.Claim{claim})[0]
	f.Equal(what+": the acquisition", a, storage.Acquisition{Fence: a.Fence, Epoch: claim.Epoch, Blank: want[2] == "-"})
	got := []string{"-", "-", "-"}
	for i, value := range f.peek(storage.Look{Shard: claim.Shard, Gets: [][]string{indexFields}}).Got[0].Values {
		if value != nil {
			got[i] = string(value)
		}
	}
	f.Equal(what, got, want)
	return storage.Commit{Shard: claim.Shard, Fence: a.Fence}
}

func (f Fixture) finishBuild(c *storage.Commit, whole string) {
	f.T.Helper()
	f.apply(c, record.Delete(record.FieldBuild), record.Put(record.FieldWhole, []byte(whole)))
}

func testUpkeep(f Fixture) {
	claim := func(shard int, epoch uint64, upkeep record.Upkeep) storage.Claim {
		return storage.Claim{Shard: f.S.ShardKey("p", shard), Epoch: epoch, Upkeep: upkeep}
	}
	// One id is the start of another, and the end of a third.
	const all = "a.1.f a.1.ff ba.1.f"
	f.wantIndexes("a fresh shard", claim(0, 1, "1 "+all), "1 "+all, all, "-")
	f.wantIndexes("the same acquisition again", claim(0, 1, "1 "+all), "1 "+all, all, "-")
	f.wantIndexes("another owner with the same upkeep", claim(0, 2, "1 "+all), "1 "+all, all, "-")
	c := f.wantIndexes("another state version", claim(0, 3, "2 "+all), "2 "+all, all, "{}")

	const progress = `{"cursor":"7"}`
	f.apply(&c, record.Put(record.FieldBuild, []byte(progress)))
	f.wantIndexes("a build goes on", claim(0, 4, "2 "+all), "2 "+all, all, progress)
	f.Equal("a lower epoch is refused", f.S.Acquire(f.T.Context(), "w", []storage.Claim{claim(0, 3, "")})[0].Refused, true)
	f.wantIndexes("and changes nothing", claim(0, 4, "2 "+all), "2 "+all, all, progress)

	f.wantIndexes("one index gone, one new", claim(0, 4, "2 a.1.ff ba.1.f c.1.f"), "2 a.1.ff ba.1.f c.1.f", "a.1.ff ba.1.f", "{}")
	c = f.wantIndexes("the old code again", claim(0, 5, "2 "+all), "2 "+all, "a.1.ff ba.1.f", "{}")
	f.finishBuild(&c, all)
	f.wantIndexes("after the build", claim(0, 6, "2 "+all), "2 "+all, all, "-")
	f.wantIndexes("an owner with no index", claim(0, 7, ""), "", "", "{}")
	f.wantIndexes("the indexes come back", claim(0, 8, "2 "+all), "2 "+all, "", "{}")

	f.wantIndexes("a type that has never had one", claim(1, 1, ""), "-", "-", "-")
	f.wantIndexes("its next owner", claim(1, 2, ""), "-", "-", "-")
	f.wantIndexes("its first index", claim(1, 3, "1 a.1.f"), "1 a.1.f", "", "{}")
}

func testUpkeepOfStatelessClaims(f Fixture) {
	owner := storage.Claim{Shard: f.S.ShardKey("p", 0), Upkeep: "1 a"}
	stateless := storage.Claim{Shard: owner.Shard, Stateless: true}
	f.wantIndexes("the owner", owner, "1 a", "a", "-")
	f.wantIndexes("a stateless claim", stateless, "1 a", "a", "-")
	f.wantIndexes("the owner again", owner, "1 a", "a", "-")
	stateless.Generation = 1
	f.wantIndexes("a stateless claim in a new generation", stateless, "", "", "{}")

	owner.Shard = f.S.ShardKey("p", 1)
	f.wantIndexes("a stateless claim of a fresh shard", storage.Claim{Shard: owner.Shard, Stateless: true}, "-", "-", "-")
	f.wantIndexes("its first owner", owner, "1 a", "", "{}")
}

// Another shape may have written states, and kept no index up.
func testUpkeepAcrossGenerations(f Fixture) {
	claim := storage.Claim{Shard: f.S.ShardKey("p", 0), Upkeep: "1 a"}
	f.wantIndexes("the first generation", claim, "1 a", "a", "-")
	claim.Generation = 2
	c := f.wantIndexes("a new generation", claim, "1 a", "", "{}")
	f.finishBuild(&c, "a")
	f.wantIndexes("the same again", claim, "1 a", "a", "-")

	f.OK(f.S.Sweep(f.T.Context(), "p", record.Retired{Generation: 3, Unswept: 1}))
	claim.Generation = 3
	f.wantIndexes("a swept shard", claim, "1 a", "", "{}")

	claim.Shard = f.S.ShardKey("p", 1)
	f.wantIndexes("a shard with no owner before", claim, "1 a", "", "{}")
	f.wantIndexes("a type with no index", storage.Claim{Shard: f.S.ShardKey("p", 2), Generation: 3}, "-", "-", "-")
}

func testReadIndex(f Fixture) {
	read := func(index string, looks ...storage.IndexLook) []storage.IndexRead {
		reads, err := f.S.ReadIndex(f.T.Context(), index, looks)
		f.OK(err)
		return reads
	}
	// Shard 2 is empty, 3 has another index whose id contains this one's, 4 has none, and 5 has had no owner.
	var shards []record.ShardKey
	for n, upkeep := range []record.Upkeep{"1 a", "1 0 a b", "1 a", "1 aa", ""} {
		c := f.own(storage.Claim{Shard: f.S.ShardKey("p", n), Upkeep: upkeep})
		if shards = append(shards, c.Shard); n != 2 {
			f.apply(&c, record.List("h"), record.List(fmt.Sprint("i1", n)), record.List("i2"), record.List("i3"), record.List("j"))
		}
	}
	shards = append(shards, f.S.ShardKey("p", 5))
	whole := func(total int, names ...string) storage.IndexRead {
		return storage.IndexRead{Whole: true, Ranged: storage.Ranged{Names: names, Total: total}}
	}
	span := func(limit int, reverse bool) storage.Range {
		return storage.Range{Place: record.Order, From: "i", Before: "j", Limit: limit, Reverse: reverse}
	}
	f.Equal("no looks", len(read("a")), 0)
	f.Equal("the first names", read("a", storage.IndexLook{Shards: shards, Range: span(2, false)}),
		[]storage.IndexRead{whole(0, "i10", "i2"), whole(0, "i11", "i2"), whole(0), {}, {}, {Unacquired: true}})
	f.Equal("the counts", read("a", storage.IndexLook{Shards: shards, Range: span(0, true)}),
		[]storage.IndexRead{whole(3), whole(3), whole(0), {}, {}, {Unacquired: true}})
	f.Equal("several looks", read("a", storage.IndexLook{Shards: shards[1:2], Range: span(9, true)}, storage.IndexLook{Shards: shards[:2], Range: span(1, true)}),
		[]storage.IndexRead{whole(0, "i3", "i2", "i11"), whole(0, "i3"), whole(0, "i3")})
	f.Equal("another index", read("b", storage.IndexLook{Shards: shards[:3], Range: span(0, false)}), []storage.IndexRead{{}, whole(3), {}})

	f.own(storage.Claim{Shard: shards[0], Epoch: 1})
	f.Equal("under an owner that lacks it", read("a", storage.IndexLook{Shards: shards[:2], Range: span(0, false)}), []storage.IndexRead{{}, whole(3)})
}

// Fill stores so many entities in a shard, each with other fields beside it, and returns their ids in order.
func (f Fixture) Fill(c *storage.Commit, count int) (ids []string) {
	f.T.Helper()
	var fill storage.Commit
	for i := range count {
		id := fmt.Sprintf("e:é*%04d", i)
		ids, fill.Writes = append(ids, id), append(fill.Writes, Put(id, "{}"))
		fill.Ops = append(fill.Ops, record.Put(record.MetaField(id+"x"), []byte("{}")))
	}
	f.advance(c, fill)
	return ids
}

// Walked goes over a shard, and calls between after each step but the last. It returns the ids, each once and in order.
func (f Fixture) Walked(shard record.ShardKey, between func(steps int)) []string {
	f.T.Helper()
	seen := map[string]bool{}
	for steps, cursor := 1, ""; ; steps++ {
		fields, next, err := f.S.Walk(f.T.Context(), shard, string(record.KindEntity), cursor)
		f.OK(err)
		for _, field := range fields {
			_, id, _ := record.SplitField(field)
			seen[id] = true
		}
		if cursor = next; cursor == "" {
			return slices.Sorted(maps.Keys(seen))
		}
		f.Equal("the walk has an end", steps < 1000, true)
		between(steps)
	}
}

func testWalk(f Fixture) {
	c, other := f.Own(0, 1), f.Own(1, 1)
	f.Equal("a shard with no record", len(f.Walked(f.S.ShardKey("p", 2), func(int) {})), 0)
	f.Equal("an empty shard", len(f.Walked(c.Shard, func(int) {})), 0)
	f.Pass(&other, Put("other", "{}"))
	ids := f.Fill(&c, 600)
	f.Equal("the ids", f.Walked(c.Shard, func(int) {}), ids)

	// Each step is followed by the removal of an early id, and by a new one.
	const removable = 100
	seen := f.Walked(c.Shard, func(steps int) {
		f.Pass(&c, record.Write{ID: ids[steps%removable]}, Put(fmt.Sprint("a", steps), "{}"))
	})
	f.Equal("the ids that were stored throughout", slices.DeleteFunc(seen, func(id string) bool { return id < ids[removable] }), ids[removable:])
}
