package storagetest

import (
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func testSweepOfRows(f Fixture) {
	c := f.Own(0, 1)
	// fill stores a table, and returns its names in order.
	fill := func(id, life string, count int) (rows record.Rows, names []string) {
		rows = (&record.Table{Name: "t", Life: life}).Of(id)
		names = []string{rows.Expiry("k0000", 7)}
		ops := []record.Op{record.List(names[0])}
		for n := range count {
			name := rows.Field(fmt.Sprintf("k%04d", n))
			names, ops = append(names, name), append(ops, record.List(name), record.Put(name, []byte("1")))
		}
		f.apply(&c, ops...)
		return rows, names
	}
	// One life is the start of another.
	long, longNames := fill("é", "l", 1500)
	_, live := fill("é", "ll", 2)
	short, shortNames := fill("éé", "l", 3)
	all := slices.Concat([]string{long.Garbage(), short.Garbage()}, longNames, live, shortNames)

	sweep := func(what string, weight, rows int, left []string, ops ...record.Op) {
		f.T.Helper()
		c.Sweep, c.Ops = weight, ops
		f.Equal(what, f.Send(c), storage.Result{Swept: rows})
		f.Equal(what+", sent again", f.Send(c), storage.Result{})
		c = storage.Commit{Shard: c.Shard, Fence: c.After()}
		order := f.peek(storage.Look{Shard: c.Shard, Ranges: []storage.Range{{Place: record.Order, Limit: len(all)}}}).Ranged[0].Names
		f.Equal(what+": the order", order, left)
		for i, value := range f.peek(storage.Look{Shard: c.Shard, Gets: [][]string{all}}).Got[0].Values {
			isField := !slices.Contains([]string{longNames[0], live[0], shortNames[0]}, all[i])
			f.Equal(what+": the field "+all[i], value != nil, isField && slices.Contains(left, all[i]))
		}
	}
	sweep("beside the marks", 1<<20, 0, all, slices.Concat(long.Discard(), short.Discard())...)
	sweep("the least", 1, 0, slices.Concat(all[:2], all[3:]))
	sweep("some", 100*storage.Weight(longNames[1]), 100, slices.Concat(all[:2], all[103:]))
	sweep("all of one, less its mark", 1400*storage.Weight(longNames[1]), 1400, slices.Concat(all[:2], live, shortNames))
	sweep("the rest", 1<<20, 3, live)
	sweep("nothing", 1<<20, 0, live)
}
