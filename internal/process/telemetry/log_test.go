package telemetry

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"
)

func TestLogLinesHaveTraceIDsOnceAndAtTheTop(t *testing.T) {
	sc := unsampledRoot()
	ctx := trace.ContextWithSpanContext(t.Context(), sc)
	ids := fmt.Sprintf(`"trace_id":"%s","span_id":"%s"`, sc.TraceID(), sc.SpanID())
	var out bytes.Buffer
	log := WithTraceIDs(NewLogger(&out, slog.LevelInfo, "json").With("a", 1))
	grouped := log.WithGroup("g").With("b", 2)

	log.DebugContext(ctx, "hidden")
	log.InfoContext(ctx, "flat")
	grouped.InfoContext(ctx, "grouped", "c", 3)
	grouped.InfoContext(t.Context(), "no span")
	wantAll(t, out.String(),
		`"msg":"flat","a":1,`+ids+"}\n",
		`"msg":"grouped","a":1,`+ids+`,"g":{"b":2,"c":3}}`,
		`"msg":"no span","a":1,"g":{"b":2}}`)
	if strings.Contains(out.String(), "hidden") {
		t.Error("the level is ignored")
	}

	NewLogger(&out, slog.LevelInfo, "text").InfoContext(ctx, "plain")
	wantAll(t, out.String(), "msg=plain trace_id="+sc.TraceID().String())
}
