package httpapi

import (
	_ "embed"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/config"
)

// The documents are copied here because go:embed cannot reach the module's root.
//
//go:generate go run ./openapigen ../../openapi.yaml openapi.json
//go:generate go run ./openapigen ../../openapi-admin.yaml openapi-admin.json
var (
	//go:embed openapi.json
	publicDocument []byte
	//go:embed openapi-admin.json
	adminDocument []byte
)

// commonRoutes are those that both addresses serve. The document needs scope.
func commonRoutes(document []byte, scope config.Scope) []route {
	return []route{
		{pattern: "/healthz", get: open(health), untraced: true},
		{pattern: "/readyz", get: open(readiness), untraced: true},
		{pattern: "/openapi.json", get: needs(scope, func(x *exchange) *call.Error {
			x.w.Header()["Cache-Control"] = noStore
			x.write(http.StatusOK, jsonType, document)
			return nil
		})},
	}
}

// health asks nothing of Redis, so that an outage there restarts no gateway.
func health(x *exchange) *call.Error {
	x.writeValue(http.StatusOK, jsonType, map[string]string{"status": "ok"})
	return nil
}

func readiness(x *exchange) *call.Error {
	if !x.opts.Ready() {
		return call.Errorf(call.CodeUnavailable, "this gateway is starting or draining; wait, or use another")
	}
	return health(x)
}

// mount serves a route with a plain handler, which answers its own errors.
func mount(h http.Handler) handler {
	return func(x *exchange) *call.Error {
		x.status = http.StatusOK // from here on the response may have begun
		h.ServeHTTP(x.w, x.r)
		return nil
	}
}
