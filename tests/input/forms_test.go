package input

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestRequestsAsPeopleSendThem(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, g, _ := start(t)
	const clean = `{"name":"Zoë € +1&a=%20"}`

	t.Run("forgiven", func(t *testing.T) {
		g.Command("document", "a", "put", clean, "Idempotency-Key", "k").WantBody(t, clean)
		for name, form := range map[string][2]string{
			"curl -d":           {clean, "application/x-www-form-urlencoded"},
			"a charset":         {clean, "application/json; charset=UTF-8"},
			"a default charset": {clean, "text/plain; charset=ISO-8859-1"},
			"a malformed type":  {clean, "json;;"},
			"a byte-order mark": {"\ufeff" + clean, "application/json"},
			"UTF-16":            {powerShell(clean), "application/json"},
			"CRLF":              {"{\r\n\t" + clean[1:len(clean)-1] + "\r\n}\r\n", "application/json"},
		} {
			t.Run(name, func(t *testing.T) {
				g.Command("document", name, "put", form[0], "Content-Type", form[1]).WantBody(t, clean)
				// It is the same request, and so no mismatch.
				g.Command("document", "a", "put", form[0], "Content-Type", form[1], "Idempotency-Key", "k").WantBody(t, clean)
			})
		}
		chunks := fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n1\r\n\xff\r\n%x\r\n%s\r\n0\r\n\r\n", len(powerShell(clean))-1, powerShell(clean)[1:])
		if status, body := raw(t, g, "POST /v1/entities/document/b/put/", chunks); status != http.StatusOK || body != clean {
			t.Errorf("chunks and a trailing slash gave %d %s", status, body)
		}
		view := g.Do(http.MethodGet, "/v1/entities/document/b/", "").WantBody(t, clean)
		if head := g.Do(http.MethodHead, "/v1/entities/document/b", "").WantBody(t, ""); head.ETag() != view.ETag() {
			t.Errorf("HEAD has the ETag %s, and GET %s", head.ETag(), view.ETag())
		}
		for i, blank := range []string{"", "\r\n", "\ufeff", powerShell("")} {
			g.Command("counter", "a", "add", blank).WantBody(t, fmt.Sprintf(`{"value":%d}`, i+1))
		}
	})

	t.Run("ambiguous", func(t *testing.T) {
		for body, cause := range map[string]string{
			`{"by":1,"by":2}`:             `"by" appears twice`,
			powerShell(`{"by":1,"by":2}`): "byte 8",
			powerShell(`{"by":1}`)[2:]:    "NUL at byte 1",
			"{\"by\xe9\":1}":              "UTF-8 at byte 4",
			`{"by\ud800":1}`:              "byte 4",
			`{"by":"2"}`:                  `"by" must be an integer`,
			`{"by":2.5}`:                  `"by" must be an integer`,
			`{"by":2} thanks`:             "byte 9",
			`{"by":2,}`:                   "byte 8",
			`by=2`:                        "byte 0",
		} {
			r := g.Command("counter", "b", "add", body).WantRefusal(t, http.StatusBadRequest, "invalid_input")
			if !strings.Contains(r.Problem.Detail, cause) {
				t.Errorf("%q: got %v, want a mention of %s", body, r, cause)
			}
		}
		const gzipped = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\xae\x05\x00\x43\xbf\xa6\xa3\x02\x00\x00\x00"
		g.Command("counter", "b", "add", gzipped).WantRefusal(t, http.StatusBadRequest, "invalid_input")
		g.Command("counter", "b", "add", gzipped, "Content-Encoding", "gzip").WantRefusal(t, http.StatusUnsupportedMediaType, "unsupported_encoding")
		g.Command("document", "c", "put", "\"Zo\xeb\"", "Content-Type", "text/plain; charset=windows-1252").WantRefusal(t, http.StatusBadRequest, "invalid_input")
		g.View("counter", "b").WantRefusal(t, http.StatusNotFound, "not_found")
	})
}

func TestValuesComeBackExactly(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	c, g, w := start(t)
	const exact = `{"z":[9007199254740993,-123456789012345678901234567890,0.1000000000000000055,1.10,1E+400,-0,[],{}],` +
		"\"é😀\":\"<&> e\u0301 \u2028\u0085\ufeff\ufffd\U0010ffff שלום\"," + `"\u0000":"\u00e9\ud83d\ude00\/\\\n"}`

	g.Command("document", "put", "put", powerShell(exact), "Idempotency-Key", "k").WantBody(t, exact)
	g.Command("document", "merge", "merge", exact).WantBody(t, exact)
	g.Command("document", "patch", "patch", `[{"op":"add","path":"/a","value":`+exact+`},{"op":"copy","from":"/a","path":""}]`).WantBody(t, exact)
	g.Command("document", "later", "put", exact, "Prefer", "respond-async").Want(t, http.StatusAccepted)
	harness.Eventually(t, "the stored command", func(context.Context) error {
		if r := g.View("document", "later"); r.Status != http.StatusOK {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})
	next := watch(t, g, "parrot", "a", "")
	first := next("view", "null")
	for _, delivery := range [][]string{nil, {"Prefer", "respond-async"}, {"Shardkeel-Delay", "1ms"}} {
		if r := g.Command("parrot", "a", "say", exact, delivery...); r.Status/100 != 2 {
			t.Fatalf("got %v, want success", r)
		}
		next("said", exact)
	}

	// Now all of it comes from Redis.
	w.Term()
	g.AwaitBalanced(c.WorkerFrom(probe))
	for _, id := range []string{"put", "merge", "patch", "later"} {
		g.View("document", id).WantBody(t, exact)
		watch(t, g, "document", id, "")("view", exact)
	}
	if r := g.Command("document", "put", "put", exact, "Idempotency-Key", "k").WantBody(t, exact); r.Header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("%v is no replay", r)
	}
	// A float64 would take these two inputs for one.
	g.Command("document", "put", "put", strings.Replace(exact, "993", "992", 1), "Idempotency-Key", "k").
		WantRefusal(t, http.StatusUnprocessableEntity, "idempotency_mismatch")
	other := c.Gateway()
	harness.Eventually(t, "the second gateway", other.Ready)
	watch(t, other, "parrot", "a", first)("said", exact)
}
