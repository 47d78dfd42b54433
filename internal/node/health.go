package node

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

// serveAdmin serves a worker's health and metrics, if it has an admin address.
func (w *Worker) serveAdmin() (address string, stop func(), err error) {
	if w.cfg.AdminAddr == "" {
		return "", func() {}, nil
	}
	https, err := certs.Open(w.cfg.HTTPSFiles(), w.log)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", w.cfg.AdminAddr)
	if err != nil {
		return "", nil, fmt.Errorf("listen on SHARDKEEL_ADMIN_ADDR: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", w.tel.MetricsHandler())
	mux.HandleFunc("GET /healthz", w.probe(func() bool { return true }))
	mux.HandleFunc("GET /readyz", w.probe(func() bool { return w.isUp(w.watcher.View()) }))
	if w.cfg.Pprof {
		mux.HandleFunc("GET /debug/pprof/{name}", w.serveProfile)
	}
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	server.ErrorLog = certs.ErrorLog(w.log)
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

func (w *Worker) probe(ok func() bool) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		if ok() {
			rw.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(rw, `{"status":"ok"}`)
			return
		}
		w.refuse(rw, "GET /readyz", call.Errorf(call.CodeUnavailable, "the worker is not up: it is waiting for Redis, joining or leaving"))
	}
}

func (w *Worker) serveProfile(rw http.ResponseWriter, r *http.Request) {
	profile, err := telemetry.Profile(r.Context(), r.PathValue("name"), r.URL.Query())
	if err != nil {
		w.refuse(rw, r.Pattern, err)
		return
	}
	rw.Header().Set("Content-Type", "application/octet-stream")
	_, _ = rw.Write(profile) // a failure means that the client has gone
}

func (w *Worker) refuse(rw http.ResponseWriter, route string, err *call.Error) {
	span := w.tel.StartSpan(trace.SpanContext{}, route, trace.SpanKindServer)
	defer span.End(err)
	rw.Header().Set("Content-Type", call.ProblemType)
	if err.Code == call.CodeUnavailable || err.Code == call.CodeBusy {
		rw.Header().Set("Retry-After", "1")
	}
	rw.WriteHeader(err.Status)
	_ = json.NewEncoder(rw).Encode(err.Problem(span.Context().TraceID()))
}
