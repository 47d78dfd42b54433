package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// target is a service under measurement, and the account of what was added to
// its counters. A rate counts only if the counters bear it out.
type target struct {
	name string
	url  string
	// typ is the counters' type, if not the built-in one.
	typ string
	// timeout replaces wrk's, if it is set.
	timeout time.Duration
	// ids is how many counters exist.
	ids int
	// acknowledged adds must show in the counters. Abandoned ones may: they were
	// in flight when a run ended, at most one on each connection.
	acknowledged, abandoned int64
}

// seed creates the counters, so that reads find them and no run pays for that.
func (t *target) seed(ctx context.Context, ids int) error {
	t.ids = ids
	t.acknowledged += int64(ids)
	if _, err := t.sum(ctx, http.MethodPost, "/add", `{"by":1}`); err != nil {
		return fmt.Errorf("create the counters of %s: %w", t.name, err)
	}
	return nil
}

func (t *target) measure(ctx context.Context, w wrk, s scenario, d time.Duration) (sample, error) {
	w.typ, w.timeout = t.typ, t.timeout
	result, err := w.run(ctx, t.url, s, d)
	if err != nil {
		return result, fmt.Errorf("%s: %w", t.name, err)
	}
	if s.writes {
		t.acknowledged += result.Requests
		t.abandoned += int64(s.connections)
	}
	return result, nil
}

// audit checks the counters against the account. It also sees what wrk does not
// count as an error: any status other than 200.
func (t *target) audit(ctx context.Context) error {
	sum, err := t.sum(ctx, http.MethodGet, "", "")
	if err != nil {
		return fmt.Errorf("read the counters of %s: %w", t.name, err)
	}
	if sum < t.acknowledged || sum > t.acknowledged+t.abandoned {
		return fmt.Errorf("the counters of %s add up to %d, but %d adds were acknowledged and at most %d more were sent",
			t.name, sum, t.acknowledged, t.abandoned)
	}
	return nil
}

// sum makes one request to every counter, and adds up the values answered.
func (t *target) sum(ctx context.Context, method, suffix, body string) (int64, error) {
	const callers = 32
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}, Timeout: 30 * time.Second}
	defer client.CloseIdleConnections()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	var sum atomic.Int64
	var wg sync.WaitGroup
	for first := range callers {
		wg.Go(func() {
			for id := first; id < t.ids; id += callers {
				url := fmt.Sprintf("%s/v1/entities/%s/%d%s", t.url, cmp.Or(t.typ, "counter"), id, suffix)
				value, err := callCounter(ctx, client, method, url, body)
				if err != nil {
					fail(err)
					return
				}
				sum.Add(value)
			}
		})
	}
	wg.Wait()
	return sum.Load(), context.Cause(ctx)
}

func callCounter(ctx context.Context, client *http.Client, method, url, body string) (int64, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err
	}
	var counter struct{ Value int64 }
	if resp.StatusCode != http.StatusOK || json.Unmarshal(text, &counter) != nil {
		return 0, fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, text)
	}
	return counter.Value, nil
}
