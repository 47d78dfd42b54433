package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func (c *cluster) oneTrace(t *testing.T) {
	const trace, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	var steps []string
	for _, w := range c.workers {
		for _, id := range slices.Sorted(maps.Values(c.IDsOn(w, "counter")))[:2] {
			steps = append(steps, add(id, 1))
		}
	}
	c.Transact(steps, "traceparent", "00-"+trace+"-"+caller+"-01").Want(t, 200)
	harness.Eventually(t, "every participant's spans", func(context.Context) error {
		spans, known, counts := c.collector.Trace(trace), map[string]bool{caller: true}, map[string]int{}
		for _, s := range spans {
			known[s.ID] = true
			counts[s.Name]++
			counts[s.Service+" "+s.Name]++
		}
		if i := slices.IndexFunc(spans, func(s harness.Span) bool { return !known[s.Parent] }); i >= 0 {
			return fmt.Errorf("%+v has no parent", spans[i])
		}
		// An attempt may be repeated, which gives more.
		for name, least := range map[string]int{"POST /v1/transactions": 1, "worker-0 step": 2, "worker-1 step": 2, "commit": 4, "settle": 3} {
			if counts[name] < least {
				return fmt.Errorf("there are not %d of %q among %v", least, name, counts)
			}
		}
		return nil
	})
}

// awaitHeld waits for a listing of these entities.
func (c *cluster) awaitHeld(t *testing.T, query string, total int, want ...string) (list admin.HeldList) {
	t.Helper()
	harness.Eventually(t, "the held entities", func(context.Context) error {
		r := c.AdminAPI.Do(http.MethodGet, "/v1/cluster/held"+query, "").Want(t, 200)
		if err := json.Unmarshal([]byte(r.Body), &list); err != nil {
			return err
		}
		var got []string
		for _, h := range list.Held {
			got = append(got, strings.TrimSpace(h.Type+" "+h.ID))
		}
		if !slices.Equal(got, want) || list.Total != total {
			return fmt.Errorf("got %v, want %q of %d", r, want, total)
		}
		return nil
	})
	return list
}

// awaitGauges waits until the workers say that so many counters are held, and that the oldest has such an age.
func (c *cluster) awaitGauges(t *testing.T, want float64, fits func(seconds float64) bool) {
	t.Helper()
	harness.Eventually(t, "the gauges", func(ctx context.Context) error {
		var held, age float64
		for _, w := range c.workers {
			text, err := w.Metrics(ctx)
			n, found := harness.Sum(text, "shardkeel_entities_held", `type="counter"`)
			seconds, foundAge := harness.Sum(text, "shardkeel_entities_held_age_seconds", `type="counter"`)
			if err != nil || !found || !foundAge {
				return fmt.Errorf("%s lacks them: %w", w.Name, err)
			}
			held, age = held+n, max(age, seconds)
		}
		if held != want || !fits(age) {
			return fmt.Errorf("%v are held, for up to %v s", held, age)
		}
		return nil
	})
}

func (c *cluster) held(t *testing.T) {
	c.awaitHeld(t, "", 0)
	began, ended := time.Now().Truncate(time.Millisecond), make(chan *harness.Response, 2)
	// A vault sorts last, so the others are held while its handler waits.
	hold := func(steps ...string) { go func() { ended <- c.Transact(steps) }() }
	hold(add("h2", 1), step("vault", "h2", "wait", ""))
	c.awaitHeld(t, "", 1, "counter h2")
	c.awaitGauges(t, 1, func(age float64) bool { return age > 0.05 && age <= time.Since(began).Seconds() })
	hold(add("h1", 1), `{"singleton":"sequence","method":"next"}`, step("vault", "h1", "wait", ""))

	oldest := c.awaitHeld(t, "", 3, "counter h2", "counter h1", "sequence").Held[0]
	if oldest.Since.Before(began) || oldest.AgeMillis < 50 || oldest.AgeMillis > time.Since(oldest.Since).Milliseconds() {
		t.Errorf("got %+v for a transaction that began at %v", oldest, began)
	}
	if oldest.WaitsFor.Type != "vault" || oldest.WaitsFor.ID != "h2" {
		t.Errorf("it waits for %+v", oldest.WaitsFor)
	}
	c.awaitHeld(t, "?limit=1", 3, "counter h2")
	c.awaitHeld(t, "?type=sequence", 1, "sequence")
	c.awaitHeld(t, "?type=scratch", 0)
	c.AdminAPI.Do(http.MethodGet, "/v1/cluster/held?type=nothing", "").WantRefusal(t, 404, "unknown_type")

	close(c.gate)
	(<-ended).Want(t, 200)
	(<-ended).Want(t, 200)
	c.awaitHeld(t, "", 0)
	c.awaitGauges(t, 0, func(age float64) bool { return age == 0 })
}
