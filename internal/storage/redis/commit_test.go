package redis

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func put(id, state string) record.Write {
	return record.Write{id, record.Entity{"v.1", 1, []byte(state)}}
}

func (f fixture) claim(shard int, epoch uint64) storage.Acquisition {
	return f.Acquire(f.t.Context(), "w", []storage.Claim{{f.ShardKey("p", shard), epoch, 0}})[0]
}

// own acquires a shard and returns a commit that only checks its fence.
func (f fixture) own(shard int, epoch uint64) storage.Commit {
	f.t.Helper()
	a := f.claim(shard, epoch)
	f.equal("the acquisition", a, storage.Acquisition{Fence: a.Fence, Epoch: epoch})
	return storage.Commit{Shard: f.ShardKey("p", shard), Fence: a.Fence}
}

func (f fixture) commit(c storage.Commit) storage.Result {
	return f.Commit(f.t.Context(), []storage.Commit{c})[0]
}

// pass commits the writes, advances c, and returns what it sent.
func (f fixture) pass(c *storage.Commit, writes ...record.Write) storage.Commit {
	f.t.Helper()
	sent := storage.Commit{Shard: c.Shard, Fence: c.Fence, Writes: writes}
	f.equal("the commit", f.commit(sent), storage.Result{})
	c.Fence.Seq++
	return sent
}

func (f fixture) states(c storage.Commit, ids ...string) (states []string) {
	f.t.Helper()
	c.Loads = ids
	r := f.commit(c)
	f.equal("the load", r, storage.Result{Loaded: r.Loaded})
	for _, l := range r.Loaded {
		f.equal("a loaded entity", l, storage.Loaded{Entity: l.Entity})
		states = append(states, string(l.State))
	}
	return states
}

func testAcquire(f fixture) {
	first := f.own(0, 5)
	f.pass(&first, put("x", "1"))
	lower := f.claim(0, 4)
	f.equal("a lower epoch", lower, storage.Acquisition{Fence: first.Fence, Refused: true, Epoch: 5})
	for _, epoch := range []uint64{5, 6} {
		next := f.own(0, epoch)
		f.equal("the sequence", next.Fence.Seq, uint64(1))
		f.equal("the old owner's check", f.commit(first), storage.Result{Fenced: true, Found: next.Fence})
		first = next
	}
	// Lua prints numbers with 14 digits.
	const long = 1<<53 - 2
	f.do("HSET", first.Shard, "#fence", record.Fence{"t", long}.Encode())
	c := f.own(0, 7)
	f.equal("a long sequence", c.Fence.Seq, uint64(long))
	f.pass(&c, put("x", "2"))
}

func testAcquireAgain(f fixture) {
	key := f.ShardKey("p", 0)
	acquire := func(last, token string) []any {
		values, err := run(f.t.Context(), via(f.Store).data, acquireScript, []string{string(key)}, last, token, 1, "w", 0)
		f.ok(err)
		return values[:3]
	}
	f.equal("first", acquire("", "a"), []any{int64(acquired), "a", int64(0)})
	f.pass(&storage.Commit{Shard: key, Fence: record.Fence{"a", 0}}, put("x", "1"))
	f.equal("its own token", acquire("", "a"), []any{int64(acquired), "a", int64(1)})
	f.equal("another token", acquire("", "b"), []any{int64(otherToken), "a", int64(1)})
	f.equal("the token read", acquire("a", "b"), []any{int64(acquired), "b", int64(1)})
	f.equal("late", acquire("", "a"), []any{int64(otherToken), "b", int64(1)})
}

func testCommitAgain(f fixture) {
	f.equal("an empty batch", len(f.Commit(f.t.Context(), nil)), 0)
	c := f.own(0, 1)
	stale := c
	first := f.pass(&c, put("x", "1"), put("y", "1"))
	f.equal("a check that is one behind", f.commit(stale), storage.Result{Fenced: true, Found: c.Fence})
	f.equal("already applied, with loads", f.states(first, "x", "absent"), []string{"1", ""})

	second := f.pass(&c, record.Write{ID: "x"})
	f.equal("a delete again", f.commit(second), storage.Result{})
	f.equal("late", f.commit(first), storage.Result{Fenced: true, Found: c.Fence})

	next := f.own(0, 2)
	c.Writes = []record.Write{put("y", "2")}
	for _, old := range []storage.Commit{second, c} {
		f.equal("under a new owner", f.commit(old), storage.Result{Fenced: true, Found: next.Fence})
	}
	f.equal("states", f.states(next, "x", "y"), []string{"", "1"})

	f.do("FLUSHALL")
	next.Writes = c.Writes
	f.equal("after a flush", f.commit(next), storage.Result{Fenced: true})
	f.equal("keys", f.do("EXISTS", c.Shard), int64(0))
}

func testShardsFailApart(f fixture) {
	batch := make([]storage.Commit, 4)
	for i := range batch {
		batch[i] = f.own(i, 1)
		batch[i].Writes, batch[i].Loads = []record.Write{{ID: "gone"}, put("x", strconv.Itoa(i))}, []string{"x"}
	}
	f.do("SET", batch[1].Shard, "not a hash")
	taken := f.own(2, 2)
	results := f.Commit(f.t.Context(), batch)
	for _, i := range []int{0, 3} {
		f.equal("a sound shard", results[i], storage.Result{Loaded: []storage.Loaded{{Entity: batch[i].Writes[1].Entity}}})
	}
	f.equal("the damaged shard fails", results[1].Err != nil, true)
	f.equal("the taken shard", results[2], storage.Result{Fenced: true, Found: taken.Fence})
	f.equal("its state", f.states(taken, "x"), []string{""})

	results = f.Commit(f.t.Context(), []storage.Commit{batch[1], taken})
	f.equal("a check after the damaged shard", results[1], storage.Result{})
}

func testBigBatch(f fixture) {
	// Either side of a chunk's end, and more than unpack takes.
	for shard, n := range []int{499, 500, 1000, 1001, 8200} {
		c := f.own(shard, 1)
		var ids []string
		var puts, deletes []record.Write
		for i := range n {
			id := strconv.Itoa(i)
			ids, puts, deletes = append(ids, id), append(puts, put(id, id)), append(deletes, record.Write{ID: id})
		}
		f.pass(&c, puts...)
		f.equal("all are stored", slices.Equal(f.states(c, ids...), ids), true)
		f.pass(&c, deletes...)
		f.equal("fields left", f.do("HLEN", c.Shard), int64(3))
	}
}

func testLoadBudget(f fixture) {
	c := f.own(0, 1)
	f.pass(&c, put("x", strings.Repeat("1", loadBudget/2)))
	c.Loads = []string{"x", "x", "x", "absent"}
	r := f.commit(c)
	f.ok(r.Err)
	var deferred []bool
	for _, l := range r.Loaded {
		deferred = append(deferred, l.Deferred)
	}
	f.equal("deferred", deferred, []bool{false, false, true, true})
	f.equal("size", len(r.Loaded[1].State), loadBudget/2)
}

func testDamage(f fixture) {
	c := f.own(0, 1)
	f.do("HSET", c.Shard, "e:a", "", "e:b", "v x {}", "e:c", "v 1")
	c.Loads = []string{"a", "b", "c"}
	r := f.commit(c)
	for i, id := range c.Loads {
		f.equal("entity "+id+" fails", r.Loaded[i].Err != nil, true)
	}
	f.do("HSET", c.Shard, "#fence", "rubbish")
	f.equal("fenced", f.commit(c).Fenced, true)
	f.equal("the acquisition fails", f.claim(0, 2).Err != nil, true)
}

func testScriptFlush(f fixture) {
	claims := []storage.Claim{{f.ShardKey("p", 0), 1, 0}, {f.ShardKey("p", 1), 1, 0}, {f.ShardKey("p", 2), 1, 0}}
	f.own(1, 1) // needs a second round
	f.do("SCRIPT", "FLUSH")
	var batch []storage.Commit
	for i, a := range f.Acquire(f.t.Context(), "w", claims) {
		f.ok(a.Err)
		batch = append(batch, storage.Commit{Shard: claims[i].Shard, Fence: a.Fence, Writes: []record.Write{put("x", "1")}})
	}
	f.do("SCRIPT", "FLUSH")
	f.equal("results", f.Commit(f.t.Context(), batch), make([]storage.Result, 3))
}
