package storagetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func testChanges(f Fixture) {
	empty := f.View()
	v := empty
	moving := record.Assignment{Epoch: 1, Owner: "w", Moving: true, Next: "x"}
	standing := func(to record.Standing) func(*record.View, *record.ViewChange) {
		return func(v *record.View, c *record.ViewChange) { c.SetStanding(v.Members["w"], to) }
	}
	var lost record.Lock
	var done []*record.ViewChange
	for _, edit := range []func(*record.View, *record.ViewChange){
		func(v *record.View, c *record.ViewChange) {
			c.AddSpace(record.Type{Prefix: "p", StateVersion: 1}, 4)
			c.Join(v, "w", record.Profile{Name: `é<"/>`})
		},
		standing(record.Standing{Status: record.Up}),
		standing(record.Standing{Status: record.Up, Drained: true}),
		standing(record.Standing{Status: record.Up}),
		func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], "w") },
		func(v *record.View, c *record.ViewChange) {
			lost = v.Locks["l"]
			c.UnderLock("l", lost)
			c.Assign(v.Spaces["p"], 3, record.Assignment{Epoch: 1, Owner: "w"})
		},
		func(v *record.View, c *record.ViewChange) { c.Assign(v.Spaces["p"], 3, moving) },
		func(v *record.View, c *record.ViewChange) { c.RaiseStateVersion(v.Spaces["p"], 2) },
		func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], "") },
		standing(record.Standing{Status: record.Down}),
		func(v *record.View, c *record.ViewChange) { c.Remove(v, v.Members["w"]) },
	} {
		before := f.View()
		done = append(done, f.Change(edit))
		for _, c := range done {
			f.Equal("a second run applies", f.Try(c), false)
		}
		next := f.Followed(v)
		f.Equal("the earlier view", v, before)
		v = next
	}
	f.Followed(empty)
	f.Equal("the count", v.Seq, uint64(len(done)))
	f.Equal("the assignment", v.Spaces["p"].Shards[3], moving)
	f.Equal("members", len(v.Members), 0)

	var deposed record.ViewChange
	deposed.UnderLock("l", lost)
	deposed.Assign(v.Spaces["p"], 0, record.Assignment{Epoch: 1, Owner: "w"})
	f.Equal("a change under a lost lock applies", f.Try(&deposed), false)
}

func testChangeWithoutEdits(f Fixture) {
	v := f.View()
	f.Change(func(*record.View, *record.ViewChange) {})
	f.Change(func(v *record.View, c *record.ViewChange) { c.UnderLock("l", v.Locks["l"]) })
	f.Followed(v)
}

// follower follows v on a connection of its own, until it gets another view or an error.
func (f Fixture) follower(v *record.View) (storage.Store, func() (*record.View, error)) {
	s, done := f.cluster.Connect(f.T), make(chan error, 1)
	next := v
	go func() {
		var err error
		for err == nil && next == v {
			next, err = s.Follow(f.T.Context(), v)
		}
		done <- err
	}()
	return s, func() (*record.View, error) {
		f.Eventually("the follower to return", func() bool { return len(done) > 0 })
		err := <-done
		return next, err
	}
}

func testFollow(f Fixture) {
	f.Join("a")
	v := f.View()
	_, await := f.follower(v)

	brief, cancel := context.WithTimeout(f.T.Context(), 20*time.Millisecond)
	defer cancel()
	if next, err := f.S.Follow(brief, v); err == nil && next != v {
		f.T.Fatalf("with no change the view became %+v", next)
	}

	f.Join("b")
	next, err := await()
	f.OK(err)
	f.Equal("another connection's view", next, f.View())
}

func testFollowAnotherHistory(f Fixture) {
	f.Join("a")
	f.Join("b")
	v := f.View()
	f.cluster.Wipe()
	f.Equal("the count after a loss", f.Followed(v).Seq, uint64(0))
	// It has the same length.
	f.Join("c")
	f.Join("d")
	f.Followed(v)
}

func testNewerFormat(f Fixture) {
	f.Join("w")
	v := f.View()
	f.Change(func(_ *record.View, c *record.ViewChange) { c.Set("unknown/x", "?") })
	v = f.Followed(v)
	f.Change(func(_ *record.View, c *record.ViewChange) {
		c.Set("member/x", "not JSON")
		c.Set("member/x", "")
	})
	v = f.Followed(v)

	var c record.ViewChange
	c.Set("member/w", "of another form")
	c.Set(record.FieldFormat, "99")
	_, _, err := f.S.Apply(f.T.Context(), &c)
	f.OK(err)
	_, followed := f.S.Follow(f.T.Context(), v)
	_, read := f.S.Snapshot(f.T.Context())
	for _, err := range []error{followed, read} {
		if newer, is := errors.AsType[*record.FormatError](err); !is || newer.Found != "99" {
			f.T.Fatalf("got %v, want a FormatError", err)
		}
	}
}

func testLeases(f Fixture) {
	beat := func(uid string, late time.Duration) map[string]int64 {
		silent, err := f.S.Beat(f.T.Context(), uid, late)
		f.OK(err)
		return silent
	}
	downOnceSilent := func() *record.ViewChange {
		var silent map[string]int64
		f.Eventually("b to be silent", func() bool {
			silent = beat("a", time.Millisecond)
			return len(silent) > 0
		})
		f.Equal("the silent members", slices.Collect(maps.Keys(silent)), []string{"b"})
		c := new(record.ViewChange)
		c.DownSilent(f.View().Members["b"], silent["b"])
		return c
	}
	f.Join("a")
	f.Join("b")
	f.Equal("silent", beat("a", time.Hour), map[string]int64{})
	down := downOnceSilent()
	beat("b", time.Hour)
	f.Equal("down after a new heartbeat", f.Try(down), false)
	f.Equal("down", f.Try(downOnceSilent()), true)
	for _, uid := range []string{"b", "b", "stranger"} {
		_, err := f.S.Beat(f.T.Context(), uid, time.Hour)
		f.Equal("a heartbeat with no lease", err, storage.ErrNoLease)
	}
	f.Equal("silent after that", beat("a", time.Millisecond), map[string]int64{})
	f.Equal("cut masters", len(f.S.CutMasters()), 0)
}

func testReports(f Fixture) {
	ctx, last := f.T.Context(), storage.Report{Observer: "g", Gateway: true, Failing: []string{"b"}, Cut: []string{"m:1"}}
	last.Load = &storage.Load{Seq: 2, Millis: 5000, Fixed: 1, Spaces: map[string]storage.SpaceLoad{"p": {Shards: map[int]uint64{7: 90}, Rest: 3}}}
	for _, r := range []storage.Report{{Observer: "g", Gateway: true, Failing: []string{"a"}}, last, last} {
		f.OK(f.S.Report(ctx, r, time.Hour))
	}
	f.OK(f.S.Report(ctx, storage.Report{Observer: "brief"}, time.Millisecond))
	var reports []storage.Report
	f.Eventually("a report to expire", func() bool {
		var err error
		reports, err = f.S.Reports(ctx)
		f.OK(err)
		return len(reports) == 1
	})
	f.Equal("reports", reports, []storage.Report{last})
}

func testTimed(f Fixture) {
	pass := func(holder string) record.Lock {
		f.Change(func(v *record.View, c *record.ViewChange) { c.PassLock("l", v.Locks["l"], holder) })
		return f.View().Locks["l"]
	}
	claim := func(under record.Lock, ttl time.Duration) storage.TimedClaim {
		return storage.TimedClaim{Name: "l", Run: record.NewID(), Under: under, TTL: ttl}
	}
	holds := func(step storage.LockStep, claim storage.TimedClaim) bool {
		f.T.Helper()
		held, err := f.S.Timed(f.T.Context(), step, claim)
		f.OK(err)
		return held
	}
	f.Equal("a take with no lock in the view", holds(storage.Take, claim(record.Lock{}, time.Hour)), false)
	first := claim(pass("a"), time.Hour)
	f.Equal("a take", holds(storage.Take, first), true)
	f.Equal("the same again", holds(storage.Take, first), true)

	shorter := first
	shorter.TTL = 0
	f.Equal("a renewal for less time, which must not shorten it", holds(storage.Renew, shorter), true)

	lock := pass("b")
	brief := claim(lock, time.Millisecond)
	f.Equal("the next holder must wait", holds(storage.Take, brief), false)
	f.Equal("its release", holds(storage.Release, brief), false)
	f.Equal("a deposed run still renews", holds(storage.Renew, first), true)
	f.Equal("a release", holds(storage.Release, first), false)
	f.Equal("a late renewal", holds(storage.Renew, first), false)
	f.Equal("a deposed holder's take", holds(storage.Take, first), false)

	f.Equal("a take after the release", holds(storage.Take, brief), true)
	last := claim(lock, time.Hour)
	f.Eventually("the lock to lapse", func() bool { return holds(storage.Take, last) })
	f.Equal("a renewal after that", holds(storage.Renew, brief), false)
}

func testRunMarks(f Fixture) {
	for _, c := range []struct {
		why, process string
		verb         storage.RunVerb
		others       int
	}{
		{"the first try", "a", storage.TryRun, 0},
		{"its repeat", "a", storage.TryRun, 0},
		{"a try beside a mark", "b", storage.TryRun, 1},
		{"which left none", "a", storage.TryRun, 0},
		{"a beginning beside a mark", "b", storage.BeginRun, 1},
		{"its repeat", "b", storage.BeginRun, 1},
		{"which left one", "c", storage.TryRun, 2},
		{"an undo", "a", storage.UndoRun, 1},
		{"which left the other's", "c", storage.BeginRun, 1},
		{"an end", "a", storage.EndRun, 2},
		{"which left none", "a", storage.TryRun, 0},
		{"an undo of the only mark", "a", storage.UndoRun, 0},
		{"which left none", "b", storage.TryRun, 0},
	} {
		// Another message is marked and ended beside it each time.
		others, err := f.S.MarkRuns(f.T.Context(), c.process, []storage.RunStep{
			{Verb: storage.BeginRun, Message: "other"}, {Verb: c.verb, Message: "p:0 é\tm"}, {Verb: storage.EndRun, Message: "other"},
		})
		f.OK(err)
		f.Equal(c.why, others, []int{0, c.others, 0})
	}
}

func testClose(f Fixture) {
	ctx, c := f.T.Context(), f.Own(0, 1)
	f.Join("w")
	s, await := f.follower(f.View())
	f.Equal("closed at first", s.Closed(), false)
	s.Close()
	f.Equal("closed", s.Closed(), true)

	c.Writes = []record.Write{Put("x", "1")}
	failure := func(_ any, err error) error { return err }
	_, _, applyErr := s.Apply(ctx, new(record.ViewChange))
	_, _, idsErr := s.IDs(ctx, spaceOf("p", 1), "", storage.IDCursor{}, 1)
	for request, err := range map[string]error{
		"Follow":   failure(await()),
		"Acquire":  s.Acquire(ctx, "w", []storage.Claim{{Shard: c.Shard, Epoch: 2}})[0].Err,
		"Commit":   s.Commit(ctx, []storage.Commit{c})[0].Err,
		"Local":    s.Local(ctx, 0, []storage.LocalOp{{Shard: c.Shard, ID: "x", Load: true}})[0].Err,
		"Snapshot": failure(s.Snapshot(ctx)),
		"Apply":    applyErr,
		"Sweep":    s.Sweep(ctx, "p", record.Retired{Generation: 1, Unswept: 2}),
		"Beat":     failure(s.Beat(ctx, "w", time.Hour)),
		"Report":   s.Report(ctx, storage.Report{Observer: "w"}, time.Hour),
		"Reports":  failure(s.Reports(ctx)),
		"Timed":    failure(s.Timed(ctx, storage.Release, storage.TimedClaim{Name: "l", Run: "r"})),
		"MarkRuns": failure(s.MarkRuns(ctx, "w", []storage.RunStep{{Verb: storage.TryRun, Message: "m"}})),
		"Peek":     failure(s.Peek(ctx, []storage.Look{{Shard: c.Shard, Gets: [][]string{{"e:x"}}}})),
		"IDs":      idsErr,
	} {
		if err == nil || errors.Is(err, storage.ErrNoLease) {
			f.T.Errorf("%s on a closed store gave %v", request, err)
		}
	}
	c.Writes = nil
	f.Equal("the state on another connection", f.States(c, "x"), []string{""})
}
