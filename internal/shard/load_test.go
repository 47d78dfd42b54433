package shard

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func TestAReportOfLoadIsBoundedAndLeavesNoCallOut(t *testing.T) {
	tallies := []tally{{calls: 7}}
	for space := range 100 {
		prefix := fmt.Sprintf("%s%03d", strings.Repeat("x", 61), space)
		for shard := 16383; shard >= 0; shard -= 16 {
			tallies = append(tallies, tally{prefix, shard, math.MaxUint32 - 16383 + uint64(shard), true})
		}
	}
	load, calls := summarize(tallies)
	load.Seq, load.Millis = math.MaxUint64, time.Hour.Milliseconds()
	sum := load.Fixed
	for _, space := range load.Spaces {
		sum += space.Rest
		for _, n := range space.Shards {
			sum += n
		}
		if space.Shards[16383] == 0 || !slices.Contains(space.Hung, 16383) {
			t.Fatal("the busiest shard is not named")
		}
	}
	if size := len(record.Line(storage.Report{Load: load})); size > maxLoadBytes || sum != calls {
		t.Errorf("%d bytes, for %d of %d calls", size, sum, calls)
	}
}

const maxLoadBytes = 9 << 10

type countedReports struct {
	*memory.Store
	written atomic.Int64
}

func (s *countedReports) Report(ctx context.Context, r storage.Report, ttl time.Duration) error {
	s.written.Add(1)
	return s.Store.Report(ctx, r, ttl)
}

func TestAnIdleMemberReportsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, log := &countedReports{Store: memory.New().Connect()}, slog.New(slog.DiscardHandler)
		h := NewHost("w", []*entity.Type{{Prefix: "cart", Shape: record.Sharded}}, membership.Terms{Shards: map[string]int{"cart": 4}},
			HostOptions{Watcher: membership.NewWatcher(store, time.Second, telemetry.Off(), log), Log: log})
		go h.ReportLoad(t.Context(), LoadSettings{Every: time.Second, Floor: 50})
		time.Sleep(time.Millisecond)
		for i, period := range []struct{ calls, written int64 }{{0, 0}, {4, 0}, {90, 1}, {90, 2}, {0, 3}, {0, 3}, {4, 3}} {
			h.regions["cart"].slots[2].served.Add(uint32(period.calls))
			time.Sleep(time.Second)
			synctest.Wait()
			if n := store.written.Load(); n != period.written {
				t.Fatalf("%d reports after period %d, want %d", n, i, period.written)
			}
		}
	})
}

// uneven is three members, of which "a" has given up all shards but one that is hot.
type uneven struct {
	*agenda
	v   *membership.View
	now time.Time
}

func newUneven() *uneven {
	u := &uneven{v: &membership.View{View: &record.View{Members: map[string]*record.Member{}}}, now: time.Unix(1, 0)}
	u.agenda = newAgenda(ManagerSettings{RebalanceRate: 1, Load: LoadSettings{Every: time.Second, Floor: 50}})
	space := &record.Space{Prefix: "cart", Shape: record.Sharded}
	for _, uid := range strings.Fields("a b b b b c c c c") {
		space.Shards = append(space.Shards, record.Assignment{Epoch: 1, Owner: uid})
		u.v.Members[uid] = &record.Member{
			UID: uid, Standing: record.Standing{Status: record.Up},
			Profile: record.Profile{ReportsLoad: true, Types: []record.Type{{Prefix: "cart"}}},
		}
	}
	u.v.Spaces = map[string]*record.Space{"cart": space}
	return u
}

func reportOf(uid string, seq int, shards map[int]uint64) storage.Report {
	load := &storage.Load{Seq: uint64(seq)}
	if shards != nil {
		load.Millis, load.Spaces = 1000, map[string]storage.SpaceLoad{"cart": {Shards: shards}}
	}
	return storage.Report{Observer: uid + loadObserver, Load: load}
}

// period reports whether any shard would move.
func (u *uneven) period(reports ...storage.Report) bool {
	u.now = u.now.Add(time.Second)
	u.hearLoads(u.now, u.v, reports)
	return len(u.moves(u.v, true)) > 0 || len(u.shed(u.v)) > 0
}

func TestUnevenCountsStandWhileTheLoadIsKnownOrUnheardOf(t *testing.T) {
	hot := map[int]uint64{0: 400}
	others := func(seq int) []storage.Report {
		return []storage.Report{
			reportOf("b", seq, map[int]uint64{1: 100, 2: 100, 3: 100, 4: 100}),
			reportOf("c", seq, map[int]uint64{5: 100, 6: 100, 7: 100, 8: 100}),
		}
	}
	for name, c := range map[string]struct {
		later func(seq int) []storage.Report
		moves bool
	}{
		"it goes on":          {func(seq int) []storage.Report { return append(others(seq), reportOf("a", seq, hot)) }, false},
		"a report is stale":   {func(seq int) []storage.Report { return append(others(seq), reportOf("a", 1, hot)) }, false},
		"a report is missing": {others, false},
		"all are missing":     {func(int) []storage.Report { return nil }, false},
		"it stops": {func(int) []storage.Report {
			return []storage.Report{reportOf("a", 2, nil), reportOf("b", 2, nil), reportOf("c", 2, nil)}
		}, true},
	} {
		u := newUneven()
		if !u.awaitsLoads(u.v) || u.period(append(others(1), reportOf("a", 1, hot))...) || u.awaitsLoads(u.v) {
			t.Fatal("a new manager must wait for the reports, and then move nothing")
		}
		var moves []bool
		for seq := 2; seq < 20; seq++ {
			moves = append(moves, u.period(c.later(seq)...))
		}
		if slices.Contains(moves, true) != c.moves {
			t.Errorf("when %s, the periods with moves are %v", name, moves)
		}
	}
}

func TestAMemberThatTellsNoLoadTurnsItOff(t *testing.T) {
	u := newUneven()
	u.v.Members["c"].ReportsLoad = false
	if u.hearLoads(u.now, u.v, []storage.Report{reportOf("a", 1, map[int]uint64{0: 400})}) || u.awaitsLoads(u.v) || len(u.moves(u.v, true)) == 0 {
		t.Error("the counts were not evened")
	}
}

// BenchmarkCountACall is all that measuring adds to a call, with every core at one shard.
func BenchmarkCountACall(b *testing.B) {
	var s slot
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			s.served.Add(1)
		}
	})
}
