package program

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestOwnAddress(t *testing.T) {
	for addr, want := range map[string]string{
		":8081":          "127.0.0.1:8081",
		" :8081\r":       "127.0.0.1:8081",
		"0.0.0.0:8081":   "127.0.0.1:8081",
		"[::]:8081":      "127.0.0.1:8081",
		"[::1]:8081":     "[::1]:8081",
		"127.0.0.2:8081": "127.0.0.2:8081",
		"":               "",
		"none":           "",
		":":              "",
		":0":             "",
	} {
		got, err := ownAddress(addr)
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", addr, got, err, want)
		}
	}
}

func TestHealthcheck(t *testing.T) {
	var ready atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" && !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())

	if err := healthcheck(t.Context(), ":"+port); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("a program that is not ready gives %v", err)
	}
	ready.Store(true)
	if err := healthcheck(t.Context(), ":"+port); err != nil {
		t.Errorf("a ready program gives %v", err)
	}
	server.Close()
	if err := healthcheck(t.Context(), ":"+port); err == nil {
		t.Error("a program that has ended passes")
	}
}
