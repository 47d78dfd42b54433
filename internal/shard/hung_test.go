package shard

import (
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// withHang has one shard, in which a handler has hung for some time, and a second member.
func withHang(t *testing.T, age, deadline time.Duration, test func(*estate)) {
	inEstate(t, 1, 1, func(e *estate) {
		e.manage()
		e.join(e.Watcher, "b")
		time.Sleep(time.Second)
		req := call.Request{Kind: call.Query, Method: "hang", ID: "stuck", Deadline: time.Now().Add(deadline)}
		e.Serve(&call.Envelope{Prefix: "t0", Epoch: 1, Request: req}, func(call.Reply) {})
		time.Sleep(age)
		test(e)
	})
}

// tellToMove tells "a" to hand its shard to "b".
func (e *estate) tellToMove() {
	var change record.ViewChange
	change.Assign(e.Watcher.View().Spaces["t0"], 0, record.Assignment{Epoch: 1, Owner: "a", Moving: true, Next: "b"})
	_, err := e.Watcher.Apply(e.t.Context(), &change)
	e.must(err)
}

func (e *estate) wantOwner(uid string) {
	e.t.Helper()
	time.Sleep(5 * time.Second)
	if a := e.Watcher.View().Spaces["t0"].Shards[0]; a.Owner != uid || a.Moving {
		e.t.Fatalf("the shard is assigned as %+v, want it to be with %s", a, uid)
	}
}

func TestOnlyTheFirstMoveOfAHungShardIsCalledOff(t *testing.T) {
	withHang(t, time.Second, time.Minute, func(e *estate) {
		e.tellToMove()
		time.Sleep(roundTrip / 2)
		began := time.Now()
		if err := (<-e.get("t0", "neighbour", 1, nil)).Err; err != nil || time.Since(began) > roundTrip {
			t.Errorf("a neighbour got %v after %s", err, time.Since(began))
		}
		e.wantOwner("a")
		e.tellToMove()
		e.wantOwner("b")
	})
}

func TestAMoveWaitsToSeeWhetherAYoungTurnHangs(t *testing.T) {
	for _, owner := range []string{"a", "b"} {
		withHang(t, 100*time.Millisecond, time.Minute, func(e *estate) {
			e.tellToMove()
			time.Sleep(100 * time.Millisecond)
			if err := (<-e.get("t0", "neighbour", 1, nil)).Err; err != nil {
				t.Errorf("a neighbour got %v", err)
			}
			if owner == "b" {
				e.release <- struct{}{}
			}
			e.wantOwner(owner)
		})
	}
}

func TestADrainedMemberCallsOffNoMove(t *testing.T) {
	withHang(t, time.Second, time.Minute, func(e *estate) {
		e.must(e.Watcher.Amend(e.t.Context(), "a", func(s *record.Standing) { s.Drained = true }))
		e.tellToMove()
		e.wantOwner("b")
	})
}

func TestAMemberWithNoCallsReportsAHangWhileItLasts(t *testing.T) {
	for name, c := range map[string]struct {
		deadline, runs time.Duration
		lingers        bool
	}{
		"a long turn": {time.Minute, 3 * time.Second, false},
		"an overrun":  {2 * time.Second, 3 * time.Second, true},
		"left behind": {2 * time.Second, 5 * time.Minute, false},
	} {
		withHang(t, time.Second, c.deadline, func(e *estate) {
			go e.ReportLoad(e.t.Context(), LoadSettings{Every: time.Second, Floor: 50})
			want := func(after time.Duration, hung bool) {
				time.Sleep(after)
				reports, err := e.store.Reports(e.t.Context())
				e.must(err)
				if slices.ContainsFunc(reports, func(r storage.Report) bool { return len(r.Load.Spaces["t0"].Hung) > 0 }) != hung {
					t.Errorf("%s: after %s more, want hung to be %t", name, after, hung)
				}
			}
			want(c.runs, true)
			e.release <- struct{}{}
			want(2*time.Second, c.lingers)
			want(2*time.Minute, false)
		})
	}
}

func TestTheManagerShedsOnlyShardsThatAreNotReportedHung(t *testing.T) {
	for _, hung := range [][]int{{1, 2, 3, 4}, {1, 2, 3, 5, -1, 99}} {
		u, moved := newUneven(), 0
		for seq := 1; seq < 10; seq++ {
			r := reportOf("b", seq, nil)
			r.Load.Millis, r.Load.Spaces = 1000, map[string]storage.SpaceLoad{"cart": {Rest: 400, Hung: hung}}
			u.now = u.now.Add(time.Second)
			u.hearLoads(u.now, u.v, []storage.Report{r})
			for _, d := range u.shed(u.v) {
				moved += d.forLoad
			}
		}
		if free := !slices.Contains(hung, 4); moved > 1 || (moved == 1) != free {
			t.Errorf("%d of the shards 1 to 4 moved while %v were hung", moved, hung)
		}
	}
}
