package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The exporters read endpoints, headers, TLS and timeouts from the environment
// themselves. This file reads what Go's SDK leaves to the program: whether to
// export at all, and by which protocol.

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

func keyword(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

func sdkDisabled() bool { return keyword("OTEL_SDK_DISABLED") == "true" }

func samplerIsParentBased() bool {
	sampler := keyword("OTEL_TRACES_SAMPLER")
	return sampler == "" || strings.HasPrefix(sampler, "parentbased_")
}

// otlpVariable names the variable that decides option for signal: the signal's
// own where that is set, else the general one.
func otlpVariable(signal, option string) string {
	if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + option; keyword(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + option
}

// protocolFor returns how to export TRACES or METRICS, or "" for not at all.
func protocolFor(signal string, log *slog.Logger) (string, error) {
	endpoint := otlpVariable(signal, "ENDPOINT")
	if sdkDisabled() || !wantsOTLP(signal, keyword(endpoint) != "", log) {
		return "", nil
	}
	if value := keyword(endpoint); value != "" {
		// An exporter would take "collector:4317" for a scheme and send nowhere.
		// The value is not shown, since a URL can hold a password.
		if u, err := url.Parse(value); err != nil || u.Host == "" && u.Scheme != "unix" {
			return "", fmt.Errorf("%s is not valid: use a URL with a scheme, such as http://localhost:4318", endpoint)
		}
	}
	name := otlpVariable(signal, "PROTOCOL")
	switch protocol := keyword(name); protocol {
	case "":
		return protocolHTTP, nil
	case protocolGRPC, protocolHTTP:
		return protocol, nil
	default:
		return "", fmt.Errorf("%s=%q is not valid: use %s or %s", name, os.Getenv(name), protocolGRPC, protocolHTTP)
	}
}

func wantsOTLP(signal string, hasEndpoint bool, log *slog.Logger) bool {
	name := "OTEL_" + signal + "_EXPORTER"
	if keyword(name) == "" {
		return hasEndpoint
	}
	wanted := false
	for exporter := range strings.SplitSeq(keyword(name), ",") {
		switch exporter := strings.TrimSpace(exporter); exporter {
		case "otlp":
			wanted = true
		case "", "none", "prometheus": // /metrics is always served
		default:
			// No error: the variable may be meant for the user's own provider.
			log.Warn("ignoring an exporter other than otlp", "name", name, "exporter", exporter)
		}
	}
	return wanted
}

// newSpanExporter returns nil where traces are not exported.
func newSpanExporter(ctx context.Context, log *slog.Logger) (sdktrace.SpanExporter, error) {
	protocol, err := protocolFor("TRACES", log)
	if protocol == "" {
		return nil, err
	}
	var exporter sdktrace.SpanExporter
	if protocol == protocolGRPC {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("set up the export of traces: %w", err)
	}
	return spanExporter{exporter, &exportLog{log: log.With("signal", "traces")}}, nil
}

// newMetricExporter returns nil where metrics are not exported.
func newMetricExporter(ctx context.Context, log *slog.Logger) (sdkmetric.Exporter, error) {
	protocol, err := protocolFor("METRICS", log)
	if protocol == "" {
		return nil, err
	}
	var exporter sdkmetric.Exporter
	if protocol == protocolGRPC {
		exporter, err = otlpmetricgrpc.New(ctx)
	} else {
		exporter, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("set up the export of metrics: %w", err)
	}
	return metricExporter{exporter, &exportLog{log: log.With("signal", "metrics")}}, nil
}

// exportLog takes the exporters' errors, which the SDK would hand to its global
// handler. It logs an outage when it starts and ends, not for every batch.
type exportLog struct {
	log     *slog.Logger
	failing atomic.Bool
}

func (l *exportLog) note(err error) {
	switch was := l.failing.Swap(err != nil); {
	case err != nil && !was:
		l.log.Warn("OTLP export failed; telemetry is dropped until it works again", "error", err)
	case err == nil && was:
		l.log.Info("OTLP export works again")
	}
}

type spanExporter struct {
	sdktrace.SpanExporter
	log *exportLog
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.log.note(e.SpanExporter.ExportSpans(ctx, spans))
	return nil
}

type metricExporter struct {
	sdkmetric.Exporter
	log *exportLog
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.log.note(e.Exporter.Export(ctx, metrics))
	return nil
}
