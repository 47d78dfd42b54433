package node

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// serveAdmin serves a worker's health and metrics, if it has an admin address.
func (w *Worker) serveAdmin() (address string, stop func(), err error) {
	if w.cfg.AdminAddr == "" {
		return "", func() {}, nil
	}
	listener, err := net.Listen("tcp", w.cfg.AdminAddr)
	if err != nil {
		return "", nil, fmt.Errorf("listen on SHARDKEEL_ADMIN_ADDR: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", w.tel.MetricsHandler())
	mux.HandleFunc("GET /healthz", probe(func() bool { return true }))
	mux.HandleFunc("GET /readyz", probe(func() bool { return w.isUp(w.watcher.View()) }))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener) // ends only with Close, and the probes show if it does not
	}()
	return listener.Addr().String(), func() {
		_ = server.Close()
		<-done
	}, nil
}

func probe(ok func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if ok() {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"status":"ok"}`+"\n")
			return
		}
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `{"title":"Service Unavailable","status":503,"code":"unavailable","outcome":"not_applied",`+
			`"detail":"the worker is not up: it is waiting for Redis, joining or leaving"}`+"\n")
	}
}
