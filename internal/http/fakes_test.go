package httpapi_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	entity = "/v1/entities/counter/a"
	add    = entity + "/add"
)

type callerFunc func(*call.Request) call.Reply

func (f callerFunc) Call(_ context.Context, req *call.Request) call.Reply { return f(req) }

type finderFunc func(*call.IndexQuery) (call.IndexPage, *call.Error)

func (f finderFunc) Find(_ context.Context, q *call.IndexQuery) (call.IndexPage, *call.Error) {
	return f(q)
}

func replying(reply call.Reply) callerFunc { return func(*call.Request) call.Reply { return reply } }

// answerAnything refuses to go on with a stream, so that every response has an end.
func answerAnything(req *call.Request) call.Reply {
	switch {
	case req.Kind == call.Watch && req.Cursor == "":
		return feedReply(call.Feed{Fresh: true, View: []byte(`{"value":2}`), Cursor: "c0"})
	case req.Kind == call.Watch:
		return call.Reply{Err: call.Errorf(call.CodeUnknownType, "the type has gone")}
	case req.Type == "workflow.checkout":
		return call.Reply{Body: []byte(`{"status":"waiting","started_at":"2030-01-31T09:00:00Z","updated_at":"2030-01-31T09:00:00Z",
			"workflow":"checkout","id":"a","key":"k","open":[],"steps":[]}`)}
	case req.Kind == call.Status, req.Kind == call.Consumed:
		return call.Reply{Body: []byte(`{"status":"done"}`)}
	case req.Kind == call.Attend:
		return call.Reply{Body: []byte(`{"present":[]}`)}
	case req.Kind == call.Transact:
		return call.Reply{Body: []byte(`{"results":[{"result":{"value":2},"version":"v1"}]}`)}
	case req.Async:
		return call.Reply{Body: []byte(`{"message_id":"m1"}`)}
	}
	return call.Reply{Body: []byte(`{"value":2}`), Version: "v1"}
}

// planCommands takes every step for a command.
func planCommands(req *call.Request) *call.Error {
	for i, step := range req.Transaction.Steps {
		step.Kind, step.Index = call.Command, i
		req.Transaction.Parts = append(req.Transaction.Parts, call.Part{Steps: []call.Step{step}})
	}
	return nil
}

// example fills in a route's pattern.
var example = strings.NewReplacer("workflows/{name}", "workflows/checkout", "{type}", "counter", "{id}", "a", "{name}", "sequence", "{service}", "echo",
	"{method}", "add", "{signal}", "approve", "{message_id}", "m1", "{uid}", "u1", "{file}", "main.js", "{index}", "open", "{table}", "ledger", "{consumer}", "search", "{command}", "add")

// exampleBody is one that a route takes.
func exampleBody(pattern string) string {
	if pattern == "/v1/transactions" {
		return `{"steps":[{"type":"counter","id":"a","method":"add"}]}`
	} else if strings.HasSuffix(pattern, "/repair") {
		return `{"state":{}}`
	}
	return ""
}

func feedReply(feed call.Feed) call.Reply {
	body, err := json.Marshal(feed)
	if err != nil {
		panic(err)
	}
	return call.Reply{Body: body}
}

type fakeCluster struct {
	members    []admin.Member
	types      []admin.Type
	shards     []admin.Shard
	singletons []admin.Singleton
	err        *call.Error
	actions    chan string
}

func (c fakeCluster) Members() ([]admin.Member, *call.Error) { return c.members, c.err }
func (c fakeCluster) Types() ([]admin.Type, *call.Error)     { return c.types, c.err }

func (c fakeCluster) Singletons() ([]admin.Singleton, *call.Error) { return c.singletons, c.err }

func (c fakeCluster) Workflows(context.Context) ([]admin.Workflow, *call.Error) { return nil, c.err }

func (c fakeCluster) Runs(context.Context, admin.RunQuery) (admin.RunList, *call.Error) {
	return admin.RunList{Runs: []admin.Run{}}, c.err
}

func (c fakeCluster) Shards(typ string) ([]admin.Shard, *call.Error) {
	if typ != "counter" {
		return nil, call.Errorf(call.CodeUnknownType, "no such type")
	}
	return c.shards, c.err
}

func (c fakeCluster) Drain(ctx context.Context, u string) *call.Error { return c.act(ctx, "drain", u) }

func (c fakeCluster) Resume(ctx context.Context, u string) *call.Error {
	return c.act(ctx, "resume", u)
}

func (c fakeCluster) Down(ctx context.Context, u string) *call.Error { return c.act(ctx, "down", u) }

func (c fakeCluster) act(ctx context.Context, action, uid string) *call.Error {
	if _, ok := ctx.Deadline(); !ok {
		panic("an action has no deadline")
	}
	if uid != "u1" {
		return call.Errorf(call.CodeNotFound, "no such member")
	}
	c.actions <- action
	return nil
}

type fakeRouting struct {
	route     func(*call.Routed) call.RoutedReply
	services  []admin.Service
	processes []admin.Process
	err       *call.Error
}

func (r fakeRouting) Route(_ context.Context, req *call.Routed) call.RoutedReply { return r.route(req) }

func (r fakeRouting) Services() ([]admin.Service, *call.Error) { return r.services, r.err }

func (r fakeRouting) Processes(ctx context.Context) ([]admin.Process, *call.Error) {
	if _, ok := ctx.Deadline(); !ok {
		panic("asking the workers has no deadline")
	}
	return r.processes, r.err
}

// A gateway is a real server whose every response is checked against its document.
type gateway struct {
	*httptest.Server
	t   *testing.T
	api *apitest.API

	mu    sync.Mutex
	calls []call.Request
}

// recording returns a Caller that notes each request and passes it to next, if there is one.
func (g *gateway) recording(next httpapi.Caller) httpapi.Caller {
	if next == nil {
		next = callerFunc(answerAnything)
	}
	return callerFunc(func(req *call.Request) call.Reply {
		g.mu.Lock()
		g.calls = append(g.calls, *req)
		g.mu.Unlock()
		return next.Call(g.t.Context(), req)
	})
}

func servePublic(t *testing.T, o httpapi.Options) *gateway {
	g := &gateway{t: t, api: apitest.Public}
	o.Caller, o.Plan = g.recording(o.Caller), planCommands
	if o.Finder == nil {
		o.Finder = finderFunc(func(q *call.IndexQuery) (call.IndexPage, *call.Error) {
			return call.IndexPage{}, o.Caller.Call(t.Context(), &q.Request).Err
		})
	}
	if o.Routing == nil {
		// Through the Caller, so that a routed call is recorded like any other.
		o.Routing = fakeRouting{route: func(req *call.Routed) call.RoutedReply {
			return call.RoutedReply{Reply: o.Caller.Call(t.Context(), &call.Request{Type: req.Service, Method: req.Method, Kind: call.Ask})}
		}}
	}
	return g.start(httpapi.Public(o), o)
}

func serveAdmin(t *testing.T, o httpapi.Options) *gateway {
	if o.Routing == nil {
		o.Routing = fakeRouting{}
	}
	g := &gateway{t: t, api: apitest.Admin}
	o.Caller = g.recording(o.Caller)
	return g.start(httpapi.Admin(o), o)
}

func (g *gateway) start(h http.Handler, o httpapi.Options) *gateway {
	g.Server = httptest.NewUnstartedServer(nil)
	g.Config = httpapi.NewServer(h, o)
	g.Start()
	g.t.Cleanup(g.Close)
	return g
}

func (g *gateway) takeCalls() []call.Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	calls := g.calls
	g.calls = nil
	return calls
}

// called returns the one call that was made since the last look.
func (g *gateway) called() call.Request {
	g.t.Helper()
	calls := g.takeCalls()
	if len(calls) != 1 {
		g.t.Fatalf("%d calls were made, want 1", len(calls))
	}
	return calls[0]
}

func (g *gateway) wantNoCall() {
	g.t.Helper()
	if calls := g.takeCalls(); len(calls) > 0 {
		g.t.Errorf("a refused request made the calls %+v", calls)
	}
}

// do sends a request with headers given as "Name: value".
func (g *gateway) do(method, path, body string, headers ...string) answer {
	g.t.Helper()
	return g.send(method, path, strings.NewReader(body), headers...)
}

func (g *gateway) send(method, path string, body io.Reader, headers ...string) answer {
	g.t.Helper()
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+path, body)
	if err != nil {
		g.t.Fatal(err)
	}
	req.URL.Opaque = req.URL.RawPath // as typed, without the client's own escaping
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	transport := g.Client().Transport
	if req.URL.Path != "/" || g.api != apitest.Admin { // the validator trims the console's path to nothing
		transport = g.api.Transport(g.t, transport)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		g.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return answer{t: g.t, request: method + " " + path, status: resp.StatusCode, header: resp.Header, body: string(text)}
}

type answer struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

func (a answer) want(status int, body string) answer {
	a.t.Helper()
	if a.status != status || strings.TrimSpace(a.body) != body {
		a.t.Errorf("%s: got %d %.300s, want %d %.300s", a.request, a.status, a.body, status, body)
	}
	return a
}

func (a answer) wantHeader(name, value string) answer {
	a.t.Helper()
	if got := a.header.Get(name); got != value {
		a.t.Errorf("%s: %s is %q, want %q", a.request, name, got, value)
	}
	return a
}

type problem struct {
	Status                int
	Code, Outcome, Detail string
	TraceID               string `json:"trace_id"`
}

func (a answer) problem() problem {
	a.t.Helper()
	var p problem
	if err := json.Unmarshal([]byte(a.body), &p); err != nil {
		a.t.Fatalf("%s: %d %q is no problem: %v", a.request, a.status, a.body, err)
	}
	return p
}

func (a answer) wantProblem(status int, code, inDetail string) answer {
	a.t.Helper()
	p := a.problem()
	outcome := call.NotApplied
	if status == http.StatusGatewayTimeout {
		outcome = call.Unknown
	}
	if a.status != status || p.Status != status || p.Code != code || p.Outcome != outcome ||
		!strings.Contains(p.Detail, inDetail) || strings.Trim(p.TraceID, "0") == "" {
		a.t.Errorf("%s: got %d %s, want %d %s with %q and a trace id", a.request, a.status, a.body, status, code, inDetail)
	}
	return a
}

func (c fakeCluster) Consumers(context.Context) ([]admin.Consumer, *call.Error) {
	return []admin.Consumer{{Name: "search", Types: []string{"counter"}, Status: admin.ConsumerLive, Hosts: []string{}, Unhosted: []string{}}}, c.err
}

func (c fakeCluster) PauseConsumer(context.Context, string) *call.Error   { return c.err }
func (c fakeCluster) ResumeConsumer(context.Context, string) *call.Error  { return c.err }
func (c fakeCluster) RestartConsumer(context.Context, string) *call.Error { return c.err }
func (c fakeCluster) DeleteConsumer(context.Context, string) *call.Error  { return c.err }
