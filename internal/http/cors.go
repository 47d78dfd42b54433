package httpapi

import (
	"net/http"
	"slices"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// A page can read only those headers of a response that are listed.
var exposedHeaders = []string{"Allow, ETag, Idempotent-Replayed, Location, Preference-Applied, Retry-After, WWW-Authenticate"}

func (o *Options) allowsOrigin(r *http.Request) bool {
	origin := r.Header["Origin"]
	return len(origin) == 1 && (slices.Contains(o.CORSOrigins, origin[0]) || slices.Contains(o.CORSOrigins, config.AnyOrigin))
}

// shareAcrossOrigins lets a listed page read the response, an error too. It
// reports whether the request was a preflight, which it has then answered. It
// never allows credentials, which to a browser are cookies, and none is read here.
func (x *exchange) shareAcrossOrigins() (answered bool) {
	if len(x.opts.CORSOrigins) == 0 {
		return false
	}
	h := x.w.Header()
	h.Add("Vary", "Origin")
	preflight := x.r.Method == http.MethodOptions && x.r.Header["Access-Control-Request-Method"] != nil
	if !x.opts.allowsOrigin(x.r) {
		if preflight {
			x.err = forbidden("the page's origin is not in SHARDKEEL_CORS_ORIGINS; add it there, with its scheme and port")
		}
		return preflight
	}
	h["Access-Control-Allow-Origin"] = x.r.Header["Origin"]
	if !preflight {
		h["Access-Control-Expose-Headers"] = exposedHeaders
		return false
	}
	// Every path gets this answer, so that a page sees a 404 for what it is.
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE")
	h["Access-Control-Allow-Headers"] = x.r.Header["Access-Control-Request-Headers"]
	h.Set("Access-Control-Max-Age", "600")
	x.writeStatus(http.StatusNoContent)
	return true
}
