package redis

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// The proxy and the embedded store fail the test at a command that is too long.
func TestNoCommandIsTooLongForAService(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*redistest.Server, string){
		"real": func(t *testing.T) (*redistest.Server, string) {
			server := redistest.Real(t)
			return server, server.Proxy().URL
		},
		"embedded": func(t *testing.T) (*redistest.Server, string) {
			server := redistest.Embedded(t)
			return server, server.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, url := start(t)
			for name, run := range map[string]func(fixture){
				"many shards": testManyShards, "one long commit": testOneLongCommit, "an import": testLongImport, "a conversion": testLongSwap,
			} {
				t.Run(name, func(t *testing.T) { run(open(t, server, url)) })
			}
		})
	}
}

func testManyShards(f fixture) {
	claims := make([]storage.Claim, 512)
	for n := range claims {
		claims[n] = storage.Claim{Shard: f.ShardKey("p", n), Epoch: 1, Upkeep: "1 a"}
	}
	var batch []storage.Commit
	look := storage.IndexLook{Range: storage.Range{Place: record.Order, Limit: 9}}
	for n, a := range f.Acquire(f.T.Context(), "w", claims) {
		f.OK(a.Err)
		c := storage.Commit{Shard: claims[n].Shard, Fence: a.Fence, Writes: []record.Write{put("x", strconv.Itoa(n))}, Loads: []string{"x"}}
		c.Ops = []record.Op{record.List(strconv.Itoa(n))}
		batch, look.Shards = append(batch, c), append(look.Shards, c.Shard)
	}
	results := f.Commit(f.T.Context(), batch)
	f.Equal("the count of results", len(results), len(batch))
	for n, result := range results {
		f.Equal("a result", result, storage.Result{Loaded: []storage.Loaded{{Entity: batch[n].Writes[0].Entity}}})
	}
	reads, err := f.ReadIndex(f.T.Context(), "a", []storage.IndexLook{look})
	f.OK(err)
	f.Equal("the count of an index's answers", len(reads), len(batch))
	for n, read := range reads {
		f.Equal("an index's answer", read, storage.IndexRead{Whole: true, Ranged: storage.Ranged{Names: []string{strconv.Itoa(n)}}})
	}
}

// awkward returns fields whose values are empty, or have bytes that a careless packing would change.
func awkward(count int) (ops []record.Op) {
	for n := range count {
		ops = append(ops, record.Put(fmt.Sprint("k:", n), []byte("\x00\xff\"\\é\r\n,1 "[:n%12])))
	}
	return ops
}

func (f fixture) wantFields(shard record.ShardKey, ops []record.Op) {
	f.T.Helper()
	stored, all := map[any]any{}, f.do("HGETALL", shard).([]any)
	for i := 0; i < len(all); i += 2 {
		stored[all[i]] = all[i+1]
	}
	for _, op := range ops {
		f.Equal(op.Name, stored[op.Name], string(op.Value))
	}
}

func testOneLongCommit(f fixture) {
	// The sizes lie on both sides of the limit.
	for n, count := range []int{1993, 1994, 2500} {
		before, long, after := f.Own(3*n, 1), f.Own(3*n+1, 1), f.Own(3*n+2, 1)
		before.Writes, long.Ops, long.Forced = []record.Write{put("x", "1")}, awkward(count), true
		stale := long
		stale.Fence.Token = "another"
		f.Equal("under another fence", f.Send(stale), storage.Result{Fenced: true, Found: long.Fence})
		f.Equal("what that left", f.do("HEXISTS", long.Shard, "k:1"), int64(0))
		for range 2 {
			f.Equal("the results", f.Commit(f.T.Context(), []storage.Commit{before, long, after}), make([]storage.Result, 3))
		}
		f.wantFields(long.Shard, long.Ops)
	}

	c, names := f.Own(9, 1), make([]string, 2500)
	for n, op := range awkward(len(names)) {
		names[n] = op.Name + string(op.Value)
		c.Ops = append(c.Ops, record.List(names[n]))
	}
	slices.Sort(names)
	slices.Reverse(names)
	c.Ranges = []storage.Range{{Place: record.Order, Limit: len(names), Reverse: true}, {Place: record.Order}}
	f.Equal("a long commit to the order", f.Send(c), storage.Result{Reads: storage.Reads{Ranged: []storage.Ranged{{Names: names}, {Total: len(names)}}}})
}

func testLongImport(f fixture) {
	v, err := f.Snapshot(f.T.Context())
	f.OK(err)
	f.OK(f.BeginImport(f.T.Context(), v, "ticket"))
	shard, ops := f.ShardKey("p", 0), awkward(1100)
	f.OK(f.Restore(f.T.Context(), "ticket", 1, map[record.ShardKey][]record.Op{shard: ops}))
	f.wantFields(shard, ops)
}

func testLongSwap(f fixture) {
	shard := f.ShardKey("p", 0)
	f.do("HSET", shard, "#fence", upgradeToken+":1")
	var step swap
	for _, op := range awkward(700) {
		step.replace(op.Name, "", op.Value)
	}
	for _, want := range []bool{false, true} {
		conflict, err := f.swap(f.T.Context(), shard, upgradeToken, step)
		f.OK(err)
		f.Equal("a conflict", conflict, want)
	}
	f.wantFields(shard, step.ops)
}

// These stores read no view first, so each meets the cluster in the middle of its work.
func TestCallsAreSlicedOnceAnEndpointRefusesSeveralSlots(t *testing.T) {
	t.Parallel()
	server := redistest.Cluster(t)
	connect := func() fixture { return openCluster(t, server, "redis://"+server.Addr, "c") }
	testManyShards(connect())

	f := connect()
	batch := []storage.Commit{f.Own(0, 2), f.Own(1, 2)}
	batch[0].Writes, batch[1].Ops = []record.Write{put("x", "1")}, awkward(2500)
	f.Equal("the results", f.Commit(t.Context(), batch), make([]storage.Result, 2))
	f.wantFields(batch[1].Shard, batch[1].Ops)

	f = connect()
	reads, err := f.ReadIndex(t.Context(), "a", []storage.IndexLook{{Shards: []record.ShardKey{f.ShardKey("p", 2), f.ShardKey("p", 3)}, Range: storage.Range{Place: record.Order}}})
	f.OK(err)
	f.Equal("an index's counts", reads, slices.Repeat([]storage.IndexRead{{Whole: true, Ranged: storage.Ranged{Total: 1}}}, 2))

	f = connect()
	states, err := marker{f.Store, "run"}.each(t.Context(), []record.ShardKey{batch[0].Shard, batch[1].Shard}, "end", anyMarks)
	f.OK(err)
	f.Equal("the export's states", len(states), 2)
}
