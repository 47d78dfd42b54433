package httpapi

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Routing takes requests to services, and shows them. What it returns is not modified.
type Routing interface {
	Webhooks
	// Route checks the service, the method, the strategy, the key and the role,
	// applies the deadline, and may keep the request and its input.
	Route(ctx context.Context, req *call.Routed) call.RoutedReply
	Services() ([]admin.Service, *call.Error)
	// Processes gives this gateway, and then every live worker.
	Processes(ctx context.Context) ([]admin.Process, *call.Error)
	Hot(ctx context.Context, limit int) (admin.HotList, *call.Error)
}

type broadcastResult struct {
	Delivered int `json:"delivered"`
	Failed    int `json:"failed"`
}

func callService(x *exchange) *call.Error {
	for _, h := range ignoredByServices {
		if x.r.Header[h.name] != nil {
			return call.Errorf(call.CodeInvalidRequest, "a service takes no %s, because %s; remove the header", h.name, h.because)
		}
	}
	req := &call.Routed{Service: x.service, Method: x.method, Caller: x.callerName(), Claims: x.caller.Claims, Trace: x.span.Context(), Baggage: x.baggage()}
	err := parseRoute(x.r.URL.RawQuery, req)
	if err != nil {
		return err
	}
	req.Input, err = x.readJSON()
	if err != nil {
		return err
	}

	x.req.Input = req.Input // so that it is counted while the answer is written
	x.acted = true
	switch reply := x.routeCall(req); {
	case reply.Err != nil:
		return reply.Err
	case reply.Broadcast:
		x.writeValue(http.StatusAccepted, jsonType, broadcastResult{reply.Delivered, reply.Failed})
	default:
		x.writeResult(reply.Body)
	}
	return nil
}

// routeCall is exchange.call for a service.
func (x *exchange) routeCall(req *call.Routed) call.RoutedReply {
	share, ok := x.places.Take(1, x.party)
	if !ok {
		return call.RoutedReply{Reply: call.Reply{Err: x.places.refusal}}
	}
	defer x.places.Return(share)
	x.allowTime(x.opts.OwnTimeout(&call.Request{Type: req.Service, Method: req.Method, Kind: call.Ask}))
	return x.opts.Routing.Route(x.r.Context(), req)
}

// With one of these headers a call would succeed, and yet not do what its sender meant.
var ignoredByServices = [...]struct{ name, because string }{
	{"Idempotency-Key", "it stores no results and would run a repeat again"},
	{"Shardkeel-Delay", "it stores no messages and would run the call at once"},
	{"If-Match", "it has no version"},
	{"If-None-Match", "it has no version"},
}

// parseRoute reads the query string into req. It is strict, because a parameter
// that was misspelt or left empty would send the call to other routees.
func parseRoute(rawQuery string, req *call.Routed) *call.Error {
	if rawQuery == "" {
		return nil
	}
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return call.Errorf(call.CodeInvalidRequest, "the query string is malformed; percent-encode its values, %% and ; included")
	}
	// Sorted, so that one request always gets one answer.
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(name, "_") {
			continue // reserved
		}
		value := values[name][0]
		switch name {
		case "role":
			req.Role = value
		case "routing_key":
			req.RoutingKey = value
		case "strategy":
			req.Strategy = call.Strategy(value)
		default:
			return call.Errorf(call.CodeInvalidRequest,
				"a service takes no parameter %.64q; use role, routing_key or strategy, and send the input as a JSON body", name)
		}
		if len(values[name]) > 1 {
			return call.Errorf(call.CodeInvalidRequest, "the parameter %s is repeated; give it once", name)
		}
		if value == "" {
			return call.Errorf(call.CodeInvalidRequest, "the parameter %s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}
