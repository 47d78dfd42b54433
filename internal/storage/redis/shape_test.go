package redis

import (
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func (f fixture) local(generation uint64, op storage.LocalOp) storage.LocalResult {
	op.Shard, op.ID = f.ShardKey("p", 0), "x"
	return f.Local(f.t.Context(), generation, []storage.LocalOp{op})[0]
}

func swapTo(base, version string) storage.LocalOp {
	w := &record.Write{ID: "x"}
	if version != "" {
		w.Entity = record.Entity{version, 1, []byte("1")}
	}
	return storage.LocalOp{Base: base, Write: w}
}

func testLocal(f fixture) {
	applied, conflict := storage.LocalResult{}, storage.LocalResult{Conflict: true}
	f.equal("an absent entity", f.local(0, storage.LocalOp{Load: true}), applied)
	f.equal("a creation", f.local(0, swapTo("", "a.1")), applied)
	f.equal("the same again", f.local(0, swapTo("", "a.1")), applied)
	f.equal("a rival creation", f.local(0, swapTo("", "b.1")), conflict)
	f.equal("a change", f.local(0, swapTo("a.1", "a.2")), applied)
	f.equal("a stale check", f.local(0, storage.LocalOp{Base: "a.1"}), conflict)
	f.equal("a stale removal", f.local(0, swapTo("a.1", "")), conflict)
	f.equal("a check", f.local(0, storage.LocalOp{Base: "a.2"}), applied)
	f.equal("a load", f.local(0, storage.LocalOp{Load: true}).Loaded.Entity, record.Entity{"a.2", 1, []byte("1")})
	f.equal("a removal", f.local(0, swapTo("a.2", "")), applied)
	f.equal("a rival removal", f.local(0, swapTo("a.2", "")), conflict)
	f.equal("a change after it", f.local(0, swapTo("a.2", "a.3")), conflict)
}

func testGenerations(f fixture) {
	sharded := f.own(0, 1)
	f.pass(&sharded, put("x", "7"))

	f.equal("the sharded state", string(f.local(1, storage.LocalOp{Load: true}).Loaded.State), "7")
	sharded.Writes = []record.Write{put("x", "8")}
	f.equal("the old owner is fenced", f.commit(sharded).Fenced, true)
	f.equal("and cannot acquire", f.claim(0, 9).Err != nil, true)
	f.equal("a local write", f.local(1, swapTo("v.1", "l.1")), storage.LocalResult{})

	a := f.Acquire(f.t.Context(), "w", []storage.Claim{{sharded.Shard, 2, 2}})[0]
	f.ok(a.Err)
	f.equal("the sequence goes on", a.Fence.Seq, sharded.Fence.Seq)
	f.equal("a late local write", f.local(1, swapTo("l.1", "l.2")), storage.LocalResult{Reshaped: true})
	f.equal("the local state", f.states(storage.Commit{Shard: sharded.Shard, Fence: a.Fence}, "x"), []string{"1"})
}

func testTimed(f fixture) {
	ctx := f.t.Context()
	pass := func(holder string) record.Lock {
		f.change(func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], holder) })
		return f.view().Locks["l"]
	}
	holds := func(held bool, err error) bool {
		f.t.Helper()
		f.ok(err)
		return held
	}
	first := f.Timed("l", pass("a"), time.Hour)
	f.equal("a take", holds(first.Take(ctx)), true)
	f.equal("the same again", holds(first.Take(ctx)), true)

	lock := pass("b")
	brief := f.Timed("l", lock, time.Millisecond)
	f.equal("the next holder must wait", holds(brief.Take(ctx)), false)
	f.ok(brief.Release(ctx))
	f.equal("a deposed run still renews", holds(first.Renew(ctx)), true)
	f.ok(first.Release(ctx))
	f.equal("a late renewal", holds(first.Renew(ctx)), false)
	f.equal("a deposed holder's take", holds(first.Take(ctx)), false)

	f.equal("a take after the release", holds(brief.Take(ctx)), true)
	last := f.Timed("l", lock, time.Hour)
	f.eventually("the lock to lapse", func() bool { return holds(last.Take(ctx)) })
	f.equal("a renewal after that", holds(brief.Renew(ctx)), false)
}

func TestShapesAreNamedAsStored(t *testing.T) {
	got := encode(spaceRecord{1, 1, record.LocalPersistent, 2}) + record.SingletonLock("p") + keys{"c"}.timed()
	if want := `{"shards":1,"state_version":1,"shape":"local_persistent","generation":2}singleton/pc:{control}:timed`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
