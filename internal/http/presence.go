package httpapi

import (
	"net/http"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// listPresent says who is present at an entity, to a caller who could watch it.
func listPresent(x *exchange) *call.Error {
	if err := x.prepare(call.Watch, call.EventsMethod); err != nil {
		return err
	} else if x.req.IfMatch != nil || x.req.IfNoneMatch != nil || hasInput(x.r.URL.RawQuery) {
		return call.Errorf(call.CodeInvalidRequest, "a list of who is present has no version and no filter; remove If-Match, If-None-Match and the query string")
	}
	list := x.req
	list.Kind, list.Method = call.Attend, call.Attend.Method()
	// Presence takes no turn, so the entity judges the caller in that of a watch.
	x.req.NoView = true
	if x.opts.Authorizes(x.typ) {
		if err := x.call(x.r.Context(), &x.req, 1).Err; err != nil {
			return err
		}
	}
	reply := x.call(x.r.Context(), &list, 1)
	if reply.Err != nil {
		return reply.Err
	}
	x.w.Header()["Cache-Control"] = noStore
	x.write(http.StatusOK, jsonType, reply.Body)
	return nil
}
