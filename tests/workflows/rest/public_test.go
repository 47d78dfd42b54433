package rest

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

const going = "running waiting"

func (c *cluster) life(t *testing.T) {
	const order = `{"cents":` + big + `}`
	c.Do("GET", checkout+"a", "", wait...).WantRefusal(t, 404, "not_found")
	r := c.Do("POST", checkout+"a", order)
	first := wantRun(t, r, 202, going)
	if got := r.Header.Get("Location"); got != checkout+"a" {
		t.Errorf("Location is %q", got)
	}
	if again := wantRun(t, c.Do("POST", checkout+"a", " "+order), 202, going); !again.StartedAt.Equal(first.StartedAt) {
		t.Errorf("the same input gave another run: %+v", again)
	}
	c.Do("POST", checkout+"a", `{"cents":2}`).WantRefusal(t, 409, "already_started")
	r = c.Do("POST", checkout+"a", order, "Prefer", "wait=1")
	if wantRun(t, r, 202, going); r.Header.Get("Preference-Applied") != "wait=1" || r.Took.Seconds() < 0.9 {
		t.Errorf("%v came after %v, with %v", r, r.Took, r.Header)
	}

	waiter := make(chan *harness.Response, 1)
	go func() { waiter <- c.Do("GET", checkout+"a", "", wait...) }()
	wantRun(t, c.Do("GET", checkout+"a", ""), 200, going)
	wantRun(t, c.Do("POST", checkout+"a/signals/approve", yes), 202, going)
	for _, r := range []*harness.Response{<-waiter, c.Do("POST", checkout+"a", order, wait...)} {
		if s := wantRun(t, r, 200, "done"); string(s.Result) != order || !s.ExpiresAt.After(s.EndedAt) {
			t.Errorf("got %v", r)
		}
	}
	c.Do("POST", checkout+"a/signals/approve", yes).WantRefusal(t, 409, "already_ended")
	c.Do("POST", checkout+"a/cancel", "").WantRefusal(t, 409, "already_ended")

	odd := "-?_id=" + url.QueryEscape("x/../é?")
	location := c.Do("POST", checkout+odd, "").Want(t, 202).Header.Get("Location")
	if wantRun(t, c.Do("GET", location, ""), 200, going); location != checkout+odd {
		t.Errorf("Location is %q", location)
	}
	wantRun(t, c.Do("POST", checkout+strings.Replace(odd, "-", "-/cancel", 1), "", wait...), 200, "cancelled")
	c.Do("GET", checkout+"-", "").WantRefusal(t, 404, "not_found")
}

func (c *cluster) endings(t *testing.T) {
	c.Do("POST", checkout+"refused", `{"cents":5}`).Want(t, 202)
	if s := wantRun(t, c.Do("POST", checkout+"refused/signals/approve", no, wait...), 200, "failed"); s.Problem.Code != "refused" || s.Problem.Status != 409 {
		t.Errorf("its problem is %+v", s.Problem)
	}
	c.Do("POST", checkout+"cancelled/cancel", "").WantRefusal(t, 404, "not_found")
	c.Do("POST", checkout+"cancelled", `{"cents":5}`).Want(t, 202)
	c.awaitApproval(t, "cancelled")
	c.Do("POST", checkout+"cancelled/cancel", "").Want(t, 202)
	wantRun(t, c.Do("POST", checkout+"cancelled/cancel", "", wait...), 200, "cancelled")
	for _, id := range []string{"refused", "cancelled"} {
		c.Command("till", id, "add", "0").WantBody(t, "0")
	}
}

func (c *cluster) signals(t *testing.T) {
	key := []string{"Idempotency-Key", "k"}
	c.Do("POST", checkout+"s/signals/nudge", "").WantRefusal(t, 404, "not_found")
	c.Do("POST", checkout+"s/signals/nudge/start", `{"start":{"cents":1}}`).Want(t, 202)
	c.Do("POST", checkout+"s/signals/nudge/start", `{"start":{"cents":2}}`).Want(t, 202)
	for _, replayed := range []string{"", "true"} {
		if r := c.Do("POST", checkout+"s/signals/nudge", "", key...).Want(t, 202); r.Header.Get("Idempotent-Replayed") != replayed {
			t.Errorf("%v: Idempotent-Replayed is not %q", r, replayed)
		}
	}
	c.Do("POST", checkout+"s/signals/approve", yes, key...).WantRefusal(t, 422, "idempotency_mismatch")
	if h := c.awaitApproval(t, "s"); h.Unread["nudge"] != 3 {
		t.Errorf("it has the signals %v, want 3 nudges", h.Unread)
	}
	// The repeat of a signal that has ended its run is not too late.
	last := append([]string{"Idempotency-Key", "last"}, wait...)
	for range 2 {
		if s := wantRun(t, c.Do("POST", checkout+"s/signals/approve", yes, last...), 200, "done"); string(s.Result) != `{"cents":1}` {
			t.Errorf("its result is %s", s.Result)
		}
	}
	c.Do("POST", checkout+"s/signals/nudge/start", "").WantRefusal(t, 409, "already_ended")

	// A signal that is refused starts nothing.
	c.Do("POST", checkout+"s2/signals/approve/start", `{"signal":{"ok":1}}`).WantRefusal(t, 400, "invalid_input")
	c.Do("GET", checkout+"s2", "").WantRefusal(t, 404, "not_found")
	wantRun(t, c.Do("POST", checkout+"s2/signals/approve/start", `{"signal":`+yes+`}`, wait...), 200, "done")
}

func (c *cluster) badRequests(t *testing.T) {
	for _, try := range []struct {
		method, path, body string
		headers            []string
		status             int
		code               string
	}{
		{"POST", checkout + "b", `{"cents":"1"}`, nil, 400, "invalid_input"},
		{"POST", checkout + "b", `{"note":"` + strings.Repeat("x", 201<<10) + `"}`, nil, 413, "too_large"},
		{"POST", checkout + "b", "", []string{"Shardkeel-Delay", "1s"}, 400, "invalid_request"},
		{"POST", checkout + "b", "", []string{"If-None-Match", "*"}, 400, "invalid_request"},
		{"POST", checkout + "b", "", []string{"Prefer", "wait=soon"}, 400, "invalid_request"},
		{"POST", checkout + "b%00", "", nil, 400, "invalid_id"},
		{"GET", checkout + "b?wait=1", "", nil, 400, "invalid_request"},
		{"POST", checkout + "b/signals/nudge/start", `{"input":{}}`, nil, 400, "invalid_input"},
		{"POST", checkout + "b/signals/nothing", "", nil, 404, "unknown_method"},
		{"POST", checkout + "b/signals/start", "", nil, 404, "unknown_method"},
		{"POST", checkout + "b/signals/_kill", "", nil, 404, "unknown_method"},
		{"POST", checkout + "b/signals/nudge+start", "", nil, 404, "unknown_method"},
		{"POST", "/v1/workflows/till/b", "", nil, 404, "unknown_type"},
		{"POST", "/v1/workflows/No.Name/b", "", nil, 404, "unknown_type"},
	} {
		r := c.Do(try.method, try.path, try.body, try.headers...).WantRefusal(t, try.status, try.code)
		if strings.Contains(r.Problem.Detail, `"workflow.`) {
			t.Errorf("%v names the type of the runs", r)
		}
	}
	c.Do("GET", checkout+"b", "").WantRefusal(t, 404, "not_found")
}

// follow returns the events at a URL up to the one that has the text, as lines. It calls begun after the first.
func follow(t *testing.T, url, after, until string, begun func()) (lines string, firstID string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	err := sse.Watch(ctx, url, after, func(e sse.Event) {
		if lines == "" {
			firstID = e.ID
			begun()
		}
		if lines += e.Name + " " + e.Data + "\n"; strings.Contains(lines, until) {
			cancel()
		}
	})
	if !strings.Contains(lines, until) {
		t.Fatalf("the stream ended with %v, and without %s:\n%s", err, until, lines)
	}
	return lines, firstID
}

func (c *cluster) events(t *testing.T) {
	const done = `status {"status":"done","result":{"cents":7}`
	stream := c.URL + checkout + "e/_events"
	lines, first := follow(t, stream, "", done, func() {
		c.Do("POST", checkout+"e/signals/approve/start", `{"start":{"cents":7},"signal":`+yes+`}`).Want(t, 202)
	})
	rest, found := strings.CutPrefix(lines, "view null\n")
	if !found || !strings.HasPrefix(rest, `status {"status":"running"`) || strings.Count(rest, "charged {\"cents\":7}\n") != 1 {
		t.Errorf("the stream was\n%s", lines)
	}
	follow(t, stream, "", `view {"status":"done"`, func() {})
	if again, _ := follow(t, stream, first, `{"status":"done"`, func() {}); again != rest {
		t.Errorf("the resumed stream was\n%swant\n%s", again, rest)
	}
}

func (c *cluster) private(t *testing.T) {
	const run = "/v1/workflows/basket/p"
	c.Command("till", "p", "open", `{"cents":3}`).Want(t, 200)
	c.awaitApproval(t, "of%20p")
	for _, try := range [][2]string{{"GET", run}, {"POST", run}, {"POST", run + "/cancel"}, {"GET", run + "/_events"}, {"POST", run + "/signals/poke/start"}} {
		if r := c.Do(try[0], try[1], "").Want(t, 404); strings.Contains(r.Problem.Detail, `"workflow.`) {
			t.Errorf("%v names the type of the runs", r)
		}
	}
	c.Do("POST", checkout+"of%20p/signals/audit", "").WantRefusal(t, 404, "unknown_method")
	if h := c.await(t, "checkout", "of%20p", `"parent":"basket/p"`); len(h.Unread) > 0 {
		t.Errorf("the private signal has arrived: %v", h.Unread)
	}
	wantRun(t, c.Do("POST", checkout+"of%20p/signals/approve", yes, wait...), 200, "done")
	// A public signal gives no way to a private workflow's result.
	wantRun(t, c.Do("POST", run+"/signals/poke", "", wait...), 202, going)
	c.await(t, "basket", "p", `"status":"done"`)

	document := c.Do("GET", "/openapi.json", "").Body
	for path, want := range map[string]bool{"checkout/{id}/signals/approve": true, "checkout/{id}/signals/audit": false, "basket/{id}/signals/poke": true, "basket/{id}": false} {
		if strings.Contains(document, `"/v1/workflows/`+path+`"`) != want {
			t.Errorf("whether the document has %s is not %t", path, want)
		}
	}
}

func (c *cluster) noOtherWay(t *testing.T) {
	const entity = "/v1/entities/workflow.checkout/n"
	c.Do("POST", checkout+"n", "").Want(t, 202)
	for _, try := range [][2]string{
		{"GET", entity},
		{"DELETE", entity},
		{"POST", entity + "/cancel"},
		{"GET", entity + "/_events"},
		{"GET", "/v1/indexes/workflow.checkout/runs"},
		{"POST", "/v1/singletons/schedule.basket/tick"},
	} {
		c.Do(try[0], try[1], "").WantRefusal(t, 404, "unknown_type")
	}
	c.AdminAPI.Do("POST", entity+"/cancel", "").WantRefusal(t, 404, "unknown_type")
	for _, method := range []string{"cancel", "view", "nudge"} {
		steps := []string{`{"type":"till","id":"n2","method":"add","input":1}`, `{"type":"workflow.checkout","id":"n","method":"` + method + `"}`}
		c.Transact(steps).WantRefusal(t, 404, "unknown_type").WantStep(t, 1)
	}
	if h := c.awaitApproval(t, "n"); h.Cancelling || len(h.Unread) > 0 {
		t.Errorf("the run has changed: %+v", h)
	}
}
