package router

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Route is how a router picks from a listing.
type Route struct {
	Strategy call.Strategy
	// Role, if set, leaves only the routees whose member has it.
	Role string
	// PreferLocal leaves only this process's routees, while it has one.
	PreferLocal bool
}

// Group is a router over a service's routees in the whole cluster.
type Group struct {
	r       *Receptionist
	service string
	route   Route
	turn    atomic.Uint64
	closed  atomic.Bool
}

// NewGroup returns a router, which must be closed.
func (r *Receptionist) NewGroup(service string, route Route) (*Group, *call.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	r.groups.Add(1)
	r.groupsCreated.Add(1)
	g := &Group{r: r, service: service, route: route}
	startAnywhere(&g.turn)
	return g, nil
}

// Close is idempotent. Messages that are on their way are not recalled.
func (g *Group) Close() {
	if !g.closed.Swap(true) {
		g.r.groups.Add(-1)
		g.r.subscribers.Add(-1)
	}
}

// Err returns a "stopped" error once the router or its receptionist is closed.
func (g *Group) Err() *call.Error {
	if g.closed.Load() || g.r.life.Err() != nil {
		return errStopped
	}
	return nil
}

// Refs returns the routees that the router now picks from. Do not change them.
func (g *Group) Refs() []Ref {
	if g.Err() != nil {
		return nil
	}
	return g.r.Find(g.service).candidates(g.route.Role, g.route.PreferLocal)
}

// Send routes an ask or a tell, whose deadline is set, unless the caller finds
// Err set. The key is for rendezvous.
func (g *Group) Send(ctx context.Context, req *call.Request, key string) call.RoutedReply {
	if g.route.Strategy == call.Broadcast && req.Kind == call.Ask {
		return refused(call.Errorf(call.CodeInvalidRequest, "a broadcast has no one answer; tell, or ask through another strategy"))
	}
	return g.r.route(ctx, g.r.Find(g.service), g.route, &g.turn, req, key)
}

// Route checks a REST call against its service's declaration, and routes it.
// req has its deadline and its trace.
func (r *Receptionist) Route(ctx context.Context, asked *call.Routed, req *call.Request) call.RoutedReply {
	l := r.Find(asked.Service)
	route := Route{Strategy: asked.Strategy, Role: asked.Role}
	if route.Strategy == "" {
		route.Strategy = l.Service.Strategy
	}
	keyed := route.Strategy == call.Rendezvous
	switch {
	case !l.Service.Public:
		return refused(call.Errorf(call.CodeUnknownType, "the cluster has no public service %.80q; check the name, or start a worker that offers it", asked.Service))
	case !slices.Contains(l.Service.Methods, asked.Method):
		return refused(call.Errorf(call.CodeUnknownMethod, "service %q has no method %.80q; check the name", asked.Service, asked.Method))
	case !slices.Contains(call.Strategies[:], route.Strategy):
		return refused(call.Errorf(call.CodeInvalidRequest, "%.40q is not a strategy; use one of %v", route.Strategy, call.Strategies))
	case route.Role != "" && !call.ValidName(route.Role):
		return refused(call.Errorf(call.CodeInvalidRequest, "the role %.80q does not match %s", route.Role, call.NamePattern))
	case keyed && asked.RoutingKey == "":
		return refused(call.Errorf(call.CodeInvalidRequest, "rendezvous needs a key; add routing_key= to the query string"))
	case !keyed && asked.RoutingKey != "" && l.Service.Strategy != call.Rendezvous:
		return refused(call.Errorf(call.CodeInvalidRequest, "only rendezvous takes a routing_key; add strategy=rendezvous, or leave the key out"))
	}
	if req.Kind, req.External = call.Ask, true; route.Strategy == call.Broadcast {
		req.Kind = call.Tell
	}
	return r.route(ctx, l, route, l.turn(route.Role), req, asked.RoutingKey)
}

// Deliver makes one attempt to have a routee handle a durable message, by its
// service's own strategy. The key is for rendezvous.
func (r *Receptionist) Deliver(ctx context.Context, req *call.Request, key string) call.Reply {
	l := r.Find(req.Type)
	route := Route{Strategy: l.Service.Strategy}
	if route.Strategy != call.Rendezvous && route.Strategy != call.Random {
		route.Strategy = call.RoundRobin
	}
	req.Delivery.Allowed = cmp.Or(l.Service.Timeouts[req.Method], time.Until(req.Deadline))
	req.Kind, req.Deadline = call.Ask, req.Deadline.Add(req.Delivery.Allowed+sendSlack)
	return r.route(ctx, l, route, l.turn(""), req, key).Reply
}

// Labels returns a request's service and method for the metrics, and keeps out
// names that callers make up.
func (r *Receptionist) Labels(req *call.Request) (service, method string) {
	switch l := r.Find(req.Type); {
	case l == noListing:
		return call.UnknownLabel, call.UnknownLabel
	case !slices.Contains(l.Service.Methods, req.Method):
		return req.Type, call.UnknownLabel
	}
	return req.Type, req.Method
}
