package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func resultsOf(t *testing.T, r *harness.Response) []call.Result {
	t.Helper()
	var answer call.Results
	if err := json.Unmarshal([]byte(r.Want(t, 200).Body), &answer); err != nil {
		t.Fatal(err)
	}
	return answer.Results
}

func (c *cluster) results(t *testing.T) {
	c.Command("document", "r", "put", "1").Want(t, 200)
	steps := []string{
		add("r é/2", 2), `{"singleton":"sequence","method":"next"}`, add("r1", 1), add("r é/2", 3), view("r é/2"),
		step("vault", "r", "peek", ""), step("document", "r", "delete", ""),
	}
	results := resultsOf(t, c.Transact(steps))
	var got []string
	for _, r := range results {
		got = append(got, fmt.Sprint(string(r.Result), " ", r.Version != ""))
	}
	want := []string{`{"value":2} true`, `{"value":1} true`, `{"value":1} true`, `{"value":5} true`, `{"value":5} true`, `"ok" false`, `{} false`}
	if !slices.Equal(got, want) {
		t.Fatalf("the results, and whether each has a version, are %q, want %q", got, want)
	}
	if etag := c.wantValue(t, "r é/2", 5).ETag(); etag != `"`+results[3].Version+`"` {
		t.Errorf("the ETag is %s after the version %s", etag, results[3].Version)
	}
	c.View("document", "r").Want(t, 404)

	doc, err := apitest.Load([]byte(c.Do(http.MethodGet, "/openapi.json", "").Want(t, 200).Body))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range append(steps, step("scratch", "r", "view", ""), step("vault", "r", "hidden", "")) {
		var value any
		if err := json.Unmarshal([]byte(s), &value); err != nil {
			t.Fatal(err)
		}
		if err := doc.Components.Schemas["TransactionStep"].Value.VisitJSON(value); (err == nil) != slices.Contains(steps, s) {
			t.Errorf("of %s the typed document says: %.300v", s, err)
		}
	}
}

func (c *cluster) badInput(t *testing.T) {
	good := add("b", 1)
	c.Transact([]string{good}).Want(t, 200)
	before := c.wantValue(t, "b", 1).ETag()
	for _, bad := range []struct {
		step   string
		status int
		code   string
	}{
		{step("nothing", "b", "add", ""), 404, "unknown_type"},
		{step("counter", "c", "nothing", ""), 404, "unknown_method"},
		{step("counter", "c", "events", ""), 404, "unknown_method"},
		{step("counter", "c", "_transact", ""), 404, "unknown_method"},
		{step("vault", "c", "hidden", ""), 404, "unknown_method"},
		{step("echo", "c", "say", ""), 404, "unknown_type"},
		{step("sequence", "c", "next", ""), 404, "unknown_type"},
		{`{"singleton":"counter","method":"add"}`, 404, "unknown_type"},
		{`{"singleton":"sequence","method":"delete"}`, 405, "method_not_allowed"},
		{step("scratch", "c", "say", `,"input":{"times":1}`), 400, "invalid_request"},
		{step("counter", "", "add", ""), 400, "invalid_id"},
		{step("counter", "c", "", ""), 400, "invalid_request"},
		{step("counter", "c", "add", `,"singleton":"sequence"`), 400, "invalid_request"},
		{step("counter", "c", "add", `,"ifmatch":"v"`), 400, "invalid_request"},
		{step("counter", "c", "add", `,"if_match":""`), 400, "invalid_request"},
		{step("counter", "c", "add", `,"if_match":7`), 400, "invalid_request"},
		{step("counter", "b", "view", `,"input":{"by":1}`), 400, "invalid_request"},
		{`{"type":"counter","id":7,"method":"add"}`, 400, "invalid_request"},
		{`"add"`, 400, "invalid_request"},
		{`null`, 400, "invalid_request"},
		{step("counter", "a", "add", `,"input":{"by":"1"}`), 400, "invalid_input"},
		{step("counter", "c", "add", `,"input":{"bye":1}`), 400, "invalid_input"},
		{step("counter", "c", "add", `,"input":{"by":1,"by":2}`), 400, "invalid_input"},
		{view("c"), 404, "not_found"},
		{step("vault", "c", "refuse", ""), 409, "locked"},
	} {
		t.Run(bad.step, func(t *testing.T) {
			c.Transact([]string{good, bad.step, good}).WantRefusal(t, bad.status, bad.code).WantStep(t, 1)
		})
	}
	c.Transact(slices.Repeat([]string{good}, 101)).WantRefusal(t, 400, "invalid_request").WantStep(t, 100)

	// These are no step's fault.
	whole := `{"steps":[` + good + `]}`
	for _, body := range []string{"", "null", "{}", `{"steps":[]}`, `{"steps":{}}`, "[" + good + "]", good, `{"atomic":true,` + whole[1:]} {
		c.Do(http.MethodPost, "/v1/transactions", body).WantRefusal(t, 400, "invalid_request").WantStep(t, -1)
	}
	c.Do(http.MethodPost, "/v1/transactions", whole[:20]).Want(t, 400).WantStep(t, -1)
	c.Do(http.MethodPost, "/v1/transactions?dry=1", whole).WantRefusal(t, 400, "invalid_request")
	c.Do(http.MethodGet, "/v1/transactions", "").WantRefusal(t, 405, "method_not_allowed")
	for name, value := range map[string]string{"If-Match": before, "If-None-Match": "*", "Shardkeel-Delay": "1s"} {
		if r := c.Transact([]string{good}, name, value).WantRefusal(t, 400, "invalid_request"); !strings.Contains(r.Problem.Detail, name) {
			t.Errorf("%v does not name %s", r, name)
		}
	}

	if after := c.wantValue(t, "b", 1).ETag(); after != before {
		t.Errorf("the version went from %s to %s", before, after)
	}
	c.Transact(slices.Repeat([]string{good}, 100)).Want(t, 200)
	c.wantValue(t, "b", 101)
}

func (c *cluster) ifMatch(t *testing.T) {
	addIf := func(id, version string) string {
		return step("counter", id, "add", fmt.Sprintf(`,"if_match":%q`, version))
	}
	c.Transact([]string{add("m1", 1), addIf("m2", "*")}).WantRefusal(t, 412, "precondition_failed").WantStep(t, 1)
	c.Transact([]string{add("m1", 1), add("m2", 1)}).Want(t, 200)
	read := resultsOf(t, c.Transact([]string{view("m1"), view("m2")}))
	bare, etag := read[0].Version, c.wantValue(t, "m2", 1).ETag()

	// Each is judged by the entity as it was before the transaction.
	c.Transact([]string{addIf("m1", bare), addIf("m2", etag), addIf("m1", bare), addIf("m2", "*")}).Want(t, 200)
	c.Transact([]string{add("m2", 1), addIf("m1", bare)}).WantRefusal(t, 412, "precondition_failed").WantStep(t, 1)
	c.Transact([]string{addIf("m2", etag), add("m1", 1)}).WantRefusal(t, 412, "precondition_failed").WantStep(t, 0)
	c.Transact([]string{addIf("m1", "no version")}).WantRefusal(t, 412, "precondition_failed").WantStep(t, 0)
	c.wantValue(t, "m1", 3)
	c.wantValue(t, "m2", 3)
}
