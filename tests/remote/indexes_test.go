package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	byN      = `"name":"by_n","key":"integer","public":true,"value":{"type":"integer"}`
	byNLater = byN + `,"version":2`
	byOwner  = `"name":"by_owner","key":"owner:string n:integer","public":true,"by_caller":true,"authorize":true`
)

// scores is an endpoint whose state is a number. "set" replies with its entries, "quiet" without, and "do" with its input.
type scores struct {
	// listed are the indexes of its manifest, and known those for which it gives entries.
	listed, known atomic.Pointer[[]string]
	// away refuses index turns. Those are counted by id.
	away  atomic.Bool
	mu    sync.Mutex
	asked map[string]int
}

func (s *scores) deploy(indexes ...string) {
	s.known.Store(&indexes)
	s.listed.Store(&indexes)
}

func (s *scores) indexTurns(id string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[id]
}

func (s *scores) indexes(n json.RawMessage) string {
	known := *s.known.Load()
	return array(repeated(len(known), func(i int) string {
		entry := map[string]string{byN: `{"key":@,"value":1}`, byNLater: `{"key":-@,"value": 2}`, byOwner: `{"key":{"owner":"ann","n":@}}`}[known[i]]
		return `{` + known[i] + `,"entries":[` + strings.ReplaceAll(entry, "@", string(n)) + `]}`
	})...)
}

func (s *scores) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if listed := *s.listed.Load(); req.Method == http.MethodGet {
		const command = `{"kind":"command","public":true}`
		_, _ = fmt.Fprintf(w, `{"protocol":1,"types":[{"name":"score","shards":2,"view":{},"methods":{"set":%s,"quiet":%[1]s,"do":%[1]s},"indexes":%s}]}`,
			command, array(repeated(len(listed), func(i int) string { return "{" + listed[i] + "}" })...))
		return
	}
	var turn struct {
		Kind, ID, Method, Caller string
		Input, State, Index      json.RawMessage
	}
	_ = json.NewDecoder(req.Body).Decode(&turn)
	reply := string(turn.Input)
	switch turn.Kind + " " + turn.Method {
	case "index ":
		s.mu.Lock()
		s.asked[turn.ID]++
		s.mu.Unlock()
		if reply = `{"result":null,"indexes":` + s.indexes(turn.State) + `}`; turn.ID == "rejected" {
			reply = `{"rejection":{"status":409,"code":"no"}}`
		} else if s.away.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	case "authorize_index ":
		detail, _ := json.Marshal(fmt.Sprintf("%s %s %s", turn.Caller, turn.Index, turn.Input))
		if reply = `{"result":true}`; strings.Contains(string(turn.Input), `"reverse":true`) {
			reply = `{"rejection":{"status":403,"code":"ascending_only","detail":` + string(detail) + `}}`
		}
	case "view view":
		reply = fmt.Sprintf(`{"result":%s}`, turn.State)
	case "command set":
		reply = fmt.Sprintf(`{"result":1,"state":%s,"indexes":%s}`, turn.Input, s.indexes(turn.Input))
	case "command quiet":
		reply = fmt.Sprintf(`{"result":1,"state":%s}`, turn.Input)
	}
	_, _ = io.WriteString(w, reply)
}

func TestIndexes(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	s := &scores{asked: map[string]int{}}
	s.deploy()
	c := harness.New(t, redistest.Start(t), settings(serve(t, s).URL, "SHARDKEEL_BUILTINS=none", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=100ms")...).Up(1, 1)
	g, w := c.Gateways[0], c.Workers[0]
	const path = "/v1/indexes/score/by_n"
	// page takes ids and keys in turn.
	page := func(value int, items ...any) string {
		return `{"items":` + array(repeated(len(items)/2, func(i int) string {
			return fmt.Sprintf(`{"id":%q,"key":%d,"value":%d}`, items[2*i], items[2*i+1], value)
		})...) + `}`
	}
	step := func(name string, test func(t *testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("a build waits for an endpoint that is away", func(t *testing.T) {
		g.Command("score", "a", "quiet", "5").Want(t, 200)
		g.Command("score", "stateless", "do", `{"result":1}`).Want(t, 200)
		s.away.Store(true)
		s.deploy(byN, byOwner)
		awaitRolls(t, w, 1)
		harness.Eventually(t, "more tries than a busy entity gets", func(context.Context) error {
			if n := s.indexTurns("a"); n < 7 {
				return fmt.Errorf("there were %d", n)
			}
			return nil
		})
		g.Do(http.MethodGet, path, "").WantRefusal(t, 503, "index_building")
		g.Command("score", "a", "quiet", "6").WantRefusal(t, 503, "unavailable")
		s.away.Store(false)
		awaitBody(t, g, path, page(1, "a", 5))
		if output := w.Output(); strings.Contains(output, "cannot be built") {
			t.Errorf("the build has failed: %s", output)
		}
	})
	step("entries come with the state, or are asked for", func(t *testing.T) {
		g.Command("score", "b", "set", "9007199254740993").Want(t, 200)
		g.Command("score", "c", "quiet", "7").Want(t, 200)
		g.Command("score", "c", "quiet", "7").Want(t, 200)
		g.Command("score", "c", "do", `{"result":1,"indexes":[{`+byN+`},{`+byOwner+`}]}`).Want(t, 200)
		g.Command("score", "d", "do", `{"result":1,"state":8,"indexes":[{`+byOwner+`}]}`).Want(t, 200)
		// Only the second of these is of the index that is declared.
		g.Command("score", "e", "do", `{"result":1,"state":9,"indexes":[{`+byOwner+`},
			{"name":"by_n","key":"integer","value":{"type":"string"},"entries":[{"key":0,"value":"x"}]},
			{"name":"by_n","key":"integer","value":{"description":"new","type":"integer"},"entries":[{"key":9,"value":1}]}]}`).Want(t, 200)
		if got := fmt.Sprint(s.indexTurns("b"), s.indexTurns("c"), s.indexTurns("d"), s.indexTurns("e")); got != "0 1 1 0" {
			t.Errorf("the index turns are %s", got)
		}
		g.Do(http.MethodGet, path, "").WantBody(t, page(1, "a", 5, "c", 7, "d", 8, "e", 9, "b", 9007199254740993))
		for _, id := range []string{"b", "d", "e"} {
			g.Command("score", id, "do", `{"result":1,"delete":true}`).Want(t, 200)
		}
	})
	step("bad entries change nothing", func(t *testing.T) {
		with := func(entries string) *harness.Response {
			return g.Command("score", "a", "do", `{"result":1,"state":0,"indexes":[{`+byOwner+`},{`+byN+`,"entries":`+entries+`}]}`)
		}
		with(`[{"key":"0"}]`).WantRefusal(t, 500, "handler_failed")
		with(`[]},{`+byN+`,"entries":[]`).WantRefusal(t, 500, "handler_failed")
		with(array(repeated(257, func(i int) string { return fmt.Sprintf(`{"key":%d}`, i) })...)).WantRefusal(t, 413, "too_large")
		g.Command("score", "rejected", "quiet", "1").WantRefusal(t, 500, "handler_failed")
		g.View("score", "a").WantBody(t, "5")
		g.Do(http.MethodGet, path, "").WantBody(t, page(1, "a", 5, "c", 7))
	})
	step("a hook judges the caller and the range", func(t *testing.T) {
		keyed := harness.New(t, c.Redis).Gateway("SHARDKEEL_API_KEYS=ann:0123456789abcdef0123456789abcdef:read")
		harness.Eventually(t, "the gateway", keyed.Ready)
		find := func(query string) *harness.Response {
			return keyed.Do(http.MethodGet, "/v1/indexes/score/by_owner?"+query, "", "Authorization", "Bearer 0123456789abcdef0123456789abcdef")
		}
		find("_from=6").WantBody(t, `{"items":[{"id":"c","key":{"owner":"ann","n":7},"value":{}}]}`)
		const told = `ann {"name":"by_owner","version":1,"key":"owner:string n:integer"} {"equal":{"owner":"ann"},"from":-1,"to":9,"reverse":true}`
		if r := find("_from=-1&_to=9&_order=desc").WantRefusal(t, 403, "ascending_only"); r.Problem.Detail != told {
			t.Errorf("the hook was told %s, want %s", r.Problem.Detail, told)
		}
	})
	step("an endpoint that is ahead of the worker writes nothing", func(t *testing.T) {
		s.known.Store(&[]string{byNLater, byOwner})
		g.Command("score", "a", "set", "6").WantRefusal(t, 503, "unavailable")
		s.known.Store(&[]string{byNLater, byN, byOwner})
		g.Command("score", "c", "set", "8").Want(t, 200)
		g.Do(http.MethodGet, path, "").WantBody(t, page(1, "a", 5, "c", 8))
		s.deploy(byNLater, byOwner)
		awaitBody(t, g, path, page(2, "c", -8, "a", -5))
	})
}
