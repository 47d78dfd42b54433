package httpapi_test

import (
	"strings"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestIdempotencyKey(t *testing.T) {
	g := servePublic(t, withKeys(t))
	const as, header = "Authorization: Bearer w-next", "Idempotency-Key: "
	longest := strings.Repeat("k", 255)
	for sent, want := range map[string]string{`k`: `k`, `"k"`: `k`, `a "b"`: `a "b"`, `" \"\\,"`: ` "\,`, `"` + longest + `"`: longest} {
		for _, r := range [][2]string{{"POST", add}, {"POST", singleton + "/next"}, {"DELETE", entity}} {
			g.do(r[0], r[1], "", as, header+sent).wantHeader("Idempotent-Replayed", "").wantSuccess(sent)
			if req := g.called(); req.Key.Value != want || req.Caller != "w" {
				t.Errorf("%s: got the key %q of %q, want %q of w", sent, req.Key.Value, req.Caller, want)
			}
		}
	}
	for sent, detail := range map[string]string{
		``: "empty", `""`: "empty", `"k`: "malformed", `"a"b`: "malformed", `"a\n"`: "malformed", `"a\`: "malformed",
		"é": "ASCII", "a\tb": "ASCII", longest + "k": "at most 255",
	} {
		g.do("POST", add, "", as, header+sent).wantProblem(400, "invalid_request", detail)
	}
	g.do("POST", add, "", as, header+"a", header+"b").wantProblem(400, "invalid_request", "repeated")
	g.wantNoCall()

	g.do("GET", entity, "", as, header+"k").want(200, `{"value":2}`)
	if key := g.called().Key.Value; key != "" {
		t.Errorf("a read has the key %q", key)
	}
}

func TestReplaysAreMarked(t *testing.T) {
	const key, mark = "Idempotency-Key: k", "Idempotent-Replayed"
	g := servePublic(t, httpapi.Options{Caller: replying(call.Reply{Body: []byte(`{"message_id":"m"}`), Replayed: true})})
	g.do("POST", add, "", key).want(200, `{"message_id":"m"}`).wantHeader(mark, "true")
	g.do("POST", add, "", key, "Prefer: respond-async").want(202, `{"message_id":"m"}`).wantHeader(mark, "true")
	g.do("DELETE", entity, "", key).want(204, "").wantHeader(mark, "true")

	g = servePublic(t, httpapi.Options{Caller: replying(call.Reply{Err: &call.Error{Status: 409, Code: "sold_out"}, Replayed: true})})
	g.do("POST", add, "", key).wantProblem(409, "sold_out", "").wantHeader(mark, "true")
}

func TestAsyncAndDelay(t *testing.T) {
	g := servePublic(t, httpapi.Options{})
	for header, delay := range map[string]time.Duration{
		"Prefer: respond-async": 0, `Prefer: wait=1, x="\",", Respond-Async; y`: 0,
		"Shardkeel-Delay: 0s": 0, "Shardkeel-Delay: 1h30m": 90 * time.Minute,
	} {
		for _, path := range []string{add, singleton + "/next"} {
			g.do("POST", path, "", header).want(202, `{"message_id":"m1"}`).wantHeader("Preference-Applied", "respond-async")
			if req := g.called(); !req.Async || req.Delay != delay {
				t.Errorf("%s: got %+v", header, req)
			}
		}
		g.do("POST", add, "", header, `If-Match: "v"`).wantProblem(400, "invalid_request", "runs later")
		g.do("POST", add, "", header, "If-None-Match: *").wantProblem(400, "invalid_request", "runs later")
	}
	for delay, detail := range map[string]string{"90": "such as 90s", "0": "such as 90s", "": "such as 90s", "2d": "such as 90s", "-1s": "from 0s", "8785h": "8784h"} {
		g.do("POST", add, "", "Shardkeel-Delay: "+delay).wantProblem(400, "invalid_request", detail)
	}
	g.do("GET", entity, "", "Shardkeel-Delay: 1s").wantProblem(400, "invalid_request", "only a command")
	g.wantNoCall()

	for _, r := range [][3]string{
		{"POST", add, "return=minimal"}, {"POST", add, `x="a,respond-async,b"`}, {"GET", add, "respond-async"}, {"DELETE", entity, "respond-async"},
	} {
		g.do(r[0], r[1], "", "Prefer: "+r[2]).wantHeader("Preference-Applied", "").wantSuccess(r)
		if g.called().Async {
			t.Errorf("%v was made asynchronous", r)
		}
	}
}
