package store

import (
	"errors"
	"time"
)

func (f fixture) view() *View {
	f.t.Helper()
	v, err := f.Snapshot(f.t.Context())
	f.ok(err)
	return v
}

func (f fixture) apply(c *Change) bool {
	f.t.Helper()
	applied, seq, err := f.Apply(f.t.Context(), c)
	f.ok(err)
	f.equal("the count", seq, f.view().Seq)
	return applied
}

func (f fixture) change(edit func(*View, *Change)) *Change {
	f.t.Helper()
	c := new(Change)
	edit(f.view(), c)
	f.equal("applied", f.apply(c), true)
	return c
}

func (f fixture) join(uid string) *Change {
	f.t.Helper()
	return f.change(func(v *View, c *Change) {
		c.Join(v, uid, Profile{Name: `é<"/>`, Types: []Type{{Name: "t", Prefix: "p"}}})
	})
}

// follow checks that the view after v is the snapshot.
func (f fixture) follow(v *View) *View {
	f.t.Helper()
	next, err := f.Follow(f.t.Context(), v)
	f.ok(err)
	f.equal("the followed view", next, f.view())
	return next
}

func testChanges(f fixture) {
	empty := f.view()
	v := empty
	var done []*Change
	for _, edit := range []func(*View, *Change){
		func(v *View, c *Change) { c.AddSpace("p", 4, 1, Sharded); c.Join(v, "w", Profile{Name: `é<"/>`}) },
		func(v *View, c *Change) { c.SetStanding(v.Members["w"], Standing{Status: Up}) },
		func(v *View, c *Change) { c.SetStanding(v.Members["w"], Standing{Status: Up, Drained: true}) },
		func(v *View, c *Change) { c.SetStanding(v.Members["w"], Standing{Status: Up}) },
		func(v *View, c *Change) { c.PassLock("l", v.Locks["l"], "w") },
		func(v *View, c *Change) {
			c.UnderLock("l", v.Locks["l"])
			c.Assign(v.Spaces["p"], 3, Assignment{Epoch: 1, Owner: "w"})
		},
		func(v *View, c *Change) { c.Assign(v.Spaces["p"], 3, Assignment{1, "w", true, "x"}) },
		func(v *View, c *Change) { c.RaiseStateVersion(v.Spaces["p"], 2) },
		func(v *View, c *Change) { c.PassLock("l", v.Locks["l"], "") },
		func(v *View, c *Change) { c.SetStanding(v.Members["w"], Standing{Status: Down}) },
		func(v *View, c *Change) { c.Remove(v, v.Members["w"]) },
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
	f.equal("the assignment", v.Spaces["p"].Shards[3], Assignment{1, "w", true, "x"})
	f.equal("members", len(v.Members), 0)

	var deposed Change
	deposed.UnderLock("l", Lock{stored: encode(Lock{Holder: "w", Token: 1})})
	deposed.Assign(v.Spaces["p"], 0, Assignment{Epoch: 1, Owner: "w"})
	f.equal("a change under a lost lock applies", f.apply(&deposed), false)
	f.equal("a quiet stream gives the same view", f.follow(v) == v, true)
}

func testChangeWithoutEdits(f fixture) {
	v := f.view()
	f.change(func(*View, *Change) {})
	f.change(func(v *View, c *Change) { c.UnderLock("l", v.Locks["l"]) })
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
	f.change(func(_ *View, c *Change) { c.set("unknown/x", "?") })
	v = f.follow(v)
	f.change(func(_ *View, c *Change) { c.set("member/x", "not JSON"); c.set("member/x", "") })
	v = f.follow(v)

	var c Change
	c.set("member/w", "of another form")
	c.swap(fieldFormat, "2", "3")
	_, _, err := f.Apply(f.t.Context(), &c)
	f.ok(err)
	_, followed := f.Follow(f.t.Context(), v)
	_, read := f.Snapshot(f.t.Context())
	for _, err := range []error{followed, read} {
		if newer := new(FormatError); !errors.As(err, &newer) || newer.Found != "3" {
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
	var c Change
	c.DownSilent(f.view().Members["b"], 9_000_000_000_001)
	beat("b")
	f.equal("down after a new heartbeat", f.apply(&c), false)
	f.do("ZADD", f.keys.beats(), 9_000_000_000_001, "b")
	f.equal("down", f.apply(&c), true)
	for _, uid := range []string{"b", "b", "stranger"} {
		_, err := f.Beat(f.t.Context(), uid, time.Hour)
		f.equal("a heartbeat with no lease", err, ErrNoLease)
	}
}

func testReports(f fixture) {
	ctx, last := f.t.Context(), Report{Observer: "g", Gateway: true, Failing: []string{"b"}}
	for _, r := range []Report{{Observer: "g", Gateway: true, Failing: []string{"a"}}, last, last} {
		f.ok(f.Report(ctx, r, time.Hour))
	}
	f.ok(f.Report(ctx, Report{Observer: "brief"}, time.Millisecond))
	f.do("HSET", f.keys.reports(), "damaged", "?")
	var reports []Report
	f.eventually("a report to expire", func() bool {
		var err error
		reports, err = f.Reports(ctx)
		f.ok(err)
		return len(reports) == 1
	})
	f.equal("reports", reports, []Report{last})
	f.equal("fields", f.do("HLEN", f.keys.reports()), int64(1))
}
