package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/idpath"
)

// maxWaitSeconds stands in for any longer wait that a request prefers.
const maxWaitSeconds = 60

// statusCopies is how many copies of a result there are while its status is decoded and encoded again.
const statusCopies = 4

// commandStatus is a call.Progress as HTTP shows it.
type commandStatus struct {
	Status  string          `json:"status"`
	Result  json.RawMessage `json:"result,omitempty"`
	Problem *call.Problem   `json:"problem,omitempty"`
}

// messagePath is where the status of an async command of the addressed entity is.
func (x *exchange) messagePath(message string) string {
	if x.singleton {
		return "/v1/singletons/" + x.typ + "/_messages/" + message
	}
	segment, query := idpath.Place(x.id)
	return (&url.URL{Path: "/v1/entities/" + x.typ + "/" + segment + "/_messages/" + message, RawQuery: query}).String()
}

// prepareAbout fills in x.req for a request about the target in the path, which what describes.
func (x *exchange) prepareAbout(kind call.Kind, what, target string) *call.Error {
	// These kinds are safe to repeat as they are, so a key is ignored as on any read.
	x.r.Header.Del("Idempotency-Key")
	if err := x.prepare(kind, kind.Method()); err != nil {
		return err
	}
	if x.req.IfMatch != nil || x.req.IfNoneMatch != nil {
		return call.Errorf(call.CodeInvalidRequest, "%s has no version, so it takes no If-Match or If-None-Match; remove the header", what)
	}
	if hasInput(x.r.URL.RawQuery) {
		return call.Errorf(call.CodeInvalidRequest, "%s takes no query string; to wait, send the header Prefer: wait=N", what)
	}
	x.req.Target = target
	return nil
}

func showCommand(x *exchange) *call.Error {
	if err := x.prepareAbout(call.Status, "an async command's status", x.message); err != nil {
		return err
	}
	seconds, until, err := x.waitUntil()
	if err != nil {
		return err
	}
	// A gateway that drains answers at once, and the client asks another.
	follower := call.Follower{Status: x.req, Call: func(ctx context.Context, req *call.Request) call.Reply {
		return x.call(ctx, req, statusCopies)
	}}
	progress, err := follower.Await(x.r.Context(), until, x.opts.Serving.Done())
	if err != nil {
		return err
	}

	shown := commandStatus{Status: progress.Status, Result: progress.Result}
	if shown.Status == call.Done && len(shown.Result) == 0 {
		shown.Result = emptyResult
	}
	if cause := progress.Problem; cause != nil {
		shown.Problem = new(cause.Err().Problem(x.span.Context().TraceID()))
	}
	x.confirmWait(seconds)
	x.writeValue(http.StatusOK, jsonType, shown)
	return nil
}

// confirmWait tells the caller of the seconds that waitUntil has allowed, if any.
func (x *exchange) confirmWait(seconds int) {
	if seconds > 0 {
		x.w.Header().Set("Preference-Applied", "wait="+strconv.Itoa(seconds))
	}
}

// waitUntil allows for the wait that the request prefers, and returns its seconds and its end. That is no later than the caller's token's.
func (x *exchange) waitUntil() (seconds int, until time.Time, err *call.Error) {
	seconds, err = preferredWait(x.r.Header["Prefer"])
	until = time.Now().Add(time.Duration(seconds) * time.Second)
	if expires := x.caller.Expires; !expires.IsZero() && expires.Before(until) {
		until = expires
	}
	x.allowTime(time.Duration(seconds) * time.Second)
	return seconds, until, err
}

// preferredWait returns the N of Prefer: wait=N, or zero.
func preferredWait(lines []string) (int, *call.Error) {
	value, found := preference(lines, "wait")
	if !found {
		return 0, nil
	}
	seconds, err := strconv.ParseUint(strings.Trim(value, `"`), 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, call.Errorf(call.CodeInvalidRequest, "Prefer has wait=%.20q; give whole seconds with no unit, such as wait=10", value)
	}
	return int(min(seconds, maxWaitSeconds)), nil
}

func cancelCommand(x *exchange) *call.Error {
	if err := x.prepareAbout(call.Cancel, "an async command", x.message); err != nil {
		return err
	}
	x.acted = true
	err := x.call(x.r.Context(), &x.req, 1).Err
	if err == nil {
		x.writeStatus(http.StatusNoContent)
	}
	return err
}

func listMessages(x *exchange) *call.Error {
	q, page, err := x.listing("delayed", "id", "reason", "type")
	if err != nil {
		return err
	}
	filter := admin.MessageFilter{Type: q.Get("type"), ID: q.Get("id"), Reason: q.Get("reason")}
	if filter.Delayed, err = readFlag(q, "delayed"); err != nil {
		return err
	} else if filter.Reason != "" && !slices.Contains(admin.Reasons, filter.Reason) {
		return call.Errorf(call.CodeInvalidRequest, "reason is %.20q; use one of %s", filter.Reason, strings.Join(admin.Reasons, ", "))
	}
	return show(x, func(ctx context.Context) (admin.MessageList, *call.Error) {
		return x.opts.Cluster.Messages(ctx, filter, page)
	})
}

func giveUpMessage(x *exchange) *call.Error {
	return x.operate(http.StatusNoContent, func(ctx context.Context, _ url.Values) *call.Error {
		return x.opts.Cluster.GiveUpMessage(ctx, x.id)
	})
}
