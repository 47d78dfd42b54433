package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	defaultShards = 256
	// hangAfter is past the default CALL_TIMEOUT, by which every call must have ended.
	hangAfter = 12 * time.Second
)

// shape is a kind of traffic. Each caller keeps to one id and has its own
// connection and pace, so one that is stuck holds up no other.
type shape struct {
	// ids is how many counters there are. Counter n lies in shard n.
	ids, callersPerID int
	// A caller starts a call every period, but never two at once, and then
	// waits for a random time below jitter.
	period, jitter time.Duration
	// singleton, if set, names one that stands in for the only counter.
	singleton string
}

// steady offers 2,560 calls a second, and leaves no shard unwatched.
var steady = shape{ids: defaultShards, callersPerID: 1, period: 100 * time.Millisecond}

// traffic adds to counters through a gateway, and records every call.
type traffic struct {
	client  *http.Client
	urls    []string
	stop    context.CancelFunc
	callers sync.WaitGroup

	mu    sync.Mutex
	calls history
}

// startTraffic uses counters whose ids begin with prefix. They must be new.
func startTraffic(ctx context.Context, gatewayURL, prefix string, s shape) *traffic {
	n := s.ids * s.callersPerID
	t := &traffic{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: n}, Timeout: hangAfter}}
	for shard := range s.ids {
		t.urls = append(t.urls, gatewayURL+"/v1/entities/counter/"+idIn(shard, prefix))
	}
	if s.singleton != "" {
		t.urls = []string{gatewayURL + "/v1/singletons/" + s.singleton}
	}
	// Stopping lets the calls in flight end, so that it makes no outcome unknown.
	running, stop := context.WithCancel(ctx)
	t.stop = stop
	for i := range n {
		t.callers.Go(func() {
			pause(running, s.period*time.Duration(i)/time.Duration(n))
			tick := time.NewTicker(s.period)
			defer tick.Stop()
			for running.Err() == nil {
				c := t.add(ctx, i%s.ids)
				t.mu.Lock()
				t.calls = append(t.calls, c)
				t.mu.Unlock()
				<-tick.C
				if s.jitter > 0 {
					pause(running, rand.N(s.jitter))
				}
			}
		})
	}
	return t
}

func idIn(shard int, prefix string) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); xxhash.Sum64String(id)%defaultShards == uint64(shard) {
			return id
		}
	}
}

// add makes one call, with no idempotency key and no retry, which would hide a failure.
func (t *traffic) add(ctx context.Context, shard int) call {
	c := call{shard: shard, start: time.Now(), outcome: unanswered}
	status, body, err := t.post(ctx, t.urls[shard]+"/add")
	c.end = time.Now()
	var reply struct {
		Value   int64
		Outcome string
	}
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	switch {
	case err != nil:
		c.problem = err.Error()
	case status == http.StatusOK:
		c.outcome, c.value = acknowledged, reply.Value
	case reply.Outcome == "not_applied":
		c.outcome, c.problem = notApplied, string(body)
	default:
		c.outcome, c.problem = unknown, string(body)
	}
	return c
}

func (t *traffic) post(ctx context.Context, url string) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"by":1}`))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := t.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// since returns the calls that have ended, and did so after a moment.
func (t *traffic) since(moment time.Time) history {
	t.mu.Lock()
	calls := slices.Clip(t.calls) // Recorded calls never change.
	t.mu.Unlock()
	return calls.where(func(c call) bool { return c.end.After(moment) })
}

// awaitAnswers waits until every counter has acknowledged a call begun after a
// moment. No call begun before it is then still open.
func (t *traffic) awaitAnswers(ctx context.Context, moment time.Time) error {
	return await(ctx, func(context.Context) error {
		if n := len(t.since(moment).firstAnswers(moment)); n < len(t.urls) {
			return fmt.Errorf("only %d of %d ids answer", n, len(t.urls))
		}
		return nil
	})
}

// finish ends the traffic and returns all of its calls.
func (t *traffic) finish() history {
	t.stop()
	t.callers.Wait()
	t.client.CloseIdleConnections()
	return t.calls
}

// values reads the counters.
func (t *traffic) values(ctx context.Context) ([]int64, error) {
	defer t.client.CloseIdleConnections()
	values := make([]int64, len(t.urls))
	for i, url := range t.urls {
		var err error
		if values[i], err = callCounter(ctx, t.client, http.MethodGet, url, ""); err != nil {
			return nil, fmt.Errorf("read the counters: %w", err)
		}
	}
	return values, nil
}
