package store

import (
	"testing"
	"time"
)

func (f fixture) local(generation uint64, op LocalOp) LocalResult {
	op.Shard, op.ID = f.ShardKey("p", 0), "x"
	return f.Local(f.t.Context(), generation, []LocalOp{op})[0]
}

func swapTo(base, version string) LocalOp {
	w := &Write{ID: "x"}
	if version != "" {
		w.Entity = Entity{version, 1, []byte("1")}
	}
	return LocalOp{Base: base, Write: w}
}

func testLocal(f fixture) {
	applied, conflict := LocalResult{}, LocalResult{Conflict: true}
	f.equal("an absent entity", f.local(0, LocalOp{Load: true}), applied)
	f.equal("a creation", f.local(0, swapTo("", "a.1")), applied)
	f.equal("the same again", f.local(0, swapTo("", "a.1")), applied)
	f.equal("a rival creation", f.local(0, swapTo("", "b.1")), conflict)
	f.equal("a change", f.local(0, swapTo("a.1", "a.2")), applied)
	f.equal("a stale check", f.local(0, LocalOp{Base: "a.1"}), conflict)
	f.equal("a stale removal", f.local(0, swapTo("a.1", "")), conflict)
	f.equal("a check", f.local(0, LocalOp{Base: "a.2"}), applied)
	f.equal("a load", f.local(0, LocalOp{Load: true}).Loaded.Entity, Entity{"a.2", 1, []byte("1")})
	f.equal("a removal", f.local(0, swapTo("a.2", "")), applied)
	f.equal("a rival removal", f.local(0, swapTo("a.2", "")), conflict)
	f.equal("a change after it", f.local(0, swapTo("a.2", "a.3")), conflict)
}

func testGenerations(f fixture) {
	sharded := f.own(0, 1)
	f.pass(&sharded, put("x", "7"))

	f.equal("the sharded state", string(f.local(1, LocalOp{Load: true}).Loaded.State), "7")
	sharded.Writes = []Write{put("x", "8")}
	f.equal("the old owner is fenced", f.commit(sharded).Fenced, true)
	f.equal("and cannot acquire", f.claim(0, 9).Err != nil, true)
	f.equal("a local write", f.local(1, swapTo("v.1", "l.1")), LocalResult{})

	a := f.Acquire(f.t.Context(), "w", []Claim{{sharded.Shard, 2, 2}})[0]
	f.ok(a.Err)
	f.equal("the sequence goes on", a.Fence.Seq, sharded.Fence.Seq)
	f.equal("a late local write", f.local(1, swapTo("l.1", "l.2")), LocalResult{Reshaped: true})
	f.equal("the local state", f.states(Commit{Shard: sharded.Shard, Fence: a.Fence}, "x"), []string{"1"})
}

func testTimed(f fixture) {
	ctx := f.t.Context()
	pass := func(holder string) Lock {
		f.change(func(v *View, c *Change) { c.PassLock("l", v.Locks["l"], holder) })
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
	got := encode(spaceRecord{1, 1, LocalPersistent, 2}) + SingletonLock("p") + keys{"c"}.timed()
	if want := `{"shards":1,"state_version":1,"shape":"local_persistent","generation":2}singleton/pc:{control}:timed`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
