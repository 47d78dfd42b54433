package telemetry

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// totals are a worker's own counts for the admin API. Unlike the metrics they
// are never shared in a process, so that a sum counts each call once. They leave
// out the reads of event streams, which wait on purpose.
type totals struct {
	calls, errors atomic.Int64
	latency       [len(admin.LatencyBoundsMicros) + 1]atomic.Int64
}

func (t *totals) count(method, code string, took time.Duration) {
	if call.Waits(method) {
		return
	}
	t.calls.Add(1)
	bucket, _ := slices.BinarySearch(admin.LatencyBoundsMicros[:], took.Microseconds())
	t.latency[bucket].Add(1)
	switch code {
	case call.CodeBusy, call.CodeHandlerFailed, call.CodeUnavailable, call.CodeOutcomeUnknown:
		t.errors.Add(1)
	}
}

// Totals returns what Turn has counted.
func (t *Telemetry) Totals() admin.CallStats {
	s := admin.CallStats{Errors: t.totals.errors.Load(), Calls: t.totals.calls.Load()}
	for i := range s.Latency {
		s.Latency[i] = t.totals.latency[i].Load()
	}
	return s
}
