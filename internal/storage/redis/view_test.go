package redis

import (
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func testTrimmedStream(f fixture) {
	f.Join("a")
	v := f.View()
	f.Join("b")
	f.Join("c")
	f.do("XTRIM", f.keys.log(), "MAXLEN", 1)
	f.Followed(v)
}

func testBeatsAcrossClockSteps(f fixture) {
	beat := func(uid string) map[string]int64 {
		silent, err := f.Beat(f.T.Context(), uid, time.Hour)
		f.OK(err)
		return silent
	}
	f.Join("a")
	f.Join("b")
	// Long ago, and ahead of a clock that has stepped back.
	for _, last := range []int64{1_000_000_000_001, 9_000_000_000_001} {
		f.do("ZADD", f.keys.beats(), last, "b")
		f.Equal("silent", beat("a"), map[string]int64{"b": last})
	}
	var c record.ViewChange
	c.DownSilent(f.View().Members["b"], 9_000_000_000_001)
	beat("b")
	f.Equal("down after a new heartbeat", f.Try(&c), false)
	f.do("ZADD", f.keys.beats(), 9_000_000_000_001, "b")
	f.Equal("down", f.Try(&c), true)
}

func testReportsAreRemoved(f fixture) {
	ctx := f.T.Context()
	f.OK(f.Report(ctx, storage.Report{Observer: "g"}, time.Hour))
	f.OK(f.Report(ctx, storage.Report{Observer: "brief"}, time.Millisecond))
	f.do("HSET", f.keys.reports(), "damaged", "?")
	f.Eventually("a report to expire", func() bool {
		reports, err := f.Reports(ctx)
		f.OK(err)
		return len(reports) == 1
	})
	f.Equal("fields", f.do("HLEN", f.keys.reports()), int64(1))
}

func testQuietStream(f fixture) {
	f.Join("a")
	v := f.View()
	f.Equal("a quiet stream gives the same view", f.Followed(v) == v, true)
}

func testRunMarksLapse(f fixture) {
	old := fmt.Sprint(time.Now().Add(-storage.RunMarkLife-time.Minute).UnixMilli(), " dead")
	f.do("HSET", f.keys.runs(), "m", old, "forgotten", old, "damaged", "?")
	others, err := f.MarkRuns(f.T.Context(), "p", []storage.RunStep{{Verb: storage.TryRun, Message: "m"}})
	f.OK(err)
	f.Equal("the other marks", others, []int{0})
	f.Equal("fields", f.do("HKEYS", f.keys.runs()), []any{"m"})
}
