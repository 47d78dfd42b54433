package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func scrape(t *testing.T, tel *Telemetry) string {
	t.Helper()
	w := httptest.NewRecorder()
	tel.MetricsHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("/metrics: %d %s", w.Code, w.Body)
	}
	return w.Body.String()
}

func recordAll(tel *Telemetry) {
	tel.ObserveRegions(func() []RegionStats {
		return []RegionStats{{Type: "counter", Entities: 5, Bytes: 60, Shards: 7, Building: 3, Backlog: map[string]int64{"ledger": 2}}}
	})
	for range 2 {
		tel.ObserveFeeds(func() []FeedStats { return []FeedStats{{Consumer: "search", Type: "counter", Behind: 3, Bytes: 40}} })
	}
	tel.Feed("search", "counter", FeedTaken, 9)
	tel.ObserveAttention(func() []admin.Concern { return []admin.Concern{{Kind: admin.ParkedRuns, Name: "checkout", Count: 2}} })
	tel.ObserveStats(someStats(admin.Healthy))
	oneCall(tel, trace.SpanContext{})
	tel.Fenced()
	tel.Rows("counter", RowsSwept, 4)
	tel.Run("workflow.checkout", "parked")
	tel.Attempt("workflow.checkout", "retried")
	tel.TimerLag("counter", time.Millisecond)
	tel.ThrottleWait("cards", time.Millisecond)
	tel.SocketOpened()
	tel.SocketOpened()
	tel.SocketWatches(3)
	tel.SocketClosed("silent")
}

func TestMetrics(t *testing.T) {
	tel, _ := start(t)
	neighbour, _ := start(t)
	recordAll(tel)
	wantAll(t, scrape(t, tel),
		`shardkeel_calls_total{code="ok",method="add",type="counter"} 1`,
		`shardkeel_call_duration_seconds_sum{method="add",type="counter"} 0.001`,
		`shardkeel_turns_total{code="ok",method="add",type="counter"} 1`,
		`shardkeel_mailbox_wait_seconds_count{type="counter"} 1`,
		`shardkeel_commit_batch_size_sum 3`,
		`shardkeel_commit_duration_seconds_sum 0.001`,
		`shardkeel_commits_fenced_total 1`,
		`shardkeel_redis_rollbacks_total 0`,
		`shardkeel_entities_active{type="counter"} 5`,
		`shardkeel_entities_state_bytes{type="counter"} 60`,
		`shardkeel_shards_owned{type="counter"} 7`,
		`shardkeel_rows_total{event="swept",type="counter"} 4`,
		`shardkeel_indexes_building{type="counter"} 3`,
		`shardkeel_workflow_runs_total{event="parked",type="workflow.checkout"} 1`,
		`shardkeel_workflow_attempts_total{event="retried",type="workflow.checkout"} 1`,
		`shardkeel_consumer_behind{consumer="search",type="counter"} 6`,
		`shardkeel_consumer_kept_bytes{consumer="search",type="counter"} 80`,
		`shardkeel_consumer_events_total{consumer="search",event="taken",type="counter"} 9`,
		`shardkeel_attention{kind="parked_runs",name="checkout"} 2`,
		`shardkeel_attention{kind="no_owner",name=""} 0`,
		`shardkeel_sockets_open 1`,
		`shardkeel_sockets_watches 3`,
		`shardkeel_sockets_closed_total{cause="silent"} 1`,
		`go_goroutines`)
	tel.Rollback()
	wantAll(t, scrape(t, tel), `shardkeel_redis_rollbacks_total 1`)

	off := Off()
	recordAll(off)
	off.Rollback()
	shutdown(t, off)
	if strings.Contains(scrape(t, neighbour)+scrape(t, off), "shardkeel_") {
		t.Error("metrics appear where none were recorded")
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/telemetry.md")
	if err != nil {
		t.Fatal(err)
	}
	tel, _ := start(t)
	recordAll(tel)
	served := regexp.MustCompile(`# TYPE (shardkeel_\w+)`).FindAllStringSubmatch(scrape(t, tel), -1)
	for _, m := range served {
		wantAll(t, string(page), "| `"+m[1]+"` |")
	}
	if rows := strings.Count(string(page), "\n| `shardkeel_"); rows != len(served) {
		t.Errorf("the page lists %d metrics, and %d are served", rows, len(served))
	}
}

func TestHandlersCodesAreBounded(t *testing.T) {
	tel, _ := start(t)
	var wg sync.WaitGroup
	for i := range maxCodes + 7 {
		wg.Go(func() { tel.Turn("cart", "add", fmt.Sprint("own_", i), 0) })
	}
	wg.Wait()
	tel.Turn("cart", "add", "ok", 0)
	tel.Turn("cart", "add", call.CodeBusy, 0)
	tel.Turn("cart", "pay", "declined", 0)
	tel.Turn("cart", "pay", "\xff", 0)
	tel.Turn("cart", "pay", strings.Repeat("x", maxCodeBytes+1), 0)
	wantAll(t, scrape(t, tel),
		`{code="other",method="add",type="cart"} 7`,
		`{code="ok",method="add",type="cart"} 1`,
		`{code="busy",method="add",type="cart"} 1`,
		`{code="declined",method="pay",type="cart"} 1`,
		`{code="other",method="pay",type="cart"} 2`)
}

func TestTheRuntimesOwnTurnsKeepTheirNames(t *testing.T) {
	tel, _ := start(t)
	tel.Turn("cart", call.Wake.Method(), "ok", 0)
	tel.Turn("cart", "_made_up", "ok", 0)
	wantAll(t, scrape(t, tel), `{code="ok",method="_timer",type="cart"} 1`, `{code="ok",method="other",type="cart"} 1`)
}

func TestCallersNamesAreBounded(t *testing.T) {
	tel, _ := start(t)
	for i := range 2 * maxMethods {
		tel.Call(fmt.Sprint("typo", i), "add", call.CodeUnknownType, time.Second)
		tel.Call("cart", fmt.Sprint("typo", i), call.CodeUnknownMethod, time.Second)
	}
	tel.Call("\xff", "add", call.CodeInvalidID, time.Second)
	// Two pairs are taken by now: other/other and cart/other.
	for i := range maxMethods + 3 {
		tel.Call("cart", fmt.Sprint("m", i), "ok", time.Second)
	}
	wantAll(t, scrape(t, tel),
		`{code="unknown_type",method="other",type="other"} 2000`,
		`{code="unknown_method",method="other",type="cart"} 2000`,
		`{code="invalid_id",method="other",type="other"} 1`,
		`{code="ok",method="m0",type="cart"} 1`,
		`{code="ok",method="other",type="other"} 5`)
}
