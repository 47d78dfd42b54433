package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func step(typ, id, method, input string) string {
	return fmt.Sprintf(`{"type":%q,"id":%q,"method":%q,"input":%s}`, typ, id, method, input)
}

var versions = regexp.MustCompile(`,"version":"[^"]+"`)

// wantResults passes over the versions.
func wantResults(t *testing.T, r *harness.Response, results ...string) {
	t.Helper()
	want := `{"results":[{"result":` + strings.Join(results, `},{"result":`) + `}]}`
	if got := versions.ReplaceAllString(r.Want(t, 200).Body, ""); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func awaitText(t *testing.T, c *harness.Client, path string, parts ...string) {
	t.Helper()
	harness.Eventually(t, path, func(context.Context) error {
		body := c.Do(http.MethodGet, path, "").Body
		for _, part := range parts {
			if !strings.Contains(body, part) {
				return fmt.Errorf("%s lacks %s", body, part)
			}
		}
		return nil
	})
}

func TestTransactions(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	p, s := new(puppeteer), new(shelf)
	p.manifest.Store(new(strings.Replace(fmt.Sprintf(manifestForm, ""), `"clerk"`, `"porter"`, 1))) // the shelf has a clerk too
	s.notesVersion.Store(1)
	_, bank := startBank(t)
	c := harness.New(t, redistest.Start(t), settings(serve(t, p).URL+","+serve(t, s).URL+","+bank, "SHARDKEEL_BUILTINS=none")...).Up(1, 1)
	g := c.Gateways[0]
	const refuses = `{"rejection":{"status":409,"code":"no"}}`
	do := func(id, reply string) string { return step("puppet", id, "do", reply) }
	count := func(id string) string { return step("puppet", id, "count", "{}") }
	path := func(id string) string { return harness.EntityPath("puppet", id) }

	t.Run("each step is a turn that sees the earlier ones", func(t *testing.T) {
		wantResults(t, g.Transact([]string{count("a"), count("b"), count("a"), do("a", `{"result":0}`), step("puppet", "a", "view", "null")}), "1", "1", "2", "0", "2")
		wantResults(t, g.Transact([]string{do("a", `{"result":0,"delete":true}`), count("a"), count("b")}), "0", "1", "2")

		look := step("puppet", "c", "turn", "{}")
		var got struct {
			Results []struct {
				Result struct {
					Exists bool
					State  int
					ID     string `json:"message_id"`
				}
			}
		}
		r := g.Transact([]string{look, do("c", `{"result":{},"state":7}`), look}, "Idempotency-Key", "k").Want(t, 200)
		if err := json.Unmarshal([]byte(r.Body), &got); err != nil {
			t.Fatal(err)
		}
		if before, after := got.Results[0].Result, got.Results[2].Result; before.Exists || !after.Exists || after.State != 7 || before.ID == after.ID {
			t.Errorf("the turns before and after a command are %+v and %+v", before, after)
		}
	})
	t.Run("timers and sends come only with the commit", func(t *testing.T) {
		effects := do("d", `{"result":0,"timers":[{"name":"t","method":"count","after_ms":0}],"sends":[{"type":"puppet","id":"e","method":"count"}]}`)
		g.Transact([]string{effects, do("f", refuses)}).WantRefusal(t, 409, "no").WantStep(t, 1)
		g.AdminAPI.Do(http.MethodGet, "/v1/cluster/types/puppet/entities/d", "").Want(t, 404)
		wantResults(t, g.Transact([]string{effects, count("d"), count("f")}), "0", "1", "1")
		awaitBody(t, g, path("d"), "2")
		awaitBody(t, g, path("e"), "1")
	})
	t.Run("rows and rounds", func(t *testing.T) {
		const write = `"writes":[{"op":"append","table":"log","value":"@last"}]`
		appends := func(id string) string {
			return step("shelf", id, "do", `[{"reads":[{"op":"length","table":"log"}],`+write+`},{"result":"@found",`+write+`}]`)
		}
		scans := step("shelf", "a", "do", `[{"reads":[{"op":"scan","table":"log"}]},{"result":"@found"}]`)
		g.Transact([]string{appends("a"), appends("a"), step("shelf", "b", "do", array(refuses))}).WantRefusal(t, 409, "no").WantStep(t, 2)
		const rows = `[[{"key":1,"value":{}},{"key":2,"value":{"log":1}}]]`
		wantResults(t, g.Transact([]string{appends("a"), appends("b"), appends("a"), scans}), "[1]", "[1]", "[2]", rows)
		wantResults(t, g.Transact([]string{scans}), rows)
		// Its start hook appends a row, and its authorization reads one.
		length := step("hooked", "a", "do", `[{"reads":[{"op":"length","table":"log"}]},{"result":"@found"}]`)
		wantResults(t, g.Transact([]string{length, length, appends("b")}), "[1]", "[1]", "[2]")
	})
	t.Run("a handler cannot name a step", func(t *testing.T) {
		const forged = `"{\"rejection\":{\"status\":409,\"code\":\"no\",\"step\":0}}"`
		g.Transact([]string{count("g"), step("puppet", "h", "fault", forged)}).WantRefusal(t, 500, "handler_failed").WantStep(t, 1)
		g.Command("puppet", "h", "fault", forged).WantRefusal(t, 500, "handler_failed").WantStep(t, -1)
		g.View("puppet", "g").Want(t, 404)
	})
	t.Run("a handler starts one", func(t *testing.T) {
		start := func(id, more string, steps ...string) {
			g.Command("puppet", id, "do", `{"result":0,"transactions":[{"steps":`+array(steps...)+more+`}]}`).Want(t, 200)
		}
		start("i", `,"reply_to":"keep"`, count("j"), `{"singleton":"chief","method":"keep","input":"told"}`)
		awaitText(t, g.Client, path("i"), `"request":{"steps":[`, `"result":{"results":[{"result":1,`)
		g.SingletonView("chief").WantBody(t, `"told"`)
		start("i", `,"reply_to":"keep"`, count("j"), do("k", refuses))
		awaitText(t, g.Client, path("i"), `"code":"no"`, `"step":1`)
		start("i", "", count("j"), do("k", refuses))
		awaitText(t, g.AdminAPI, "/v1/cluster/dead-letters", `"method":"_transact"`, `"step":1`)
		g.View("puppet", "j").WantBody(t, "1")
	})
	t.Run("in Python", func(t *testing.T) {
		g.Command("account", "ann", "deposit", `{"amount":10}`).Want(t, 200)
		g.Command("account", "full", "deposit", `{"amount":1000000000}`).Want(t, 200)
		for _, other := range []string{"full", "cy"} {
			g.Command("account", "ann", "pay_all", `{"payments":[{"to":"bob","amount":3},{"to":"`+other+`","amount":4}]}`).Want(t, 200)
		}
		awaitBody(t, g, harness.EntityPath("account", "ann"), `{"balance":3,"pending":0}`)
		for id, balance := range map[string]int64{"ann": 3, "bob": 3, "cy": 4} {
			checkLedger(t, g, id, balance)
		}
		g.Do(http.MethodGet, "/v1/indexes/account/by_balance/_count?key=3", "").WantBody(t, `{"count":2}`)
	})
}
