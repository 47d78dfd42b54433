package telemetry

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestSpansGoToTheProgramsProvider(t *testing.T) {
	setOTEL(t)
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	t.Cleanup(func() { otel.SetTracerProvider(noop.NewTracerProvider()) })
	tel, _ := start(t)
	shutdown(t, tel) // must leave the borrowed provider running

	root := tel.StartSpan(trace.SpanContext{}, "POST", trace.SpanKindServer)
	root.SetName("POST /route")
	root.SetAttributes(attribute.Int("n", 1))
	if !trace.SpanFromContext(root.Into(t.Context())).IsRecording() {
		t.Error("Into lost the span")
	}
	tel.StartSpan(root.Context(), "handler", trace.SpanKindInternal).End(call.Errorf(call.CodeNotFound, "no"))
	root.End(call.Errorf(call.CodeOutcomeUnknown, "late"))

	spans := recorder.Ended()
	if len(spans) != 2 {
		t.Fatalf("%d spans, want 2", len(spans))
	}
	child, top := spans[0], spans[1]
	if top.Name() != "POST /route" || top.SpanKind() != trace.SpanKindServer || top.Parent().IsValid() ||
		top.Status().Code != codes.Error || !slices.Contains(top.Attributes(), attribute.Int("n", 1)) {
		t.Errorf("root: %+v", tracetest.SpanStubFromReadOnlySpan(top))
	}
	if !child.Parent().Equal(top.SpanContext()) || child.Status().Code != codes.Unset ||
		!slices.Contains(child.Attributes(), attribute.String("shardkeel.code", "not_found")) {
		t.Errorf("child: %+v", tracetest.SpanStubFromReadOnlySpan(child))
	}
}

func TestTraceIDsWithTracingOff(t *testing.T) {
	unset, _ := start(t)
	for _, tel := range []*Telemetry{Off(), unset} {
		a := tel.StartSpan(trace.SpanContext{}, "a", trace.SpanKindServer)
		b := tel.StartSpan(trace.SpanContext{}, "b", trace.SpanKindServer)
		if sc := a.Context(); !sc.IsValid() || sc.IsSampled() || a.Recording() || sc.TraceID() == b.Context().TraceID() {
			t.Errorf("roots %v and %v, want distinct unsampled ones", sc, b.Context())
		}
		sampled := a.Context().WithTraceFlags(trace.FlagsSampled)
		child := tel.StartSpan(sampled, "c", trace.SpanKindClient)
		if !trace.SpanContextFromContext(child.Into(t.Context())).Equal(sampled) {
			t.Error("the caller's span was not passed on")
		}
	}
}

func TestZeroSpanDoesNothing(t *testing.T) {
	var s Span
	s.SetName("x")
	s.SetAttributes(attribute.Int("n", 1))
	s.End(call.Errorf(call.CodeBusy, "full"))
	if s.Recording() || s.Into(t.Context()) != t.Context() {
		t.Error("the zero Span has an effect")
	}
}

func TestSamplerCanOverruleAnUnsampledCaller(t *testing.T) {
	url, _ := collector(t, http.StatusOK)
	for sampler, want := range map[string]bool{"": false, "always_on": true} {
		tel, _ := start(t, "EXPORTER_OTLP_ENDPOINT="+url, "TRACES_SAMPLER="+sampler)
		if got := tel.StartSpan(unsampledRoot(), "serve", trace.SpanKindServer).Recording(); got != want {
			t.Errorf("sampler %q: Recording = %v", sampler, got)
		}
	}
}

// oneCall does what a gateway and a worker together do for a call.
func oneCall(tel *Telemetry, parent trace.SpanContext) {
	for _, kind := range []trace.SpanKind{trace.SpanKindServer, trace.SpanKindClient, trace.SpanKindInternal} {
		span := tel.StartSpan(parent, "step", kind)
		span.SetAttributes(attribute.String("type", "counter"))
		span.End(nil)
		parent = span.Context()
	}
	tel.MailboxWait("counter", time.Millisecond)
	tel.Batch(3, time.Millisecond)
	tel.Turn("counter", "add", "ok", 0)
	tel.Call("counter", "add", "ok", time.Millisecond)
}

func TestUnsampledCallAllocatesNothing(t *testing.T) {
	url, _ := collector(t, http.StatusOK)
	unset, _ := start(t)
	exporting, _ := start(t, "EXPORTER_OTLP_ENDPOINT="+url)
	off := Off()
	for name, run := range map[string]func(){
		"off":       func() { oneCall(off, trace.SpanContext{}) },
		"unset":     func() { oneCall(unset, trace.SpanContext{}) },
		"exporting": func() { oneCall(exporting, unsampledRoot()) },
	} {
		if n := testing.AllocsPerRun(1000, run); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkUnsampledCall(b *testing.B) {
	tel, _ := start(b)
	b.ReportAllocs()
	for b.Loop() {
		oneCall(tel, trace.SpanContext{})
	}
}
