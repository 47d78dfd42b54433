package httpapi

import (
	"net/http"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var emptyResult = []byte("{}")

// A cache that answered by itself would serve a stale read, so it may keep only a view, and must
// revalidate that. no-transform stops proxies that drop the ETag, or hold events back, as they compress.
var cacheControl = map[call.Kind][]string{
	call.Command:  {"no-transform"},
	call.Transact: {"no-transform"},
	call.Survey:   {"no-store, no-transform"},
	call.View:     {"private, no-cache, no-transform"},
	call.Query:    {"no-store, no-transform"},
	call.Watch:    {"no-store, no-transform"},
}

func command(x *exchange) *call.Error {
	if err := x.prepare(call.Command, x.method); err != nil {
		return err
	}
	var err *call.Error
	x.req.Input, err = x.readJSON()
	if err != nil {
		return err
	}
	return x.forward()
}

func query(x *exchange) *call.Error {
	if err := x.prepare(call.Query, x.method); err != nil {
		return err
	}
	x.req.Input, x.req.FromURL = []byte(x.r.URL.RawQuery), true
	return x.forward()
}

func view(x *exchange) *call.Error {
	if err := x.prepare(call.View, call.ViewMethod); err != nil {
		return err
	}
	return x.forward()
}

func remove(x *exchange) *call.Error {
	if err := x.prepare(call.Delete, call.DeleteMethod); err != nil {
		return err
	}
	return x.forward()
}

// prepare fills in x.req from the path and the headers.
func (x *exchange) prepare(kind call.Kind, method string) *call.Error {
	if err := x.refuseIgnoredParts(kind); err != nil {
		return err
	}
	if x.method == call.ViewMethod || x.method == call.DeleteMethod {
		if x.singleton {
			return call.Errorf(call.CodeUnknownMethod,
				"%q is not a method; GET /v1/singletons/{name} gives the view, and a singleton cannot be deleted", x.method)
		}
		return call.Errorf(call.CodeUnknownMethod,
			"%q is not a method; use GET or DELETE on /v1/entities/{type}/{id}", x.method)
	}
	if x.method == call.EventsMethod {
		return call.Errorf(call.CodeUnknownMethod, "%q is not a method; the event stream is at GET …/_events", x.method)
	}
	ifMatch, err := parseCondition("If-Match", x.r.Header["If-Match"])
	if err != nil {
		return err
	}
	ifNoneMatch, err := parseCondition("If-None-Match", x.r.Header["If-None-Match"])
	if err != nil {
		return err
	}
	x.req = call.Request{
		Type: x.typ, ID: x.id, Singleton: x.singleton, Method: method, Kind: kind, External: true,
		IfMatch: ifMatch, IfNoneMatch: ifNoneMatch, Trace: x.span.Context(), Baggage: x.baggage(),
	}
	if err := x.readDelivery(); err != nil {
		return err
	}
	x.nameCaller(&x.req)
	return nil
}

// refuseIgnoredParts refuses a request of which a part would be ignored, so that
// it would succeed and yet do something other than its sender meant.
func (x *exchange) refuseIgnoredParts(kind call.Kind) *call.Error {
	r := x.r
	switch {
	case kind != call.Command && kind != call.Transact && x.hasBody():
		return call.Errorf(call.CodeInvalidRequest,
			"a %s takes no body; send a command's input with POST, and a query's in the query string", r.Method)
	case !kind.Reads() && hasInput(r.URL.RawQuery):
		return call.Errorf(call.CodeInvalidRequest,
			"a %s takes no query string; send a command's input as a JSON body, and write a ? in an id as %%3F", r.Method)
	}
	return nil
}

// hasInput reports whether a query string has a parameter that is not reserved.
func hasInput(rawQuery string) bool {
	for parameter := range strings.SplitSeq(rawQuery, "&") {
		if parameter != "" && parameter[0] != '_' {
			return true
		}
	}
	return false
}

// forward makes the call in x.req and writes its result.
func (x *exchange) forward() *call.Error {
	kind, async := x.req.Kind, x.req.Async
	x.acted = !kind.Reads()
	reply := x.call(x.r.Context(), &x.req, 1)
	if reply.Replayed {
		x.w.Header().Set("Idempotent-Replayed", "true")
	}
	if reply.Err != nil {
		return reply.Err
	}
	if async {
		x.writeAccepted(reply.Body)
		return nil
	}
	if kind == call.Delete {
		x.writeStatus(http.StatusNoContent)
		return nil
	}

	h := x.w.Header()
	if reply.Version != "" {
		x.etag[0] = `"` + reply.Version + `"`
		h["Etag"] = x.etag[:]
	}
	h["Cache-Control"] = cacheControl[kind]
	if kind == call.View && x.caller.Name != "" {
		h.Add("Vary", "Authorization") // a view can depend on its caller
	}
	if reply.NotModified {
		x.writeStatus(http.StatusNotModified)
	} else {
		x.writeResult(reply.Body)
	}
	return nil
}

// writeResult answers with what a handler gave.
func (x *exchange) writeResult(body []byte) {
	if len(body) == 0 {
		body = emptyResult
	}
	x.write(http.StatusOK, jsonType, body)
}

func allowedOnEntity(x *exchange) ([]string, bool) {
	return x.allowedBy(call.ViewMethod, call.DeleteMethod)
}

func allowedOnMethod(x *exchange) ([]string, bool) { return x.allowedBy(x.method) }

var httpMethodsOfKind = map[string][]string{
	"command": {http.MethodPost},
	"query":   {http.MethodGet, http.MethodHead},
	"view":    {http.MethodGet, http.MethodHead},
	"delete":  {http.MethodDelete},
}

// allowedBy lists the HTTP methods that reach the named methods of the addressed type.
func (x *exchange) allowedBy(names ...string) ([]string, bool) {
	methods, ok := x.catalogMethods()
	var allowed []string
	for _, name := range names {
		for _, m := range methods {
			if m.Name == name && m.Public {
				allowed = append(allowed, httpMethodsOfKind[m.Kind]...)
			}
		}
	}
	return allowed, ok
}

func (x *exchange) catalogMethods() ([]admin.Method, bool) {
	if x.opts.Cluster == nil {
		return nil, false
	}
	types, err := x.opts.Cluster.Types()
	if err != nil {
		return nil, false
	}
	for _, t := range types {
		if t.Name == x.typ && (t.Shape == "singleton") == x.singleton {
			return t.Methods, true
		}
	}
	return nil, false
}
