package httpapi

import (
	"net/http"
	"path"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

func profile(x *exchange) *call.Error {
	body, err := telemetry.Profile(x.r.Context(), path.Base(x.r.URL.Path), x.r.URL.Query())
	if err == nil {
		x.write(http.StatusOK, []string{"application/octet-stream"}, body)
	}
	return err
}
