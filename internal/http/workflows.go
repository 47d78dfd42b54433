package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/idpath"
)

const runPath = "/v1/workflows/{name}/{id}"

func workflowRoutes(hub *watch.Hub) []route {
	return ofWorkflows(
		route{pattern: runPath, get: needs(config.ScopeRead, showRun).waiting(), post: needs(config.ScopeWrite, startRun).waiting()},
		route{pattern: runPath + "/cancel", post: needs(config.ScopeWrite, cancelRun).waiting()},
		route{pattern: runPath + "/signals/{signal}", post: needs(config.ScopeWrite, signalRun).waiting()},
		route{pattern: runPath + "/signals/{signal}/start", post: needs(config.ScopeWrite, signalOrStartRun).waiting()},
		route{pattern: runPath + "/_events", get: needs(config.ScopeRead, streamEvents(hub)).streaming()},
		route{pattern: runPath + "/_ticket", get: needs(config.ScopeRead, giveTicket)},
	)
}

func ofWorkflows(routes ...route) []route {
	for i := range routes {
		routes[i].forWorkflows = true
	}
	return routes
}

// coversRun is covered for a workflow's route. A scope names a workflow as it does a type, and a signal as it does a method.
func (x *exchange) coversRun(scope config.Scope) bool {
	covers := func(method string) bool { return x.caller.Grants.Cover(scope, x.workflow, x.id, method) }
	switch x.route.pattern {
	case runPath:
		if x.r.Method == http.MethodPost {
			return covers(flow.Start)
		}
		return covers(call.ViewMethod)
	case runPath + "/cancel":
		return covers(flow.Cancel)
	case runPath + "/signals/{signal}":
		return covers(x.signal)
	case runPath + "/signals/{signal}/start":
		return covers(x.signal) && covers(flow.Start)
	case runPath + "/_events", runPath + "/_ticket":
		return covers(call.EventsMethod)
	}
	return covers("")
}

// checkWorkflow keeps a workflow's runs to its own routes, and those routes to what they name.
func (x *exchange) checkWorkflow(e endpoint) *call.Error {
	switch {
	case !x.route.forWorkflows && e.scope != config.ScopeAdmin && flow.Own(x.typ):
		return call.Errorf(call.CodeUnknownType, "%q is a workflow's own type; its routes are under /v1/workflows", x.typ)
	case x.route.forWorkflows && !call.ValidName(x.workflow):
		return flow.Unknown(x.workflow)
	case x.signal != "" && !flow.ValidSignal(x.signal):
		return flow.UnknownSignal(x.workflow, x.signal)
	}
	return nil
}

// runStatus is a flow.Status as HTTP shows it.
type runStatus struct {
	flow.Status
	Problem *call.Problem `json:"problem,omitempty"`
}

func showRun(x *exchange) *call.Error  { return x.askRun(call.Query, flow.Await) }
func startRun(x *exchange) *call.Error { return x.askRun(call.Command, flow.Start) }

func cancelRun(x *exchange) *call.Error { return x.askRun(call.Command, flow.Cancel) }
func signalRun(x *exchange) *call.Error { return x.askRun(call.Command, x.signal) }

func signalOrStartRun(x *exchange) *call.Error {
	return x.askRun(call.Command, flow.WithStart(x.signal))
}

func (x *exchange) prepareRun(kind call.Kind, method string) (err *call.Error) {
	if err := x.prepare(kind, method); err != nil {
		return err
	}
	switch {
	case x.req.IfMatch != nil || x.req.IfNoneMatch != nil:
		return call.Errorf(call.CodeInvalidRequest, "a run has no version, so it takes no If-Match or If-None-Match; remove the header")
	case x.r.Header["Shardkeel-Delay"] != nil:
		return call.Errorf(call.CodeInvalidRequest, "a workflow takes no Shardkeel-Delay, and this would happen at once; have the workflow sleep")
	case hasInput(x.r.URL.RawQuery):
		return call.Errorf(call.CodeInvalidRequest, "a run's status takes no query string; to wait for its end, send the header Prefer: wait=N")
	}
	x.req.Async = false // it is answered before the run has acted on it anyway
	if kind == call.Command {
		x.req.Input, err = x.readJSON()
	}
	return err
}

// askRun makes a call that is answered with a run's status, and waits for the run's end if the request prefers that.
func (x *exchange) askRun(kind call.Kind, method string) *call.Error {
	if err := x.prepareRun(kind, method); err != nil {
		return err
	}
	seconds, until, err := x.waitUntil()
	if err != nil {
		return err
	}
	x.acted = kind == call.Command
	if x.acted && !x.mayView(method) {
		seconds, until = 0, time.Time{}
	}
	x.req.Wait = x.acted && seconds > 0 // a run that ends soon then needs no second call
	follower := call.Follower{Status: x.req, Going: flow.Going, Call: func(ctx context.Context, req *call.Request) call.Reply {
		reply := x.call(ctx, req, statusCopies)
		if reply.Replayed {
			x.w.Header().Set("Idempotent-Replayed", "true")
		}
		return reply
	}}
	first, err := follower.Look(x.r.Context())
	if err != nil && x.acted {
		return err
	}
	await := &follower.Status
	await.Kind, await.Method, await.Input, await.Key, await.Deadline = call.Query, flow.Await, nil, call.Key{}, time.Time{}
	last, err := follower.AwaitFrom(x.r.Context(), first, err, until, x.opts.Serving.Done())
	if err != nil && !x.acted {
		return err
	} else if err != nil {
		last, seconds = first, 0 // the command has taken effect, whatever has become of the wait
	}
	return x.writeRun(last, seconds)
}

// mayView reports whether the caller of a command may learn the run's result. A start may, as its repeat would.
func (x *exchange) mayView(method string) bool {
	return method == flow.Start || x.may(x.opts, config.ScopeRead, x.workflow, x.id, call.ViewMethod)
}

func (x *exchange) writeRun(run call.Progress, waited int) *call.Error {
	status, h := http.StatusOK, x.w.Header()
	x.confirmWait(waited)
	if x.acted && (waited == 0 || flow.Going(run.Status)) {
		status = http.StatusAccepted
		segment, query := idpath.Place(x.id)
		h.Set("Location", (&url.URL{Path: "/v1/workflows/" + x.workflow + "/" + segment, RawQuery: query}).String())
	}
	if run.Problem == nil {
		h["Cache-Control"] = noStore
		x.write(status, jsonType, run.Body)
		return nil
	}
	shown := runStatus{Problem: new(flow.AsError(run.Problem).Problem(x.span.Context().TraceID()))}
	_ = json.Unmarshal(run.Body, &shown.Status) // the Follower has read it
	x.writeValue(status, jsonType, shown)
	return nil
}
