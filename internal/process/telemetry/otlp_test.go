package telemetry

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// collector answers OTLP over HTTP and gRPC, and writes down paths and bodies.
// Protobuf holds names as plain text, which is enough here; tests/ decodes spans.
func collector(t *testing.T, status int) (url string, got *logBuffer) {
	got = &logBuffer{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = got.Write(append([]byte(r.URL.Path+"\n"), body...))
		if r.Header.Get("Content-Type") != "application/grpc" {
			w.WriteHeader(status)
			return
		}
		w.Header().Set("Content-Type", "application/grpc")
		_, _ = w.Write(make([]byte, 5)) // the frame of an empty message
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}))
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, got
}

func recordOne(tel *Telemetry) {
	tel.StartSpan(trace.SpanContext{}, "the-span", trace.SpanKindServer).End(nil)
	tel.Call("counter", "add", "ok", time.Millisecond)
}

func TestExport(t *testing.T) {
	const general = "EXPORTER_OTLP_ENDPOINT=URL "
	for variables, want := range map[string][]string{
		general:                                 {"/v1/traces", "the-span", "/v1/metrics", "shardkeel.calls", "1.2.3"},
		general + "EXPORTER_OTLP_PROTOCOL=grpc": {"TraceService", "the-span", "MetricsService", "shardkeel.calls"},
		general + "EXPORTER_OTLP_TRACES_PROTOCOL=GRPC": {"TraceService", "/v1/metrics"},
		general + "TRACES_EXPORTER=none":               {"!the-span", "shardkeel.calls"},
		general + "METRICS_EXPORTER=none":              {"the-span", "!shardkeel.calls"},
		general + "TRACES_SAMPLER=always_off":          {"!the-span"},
		general + "SDK_DISABLED=True":                  {"!/v1/"},
		"EXPORTER_OTLP_TRACES_ENDPOINT=URL/own":        {"/own", "the-span", "!shardkeel.calls"},

		general + "SERVICE_NAME=renamed RESOURCE_ATTRIBUTES=zone=north": {"renamed", "north"},
	} {
		t.Run(variables, func(t *testing.T) {
			url, got := collector(t, http.StatusOK)
			tel, log := start(t, strings.Fields(strings.ReplaceAll(variables, "URL", url))...)
			recordOne(tel)
			shutdown(t, tel)
			for _, w := range want {
				if part, absent := strings.CutPrefix(w, "!"); strings.Contains(got.String(), part) == absent {
					t.Errorf("want %q in %q", w, got)
				}
			}
			if log.String() != "" {
				t.Errorf("logged: %s", log)
			}
		})
	}
}

func TestChoiceOfProtocol(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                 "",
		"EXPORTER_OTLP_PROTOCOL=grpc":      "",
		"TRACES_EXPORTER=console":          "",
		"TRACES_EXPORTER=console,otlp":     protocolHTTP,
		"EXPORTER_OTLP_METRICS_ENDPOINT=x": "",
	} {
		setOTEL(t, strings.Fields(variables)...)
		if got, err := protocolFor("TRACES", slog.New(slog.DiscardHandler)); got != want || err != nil {
			t.Errorf("%q: %q, %v, want %q", variables, got, err, want)
		}
	}
}

func TestBadVariableStopsTheStart(t *testing.T) {
	url, _ := collector(t, http.StatusOK)
	for bad, want := range map[string]string{
		"EXPORTER_OTLP_PROTOCOL=http/json":                                     `OTEL_EXPORTER_OTLP_PROTOCOL="http/json" is not valid: use grpc or`,
		"EXPORTER_OTLP_METRICS_ENDPOINT=" + strings.TrimPrefix(url, "http://"): "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT is not valid",
	} {
		setOTEL(t, "EXPORTER_OTLP_ENDPOINT="+url, bad)
		if _, err := Start(t.Context(), Options{}); err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestFailedExportIsLoggedAndDoesNotFailTheStop(t *testing.T) {
	// The exporter gives up on a 400 at once, and retries a 503 for a minute.
	for _, status := range []int{http.StatusBadRequest, http.StatusServiceUnavailable} {
		url, _ := collector(t, status)
		tel, log := start(t, "EXPORTER_OTLP_ENDPOINT="+url)
		recordOne(tel)
		began := time.Now()
		shutdown(t, tel)
		if took := time.Since(began); took > 5*flushTimeout {
			t.Errorf("%d: Shutdown took %s", status, took)
		}
		wantAll(t, log.String(), "OTLP export failed", "signal=metrics")
	}
}

func TestOutageIsLoggedOnce(t *testing.T) {
	var out logBuffer
	l := exportLog{log: NewLogger(&out, slog.LevelInfo, "text")}
	for _, err := range []error{nil, io.EOF, io.EOF, nil, nil} {
		l.note(err)
	}
	if strings.Count(out.String(), "\n") != 2 {
		t.Errorf("want a line for the start and one for the end:\n%s", &out)
	}
}
