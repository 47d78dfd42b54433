package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestHistoryAudit(t *testing.T) {
	told := func(shard int, value int64) call { return call{shard: shard, value: value} }
	for name, c := range map[string]struct {
		calls          history
		values         []int64
		lost, repeated int64
	}{
		"exact":                   {history{told(0, 1), told(0, 2)}, []int64{2}, 0, 0},
		"unknown, applied":        {history{told(0, 1), {outcome: unknown}}, []int64{2}, 0, 0},
		"unknown, not applied":    {history{told(0, 1), {outcome: unknown}}, []int64{1}, 0, 0},
		"refused, yet applied":    {history{told(0, 1), {outcome: notApplied}}, []int64{2}, 0, 1},
		"errors that cancel":      {history{told(0, 1), told(1, 1)}, []int64{0, 2}, 1, 1},
		"a loss under an unknown": {history{told(0, 1), told(0, 1), {outcome: unknown}}, []int64{2}, 1, 0},
	} {
		if a := c.calls.audit(c.values); a.lost != c.lost || a.repeated != c.repeated {
			t.Errorf("%s: got %+v", name, a)
		}
	}
}

func TestRecoveryEndsWithTheLastID(t *testing.T) {
	at := func(ms int64) time.Time { return time.UnixMilli(ms) }
	calls := history{
		{shard: 0, start: at(101), end: at(200)},
		{shard: 1, start: at(99), end: at(101)},
		{shard: 1, start: at(102), end: at(150), outcome: notApplied},
		{shard: 1, start: at(151), end: at(300)},
		{shard: 0, start: at(400), end: at(401)},
	}
	if got := calls.answeredAgain(at(100)); !got.Equal(at(300)) {
		t.Errorf("got %d ms, want 300", got.UnixMilli())
	}
}

func TestAStuckIDHoldsUpNoOther(t *testing.T) {
	release, answered := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/"+idIn(0, "x")+"/add") {
			<-release
		}
		select {
		case answered <- struct{}{}:
		case <-release:
		}
		_, _ = w.Write([]byte(`{"value":1}`))
	}))
	defer server.Close()
	load := startTraffic(t.Context(), server.URL, "x", shape{ids: 2, callersPerID: 1, period: time.Millisecond})
	defer load.finish()
	defer close(release)
	for range 10 {
		select {
		case <-answered:
		case <-time.After(10 * time.Second):
			t.Fatal("the calls to the other id stopped")
		}
	}
}

func TestRecoveryFlags(t *testing.T) {
	if o, err := parseRecovery([]string{"-scenario", "idle,kill"}); err != nil || len(o.events) != 2 || o.events[0].name != "kill" {
		t.Errorf("got %+v, %v", o.events, err)
	}
	for _, args := range [][]string{{"-scenario", "nope"}, {"-kills", "0"}, {"-outage", "0s"}, {"kill"}} {
		if _, err := parseRecovery(args); err == nil {
			t.Errorf("%v was accepted", args)
		}
	}
}
