package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// flowRun is a run, as one test reaches it.
type flowRun struct {
	t        *testing.T
	g        *harness.Gateway
	name, id string
}

func startRun(t *testing.T, g *harness.Gateway, name, id, input string) flowRun {
	t.Helper()
	r := flowRun{t, g, name, id}
	r.post("", input)
	return r
}

func (r flowRun) path() string { return "/v1/workflows/" + r.name + "/" + r.id }

func (r flowRun) adminPath() string { return "/v1/cluster/workflows/" + r.name + "/runs/" + r.id }

func (r flowRun) post(route, body string) {
	r.t.Helper()
	if got := r.g.Do(http.MethodPost, r.path()+route, body); got.Status/100 != 2 {
		r.t.Fatalf("%s%s gave %v", r.path(), route, got)
	}
}

// await returns the run's history once it has a status and contains some texts.
func (r flowRun) await(status string, texts ...string) (h flow.History) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint(r.path(), " to be ", status, " with ", texts), func(context.Context) error {
		got := r.g.AdminAPI.Do(http.MethodGet, r.adminPath(), "")
		h = flow.History{}
		if json.Unmarshal([]byte(got.Body), &h) != nil || h.Status.Status != status {
			return fmt.Errorf("got %v", got)
		}
		for _, text := range texts {
			if !strings.Contains(got.Body, text) {
				return fmt.Errorf("got %v", got)
			}
		}
		return nil
	})
	return h
}

func (r flowRun) wantResult(want string) flow.History {
	r.t.Helper()
	h := r.await(flow.Done)
	if string(h.Result) != want {
		r.t.Errorf("%s gave %s, want %s", r.path(), h.Result, want)
	}
	return h
}

func (r flowRun) wantProblem(code string) flow.History {
	r.t.Helper()
	h := r.await(flow.Failed)
	if h.Problem.Code != code {
		r.t.Errorf("%s failed with %+v, want %s", r.path(), h.Problem, code)
	}
	return h
}

func (r flowRun) wantParked(code, detail string) {
	r.t.Helper()
	if p := r.await(flow.Parked).Parked; p.Code != code || !strings.Contains(p.Detail, detail) {
		r.t.Errorf("%s is parked with %+v, want %s and %q", r.path(), p, code, detail)
	}
}

// front stands before an endpoint that may move, and holds it to the protocol.
type front struct {
	url string
	// target is nil while there is no endpoint, and unserved counts the turns that come meanwhile.
	target   atomic.Pointer[url.URL]
	unserved atomic.Int64
}

func newFront(t *testing.T, address string) *front {
	f := new(front)
	f.point(t, address)
	f.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		target := f.target.Load()
		if target == nil {
			if req.Method == http.MethodPost {
				f.unserved.Add(1)
			}
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ErrorLog = log.New(io.Discard, "", 0) // the endpoint may be killed
		w.Header().Del("Content-Type")              // its own is judged
		proxy.ServeHTTP(w, req)
	})).URL
	return f
}

func (f *front) point(t *testing.T, address string) {
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	f.target.Store(target)
}

func TestPythonWorkflows(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, flows := startEndpoint(t, "testdata/flows.py")
	bank, address := startBank(t)
	bankFront, flowsFront := newFront(t, address), newFront(t, flows)
	g := harness.New(t, redistest.Start(t), settings(bankFront.url+","+flowsFront.url, "SHARDKEEL_BUILTINS=none")...).Up(1, 1).Gateways[0]
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}

	run("payouts across a restart of the bank", func(t *testing.T) {
		g.Command("account", "ann", "deposit", `{"amount":100}`).Want(t, 200)
		payout := func(id string, amount int) flowRun {
			return startRun(t, g, "payout", id, fmt.Sprintf(`{"account":"ann","amount":%d,"iban":"DE02"}`, amount))
		}
		g.Do(http.MethodPost, "/v1/workflows/payout/bad", `{"amount":1}`).WantRefusal(t, 400, "invalid_input")
		payout("uncovered", 101).wantProblem("insufficient_funds")
		approved, refused, cancelled := payout("approved", 1), payout("refused", 2), payout("cancelled", 4)
		for _, r := range []flowRun{approved, refused, cancelled} {
			r.await(flow.Waiting, `"approval"`)
		}
		g.View("account", "ann").WantBody(t, `{"balance":93,"pending":0}`)
		g.Do(http.MethodPost, approved.path()+"/signals/approve", `{"ok":1}`).WantRefusal(t, 400, "invalid_input")

		bankFront.target.Store(nil)
		bank.Kill()
		approved.post("/signals/approve", `{"ok":true}`)
		refused.post("/signals/approve", `{"ok":false}`)
		cancelled.post("/cancel", "")
		harness.Eventually(t, "the runs to ask again", func(context.Context) error {
			if bankFront.unserved.Load() < 6 {
				return errors.New("too few have")
			}
			return nil
		})
		approved.await(flow.Running)
		next, address := startBank(t)
		bankFront.point(t, address)

		const wired = "a payout is wired"
		approved.wantResult(fmt.Sprintf(`{"reference":%q}`, next.AwaitRecord(wired).Text("key")))
		refused.wantProblem("refused")
		cancelled.await(flow.Cancelled)
		g.View("account", "ann").WantBody(t, `{"balance":99,"pending":0}`)
		if n := len(next.Records(wired)); n != 1 {
			t.Errorf("%d payouts are wired", n)
		}
	})
	run("every kind of step", func(t *testing.T) {
		startRun(t, g, "tour", "a", "").wantResult(`[true,true,["y"],7,8,5,3,"soon","timed_out","invalid_request"]`)
		left := flowRun{t, g, "ask", "left"}
		left.await(flow.Waiting)
		left.post("/signals/go", "6")
		left.wantResult("6")
	})
	run("undos run in reverse, and a failure's text is kept from callers", func(t *testing.T) {
		h := startRun(t, g, "undone", "a", "").wantProblem(flow.CodeStepFailed)
		if strings.Contains(h.Problem.Detail, "secret") || !strings.Contains(h.Cause, "secret") {
			t.Errorf("the problem is %q, and the cause %q", h.Problem.Detail, h.Cause)
		}
		results := map[string]json.RawMessage{}
		for _, step := range h.Steps {
			if step.Kind == flow.KindRun {
				results[step.Name] = step.Result
			}
		}
		g.View("box", "undone").WantBody(t, fmt.Sprintf(`[["b",%s],["a",%s]]`, results["b"], results["a"]))
	})
	// deployed returns a run that the first version of its code has left waiting, and that another then wakes.
	deployed := func(t *testing.T, version string) flowRun {
		r := startRun(t, g, "changing", version, "")
		r.await(flow.Waiting, `"wait"`)
		g.Command("box", version, "deploy", `"`+version+`"`).Want(t, 200)
		r.post("/signals/go", "1")
		return r
	}
	run("a deploy adds a step and drops one", func(t *testing.T) {
		r := deployed(t, "next")
		r.wantResult(`["next",1]`)
		r.await(flow.Done, `"name":"added"`, `"name":"dropped"`)
	})
	for code, detail := range map[string]string{flow.ParkMisfit: `the code makes it a "sleep"`, flow.ParkBug: "KeyError('oops')"} {
		run("a "+code+" parks the run until it is mended", func(t *testing.T) {
			r := deployed(t, code)
			r.wantParked(code, detail)
			g.Command("box", code, "deploy", `"mended"`).Want(t, 200)
			g.AdminAPI.Do(http.MethodPost, r.adminPath()+"/resume", "") // unless it has been tried again by itself
			r.wantResult(`["mended",1]`)
		})
	}
	run("steps that are named by chance", func(t *testing.T) {
		startRun(t, g, "chancy", "a", "").wantParked(flow.ParkBug, "other steps in each of 8 replays")
	})
	run("authorization", func(t *testing.T) {
		g.Do(http.MethodPost, "/v1/workflows/guarded/a", `"closed"`).WantRefusal(t, 403, "forbidden")
		r := startRun(t, g, "guarded", "a", `"open"`)
		g.Do(http.MethodPost, r.path()+"/cancel", "").WantRefusal(t, 403, "forbidden")
		r.post("/signals/go", "1")
		r.wantResult("1")
	})
	run("an entity starts, signals and cancels runs", func(t *testing.T) {
		g.Command("box", "sender", "send", "").Want(t, 200)
		awaitBody(t, g, harness.EntityPath("box", "sender"), `[{"id":"heard","status":"done","result":1}]`)
		flowRun{t, g, "ask", "both"}.wantResult("2")
		flowRun{t, g, "ask", "stopped"}.await(flow.Cancelled)
	})
	run("a schedule", func(t *testing.T) {
		harness.Eventually(t, "a scheduled run", func(context.Context) error {
			if r := g.View("box", "ticks"); !strings.HasPrefix(r.Body, `["tick-`) {
				return fmt.Errorf("got %v", r)
			}
			return nil
		})
	})
}
