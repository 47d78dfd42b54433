package harness

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Collector receives OTLP over HTTP, and keeps all of it.
type Collector struct {
	url string

	mu      sync.Mutex
	spans   []Span
	metrics []*metricpb.Metric
}

// Span is a received span. Ids are in hexadecimal.
type Span struct {
	Name, Trace, ID, Parent string
	Kind                    tracepb.Span_SpanKind
	// Service is the service.name of the process that recorded it.
	Service string
}

// NewCollector returns a collector that ends with the test.
func NewCollector(t testing.TB) *Collector {
	c := &Collector{}
	mux := http.NewServeMux()
	// These messages have the wire format of the export requests, whose own
	// package would link a gRPC gateway into every test.
	mux.Handle("POST /v1/traces", receive(t, c.addSpans))
	mux.Handle("POST /v1/metrics", receive(t, c.addMetrics))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// Env returns the settings that make a program export here, and promptly.
func (c *Collector) Env() []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRIC_EXPORT_INTERVAL=200"}
}

// Trace returns the spans of one trace that have arrived.
func (c *Collector) Trace(id string) []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s Span) bool { return s.Trace != id })
}

// Metrics returns every metric of every export so far.
func (c *Collector) Metrics() []*metricpb.Metric {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.metrics)
}

func receive[T any, M interface {
	*T
	proto.Message
}](t testing.TB, add func(M)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The sender was killed.
		}
		message := M(new(T))
		if err := proto.Unmarshal(body, message); err != nil {
			t.Errorf("%s got something other than OTLP: %v", r.URL.Path, err)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		add(message)
		w.Header().Set("Content-Type", "application/x-protobuf")
	}
}

func (c *Collector) addSpans(data *tracepb.TracesData) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range data.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, Span{
					Name: s.GetName(), Kind: s.GetKind(), Service: serviceName(resource.GetResource()),
					Trace:  hex.EncodeToString(s.GetTraceId()),
					ID:     hex.EncodeToString(s.GetSpanId()),
					Parent: hex.EncodeToString(s.GetParentSpanId()),
				})
			}
		}
	}
}

func (c *Collector) addMetrics(data *metricpb.MetricsData) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range data.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			c.metrics = append(c.metrics, scope.GetMetrics()...)
		}
	}
}

func serviceName(r *resourcepb.Resource) string {
	for _, attr := range r.GetAttributes() {
		if attr.GetKey() == "service.name" {
			return attr.GetValue().GetStringValue()
		}
	}
	return ""
}
