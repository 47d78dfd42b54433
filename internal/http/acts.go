package httpapi

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// longAct is the time of an act that may have much to do.
const longAct = 50 * time.Second

// Acts are what an operator does to entities and types.
type Acts interface {
	RunCommand(ctx context.Context, a admin.Act) call.Reply
	FireTimer(ctx context.Context, a admin.Act) call.Reply
	Repair(ctx context.Context, a admin.Act) call.Reply
	Erase(ctx context.Context, target admin.Target, force bool) (admin.Erased, *call.Error)
	SetPaused(ctx context.Context, typ string, paused bool, by string) *call.Error
}

func actRoutes() []route {
	routes := []route{
		{pattern: "/v1/cluster/pause", post: needs(config.ScopeAdmin, setPaused(true))},
		{pattern: "/v1/cluster/resume", post: needs(config.ScopeAdmin, setPaused(false))},
		{pattern: "/v1/cluster/types/{type}/pause", post: needs(config.ScopeAdmin, setPaused(true))},
		{pattern: "/v1/cluster/types/{type}/resume", post: needs(config.ScopeAdmin, setPaused(false))},
	}
	for _, stored := range []string{"/v1/cluster/types/{type}/entities/{id}", "/v1/cluster/singletons/{name}"} {
		routes = append(routes,
			route{pattern: stored + "/commands/{command}", post: needs(config.ScopeAdmin, runCommand)},
			route{pattern: stored + "/erase", post: needs(config.ScopeAdmin, erase)},
			route{pattern: stored + "/fire", post: needs(config.ScopeAdmin, fireTimer)},
			route{pattern: stored + "/repair", post: needs(config.ScopeAdmin, repair)})
	}
	return routes
}

// logAct notes who has changed what with the admin scope, or has tried to. A body may hold a user's data, and is left out.
func (x *exchange) logAct() {
	x.opts.Log.LogAttrs(x.span.Into(x.r.Context()), slog.LevelInfo, "an operator has acted",
		slog.String("by", x.operator()), slog.String("from", x.r.RemoteAddr), slog.String("method", x.r.Method),
		slog.String("path", call.Clip(x.r.URL.EscapedPath())), slog.String("query", call.Clip(x.r.URL.RawQuery)),
		slog.Int("status", x.status), slog.String("code", call.Reply{Err: x.err}.Code()))
}

// operator names the caller, whom a gateway with no credentials cannot know.
func (x *exchange) operator() string {
	if x.caller.Name == "" {
		return "anonymous"
	}
	return x.callerName()
}

func setPaused(paused bool) handler {
	return func(x *exchange) *call.Error {
		return x.operate(http.StatusAccepted, func(ctx context.Context, _ url.Values) *call.Error {
			return x.opts.Cluster.SetPaused(ctx, x.typ, paused, x.operator())
		})
	}
}

// readAct reads what all turns of an operator have. They can move money, which the admin scope alone cannot.
func (x *exchange) readAct(parameters ...string) (a admin.Act, q url.Values, err *call.Error) {
	if x.opts.authenticates() {
		if err := x.authorize(config.ScopeWrite); err != nil {
			return a, nil, err
		}
	}
	a.Target, a.By = x.target(), x.operator()
	h := x.r.Header
	if _, async := preference(h["Prefer"], respondAsync); async || h["Shardkeel-Delay"] != nil || h["If-None-Match"] != nil {
		return a, nil, call.Errorf(call.CodeInvalidRequest, "an operator's turn runs at once, and its only condition is If-Match; remove Prefer: respond-async, Shardkeel-Delay and If-None-Match")
	}
	if q, err = x.adminQuery(parameters...); err != nil {
		return a, nil, err
	}
	if lines := h["Idempotency-Key"]; lines != nil {
		if a.Key, err = parseKey(lines); err != nil {
			return a, nil, err
		}
	}
	a.IfMatch, err = parseCondition("If-Match", h["If-Match"])
	return a, q, err
}

// takeTurn answers with a turn's result and version. Its deadline is the Cluster's to apply, as for any call.
func (x *exchange) takeTurn(turn func(Cluster, context.Context, admin.Act) call.Reply, kind call.Kind, a admin.Act) *call.Error {
	x.allowTime(x.opts.OwnTimeout(&call.Request{Type: a.Type, Method: a.Name, Kind: kind}))
	x.acted = true
	reply := turn(x.opts.Cluster, x.span.Into(x.r.Context()), a)
	if reply.Replayed {
		x.w.Header().Set("Idempotent-Replayed", "true")
	}
	if reply.Err != nil {
		return reply.Err
	} else if reply.Version != "" {
		x.w.Header().Set("Etag", `"`+reply.Version+`"`)
	}
	x.w.Header()["Cache-Control"] = cacheControl[call.Command]
	x.writeResult(reply.Body)
	return nil
}

func runCommand(x *exchange) *call.Error {
	a, _, err := x.readAct()
	if err != nil {
		return err
	}
	a.Name = x.command
	if a.Input, err = x.readJSON(); err != nil {
		return err
	}
	return x.takeTurn(Cluster.RunCommand, call.Command, a)
}

func fireTimer(x *exchange) *call.Error {
	a, q, err := x.readAct("timer")
	if err != nil {
		return err
	} else if a.Name = q.Get("timer"); a.Name == "" {
		return call.Errorf(call.CodeInvalidRequest, "name the timer, as in ?timer=renew; a GET of the entity lists its timers")
	} else if x.hasBody() {
		return call.Errorf(call.CodeInvalidRequest, "a timer runs with the input that it has; send no body, or run its command")
	}
	return x.takeTurn(Cluster.FireTimer, call.Fire, a)
}

func repair(x *exchange) *call.Error {
	a, _, err := x.readAct()
	if err != nil {
		return err
	} else if len(a.IfMatch) == 0 || slices.Contains(a.IfMatch, call.AnyVersion) {
		return call.Errorf(call.CodeInvalidRequest, `a repair must not undo a write that you have not seen; send the version that you have read, as in If-Match: "VERSION"`)
	}
	body, err := x.readJSON()
	if err != nil {
		return err
	}
	var given struct {
		State        json.RawMessage `json:"state"`
		StateVersion int             `json:"state_version"`
	}
	if jsonv2.Unmarshal(body, &given, jsonv2.RejectUnknownMembers(true)) != nil || len(given.State) == 0 || given.StateVersion < 0 {
		return call.Errorf(call.CodeInvalidRequest, `the body is an object with the whole new "state", and its "state_version" if that is not the stored one's, and nothing else`)
	}
	a.Input, a.StateVersion = given.State, given.StateVersion
	return x.takeTurn(Cluster.Repair, call.Repair, a)
}

func erase(x *exchange) *call.Error {
	q, err := x.actionQuery("force")
	if err != nil {
		return err
	}
	force, err := readFlag(q, "force")
	if err != nil {
		return err
	}
	ctx, cancel := x.longActContext()
	defer cancel()
	erased, err := x.opts.Cluster.Erase(ctx, x.target(), force)
	if err != nil {
		return err
	}
	if wanted, _ := preference(x.r.Header["Prefer"], "return"); wanted != "representation" {
		x.writeStatus(http.StatusNoContent)
		return nil
	}
	x.w.Header().Set("Preference-Applied", "return=representation")
	x.writeValue(http.StatusOK, jsonType, erased)
	return nil
}

func (x *exchange) longActContext() (context.Context, context.CancelFunc) {
	x.allowTime(longAct)
	x.acted = true
	ctx, cancel := context.WithTimeout(x.span.Into(x.r.Context()), max(longAct, x.opts.CallTimeout))
	stop := context.AfterFunc(x.opts.Serving, cancel) // it would outlast a drain
	return ctx, func() {
		stop()
		cancel()
	}
}

func readFlag(q url.Values, name string) (bool, *call.Error) {
	if value := q.Get(name); q.Has(name) && value != "true" && value != "false" {
		return false, call.Errorf(call.CodeInvalidRequest, "%s is %.20q; use true or false", name, value)
	}
	return q.Get(name) == "true", nil
}
