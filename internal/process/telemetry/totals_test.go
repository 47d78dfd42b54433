package telemetry

import (
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestTotals(t *testing.T) {
	tel := Off()
	record := func(method, code string, took time.Duration) {
		tel.Turn("cart", method, code, took)
	}
	record("add", "ok", time.Millisecond)
	record("pay", "declined", 0)
	record("add", call.CodeUnavailable, time.Minute)
	record(call.EventsMethod, "ok", time.Minute)
	want := admin.CallStats{Calls: 3, Errors: 1, Latency: [17]int64{0: 1, 3: 1, 16: 1}}
	if got := tel.Totals(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
