package httpapi

import (
	"context"
	_ "embed"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// The documents are copied as JSON because go:embed cannot reach the module's root.
//
//go:generate go run ./openapigen ../../openapi.yaml ../wire/openapi/openapi.json
//go:generate go run ./openapigen ../../openapi-admin.yaml openapi-admin.json

//go:embed openapi-admin.json
var adminJSON []byte

// A document gives what /openapi.json answers.
type document func(*exchange) ([]byte, *call.Error)

func adminDocument(*exchange) ([]byte, *call.Error) { return adminJSON, nil }

func publicDocument(x *exchange) ([]byte, *call.Error) {
	if x.opts.Document == nil {
		return openapi.Base, nil
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), x.opts.CallTimeout)
	defer cancel()
	return x.opts.Document(ctx)
}

// commonRoutes are those that both addresses serve. The document needs scope.
func commonRoutes(doc document, scope config.Scope) []route {
	return []route{
		{pattern: "/healthz", get: probe(health), untraced: true},
		{pattern: "/readyz", get: probe(readiness), untraced: true},
		{pattern: "/openapi.json", get: needs(scope, func(x *exchange) *call.Error {
			text, err := doc(x)
			if err != nil {
				return err
			}
			x.w.Header()["Cache-Control"] = noStore
			x.writeShared(jsonType, text)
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
	if why := x.opts.Unready(); why != "" {
		return call.Errorf(call.CodeUnavailable, "%s", why)
	}
	return health(x)
}
