package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const shelfManifest = `{"protocol":1,"types":[
 {"name":"shelf","deletable":true,"view":{},"methods":{"do":{"kind":"command","public":true},
  "ask":{"kind":"query","public":true,"input":{"type":"object","properties":{"replies":{"type":"string"}}}}},
  "tables":[{"name":"log","key":"integer"},{"name":"seen","key":"string","ttl_ms":3600000},
   {"name":"sales","key":"shop:string at:time"},{"name":"notes","key":"boolean","row_version":%d}]},
 {"name":"hooked","on_start":true,"on_stop":true,"authorize":true,"methods":{"do":{"kind":"command","public":true}},"tables":[{"name":"log","key":"integer"}]}],
 "services":[{"name":"clerk","public":true,"methods":{"do":{}}}]}`

// shelf is an endpoint whose input is the replies to a turn, one for each round. In
// them "@found" becomes the answers without their reads, and "@last" the last keys.
type shelf struct {
	notesVersion atomic.Int64
	// requests has a counter for each id.
	requests sync.Map
}

// unprompted has the replies to the kinds of turn that take no input.
var unprompted = map[string]string{
	"view":      `[{"reads":[{"op":"length","table":"log"},{"op":"length","table":"seen"}]},{"result":"@found"}]`,
	"start":     `[{"reads":[{"op":"length","table":"log"}]},{"result":null,"writes":[{"op":"append","table":"log","value":{"start":"@found"}}]}]`,
	"stop":      `[{"result":null,"writes":[{"op":"append","table":"log","value":{"stop":"@last"}}]}]`,
	"authorize": `[{"reads":[{"op":"get","table":"log","key":-1}]},{"result":true}]`,
}

func (s *shelf) requestsFor(id string) *atomic.Int64 {
	counter, _ := s.requests.LoadOrStore(id, new(atomic.Int64))
	return counter.(*atomic.Int64)
}

func (s *shelf) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodGet {
		_, _ = fmt.Fprintf(w, shelfManifest, s.notesVersion.Load())
		return
	}
	var turn struct {
		Kind, ID string
		Input    json.RawMessage
		LastKeys json.RawMessage `json:"last_keys"`
		Answers  []struct{ Rows, Length json.RawMessage }
	}
	_ = json.NewDecoder(req.Body).Decode(&turn)
	s.requestsFor(turn.ID).Add(1)
	var query struct{ Replies string }
	_ = json.Unmarshal(turn.Input, &query)
	var replies []json.RawMessage
	_ = json.Unmarshal([]byte(cmp.Or(unprompted[turn.Kind], query.Replies, string(turn.Input))), &replies)
	for answered := len(turn.Answers); answered > 0; replies = replies[1:] {
		var earlier struct{ Reads []struct{} }
		_ = json.Unmarshal(replies[0], &earlier)
		answered -= len(earlier.Reads)
	}
	var found []string
	for _, a := range turn.Answers {
		found = append(found, string(a.Rows)+string(a.Length))
	}
	reply := strings.NewReplacer(`"@found"`, "["+strings.Join(found, ",")+"]", `"@last"`, cmp.Or(string(turn.LastKeys), "{}")).Replace(string(replies[0]))
	if turn.Kind == "authorize" && strings.Contains(strings.Join(found, ""), "locked") {
		reply = `{"rejection":{"status":403,"code":"locked"}}`
	}
	if strings.HasPrefix(turn.ID, "bad") {
		w.Header().Set(misbehaving, "yes")
	}
	_, _ = io.WriteString(w, reply)
}

func array(elements ...string) string { return "[" + strings.Join(elements, ",") + "]" }

func repeated(n int, element func(i int) string) []string {
	elements := make([]string, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return elements
}

func awaitRolls(t *testing.T, w *harness.Worker, n int) {
	t.Helper()
	harness.Eventually(t, "the changed manifest", func(context.Context) error {
		if got := len(w.Records("a changed remote manifest is in force")); got < n {
			return fmt.Errorf("%d changes are in force, and not %d", got, n)
		}
		return nil
	})
}

func awaitLog(t *testing.T, w *harness.Worker, text string) {
	t.Helper()
	harness.Eventually(t, text, func(context.Context) error {
		if output := w.Output(); !strings.Contains(output, text) {
			return fmt.Errorf("the log is %s", output)
		}
		return nil
	})
}

func TestTables(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	s := new(shelf)
	s.notesVersion.Store(1)
	c := harness.New(t, redistest.Start(t), settings(serve(t, s).URL, "SHARDKEEL_BUILTINS=none", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=100ms",
		"SHARDKEEL_CALL_TIMEOUT=60s", "SHARDKEEL_REMOTE_TIMEOUT=30s")...).Up(1, 1)
	g, w := c.Gateways[0], c.Workers[0]
	do := func(id string, replies ...string) *harness.Response {
		return g.Command("shelf", id, "do", array(replies...))
	}
	ask := func(id string, replies ...string) *harness.Response {
		return g.Do(http.MethodGet, harness.EntityPath("shelf", id)+"/ask?replies="+url.QueryEscape(array(replies...)), "")
	}
	write := func(id string, writes ...string) *harness.Response {
		return do(id, `{"result":"@last","writes":`+array(writes...)+`}`)
	}
	const (
		found     = `{"result":"@found"}`
		appendOne = `{"op":"append","table":"log","value":1}`
		length    = `{"op":"length","table":"log"}`
		scan      = `{"op":"scan","table":"log"}`
	)
	read := func(id string, reads ...string) *harness.Response {
		return ask(id, `{"reads":`+array(reads...)+`}`, found)
	}

	t.Run("an append takes one request, and keys stay exact", func(t *testing.T) {
		write("a", appendOne, `{"op":"put","table":"log","key":9007199254740993,"value":{"n": 9007199254740995}}`).WantBody(t, `{}`)
		write("a", `{"op":"append","table":"log","value":null}`).WantBody(t, `{"log":9007199254740993}`)
		if n := s.requestsFor("a").Load(); n != 2 {
			t.Errorf("two commands took %d requests", n)
		}
		read("a", scan, `{"op":"get","table":"log","key":9007199254740992}`, length).WantBody(t,
			`[[{"key":1,"value":1},{"key":9007199254740993,"value":{"n":9007199254740995}},{"key":9007199254740994,"value":null}],[],3]`)
		write("a", `{"op":"clear","table":"log"}`, appendOne).Want(t, 200)
		read("a", scan).WantBody(t, `[[{"key":9007199254740995,"value":1}]]`)
		g.Delete("shelf", "a").Want(t, 204)
		write("a").WantBody(t, `{}`)
	})
	t.Run("reads see the writes before them, which are made once", func(t *testing.T) {
		const first, respelt = `{"op":"append","table":"log","value":{"a":1,"b":2}}`, `{"op":"append","table":"log","value":{"b":2, "a":1}}`
		const remove = `{"op":"delete","table":"log","key":1}`
		write("b", appendOne).Want(t, 200)
		do("b", `{"writes":`+array(first)+`,"reads":`+array(length)+`}`, `{"writes":`+array(respelt, remove)+`,"reads":`+array(scan)+`}`,
			`{"writes":`+array(first, remove, appendOne)+`,"result":"@found"}`).WantBody(t, `[2,[{"key":2,"value":{"a":1,"b":2}}]]`)
		read("b", scan).WantBody(t, `[[{"key":2,"value":{"a":1,"b":2}},{"key":3,"value":1}]]`)
	})
	t.Run("ranges", func(t *testing.T) {
		sale := func(n int) string { return fmt.Sprintf(`{"shop":"%c","at":"2030-01-0%dT00:00:00Z"}`, 'a'+n/4, 1+n%4) }
		write("c", repeated(9, func(n int) string { return fmt.Sprintf(`{"op":"put","table":"sales","key":%s,"value":%d}`, sale(n), n) })...).Want(t, 200)
		for keys, want := range map[string][]int{
			`"equal":{"shop":"b"}`: {4, 5, 6, 7},
			`"equal":{"shop":"b"},"from":"2030-01-02T01:00:00+01:00","to":"2030-01-04T00:00:00Z"`: {5, 6},
			`"from":"b","reverse":true,"limit":2`:                                                 {8, 7},
			`"from":"b","reverse":true,"limit":9,"after":` + sale(7):                              {6, 5, 4},
			`"after":` + sale(6): {7, 8},
			`"equal":` + sale(3): {3},
			`"to":"a"`:           {},
		} {
			rows := repeated(len(want), func(i int) string { return fmt.Sprintf(`{"key":%s,"value":%d}`, sale(want[i]), want[i]) })
			read("c", `{"op":"scan","table":"sales",`+keys+`}`).WantBody(t, array(array(rows...)))
		}
	})
	t.Run("expiry, and a view's revalidation", func(t *testing.T) {
		etag := write("d", appendOne).Want(t, 200).ETag()
		g.View("shelf", "d", "If-None-Match", etag).Want(t, 304)
		etag = write("d", `{"op":"put","table":"seen","key":"ttl","value":1}`, `{"op":"put","table":"seen","key":"kept","value":1,"expire_at":"never"}`,
			`{"op":"put","table":"seen","key":"gone","value":1,"expire_at":"2020-01-01T00:00:00Z"}`).Want(t, 200).ETag()
		g.View("shelf", "d", "If-None-Match", etag).WantBody(t, "[1,2]")
		var answers [1][]struct {
			Key      string
			ExpireAt time.Time `json:"expire_at"`
		}
		body := read("d", `{"op":"scan","table":"seen"}`).Want(t, 200).Body
		_ = json.Unmarshal([]byte(body), &answers)
		if rows := answers[0]; len(rows) != 2 || !rows[0].ExpireAt.IsZero() || time.Until(rows[1].ExpireAt).Round(time.Hour) != time.Hour {
			t.Errorf("got %s, want a row that stays and one that has an hour", body)
		}
	})
	t.Run("a turn that fails keeps none of its writes", func(t *testing.T) {
		const id, begin = "bad", `{"writes":[` + appendOne + `],"reads":[` + length + `]}`
		write(id, appendOne).Want(t, 200)
		do(id, begin, `{"rejection":{"status":409,"code":"no"}}`).WantRefusal(t, 409, "no")
		ask(id, begin, found).WantRefusal(t, 500, "handler_failed")
		awaitLog(t, w, "cannot write to table")
		writes := func(more string) string { return `{"result":1,"writes":` + array(appendOne, more) + `}` }
		reads := func(one string) string { return `{"writes":[` + appendOne + `],"reads":[` + one + `]}` }
		for reply, logged := range map[string]string{
			found: "do not begin with those",
			`{"result":1,"writes":[{"op":"append","table":"log","value":2}]}`:     "do not begin with those",
			`{"result":1,"reads":[` + length + `]}`:                               "more than one of",
			writes(`{"op":"insert","table":"log"}`):                               "use put, append",
			writes(`{"op":"put","table":"log","value":1}`):                        "put needs a key",
			writes(`{"op":"put","table":"log","key":1}`):                          "put needs a value",
			writes(`{"op":"put","table":"log","key":1.5,"value":1}`):              "must be an integer",
			writes(`{"op":"clear","table":"log","key":1}`):                        "clear takes no key",
			writes(`{"op":"delete","table":"log","key":1,"value":1}`):             "delete takes no value",
			writes(`{"op":"append","table":"seen","value":1}`):                    "can be appended to",
			writes(`{"op":"append","table":"log","value":1,"expire_at":"soon"}`):  "RFC 3339",
			writes(`{"op":"append","table":"log","value":1,"expires":"never"}`):   "unknown object member",
			reads(`{"op":"find","table":"log"}`):                                  "use get, scan",
			reads(`{"op":"get","table":"sales","key":{"shop":"a"}}`):              "is missing",
			reads(`{"op":"scan","table":"log","key":1}`):                          "scan takes no key",
			reads(`{"op":"length","table":"log","from":1}`):                       "length takes no range",
			reads(`{"op":"scan","table":"log","equal":1,"to":2}`):                 "and there is none",
			reads(`{"op":"scan","table":"log","limit":-1}`):                       "the limit is -1",
			reads(`{"op":"scan","table":"sales","equal":{"shop":"a"},"from":17}`): "must be a JSON string",
		} {
			do(id, begin, reply, writes(appendOne)).WantRefusal(t, 500, "handler_failed")
			awaitLog(t, w, logged)
		}
		do(id, begin, writes(`{"op":"clear","table":"other"}`)).WantRefusal(t, 503, "unavailable")
		read(id, length).WantBody(t, "[1]")
	})
	t.Run("limits", func(t *testing.T) {
		tooLarge := func(r *harness.Response, says string) {
			t.Helper()
			if r.WantRefusal(t, 413, "too_large"); !strings.Contains(r.Body, says) {
				t.Errorf("got %v, want %q", r, says)
			}
		}
		tooLarge(write("bad-many", slices.Repeat([]string{appendOne}, 9000)...), "may write 4096 rows")
		row := func(bytes int) string {
			return `{"op":"append","table":"log","value":"` + strings.Repeat("x", bytes) + `"}`
		}
		rounds := func(n int) []string {
			return append(repeated(n, func(int) string { return `{"reads":[` + length + `]}` }), `{"result":1}`)
		}
		const id = "bad-limits" // and so spared the check of its large replies
		write(id, row(250<<10)).Want(t, 200)
		do(id, rounds(64)...).Want(t, 200)
		tooLarge(do(id, rounds(65)...), "64 times")
		tooLarge(read(id, repeated(50, func(int) string { return scan })...), "answers")
		tooLarge(write(id, row(256<<10)), "a row of table")
		tooLarge(write(id, `{"op":"delete","table":"seen","key":"`+strings.Repeat("k", 1024)+`"}`), "the key has")
		tooLarge(write(id, repeated(4097, func(int) string { return appendOne })...), "4096 rows")
		read(id, length).WantBody(t, "[1]")
	})
	t.Run("a service has no tables", func(t *testing.T) {
		for _, reply := range []string{`{"reads":[` + length + `]}`, `{"result":1,"writes":[` + appendOne + `]}`} {
			g.Do(http.MethodPost, "/v1/services/clerk/do", array(reply)).Want(t, 500)
		}
	})
	t.Run("a roll runs the hooks, and changes a row version", func(t *testing.T) {
		hooked := func(id string, replies ...string) *harness.Response {
			return g.Command("hooked", id, "do", array(replies...))
		}
		hooked("locked", `{"result":1,"writes":[{"op":"put","table":"log","key":-1,"value":"locked"}]}`).Want(t, 200)
		hooked("locked", found).WantRefusal(t, 403, "locked")
		hooked("h", `{"result":"@last","writes":[`+appendOne+`]}`).WantBody(t, `{"log":1}`)

		const old, next = `{"op":"put","table":"notes","key":false,"value":"old"}`, `{"op":"put","table":"notes","row_version":2,"key":true,"value":"new"}`
		write("e", old).Want(t, 200)
		write("e", next).WantRefusal(t, 503, "unavailable")
		s.notesVersion.Store(2)
		awaitRolls(t, w, 1)
		write("e", old).WantRefusal(t, 503, "unavailable")
		read("e", `{"op":"scan","table":"notes"}`).WantRefusal(t, 503, "unavailable")
		write("e", next).Want(t, 200)
		read("e", `{"op":"scan","table":"notes","row_version":2}`).WantBody(t, `[[{"key":false,"value":"old","from_version":1},{"key":true,"value":"new"}]]`)
		hooked("h", `{"reads":[`+scan+`]}`, found).WantBody(t,
			`[[{"key":1,"value":{"start":[0]}},{"key":2,"value":1},{"key":3,"value":{"stop":{"log":2}}},{"key":4,"value":{"start":[3]}}]]`)

		s.notesVersion.Store(1)
		awaitLog(t, w, "goes back from row version 2")
	})
}
