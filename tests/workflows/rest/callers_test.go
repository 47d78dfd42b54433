package rest

import (
	"context"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

func (c *cluster) scopes(t *testing.T) {
	c.guarded.Do("POST", checkout+"ann-1", "").WantRefusal(t, 401, "unauthenticated")
	for _, try := range []struct {
		scope, method, path string
		status              int
	}{
		{"read admin", "POST", "ann-1", 403},
		{"write@owned write@checkout.cancel write@checkout/bob-", "POST", "ann-1", 403},
		{"write@checkout.start/ann-", "POST", "ann-1", 202},
		{"write@checkout.start", "GET", "ann-1", 403},
		{"read@checkout.view=ann-1", "GET", "ann-1", 200},
		{"write@checkout/ann-", "GET", "-?_id=bob-1", 403},
		{"write@checkout.approve", "POST", "ann-1/signals/nudge", 403},
		{"write@checkout.nudge", "POST", "ann-1/signals/nudge", 202},
		{"write@checkout.nudge", "POST", "ann-2/signals/nudge/start", 403},
		{"write@checkout.start", "POST", "ann-2/signals/nudge/start", 403},
		{"write@checkout.start write@checkout.nudge", "POST", "ann-2/signals/nudge/start", 202},
		{"write@checkout.nudge", "POST", "ann-2/cancel", 403},
		{"write@checkout.cancel", "POST", "ann-2/cancel", 202},
		{"write@checkout", "POST", "ann-3", 202},
	} {
		if r := c.guarded.Do(try.method, checkout+try.path, "", c.as("ann", try.scope)...); r.Status != try.status {
			t.Errorf("with %s: got %v, want %d", try.scope, r, try.status)
		}
	}

	// Whoever may only signal does not get the result by waiting.
	r := c.guarded.Do("POST", checkout+"ann-1/signals/approve", yes, append(c.as("ann", "write@checkout.approve"), wait...)...)
	if wantRun(t, r, 202, going); r.Header.Get("Preference-Applied") != "" {
		t.Errorf("%v claims to have waited", r)
	}
	wantRun(t, c.guarded.Do("POST", checkout+"ann-3/signals/approve", yes, append(c.as("ann", "write@checkout"), wait...)...), 200, "done")

	for scope, status := range map[string]int{"admin@checkout": 200, "admin@checkout/ann-": 200, "admin@checkout/bob-": 403, "admin@owned write": 403} {
		c.guarded.AdminAPI.Do("GET", adminPath("checkout", "ann-1"), "", c.as("ann", scope)...).Want(t, status)
	}
}

func (c *cluster) tickets(t *testing.T) {
	ticket := func(scope string) string {
		r := c.guarded.Do("GET", checkout+"t/_ticket", "", c.as("ann", scope)...).Want(t, 200)
		return "/_events?_ticket=" + decode[struct{ Ticket string }](t, r.Body).Ticket
	}
	c.Do("POST", checkout+"t", "").Want(t, 202)
	c.guarded.Do("GET", checkout+"t/_ticket", "", c.as("ann", "read@checkout.view")...).WantRefusal(t, 403, "forbidden")
	stream, narrow, whole := c.guarded.URL+checkout+"t", ticket("read@checkout.events"), ticket("read@checkout")
	const done = `status {"status":"done"`
	var live, first string
	// Both streams are open at the end, so they share its event.
	lines, _ := follow(t, stream+whole, "", done+`,"result"`, func() {
		live, first = follow(t, stream+narrow, "", done, func() {
			c.Do("POST", checkout+"t/signals/approve", yes).Want(t, 202)
		})
	})
	resumed, _ := follow(t, stream+narrow, first, done, func() {})
	if !strings.HasPrefix(lines, `view {"status"`) {
		t.Errorf("the stream was\n%s", lines)
	}
	if !strings.HasPrefix(live, "view null") || strings.Contains(live+resumed, `"result"`) {
		t.Errorf("without the view the stream was\n%sand resumed\n%s", live, resumed)
	}
	for _, other := range []string{checkout + "t2", "/v1/workflows/owned/t", "/v1/entities/checkout/t"} {
		c.guarded.Do("GET", other+whole, "").WantRefusal(t, 401, "unauthenticated")
	}
}

func (c *cluster) authorize(t *testing.T) {
	const run = "/v1/workflows/owned/o"
	ann, bob := c.as("ann", "write"), c.as("bob", "write")
	c.guarded.Do("POST", run, `{"cents":101}`, ann...).WantRefusal(t, 403, "not_yours")
	c.guarded.Do("POST", run+"/signals/finish/start", `{"start":{"cents":101}}`, ann...).WantRefusal(t, 403, "not_yours")
	c.guarded.Do("POST", run, "", ann...).Want(t, 202)
	for _, try := range [][2]string{{"GET", ""}, {"POST", ""}, {"POST", "/cancel"}, {"POST", "/signals/finish"}, {"POST", "/signals/finish/start"}, {"GET", "/_events"}} {
		c.guarded.Do(try[0], run+try[1], "", bob...).WantRefusal(t, 403, "not_yours")
	}
	// It does not judge an operator.
	c.guarded.AdminAPI.Do("POST", adminPath("owned", "o")+"/signals/finish", "", c.as("bob", "admin@owned")...).Want(t, 202)
	wantRun(t, c.guarded.Do("GET", run, "", append(ann, wait...)...), 200, "done")
}

// The hook lets anyone watch an absent run.
func (c *cluster) earlyStream(t *testing.T) {
	const run = "/v1/workflows/owned/next"
	ticket := decode[struct{ Ticket string }](t, c.guarded.Do("GET", run+"/_ticket", "", c.as("bob", "write")...).Want(t, 200).Body).Ticket
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var names []string
	_ = sse.Watch(ctx, c.guarded.URL+run+"/_events?_ticket="+ticket, "", func(e sse.Event) {
		if names = append(names, e.Name); len(names) > 1 {
			cancel()
			return
		}
		c.guarded.Do("POST", run+"/signals/finish/start", `{"start":{"note":"only for ann"}}`, append(c.as("ann", "write"), wait...)...).Want(t, 200)
	})
	if len(names) != 1 || ctx.Err() != nil {
		t.Errorf("bob, whom the hook now refuses, got %v, and his stream has not ended", names)
	}
}
