package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestOnlyARunThatIsDoneCounts(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		wantOK bool
	}{
		{http.StatusOK, `{"status":"done","result":3}`, true},
		{http.StatusOK, `{"status":"done","result":2}`, false},
		{http.StatusOK, `{"status":"failed","result":3}`, false},
		{http.StatusAccepted, `{"status":"running"}`, false},
		{http.StatusTooManyRequests, `{"status":"done","result":3}`, false},
	} {
		var served atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			served.Add(1)
			w.WriteHeader(c.status)
			_, _ = fmt.Fprint(w, c.body)
		}))
		load := runLoad{url: server.URL, connections: 4, job: func(c runCaller, _ int) error { return c.finish("three/0", "0", "3") }}
		got, err := load.times(t.Context(), 10)
		server.Close()
		if (err == nil) != c.wantOK || c.wantOK && (got.Requests != 10 || served.Load() != 10) {
			t.Errorf("%d %s: counted %d of %d, with the error %v", c.status, c.body, got.Requests, served.Load(), err)
		}
	}
}

func TestTheMarketsAuditNoticesWrongMoneyAndStock(t *testing.T) {
	// The first two checkouts buy 1 for 100 cents and 2 for 101.
	for gone, wantOK := range map[cart]bool{{cents: 201, count: 3}: true, {cents: 100, count: 3}: false, {cents: 201, count: 5}: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/wallet/") {
				_, _ = fmt.Fprintf(w, `{"cents":%d}`, openingCents-gone.cents)
			} else {
				_, _ = fmt.Fprintf(w, `{"count":%d}`, openingStock-gone.count)
			}
		}))
		s := stage{http: server.Client()}
		if err := s.auditMarket(t.Context(), market{bank{url: server.URL}, 1}, 2); (err == nil) != wantOK {
			t.Errorf("with %d cents and %d articles gone: got the error %v", gone.cents, gone.count, err)
		}
		server.Close()
	}
}
