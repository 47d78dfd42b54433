package httpapi

import (
	"net/http"
	"path"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func profile(x *exchange) *call.Error {
	body, contentType, err := telemetry.Profile(x.r.Context(), path.Base(x.r.URL.Path), x.r.URL.Query())
	if err == nil {
		x.write(http.StatusOK, []string{contentType}, body)
	}
	return err
}
