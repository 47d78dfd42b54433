package tests

import (
	"maps"
	"net/http"
	"strings"
	"testing"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// jsonString returns a JSON string that takes size bytes.
func jsonString(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Up(1, 1)
	g := c.Gateways[0]
	etag := add(g, "a").WantBody(t, value(1)).ETag()
	g.Command("document", "a", "put", `{"n":1}`).Want(t, http.StatusOK)
	before := storedEntities(t, c.Redis)
	if len(before) != 2 {
		t.Fatalf("Redis holds %q, want two entities", before)
	}

	for _, tc := range []struct {
		name, path, body string
		status           int
		code, cause      string
	}{
		{"malformed JSON", "counter/a/add", `{"by":`, 400, "invalid_input", "JSON"},
		{"two JSON values", "document/a/put", `{} {}`, 400, "invalid_input", "JSON"},
		{"body not UTF-8", "document/a/put", "\"\xff\"", 400, "invalid_input", "UTF-8"},
		{"wrong field type", "counter/a/add", `{"by":"two"}`, 400, "invalid_input", `"by"`},
		{"fraction", "counter/a/add", `{"by":1.5}`, 400, "invalid_input", `"by"`},
		{"beyond 64 bits", "counter/a/add", `{"by":9223372036854775808}`, 400, "invalid_input", `"by"`},
		{"unknown field", "counter/a/add", `{"by":1,"bye":2}`, 400, "invalid_input", `"bye"`},
		{"unknown field for a new id", "counter/new/add", `{"bye":2}`, 400, "invalid_input", `"bye"`},
		{"body too large", "document/a/put", jsonString(1<<20 + 1), 413, "too_large", "1048576"},
		{"body too deep", "document/a/put", nested(65), 400, "invalid_input", "deep"},
		{"empty id", "counter//add", "", 400, "invalid_id", "empty"},
		{"id too long", "counter/" + strings.Repeat("x", 513) + "/add", "", 400, "invalid_id", "512"},
		{"id with a control character", "counter/a%00/add", "", 400, "invalid_id", "control"},
		{"id not UTF-8", "counter/%FF/add", "", 400, "invalid_id", "UTF-8"},
		{"id of one dot", "counter/./add", "", 400, "invalid_id", `"."`},
		{"id of two dots", "counter/%2E%2E/add", "", 400, "invalid_id", `".."`},
		{"unknown type", "countr/a/add", "", 404, "unknown_type", "countr"},
		{"unknown method", "counter/a/subtract", "", 404, "unknown_method", "subtract"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := g.Do(http.MethodPost, "/v1/entities/"+tc.path, tc.body).WantRefusal(t, tc.status, tc.code)
			wantMentions(t, r.Problem.Detail, tc.cause)
		})
	}
	g.Do(http.MethodGet, "/v1/entities/counter/a/add", "").WantRefusal(t, http.StatusMethodNotAllowed, "method_not_allowed")
	g.Command("counter", "a", "add", "{}", "Content-Encoding", "gzip").WantRefusal(t, http.StatusUnsupportedMediaType, "unsupported_encoding")

	// A handler's rejections, the second after it has begun to change the state.
	for _, r := range [][3]string{
		{"counter", "add", `{"by":9223372036854775807}`},
		{"document", "patch", `[{"op":"replace","path":"/n","value":2},{"op":"test","path":"/n","value":3}]`},
	} {
		if got := g.Command(r[0], "a", r[1], r[2]); got.Status/100 != 4 || got.Unknown() {
			t.Errorf("got %v, want a rejection", got)
		}
	}

	// The owner's memory, and then the store.
	g.View("counter", "a", "If-Match", etag).WantBody(t, value(1))
	g.View("document", "a").WantBody(t, `{"n":1}`)
	g.View("counter", "new").WantRefusal(t, http.StatusNotFound, "not_found")
	if after := storedEntities(t, c.Redis); !maps.Equal(before, after) {
		t.Errorf("Redis went from %q to %q", before, after)
	}

	// What is exactly at a limit passes.
	for _, body := range []string{jsonString(1 << 20), nested(64)} {
		g.Command("document", strings.Repeat("x", 512), "put", body).WantBody(t, body)
	}
}

func TestOddIDsAreDistinctEntitiesAcrossARestart(t *testing.T) {
	t.Parallel()
	ids := []string{
		"a/b", "a%2Fb", "100%", "a b", "a?b#c", "{x}:y", "é",
		// What the above would become if they were cut, decoded or normalized.
		"a", "A", "a%252Fb", "a+b", "x", "e\u0301", "%C3%A9",
		// Words of the stored format.
		"#fence", "e:a",
	}
	c := newCluster(t).Up(1, 2)
	g := c.Gateways[0]
	for i, id := range ids {
		for n := range i + 1 {
			add(g, id).WantBody(t, value(n+1))
		}
	}
	check := func(restarts int) {
		for i, id := range ids {
			g.View("counter", id).WantBody(t, value(i+1+restarts))
			add(g, id).WantBody(t, value(i+2+restarts))
		}
	}
	check(0)

	c.KillAll()
	g = c.Up(1, 1).Gateways[1]
	check(1)
}
