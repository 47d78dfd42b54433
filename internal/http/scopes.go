package httpapi

import (
	"cmp"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// covered reports whether the caller holds scope on what the request addresses. It
// judges the decoded name, id and method, which are those that the handler passes on.
// A route that has no {method} and is not listed here is closed to a scope for one method.
func (x *exchange) covered(scope config.Scope) bool {
	if x.route.forWorkflows {
		return x.coversRun(scope)
	}
	grants, name, method := x.caller.Grants, cmp.Or(x.typ, x.service), x.method
	switch x.route.pattern {
	case "/openapi.json":
		// Every caller needs the document to make a client, however far its scope is narrowed.
		return grants.Include(scope)
	case transactionsPath:
		// Each step is judged by itself, once the body has been read.
		return grants.Include(config.ScopeRead) || grants.Include(config.ScopeWrite)
	case "/v1/indexes/{type}/{index}", "/v1/indexes/{type}/{index}/_count":
		// Whether a scope on a part of the type will do depends on the index, so the Finder decides.
		return grants.CoverSomeOf(scope, name)
	case "/v1/entities/{type}/{id}", "/v1/singletons/{name}":
		method = call.ViewMethod
		if x.r.Method == http.MethodDelete {
			method = call.DeleteMethod
		}
	case "/v1/entities/{type}/{id}/_events", "/v1/singletons/{name}/_events",
		"/v1/entities/{type}/{id}/_ticket", "/v1/singletons/{name}/_ticket",
		"/v1/entities/{type}/{id}/_presence", "/v1/singletons/{name}/_presence":
		method = call.EventsMethod
	case "/v1/entities/{type}/{id}/_messages/{message_id}", "/v1/singletons/{name}/_messages/{message_id}":
		// The path names no method. The entity answers only the caller that made the command.
		if grants.CoverSomeCommand(name, x.id) {
			return true
		}
	case "/v1/entities/{type}/{id}/_consumers/{consumer}", "/v1/singletons/{name}/_consumers/{consumer}":
		// Whoever may write to an entity may wait for that write.
		if method = call.ViewMethod; grants.CoverSomeCommand(name, x.id) {
			return true
		}
	}
	return grants.Cover(scope, name, x.id, method)
}
