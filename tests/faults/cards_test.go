package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

// cards is a card provider. Each run has an amount of its own, by which its requests are known.
type cards struct {
	*httptest.Server
	t *testing.T

	mu       sync.Mutex
	requests []cardRequest
	// stands has whether each key's charge does. One that comes after its void is ignored.
	stands map[string]bool
}

type cardRequest struct {
	Cents int
	// The market sends no Step and no Attempt.
	Step    string
	Attempt int

	method, key string
	at          time.Time
}

// newCards starts a provider whose answers have the status that a function gives. That may wait, until its request's context ends.
func newCards(t *testing.T, answer func(context.Context, cardRequest) int) *cards {
	c := &cards{t: t, stands: map[string]bool{}}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := cardRequest{method: r.Method, key: r.Header.Get("Idempotency-Key"), at: time.Now()}
		body, _ := io.ReadAll(r.Body) // to its end, or the context would not end with the connection
		if json.Unmarshal(body, &req) != nil {
			return // its worker was killed as it wrote
		}
		c.mu.Lock()
		c.requests = append(c.requests, req)
		c.mu.Unlock()
		status := answer(r.Context(), req)
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, known := c.stands[req.key]; r.Method == http.MethodDelete || r.Method == http.MethodPost && !known && status == http.StatusOK {
			c.stands[req.key] = r.Method == http.MethodPost
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(c.Close)
	return c
}

// got returns a run's requests with a method.
func (c *cards) got(method string, cents int) []cardRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.requests), func(r cardRequest) bool { return r.method != method || r.Cents != cents })
}

// await returns the nth of those, from 1.
func (c *cards) await(method string, cents, nth int) cardRequest {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("%s number %d for %d cents", method, nth, cents), func(context.Context) error {
		if got := c.got(method, cents); len(got) < nth {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	return c.got(method, cents)[nth-1]
}

// verify takes whether each run is done, by its amount. It returns how many requests for a charge were repeats.
func (c *cards) verify(done map[int]bool) (repeats int) {
	c.t.Helper()
	owners := map[string]int{}
	for cents, isDone := range done {
		posts, stands := c.got(http.MethodPost, cents), false
		repeats += max(len(posts)-1, 0)
		for _, r := range posts {
			if other, taken := owners[r.key]; r.key != posts[0].key || taken && other != cents {
				c.t.Errorf("the charge of %d cents has no key of its own, or several: %+v", cents, posts)
			}
			owners[r.key] = cents
			c.mu.Lock()
			stands = c.stands[r.key]
			c.mu.Unlock()
		}
		if stands != isDone {
			c.t.Errorf("that the run of %d cents is done is %t, and that its charge stands is %t", cents, isDone, stands)
		}
	}
	return repeats
}
