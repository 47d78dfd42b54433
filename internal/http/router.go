package httpapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// A handler either writes a success or returns an error with nothing written.
type handler func(x *exchange) *call.Error

// A route is one path pattern with its handlers. HEAD runs get.
type route struct {
	pattern           string
	get, post, delete endpoint
	// allow lists the HTTP methods that the addressed resource takes, where
	// that depends on the catalog. It reports false if it cannot tell.
	allow func(x *exchange) ([]string, bool)
	// untraced keeps probes and scrapes from burying the real traces.
	untraced bool
	// forProviders marks the route of the webhooks, whose {name} is no singleton's.
	forProviders bool
	// forWorkflows marks one whose {name} is a workflow's.
	forWorkflows bool

	// spanNames has an entry for each HTTP method that has a handler.
	spanNames map[string]string
}

var httpMethods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete}

func (rt *route) endpoint(method string) endpoint {
	switch method {
	case http.MethodGet, http.MethodHead:
		return rt.get
	case http.MethodPost:
		return rt.post
	case http.MethodDelete:
		return rt.delete
	}
	return endpoint{}
}

// params are the decoded variables of a path.
type params struct {
	typ, id, service, method, message, uid, webhook, index, table, consumer, command string
	// workflow is set beside typ, which is then the type of its runs.
	workflow, signal string
	// singleton says that typ names one, and that there is no id.
	singleton bool
	// idInQuery says that id has come from the query string.
	idInQuery bool
}

// A router uses chi's tree without chi's ServeHTTP, which copies each request,
// gives it a map of path values and decodes only some of them.
type router struct {
	Options
	tree     *chi.Mux
	routes   map[string]*route // by pattern
	searches sync.Pool         // of *chi.Context
	limits   *limits           // not for the admin scope, which must be answered under overload
}

func newRouter(o Options, routes []route) *router {
	rr := &router{Options: o.withDefaults(), tree: chi.NewMux(), routes: map[string]*route{}}
	rr.limits = newLimits(&rr.Options)
	rr.searches.New = func() any { return chi.NewRouteContext() }
	for _, rt := range routes {
		rt.spanNames = map[string]string{}
		for _, method := range httpMethods {
			e := rt.endpoint(method)
			if e.serve == nil {
				continue
			}
			if e.scope == 0 && !e.open {
				panic("httpapi: " + method + " " + rt.pattern + " does not say who may call it")
			}
			rt.spanNames[method] = method + " " + rt.pattern
		}
		rr.routes[rt.pattern] = &rt
		// The tree only finds the pattern; the route knows its own methods.
		rr.tree.Get(rt.pattern, http.NotFound)
	}
	return rr
}

func (rr *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{opts: &rr.Options, limits: rr.limits, w: w, r: r}
	x.answer.Pool = rr.Memory.answers
	defer x.finish()

	x.route = rr.find(r.URL, &x.params)
	if x.shareAcrossOrigins() {
		return
	}
	if x.route == nil {
		x.err = call.Errorf(call.CodeNotFound,
			"no route matches this path; GET /openapi.json lists the routes of this address, and an id with a slash goes in _id, as in /v1/entities/cart/-?_id=a%%2Fb")
		return
	}
	if !x.route.untraced {
		x.startSpan()
	}
	e := x.route.endpoint(r.Method)
	if e.serve == nil {
		x.err = call.Errorf(call.CodeMethodNotAllowed,
			"%s does not take %.20s; the Allow header lists what it takes", x.route.pattern, r.Method)
		return
	}
	x.err = x.readID()
	if x.err == nil && !x.fromProvider() {
		x.err = x.admit(e)
	}
	if x.err == nil {
		x.err = x.checkWorkflow(e)
	}
	if x.err != nil {
		x.closeAfterAnswer()
		return
	}
	x.answer.Caller = x.callerOrAddress()
	x.err = rr.serve(x, e)
}

func (rr *router) serve(x *exchange, e endpoint) *call.Error {
	if !e.open && e.scope != config.ScopeAdmin {
		return rr.limits.serve(x, e)
	}
	if !e.open && (x.r.Method == http.MethodGet || x.r.Method == http.MethodHead) {
		if err := x.reserve(summaryBytes); err != nil {
			return err
		}
	}
	return e.serve(x)
}

// find returns the route of u, or nil, and fills in p.
func (rr *router) find(u *url.URL, p *params) *route {
	// RawPath is set whenever Path has lost something, such as the difference
	// between / and %2F. EscapedPath will not do: it falls back on Path once
	// the client leaves any character unescaped, and so splits the id é%2Fb.
	path, escaped := u.Path, u.RawPath != ""
	if escaped {
		path = u.RawPath
	}

	if path != "/" {
		path = strings.TrimSuffix(path, "/")
	}

	search := rr.searches.Get().(*chi.Context)
	defer rr.searches.Put(search)
	search.Reset()
	rt := rr.routes[rr.tree.Find(search, http.MethodGet, path)]
	if rt == nil {
		return nil
	}
	for i, key := range search.URLParams.Keys {
		value := search.URLParams.Values[i]
		if escaped {
			var err error
			value, err = url.PathUnescape(value)
			if err != nil {
				return nil // net/http refuses such a path before it gets here
			}
		}
		switch key {
		case "type":
			p.typ = value
		case "name":
			if rt.forProviders {
				p.webhook = value
			} else if rt.forWorkflows {
				p.workflow, p.typ = value, flow.Type(value)
			} else {
				p.typ, p.singleton = value, true
			}
		case "id":
			p.id = value
		case "service":
			p.service = value
		case "method":
			p.method = value
		case "message_id":
			p.message = value
		case "consumer":
			p.consumer = value
		case "command":
			p.command = value
		case "uid":
			p.uid = value
		case "index":
			p.index = value
		case "signal":
			p.signal = value
		case "table":
			p.table = value
		}
	}
	return rt
}

// allowed returns the value of Allow for a request that was refused with 405.
func (x *exchange) allowed() string {
	// The catalog would tell an unauthenticated caller which types and methods exist.
	if x.route.allow != nil && x.admit(needs(config.ScopeRead, nil)) == nil {
		if methods, ok := x.route.allow(x); ok {
			return strings.Join(methods, ", ")
		}
	}
	reads := func(m string) bool { return m == http.MethodGet || m == http.MethodHead }
	return strings.Join(slices.DeleteFunc(slices.Clone(httpMethods), func(m string) bool {
		return x.route.endpoint(m).serve == nil || m == x.r.Method || reads(m) && reads(x.r.Method)
	}), ", ")
}
