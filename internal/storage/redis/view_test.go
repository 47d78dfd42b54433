package redis

import (
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func (f fixture) view() *record.View {
	f.t.Helper()
	v, err := f.Snapshot(f.t.Context())
	f.ok(err)
	return v
}

func (f fixture) apply(c *record.ViewChange) bool {
	f.t.Helper()
	applied, seq, err := f.Apply(f.t.Context(), c)
	f.ok(err)
	f.equal("the count", seq, f.view().Seq)
	return applied
}

func (f fixture) change(edit func(*record.View, *record.ViewChange)) *record.ViewChange {
	f.t.Helper()
	c := new(record.ViewChange)
	edit(f.view(), c)
	f.equal("applied", f.apply(c), true)
	return c
}

func (f fixture) join(uid string) *record.ViewChange {
	f.t.Helper()
	return f.change(func(v *record.View, c *record.ViewChange) {
		c.Join(v, uid, record.Profile{Name: `é<"/>`, Types: []record.Type{{Name: "t", Prefix: "p"}}})
	})
}

// follow checks that the view after v is the snapshot.
func (f fixture) follow(v *record.View) *record.View {
	f.t.Helper()
	next, err := f.Follow(f.t.Context(), v)
	f.ok(err)
	f.equal("the followed view", next, f.view())
	return next
}

func testChanges(f fixture) {
	empty := f.view()
	v := empty
	var done []*record.ViewChange
	for _, edit := range []func(*record.View, *record.ViewChange){
		func(v *record.View, c *record.ViewChange) {
			c.AddSpace("p", 4, 1, record.Sharded)
			c.Join(v, "w", record.Profile{Name: `é<"/>`})
		},
		func(v *record.View, c *record.ViewChange) {
			c.SetStanding(v.Members["w"], record.Standing{Status: record.Up})
		},
		func(v *record.View, c *record.ViewChange) {
			c.SetStanding(v.Members["w"], record.Standing{Status: record.Up, Drained: true})
		},
		func(v *record.View, c *record.ViewChange) {
			c.SetStanding(v.Members["w"], record.Standing{Status: record.Up})
		},
		func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], "w") },
		func(v *record.View, c *record.ViewChange) {
			c.UnderLock("l", v.Locks["l"])
			c.Assign(v.Spaces["p"], 3, record.Assignment{Epoch: 1, Owner: "w"})
		},
		func(v *record.View, c *record.ViewChange) {
			c.Assign(v.Spaces["p"], 3, record.Assignment{1, "w", true, "x"})
		},
		func(v *record.View, c *record.ViewChange) { c.RaiseStateVersion(v.Spaces["p"], 2) },
		func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], "") },
		func(v *record.View, c *record.ViewChange) {
			c.SetStanding(v.Members["w"], record.Standing{Status: record.Down})
		},
		func(v *record.View, c *record.ViewChange) { c.Remove(v, v.Members["w"]) },
	} {
		before := f.view()
		done = append(done, f.change(edit))
		for _, c := range done {
			f.equal("a second run applies", f.apply(c), false)
		}
		next := f.follow(v)
		f.equal("the earlier view", v, before)
		v = next
	}
	f.follow(empty)
	f.equal("the assignment", v.Spaces["p"].Shards[3], record.Assignment{1, "w", true, "x"})
	f.equal("members", len(v.Members), 0)

	var deposed record.ViewChange
	deposed.UnderLock("l", record.Lock{stored: encode(record.Lock{Holder: "w", Token: 1})})
	deposed.Assign(v.Spaces["p"], 0, record.Assignment{Epoch: 1, Owner: "w"})
	f.equal("a change under a lost lock applies", f.apply(&deposed), false)
	f.equal("a quiet stream gives the same view", f.follow(v) == v, true)
}

func testChangeWithoutEdits(f fixture) {
	v := f.view()
	f.change(func(*record.View, *record.ViewChange) {})
	f.change(func(v *record.View, c *record.ViewChange) { c.UnderLock("l", v.Locks["l"]) })
	f.follow(v)
}

func testBrokenStream(f fixture) {
	f.join("a")
	v := f.view()
	f.join("b")
	f.join("c")
	f.do("XTRIM", f.keys.log(), "MAXLEN", 1)
	v = f.follow(v)

	f.do("FLUSHALL")
	f.equal("the count after a flush", f.follow(v).Seq, uint64(0))
	// Another history, of the same length.
	f.join("d")
	f.join("e")
	f.join("f")
	f.follow(v)
}

func testNewerFormat(f fixture) {
	f.join("w")
	v := f.view()
	f.change(func(_ *record.View, c *record.ViewChange) { c.Set("unknown/x", "?") })
	v = f.follow(v)
	f.change(func(_ *record.View, c *record.ViewChange) { c.Set("member/x", "not JSON"); c.Set("member/x", "") })
	v = f.follow(v)

	var c record.ViewChange
	c.Set("member/w", "of another form")
	c.Swap(record.FieldFormat, "2", "3")
	_, _, err := f.Apply(f.t.Context(), &c)
	f.ok(err)
	_, followed := f.Follow(f.t.Context(), v)
	_, read := f.Snapshot(f.t.Context())
	for _, err := range []error{followed, read} {
		if newer := new(record.FormatError); !errors.As(err, &newer) || newer.Found != "3" {
			f.t.Fatalf("got %v, want a FormatError", err)
		}
	}
}

func testBeats(f fixture) {
	beat := func(uid string) map[string]int64 {
		silent, err := f.Beat(f.t.Context(), uid, time.Hour)
		f.ok(err)
		return silent
	}
	f.join("a")
	f.join("b")
	f.equal("silent", beat("a"), map[string]int64{})
	// Long ago, and ahead of a clock that has stepped back.
	for _, last := range []int64{1_000_000_000_001, 9_000_000_000_001} {
		f.do("ZADD", f.keys.beats(), last, "b")
		f.equal("silent", beat("a"), map[string]int64{"b": last})
	}
	var c record.ViewChange
	c.DownSilent(f.view().Members["b"], 9_000_000_000_001)
	beat("b")
	f.equal("down after a new heartbeat", f.apply(&c), false)
	f.do("ZADD", f.keys.beats(), 9_000_000_000_001, "b")
	f.equal("down", f.apply(&c), true)
	for _, uid := range []string{"b", "b", "stranger"} {
		_, err := f.Beat(f.t.Context(), uid, time.Hour)
		f.equal("a heartbeat with no lease", err, storage.ErrNoLease)
	}
}

func testReports(f fixture) {
	ctx, last := f.t.Context(), storage.Report{Observer: "g", Gateway: true, Failing: []string{"b"}}
	for _, r := range []storage.Report{{Observer: "g", Gateway: true, Failing: []string{"a"}}, last, last} {
		f.ok(f.Report(ctx, r, time.Hour))
	}
	f.ok(f.Report(ctx, storage.Report{Observer: "brief"}, time.Millisecond))
	f.do("HSET", f.keys.reports(), "damaged", "?")
	var reports []storage.Report
	f.eventually("a report to expire", func() bool {
		var err error
		reports, err = f.Reports(ctx)
		f.ok(err)
		return len(reports) == 1
	})
	f.equal("reports", reports, []storage.Report{last})
	f.equal("fields", f.do("HLEN", f.keys.reports()), int64(1))
}
