package telemetry

import (
	"context"
	"io"
	"log/slog"
	"slices"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// NewLogger returns a logger with trace ids that writes "json", or else text.
func NewLogger(w io.Writer, level slog.Level, format string) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return WithTraceIDs(slog.New(slog.NewJSONHandler(w, options)))
	}
	return WithTraceIDs(slog.New(slog.NewTextHandler(w, options)))
}

// AdoptSDKLog gives log what OpenTelemetry's SDK would print as plain text. That is
// a global setting, and so only for our own programs.
func AdoptSDKLog(log *slog.Logger) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("OpenTelemetry reports an error", "error", err) }))
	// These are about the variables, of which Start gives its own warnings.
	otel.SetLogger(funcr.New(func(_, line string) { log.Debug("OpenTelemetry's own log", "line", line) }, funcr.Options{}))
}

// WithTraceIDs returns a logger that adds trace_id and span_id to each record
// whose context holds a span. A logger that already does is returned as it is.
func WithTraceIDs(log *slog.Logger) *slog.Logger {
	if _, ok := log.Handler().(*traceHandler); ok {
		return log
	}
	return slog.New(&traceHandler{Handler: log.Handler()})
}

// InSpan is WithTraceIDs for a logger whose records belong to a span, unless their context has another.
func InSpan(log *slog.Logger, span trace.SpanContext) *slog.Logger {
	h := *WithTraceIDs(log).Handler().(*traceHandler)
	h.span = span
	return slog.New(&h)
}

// traceHandler keeps the ids out of groups, since log stores look for them at
// the top of a record.
type traceHandler struct {
	slog.Handler
	span trace.SpanContext
	// top is the handler before its first group, and steps lead from there to
	// Handler. Both are nil while no group is open.
	top   slog.Handler
	steps []func(slog.Handler) slog.Handler
}

func (h *traceHandler) Handle(ctx context.Context, r slog.Record) error {
	sc := trace.SpanContextFromContext(ctx)
	if !sc.IsValid() {
		sc = h.span
	}
	if !sc.IsValid() {
		return h.Handler.Handle(ctx, r)
	}
	ids := []slog.Attr{slog.String("trace_id", sc.TraceID().String()), slog.String("span_id", sc.SpanID().String())}
	if h.top == nil {
		r = r.Clone()
		r.AddAttrs(ids...)
		return h.Handler.Handle(ctx, r)
	}
	next := h.top.WithAttrs(ids)
	for _, step := range h.steps {
		next = step(next)
	}
	return next.Handle(ctx, r)
}

func (h *traceHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if h.top == nil {
		return &traceHandler{Handler: h.Handler.WithAttrs(attrs), span: h.span}
	}
	return h.then(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
}

func (h *traceHandler) WithGroup(name string) slog.Handler {
	return h.then(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h *traceHandler) then(step func(slog.Handler) slog.Handler) slog.Handler {
	top := h.top
	if top == nil {
		top = h.Handler
	}
	return &traceHandler{Handler: step(h.Handler), span: h.span, top: top, steps: append(slices.Clip(h.steps), step)}
}
