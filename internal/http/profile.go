package httpapi

import (
	"net/http"
	"path"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

func profile(x *exchange) *call.Error {
	body, contentType, err := telemetry.Profile(x.r.Context(), path.Base(x.r.URL.Path), x.r.URL.Query())
	if err == nil {
		x.write(http.StatusOK, []string{contentType}, body)
	}
	return err
}
