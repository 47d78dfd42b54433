package sdk

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	sk "github.com/shardkeel/shardkeel"
)

// measured gives the shelf's workers an admin address, and returns the way to wait for a line of their metrics.
func (s *shelf) measured(t *testing.T) (want func(pattern string)) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	mustSucceed(t, err)
	s.cfg.AdminAddr = listener.Addr().String()
	mustSucceed(t, listener.Close())
	return func(pattern string) {
		t.Helper()
		pollUntil(t, "the metrics have "+pattern, func() bool {
			response, err := http.Get("http://" + s.cfg.AdminAddr + "/metrics")
			mustSucceed(t, err)
			defer func() { _ = response.Body.Close() }()
			text, err := io.ReadAll(response.Body)
			return err == nil && regexp.MustCompile("(?m)^shardkeel_"+pattern+"$").Match(text)
		})
	}
}

// collectSpans has the test's workers export theirs. It sets a variable, so the test cannot be parallel.
func collectSpans(t *testing.T, each func(*spans.Span)) {
	t.Helper()
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collect.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &export) != nil {
			t.Errorf("an export cannot be read: %v", err)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				for _, span := range scope.GetSpans() {
					each(span)
				}
			}
		}
	}))
	t.Cleanup(collector.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL)
}

func TestARunsStepsAreCountedAndStayInTheTraceOfItsStart(t *testing.T) {
	var mu sync.Mutex
	var attempts []trace.TraceID
	collectSpans(t, func(span *spans.Span) {
		mu.Lock()
		defer mu.Unlock()
		if span.GetName() == "attempt" {
			attempts = append(attempts, trace.TraceID(span.GetTraceId()))
		}
	})
	s, job := newShelf(t), sk.Workflow[sk.None, int]("job")
	wantMetric, nudge := s.measured(t), sk.Signal[sk.None](job, "nudge")
	second := func(_ context.Context, a sk.Attempt) (int, error) {
		if a.Number() == 1 {
			return 0, errors.New("not yet")
		}
		return a.Number(), nil
	}
	run := func() (*sk.Cluster, func()) {
		app := sk.NewApp(s.cfg)
		job.Handle(app, func(w *sk.Flow, _ sk.None) (int, error) {
			_, before := sk.Run(w, "before", second, sk.Timeout(time.Minute))
			if _, err := nudge.Await(w, "nudge", sk.Forever); errors.Join(before, err) != nil {
				return 0, errors.Join(before, err)
			}
			return sk.Run(w, "after", second)
		})
		return app.Cluster(), start(t, app)
	}

	own := trace.TraceID{1, 2, 3}
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: own, SpanID: trace.SpanID{4}, TraceFlags: trace.FlagsSampled}))
	c, stop := run()
	_, err := job.Start(ctx, c, "r", sk.None{})
	mustSucceed(t, err)
	wantMetric(`workflow_runs_total\{event="started".*type="workflow.job".*\} 1`)
	wantMetric(`workflow_attempts_total\{event="done".*\} 1`)
	stop()
	c, stop = run()
	mustSucceed(t, nudge.Call(t.Context(), c, "r", sk.None{}))
	wantMetric(`workflow_runs_total\{event="done".*\} 1`)
	wantMetric(`workflow_attempts_total\{event="retried".*\} 1`)
	stop()
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(attempts, slices.Repeat([]trace.TraceID{own}, 4)) {
		t.Errorf("the attempts are in the traces %v, want four in %v", attempts, own)
	}
}
