package telemetry

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Span is one step of a call. The zero Span does nothing.
type Span struct {
	context trace.SpanContext
	span    trace.Span // nil unless it records
}

// StartSpan starts a child of parent, or a root where parent is invalid. Even
// with tracing off the span's Context is valid, so that every problem response
// and log line has a trace id.
func (t *Telemetry) StartSpan(parent trace.SpanContext, name string, kind trace.SpanKind) Span {
	switch valid := parent.IsValid(); {
	case t.tracer == nil && valid:
		return Span{context: parent}
	case t.tracer == nil:
		return Span{context: unsampledRoot()}
	case valid && !parent.IsSampled() && (t.parentBased || kind == trace.SpanKindInternal):
		// An internal span's parent is of this process, so the sampler has
		// already refused the trace.
		return Span{context: parent}
	}
	_, span := t.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), name, trace.WithSpanKind(kind))
	switch sc := span.SpanContext(); {
	case span.IsRecording():
		return Span{context: sc, span: span}
	case sc.IsValid():
		return Span{context: sc}
	default: // the provider has been shut down
		return Span{context: unsampledRoot()}
	}
}

// Origin is the span as a timer or a message stores it, or empty if it is not sampled.
func (s Span) Origin() string {
	if !s.context.IsSampled() {
		return ""
	}
	return s.context.TraceID().String() + "-" + s.context.SpanID().String()
}

// LinkTo links the span to one whose Origin was stored.
func (s Span) LinkTo(origin string) {
	if s.span == nil || origin == "" {
		return
	}
	s.span.AddLink(trace.Link{SpanContext: ReadOrigin(origin)})
}

// ReadOrigin undoes Span.Origin. An empty or damaged one gives an invalid context, which is neither a link nor a parent.
func ReadOrigin(origin string) trace.SpanContext {
	traceHex, spanHex, _ := strings.Cut(origin, "-")
	traceID, _ := trace.TraceIDFromHex(traceHex)
	spanID, _ := trace.SpanIDFromHex(spanHex)
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: spanID, TraceFlags: trace.FlagsSampled, Remote: true})
}

func unsampledRoot() trace.SpanContext {
	var c trace.SpanContextConfig
	// An id of all zeros is invalid, hence the set bits.
	binary.BigEndian.PutUint64(c.TraceID[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(c.TraceID[8:], rand.Uint64())
	binary.BigEndian.PutUint64(c.SpanID[:], rand.Uint64()|1)
	return trace.NewSpanContext(c)
}

// Context is the parent for the next step.
func (s Span) Context() trace.SpanContext { return s.context }

// Recording reports whether names and attributes are kept, and so worth making.
func (s Span) Recording() bool { return s.span != nil }

// SetName renames the span, as when its route becomes known.
func (s Span) SetName(name string) {
	if s.span != nil {
		s.span.SetName(name)
	}
}

// SetAttributes adds attributes to the span.
func (s Span) SetAttributes(attrs ...attribute.KeyValue) {
	if s.span != nil {
		// The copy lets the arguments stay on the stack of every unsampled call.
		s.span.SetAttributes(slices.Clone(attrs)...)
	}
}

// Into returns a context that holds the span, for loggers and users' own spans.
func (s Span) Into(ctx context.Context) context.Context {
	switch {
	case s.span != nil:
		return trace.ContextWithSpan(ctx, s.span)
	case s.context.IsValid():
		return trace.ContextWithSpanContext(ctx, s.context)
	default:
		return ctx
	}
}

// End ends the span; nil stands for success. A 4xx is the caller's doing and
// does not mark the span as failed.
func (s Span) End(err *call.Error) {
	if s.span == nil {
		return
	}
	if err != nil {
		s.span.SetAttributes(attribute.String("shardkeel.code", validText(err.Code, maxTextBytes)), attribute.String("shardkeel.outcome", err.Outcome()))
		if err.Status >= http.StatusInternalServerError {
			s.span.SetStatus(codes.Error, validText(err.Detail, maxTextBytes))
		}
	}
	s.span.End()
}

// maxTextBytes is what a span keeps of a text from outside. It has room for a path with the longest id.
const maxTextBytes = 2 << 10

// validText cuts a text to limit and makes it UTF-8, without which protobuf would refuse a whole export.
func validText(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
