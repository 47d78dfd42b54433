package tests

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/shardkeel/shardkeel/tests/harness"
)

const callerSpan = "00f067aa0ba902b7"

func traceID(n int) string { return fmt.Sprintf("%032x", n) }

func traceparent(trace string) []string {
	return []string{"traceparent", "00-" + trace + "-" + callerSpan + "-01"}
}

// outline draws the spans below parent, with siblings in order of name.
func outline(spans []harness.Span, parent, indent string) string {
	var children []string
	for _, s := range spans {
		if s.Parent != parent {
			continue
		}
		line := indent + s.Service + ": " + s.Name
		if s.Kind != tracepb.Span_SPAN_KIND_INTERNAL {
			line += " (" + strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_") + ")"
		}
		children = append(children, line+"\n"+outline(spans, s.ID, indent+"  "))
	}
	slices.Sort(children)
	return strings.Join(children, "")
}

func TestOneTraceRunsFromTheCallerToTheCommit(t *testing.T) {
	t.Parallel()
	collector := harness.NewCollector(t)
	c := newCluster(t, collector.Env()...)
	g := c.Gateway("OTEL_SERVICE_NAME=front", "SHARDKEEL_LOG_LEVEL=debug")
	w := c.Worker("OTEL_SERVICE_NAME=back")
	c.Settle()
	// A call that came before its shard was acquired could be sent twice.
	for _, id := range numberedIDs(60) {
		add(g, id).Want(t, http.StatusOK)
	}

	add(g, "a", traceparent(traceID(1))...).WantBody(t, value(1))
	refusal := g.Command("counter", "a", "add", `{"by":"x"}`, traceparent(traceID(2))...).Want(t, http.StatusBadRequest)
	if refusal.Problem.TraceID != traceID(2) {
		t.Errorf("got %v, want the caller's trace id", refusal)
	}
	add(g, "a", "traceparent", "00-"+traceID(3)+"-"+callerSpan+"-00").WantBody(t, value(2))
	// A graceful stop exports what is left, so after it nothing more can come.
	g.Term()
	w.Term()

	const want = `front: POST /v1/entities/{type}/{id}/{method} (SERVER)
  front: link (CLIENT)
    back: serve (SERVER)
      back: commit
      back: handler
      back: load
      back: mailbox
`
	spans := collector.Trace(traceID(1))
	if got := outline(spans, callerSpan, ""); got != want || len(spans) != strings.Count(want, "\n") {
		t.Errorf("the trace of %d spans is\n%swant\n%s", len(spans), got, want)
	}
	if spans := collector.Trace(traceID(3)); len(spans) > 0 {
		t.Errorf("a trace that the caller did not sample has the spans %+v", spans)
	}
	wantMentions(t, g.Output(), `"trace_id":"`+traceID(1)+`"`)
}

func TestMetricsGoByOTLPAndToPrometheusWithNoEntityID(t *testing.T) {
	t.Parallel()
	const id = "tell-tale"
	collector := harness.NewCollector(t)
	c := newCluster(t, collector.Env()...).Up(1, 1)
	g, w := c.Gateways[0], c.Workers[0]
	add(g, id).WantBody(t, value(1))
	add(g, id).WantBody(t, value(2))
	g.View("document", id).Want(t, http.StatusNotFound)
	// Made-up names would be as unbounded as ids.
	g.Command(id, "a", "add", "").Want(t, http.StatusNotFound)
	g.Command("counter", "a", id, "").Want(t, http.StatusNotFound)

	const counter, anyAmount = `type="counter"`, -1
	for _, tc := range []struct {
		scrape func(context.Context) (string, error)
		name   string
		labels []string
		want   float64
	}{
		{g.Metrics, "shardkeel_calls_total", []string{counter, `method="add"`, `code="ok"`}, 2},
		{g.Metrics, "shardkeel_calls_total", []string{`type="document"`, `method="view"`, `code="not_found"`}, 1},
		{g.Metrics, "shardkeel_call_duration_seconds_count", []string{counter, `method="add"`}, 2},
		{w.Metrics, "shardkeel_mailbox_wait_seconds_count", []string{counter}, 2},
		{w.Metrics, "shardkeel_commit_batch_size_count", nil, anyAmount},
		{w.Metrics, "shardkeel_commit_duration_seconds_count", nil, anyAmount},
		{w.Metrics, "shardkeel_commits_fenced_total", nil, 0},
		{w.Metrics, "shardkeel_entities_active", []string{counter}, 1},
		{w.Metrics, "shardkeel_shards_owned", []string{counter}, harness.QuickShards},
	} {
		harness.Eventually(t, fmt.Sprint(tc.name, tc.labels), func(ctx context.Context) error {
			text, err := tc.scrape(ctx)
			if err != nil {
				return err
			}
			if strings.Contains(text, id) {
				t.Fatalf("/metrics holds a caller's text:\n%s", text)
			}
			if got, found := harness.Sum(text, tc.name, tc.labels...); !found || got != tc.want && tc.want != anyAmount {
				return fmt.Errorf("got %v (reported: %t), want %v", got, found, tc.want)
			}
			return nil
		})
	}
	g.AdminAPI.Do(http.MethodGet, "/metrics", "").Want(t, http.StatusOK)

	harness.Eventually(t, "metrics by OTLP", func(context.Context) error {
		missing := []string{
			"shardkeel.calls", "shardkeel.call.duration", "shardkeel.mailbox.wait", "shardkeel.commit.batch_size",
			"shardkeel.commit.duration", "shardkeel.commits.fenced", "shardkeel.entities.active", "shardkeel.shards.owned",
		}
		for _, m := range collector.Metrics() {
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == m.GetName() })
		}
		if len(missing) > 0 {
			return fmt.Errorf("%v have not arrived", missing)
		}
		return nil
	})
	g.Term()
	w.Term()
	for _, m := range collector.Metrics() {
		if strings.Contains(m.String(), id) {
			t.Fatalf("an exported metric holds a caller's text: %v", m)
		}
	}
}

func TestNothingIsExportedUnlessAskedFor(t *testing.T) {
	t.Parallel()
	// An exporter that was started with no endpoint would use one of these.
	var dialled atomic.Bool
	for _, addr := range []string{"127.0.0.1:4317", "127.0.0.1:4318"} {
		l, err := net.Listen("tcp", addr)
		if err != nil {
			t.Skipf("the test cannot stand in for the default collector: %v", err)
		}
		t.Cleanup(func() { _ = l.Close() })
		go func() {
			if conn, err := l.Accept(); err == nil {
				dialled.Store(true)
				_ = conn.Close()
			}
		}()
	}

	c := newCluster(t).Up(1, 1)
	g := c.Gateways[0]
	add(g, "a", traceparent(traceID(1))...).WantBody(t, value(1))
	if r := g.View("counter", "absent", traceparent(traceID(2))...); r.Problem.TraceID != traceID(2) {
		t.Errorf("got %v, want the caller's trace id even with tracing off", r)
	}
	// Stopping would flush any exporter.
	g.Term()
	c.Workers[0].Term()
	if dialled.Load() {
		t.Error("a program dialled the default collector with no OTEL_ variable set")
	}
}
