package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// The method "do" replies with its input, so a test writes the endpoint's replies itself.
const manifestForm = `{"protocol":1,"types":[
 {"name":"puppet","view":{},"deletable":true,"events":["moved"],"methods":{%s
  "do":{"kind":"command","public":true},"keep":{"kind":"command"},"fault":{"kind":"command","public":true},
  "count":{"kind":"command","public":true,"input":{"type":"object","properties":{"by":{"type":"integer"}}}},
  "turn":{"kind":"query","public":true,"input":{"type":"object","properties":{"n":{"type":"integer"}}}}}},
 {"name":"chief","singleton":true,"view":{},"methods":{"keep":{"kind":"command"}}},
 {"name":"diary","authorize":true,"view":{},"methods":{"do":{"kind":"command","public":true}}}],
 "services":[{"name":"clerk","public":true,"routees":4,"methods":{"do":{},"fault":{}}}]}`

type puppeteer struct {
	manifest atomic.Pointer[string] // nil while it is absent
	down     atomic.Bool
	refused  atomic.Int64
	// busy counts the turns of the fault "busy", which is a 503 for the first three.
	busy atomic.Int64
}

func (p *puppeteer) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodGet {
		if m := p.manifest.Load(); m == nil {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_, _ = io.WriteString(w, *m)
		}
		return
	}
	var turn struct {
		Kind, ID, Method, Caller string
		Input, State             json.RawMessage
	}
	body, _ := io.ReadAll(req.Body)
	_ = json.Unmarshal(body, &turn)
	var reply string
	switch {
	case turn.Kind == "authorize" && turn.ID == turn.Caller:
		reply = `{"result":true}`
	case turn.Kind == "authorize":
		reply = `{"rejection":{"status":403,"code":"not_yours"}}`
	case turn.Method == "view":
		reply = fmt.Sprintf(`{"result":%s}`, turn.State)
	case turn.Method == "turn":
		reply = fmt.Sprintf(`{"result":%s}`, body)
	case turn.Method == "do":
		reply = string(turn.Input)
	case turn.Method == "keep" && turn.ID == "patient" && p.down.Load():
		p.refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	case turn.Method == "keep":
		reply = fmt.Sprintf(`{"result":null,"state":%s}`, turn.Input)
	case turn.Method == "fault":
		w.Header().Set(misbehaving, "yes")
		switch _ = json.Unmarshal(turn.Input, &reply); reply {
		case "slow":
			<-req.Context().Done()
		case "busy":
			if reply = `{"result":"at last"}`; p.busy.Add(1) <= 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		case "dead":
			panic(http.ErrAbortHandler)
		case "redirect":
			http.Redirect(w, req, "/elsewhere", http.StatusTemporaryRedirect)
		case "huge":
			// Only announced: making and copying that much can outlast the worker's timeout.
			w.Header().Set("Content-Length", fmt.Sprint(13<<20))
			reply = `{"state":2,"result":"`
		}
	default:
		var n int
		_ = json.Unmarshal(turn.State, &n)
		reply = fmt.Sprintf(`{"result":%d,"state":%[1]d}`, n+1)
	}
	_, _ = io.WriteString(w, reply)
}

func (p *puppeteer) offer(moreMethods string) {
	p.manifest.Store(new(fmt.Sprintf(manifestForm, moreMethods)))
}

func TestTurns(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	p := new(puppeteer)
	p.offer("")
	server := serve(t, p)
	c := harness.New(t, redistest.Start(t), settings(server.URL, "SHARDKEEL_REMOTE_TIMEOUT=5s", "SHARDKEEL_MAX_STATE_BYTES=64KiB",
		"SHARDKEEL_DELIVERY_ATTEMPTS=1", "SHARDKEEL_BUILTINS=none")...).Up(1, 1)
	g := c.Gateways[0]
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	do := func(t *testing.T, id, reply string) {
		t.Helper()
		g.Command("puppet", id, "do", reply).Want(t, 200)
	}
	path := func(id string) string { return harness.EntityPath("puppet", id) }

	run("state, keys and rejections", func(t *testing.T) {
		g.Command("puppet", "a", "count", "", "Idempotency-Key", "k").WantBody(t, "1")
		g.Command("puppet", "a", "count", "", "Idempotency-Key", "k").WantBody(t, "1")
		g.Command("puppet", "a", "do", `{"state":9,"rejection":{"status":409,"code":"no"}}`).WantRefusal(t, 409, "no")
		g.Command("puppet", "a", "count", `{"by":"2"}`).WantRefusal(t, 400, "invalid_input")
		g.Command("puppet", "a", "count", `{"by":"2"}`, "Prefer", "respond-async").WantRefusal(t, 400, "invalid_input")
		g.Command("puppet", "a", "count", "", "Prefer", "respond-async").Want(t, 202)
		awaitBody(t, g, path("a"), "2")
		const trace = "0af7651916cd43dd8448eb211c80319c"
		seen := g.Do(http.MethodGet, path("a")+"/turn?n=7", "", "traceparent", "00-"+trace+"-b7ad6b7169203331-01").Want(t, 200).Body
		for _, want := range []string{`"input":{"n":7}`, `"state":2`, `"id":"a"`, `"kind":"query"`, trace} {
			if !strings.Contains(seen, want) {
				t.Errorf("the turn %s lacks %s", seen, want)
			}
		}
		g.Delete("puppet", "a").Want(t, 204)
		g.View("puppet", "a").WantRefusal(t, 404, "not_found")
	})
	run("timers, sends and expiry", func(t *testing.T) {
		do(t, "b", `{"result":1,"timers":[{"name":"t","method":"keep","input":"rang","after_ms":1}],
			"sends":[{"singleton":"chief","method":"keep","input":"told","delay_ms":5}]}`)
		awaitBody(t, g, path("b"), `"rang"`)
		awaitBody(t, g, harness.SingletonPath("chief"), `"told"`)

		do(t, "b", `{"result":1,"timers":[{"name":"hourly","method":"keep","input":0,"every_ms":3600000}]}`)
		hasTimer := func() bool {
			return strings.Contains(g.AdminAPI.Do(http.MethodGet, "/v1/cluster/types/puppet/entities/b", "").Want(t, 200).Body, `"hourly"`)
		}
		if !hasTimer() {
			t.Error("the timer is not stored")
		}
		do(t, "b", `{"result":1,"cancel_timers":["hourly"],"sends":[{"service":"clerk","method":"do","input":{"result":"filed"},"reply_to":"keep"}]}`)
		if hasTimer() {
			t.Error("the cancelled timer is still stored")
		}
		harness.Eventually(t, "the service's reply", func(context.Context) error {
			if r := g.View("puppet", "b"); !strings.Contains(r.Body, `"result":"filed"`) {
				return fmt.Errorf("got %v", r)
			}
			return nil
		})
		do(t, "b", `{"result":1,"expire_at":"2020-01-01T00:00:00Z"}`)
		g.View("puppet", "b").WantRefusal(t, 404, "not_found")
	})
	run("events", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, g.URL+path("e")+"/_events", nil)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		do(t, "e", `{"result":1,"state":0}`)
		do(t, "e", "{\"result\":1,\"events\":[{\"name\":\"moved\",\"data\":{\n\"to\": 3}}]}")
		for seen, buf := "", make([]byte, 512); !strings.Contains(seen, `{"to":3}`); {
			n, err := resp.Body.Read(buf)
			if seen += string(buf[:n]); err != nil {
				t.Fatalf("the stream ended after %q: %v", seen, err)
			}
		}
	})
	run("a timer waits out an outage", func(t *testing.T) {
		p.down.Store(true)
		do(t, "patient", `{"result":1,"timers":[{"name":"t","method":"keep","input":"late","after_ms":0}]}`)
		harness.Eventually(t, "more tries than a failure gets", func(context.Context) error {
			if p.refused.Load() < 2 {
				return errors.New("too few")
			}
			return nil
		})
		p.down.Store(false)
		awaitBody(t, g, path("patient"), `"late"`)
	})
	run("authorization", func(t *testing.T) {
		keyed := harness.New(t, c.Redis).Gateway("SHARDKEEL_API_KEYS=ann:0123456789abcdef0123456789abcdef:read+write")
		harness.Eventually(t, "the gateway", keyed.Ready)
		ann := []string{"Authorization", "Bearer 0123456789abcdef0123456789abcdef"}
		keyed.Command("diary", "ann", "do", `{"result":1,"state":5}`, ann...).Want(t, 200)
		keyed.Command("diary", "bob", "do", `{"result":1,"state":5}`, ann...).WantRefusal(t, 403, "not_yours")
		g.View("diary", "ann").WantRefusal(t, 403, "not_yours")
	})
	run("a service", func(t *testing.T) {
		g.Do(http.MethodPost, "/v1/services/clerk/do", `{"result":3}`).WantBody(t, "3")
		g.Do(http.MethodPost, "/v1/services/clerk/do", `{"result":3,"state":1}`).WantRefusal(t, 500, "handler_failed")
		if r := g.Do(http.MethodPost, "/v1/services/clerk/fault", `"dead"`); !r.Unknown() {
			t.Errorf("a service may have done its work before it broke off, but got %v", r)
		}
	})
	run("a service's 503", func(t *testing.T) {
		if r := g.Do(http.MethodPost, "/v1/services/clerk/fault", `"busy"`); !r.Unknown() {
			t.Errorf("a proxy may answer so after the handler has run, but got %v", r)
		}
		do(t, "g", `{"result":1,"sends":[{"service":"clerk","method":"fault","input":"busy","reply_to":"keep"}]}`)
		harness.Eventually(t, "a send to outlast more refusals than it has attempts", func(context.Context) error {
			if r := g.View("puppet", "g"); !strings.Contains(r.Body, `"result":"at last"`) {
				return fmt.Errorf("got %v", r)
			}
			return nil
		})
	})
	run("a timer or a send that is always too slow is given up", func(t *testing.T) {
		do(t, "slow", `{"result":1,"timers":[{"name":"t","method":"fault","input":"slow","after_ms":1}],
			"sends":[{"type":"puppet","id":"slower","method":"fault","input":"slow"},{"service":"clerk","method":"fault","input":"slow"}]}`)
		harness.Eventually(t, "three dead letters", func(context.Context) error {
			if r := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/dead-letters", ""); strings.Count(r.Body, `"input":"slow"`) != 3 {
				return fmt.Errorf("got %v", r)
			}
			return nil
		})
	})
	run("far times do not wrap", func(t *testing.T) {
		do(t, "far", `{"result":1,"state":1,"expire_at":"9999-12-31T23:59:59Z","timers":[
			{"name":"far","method":"count","at":"9999-01-01T00:00:00Z"},{"name":"near","method":"count","input":{},"after_ms":50}]}`)
		awaitBody(t, g, path("far"), "2")
		if stored := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/types/puppet/entities/far", "").Want(t, 200).Body; !strings.Contains(stored, "9999-01-01") {
			t.Errorf("the far timer is gone from %s", stored)
		}
	})
	run("faults change nothing", func(t *testing.T) {
		do(t, "f", `{"result":1,"state":1}`)
		for fault, status := range map[string]int{
			"slow": 503, "dead": 503, "redirect": 500, "huge": 500, "<html>": 500, `{"state":2}`: 500,
			`{"state":2,"result":1,"send":[]}`:                                        500,
			`{"state":2,"rejection":{"status":504,"code":"x"}}`:                       500,
			`{"state":2,"result":1,"events":[{"name":"other"}]}`:                      500,
			`{"state":2,"result":1,"timers":[{"name":"t","method":"do","cron":"x"}]}`: 500,
		} {
			input, _ := json.Marshal(fault)
			r := g.Command("puppet", "f", "fault", string(input))
			r.WantRefusal(t, status, map[int]string{500: "handler_failed", 503: "unavailable"}[status])
			if strings.Contains(r.Body, "127.0.0.1") {
				t.Errorf("%v shows an address", r)
			}
			g.View("puppet", "f").WantBody(t, "1")
		}
	})
}

func TestManifestComesChangesAndGoes(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	t.Run("one worker", func(t *testing.T) { followManifest(t, 1) })
	t.Run("three at once", func(t *testing.T) { followManifest(t, 3) })
}

func followManifest(t *testing.T, workers int) {
	const complaint = "a remote manifest cannot be used; the last good one stays in force, and without one the worker stays unready"
	p := new(puppeteer)
	c := harness.New(t, redistest.Start(t), settings(serve(t, p).URL, "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=50ms")...)
	g, w := c.Gateway(), c.Worker()
	w.AwaitRecord(complaint)
	if alive, ready := w.Healthy(t.Context()), w.Ready(t.Context()); alive != nil || ready == nil {
		t.Fatalf("with no manifest, the probes gave %v and %v; want alive and unready", alive, ready)
	}
	p.offer("")
	c.Up(0, workers-1)
	awaitRecords := func(w *harness.Worker, msg string, n int) {
		t.Helper()
		harness.Eventually(t, msg, func(context.Context) error {
			if got := len(w.Records(msg)); got < n {
				return fmt.Errorf("it is logged %d times", got)
			}
			return nil
		})
	}

	// With one worker, any gap between two members would fail a call.
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for i := range 3 {
		load.Go(func() {
			for n := 1; ctx.Err() == nil; n++ {
				for _, r := range []*harness.Response{
					g.Command("puppet", fmt.Sprint(i), "count", ""),
					g.Do(http.MethodPost, "/v1/services/clerk/do", fmt.Sprintf(`{"result":%d}`, n)),
				} {
					if r.Body != fmt.Sprint(n) {
						t.Errorf("got %v, want %d", r, n)
						return
					}
				}
				if err := w.Ready(context.Background()); err != nil {
					t.Errorf("the worker was unready: %v", err)
					return
				}
				time.Sleep(2 * time.Millisecond) // paces the load
			}
		})
	}
	for i, method := range []string{"second", "third"} {
		g.Command("puppet", method, method, "").WantRefusal(t, 404, "unknown_method")
		p.offer(`"` + method + `":{"kind":"command","public":true},`)
		for _, w := range c.Workers {
			awaitRecords(w, "a changed remote manifest is in force", i+1)
		}
		g.Command("puppet", method, method, "").WantBody(t, "1")
	}
	for _, bad := range []*string{
		nil,
		new(`{"protocol":1,"types":[{"name":"counter","methods":{"do":{"kind":"command"}}}]}`),
		// This one is valid, and the cluster refuses it.
		new(`{"protocol":1,"types":[{"name":"puppet","singleton":true,"methods":{"do":{"kind":"command"}}}]}`),
	} {
		before := len(w.Records(complaint))
		p.manifest.Store(bad)
		awaitRecords(w, complaint, before+1)
		g.Command("puppet", "kept", "third", "").Want(t, 200)
	}
	stop()
	load.Wait()
	if code := w.Term(); code != 0 {
		t.Errorf("the worker exited with %d", code)
	}
}

func TestEndpointsNeedASecret(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	url := serve(t, new(puppeteer)).URL
	w := harness.Start(t, proc.Spec{Name: "worker", Path: harness.Build(t, proc.WorkerPackage), Env: []string{"SHARDKEEL_REMOTE_ENDPOINTS=" + url}})
	if code := w.Wait(); code != 1 || !strings.Contains(w.Output(), "SHARDKEEL_REMOTE_SECRET") {
		t.Errorf("got exit code %d and %q", code, w.Output())
	}
}
