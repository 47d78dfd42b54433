package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// Flows shows a cluster's workflows and their runs.
type Flows interface {
	Workflows(ctx context.Context) ([]admin.Workflow, *call.Error)
	Runs(ctx context.Context, q admin.RunQuery) (admin.RunList, *call.Error)
}

// operatorRoutes reach every workflow and signal, public or not, and no Authorize judges them.
func operatorRoutes() []route {
	const run = "/v1/cluster/workflows/{name}/runs/{id}"
	return ofWorkflows(
		route{pattern: "/v1/cluster/workflows/{name}/runs", get: needs(config.ScopeAdmin, listRuns)},
		route{pattern: run, get: needs(config.ScopeAdmin, inspectRun)},
		route{pattern: run + "/cancel", post: needs(config.ScopeAdmin, steerRun(flow.Cancel))},
		route{pattern: run + "/kill", post: needs(config.ScopeAdmin, steerRun(flow.Kill))},
		route{pattern: run + "/resume", post: needs(config.ScopeAdmin, resumeRun)},
		route{pattern: run + "/retry", post: needs(config.ScopeAdmin, steerRun(flow.Rerun))},
		route{pattern: run + "/signals/{signal}", post: needs(config.ScopeAdmin, signalAsOperator)},
	)
}

func listWorkflows(x *exchange) *call.Error {
	if _, err := x.adminQuery(); err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (map[string]any, *call.Error) {
		workflows, err := x.opts.Cluster.Workflows(ctx)
		return map[string]any{"workflows": list(workflows)}, err
	})
}

func listRuns(x *exchange) *call.Error {
	values, page, err := x.listing("order", "started_after", "started_before", "status")
	if err != nil {
		return err
	}
	q := admin.RunQuery{Workflow: x.workflow, Status: values.Get("status"), Page: page}
	if q.Reverse, err = readOrder(values); err != nil {
		return err
	} else if q.After, err = readTime(values, "started_after"); err != nil {
		return err
	} else if q.Before, err = readTime(values, "started_before"); err != nil {
		return err
	} else if q.Status != "" && !slices.Contains(flow.Statuses, q.Status) {
		return call.Errorf(call.CodeInvalidRequest, "status is %.20q; use one of %s", q.Status, strings.Join(flow.Statuses, ", "))
	}
	return show(x, func(ctx context.Context) (admin.RunList, *call.Error) { return x.opts.Cluster.Runs(ctx, q) })
}

func readTime(values url.Values, name string) (time.Time, *call.Error) {
	at, err := time.Parse(time.RFC3339, values.Get(name))
	if err != nil && values.Has(name) {
		return at, call.Errorf(call.CodeInvalidRequest, "%s is %.40q; use a time such as 2030-01-31T09:00:00Z, and write a + as %%2B", name, values.Get(name))
	}
	return at, nil
}

func (x *exchange) callRun(ctx context.Context, req call.Request) call.Reply {
	req.Type, req.ID = x.typ, x.id
	return x.opts.Caller.Call(ctx, &req)
}

func inspectRun(x *exchange) *call.Error {
	_, page, err := x.listing()
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (json.RawMessage, *call.Error) {
		reply := x.callRun(ctx, call.Request{Kind: call.Query, Method: flow.Inspect, Input: flow.Inspection{Cursor: page.Cursor, Limit: page.Limit}.Input()})
		return reply.Body, reply.Err
	})
}

func steerRun(method string) handler {
	return func(x *exchange) *call.Error {
		return x.operate(http.StatusAccepted, func(ctx context.Context, _ url.Values) *call.Error {
			return x.callRun(ctx, call.Request{Kind: call.Command, Method: method}).Err
		})
	}
}

func resumeRun(x *exchange) *call.Error {
	return x.operate(http.StatusAccepted, func(ctx context.Context, q url.Values) *call.Error {
		force, err := readFlag(q, "force")
		if err != nil {
			return err
		}
		return x.callRun(ctx, call.Request{Kind: call.Command, Method: flow.Resume, Input: flow.Resumption{Force: force}.Input()}).Err
	}, "force")
}

func signalAsOperator(x *exchange) (err *call.Error) {
	req := call.Request{Kind: call.Command, Method: x.signal}
	if lines := x.r.Header["Idempotency-Key"]; lines != nil {
		if req.Key.Value, err = parseKey(lines); err != nil {
			return err
		}
	}
	if req.Input, err = x.readJSON(); err != nil {
		return err
	}
	return x.operate(http.StatusAccepted, func(ctx context.Context, _ url.Values) *call.Error { return x.callRun(ctx, req).Err })
}
