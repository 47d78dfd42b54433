package storagetest

import (
	"fmt"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func testCensus(f Fixture) {
	want, entities := map[string]int64{}, map[string]int64{}
	var ops []record.Op
	put := func(word, id, field, value string) {
		ops = append(ops, record.Put(field, []byte(value)))
		want[word] += int64(len(field) + len(value))
		entities[id] += int64(len(field) + len(value))
	}
	for n := range 700 {
		put("rows", "long", fmt.Sprint("w:long\tt\tlife\t", n), strings.Repeat("r", 70))
		entry := record.NewIndexEntry("x.1", fmt.Sprint("k", n), "listed", []byte("1"))
		ops = append(ops, record.List(string(entry)), record.List(fmt.Sprint("w:long\tt\tlife\t", n)))
		want["index_entries"] += int64(len(entry))
		entities["listed"] += int64(len(entry))
	}
	put("states", "é wide", record.EntityField("é wide"), strings.Repeat("é", 20_000))
	put("dead_letters", "é wide", record.DeadField("é wide", "m"), "{}")
	put("metadata", "", record.MetaField(""), "{}\ntimer")
	want["metadata"], want["timers"] = want["metadata"]-5, 5
	put("feed", "no entity's", "u:1", strings.Repeat("u", 100))
	put("other", "no entity's", "z:1", "of a later version")
	c := f.Own(1, 1)
	f.apply(&c, ops...)

	space := &storage.SpaceSize{Prefix: "p", Shards: 3, Indexed: true}
	sizes, err := (&storage.Census{Store: f.S, Budget: 2000}).Take(f.T.Context(), []*storage.SpaceSize{space})
	f.OK(err)
	delete(space.Kinds, "shard_records") // which each driver keeps in its own way
	f.Equal("the kinds", space.Kinds, want)
	f.Equal("the shards, and the whole ones", [2]int{sizes.Shards, sizes.Whole}, [2]int{3, 3})
	f.Equal("the entities", len(sizes.Largest), 4)
	for i, id := range []string{"long", "é wide", "listed", ""} {
		f.Equal("a large entity", []any{sizes.Largest[i].ID, sizes.Largest[i].Bytes}, []any{id, entities[id]})
	}
}
