package remote

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/certs"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// serveAdmin serves health and metrics for the process, which is there before
// its first member and outlasts each.
func (w *Worker) serveAdmin() (address string, stop func(), err error) {
	if w.cfg.AdminAddr == "" {
		return "", func() {}, nil
	}
	https, err := certs.Open(w.settings.HTTPSFiles(), w.cfg.Logger)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", w.cfg.AdminAddr)
	if err != nil {
		return "", nil, fmt.Errorf("listen on SHARDKEEL_ADMIN_ADDR: %w", err)
	}
	idle := telemetry.Off()
	ok := func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(rw, `{"status":"ok"}`)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /metrics", func(rw http.ResponseWriter, req *http.Request) {
		tel := idle
		if current := w.current.Load(); current != nil {
			tel = current.Telemetry()
		}
		tel.MetricsHandler().ServeHTTP(rw, req)
	})
	mux.HandleFunc("GET /readyz", func(rw http.ResponseWriter, req *http.Request) {
		if current := w.current.Load(); current != nil && current.IsUp() {
			ok(rw, req)
			return
		}
		err := call.Errorf(call.CodeUnavailable, "the worker is not up: it is waiting for a remote endpoint's manifest or for Redis, joining or leaving")
		span := idle.StartSpan(trace.SpanContext{}, "GET /readyz", trace.SpanKindServer)
		defer span.End(err)
		rw.Header().Set("Content-Type", call.ProblemType)
		rw.Header().Set("Retry-After", "1")
		rw.WriteHeader(err.Status)
		_ = json.NewEncoder(rw).Encode(err.Problem(span.Context().TraceID()))
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	server.ErrorLog = certs.ErrorLog(w.cfg.Logger)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(https.Listener(listener)) // ends only with Close, and the probes show if it does not
	}()
	return listener.Addr().String(), func() {
		_ = server.Close()
		<-done
	}, nil
}
