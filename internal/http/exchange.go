package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Header values that all responses share, to spare an allocation each.
var (
	jsonType    = []string{"application/json"}
	problemType = []string{call.ProblemType}
	noStore     = []string{"no-store"}
)

// An exchange is one request and its response. It holds by value all that a
// call needs, so that they cost one allocation together. It is not pooled,
// because the Caller may keep req.
type exchange struct {
	opts   *Options
	limits *limits
	w      http.ResponseWriter
	r      *http.Request
	route  *route // nil if none matched
	params
	principal
	lacks config.Scope // the scope for which the caller was refused, if any
	// skipsBody says that the body is dropped once the answer has gone.
	skipsBody bool

	span   telemetry.Span
	traced bool // span is set

	places *places // those in which its calls are made
	answer budget.Hold

	req  call.Request
	etag [1]string

	// acted is set before a change is handed on. From then on a panic cannot
	// claim that nothing was applied.
	acted  bool
	status int // zero until the response has begun
	err    *call.Error
}

func (x *exchange) startSpan() {
	if x.traced {
		return
	}
	name := "HTTP" // until its end, for a request that no handler takes
	if x.route != nil {
		name = cmp.Or(x.route.spanNames[x.r.Method], name)
	}
	tel := x.opts.Telemetry
	x.span, x.traced = tel.StartSpan(tel.Parent(x.r.Header), name, trace.SpanKindServer), true
}

func (x *exchange) baggage() string { return x.opts.Telemetry.BaggageIn(x.r.Header) }

// finish answers an error or a panic, and records the exchange. It must be
// deferred directly, or it could not recover.
func (x *exchange) finish() {
	if cause := recover(); cause != nil {
		x.recovered(cause)
	}
	cutOff := x.err != nil && x.status != 0
	if x.err != nil && !cutOff {
		x.writeProblem()
	}
	x.answer.Release()
	if x.traced {
		x.record()
	}
	if x.acted && x.route.endpoint(x.r.Method).scope == config.ScopeAdmin {
		x.logAct()
	}
	if x.skipsBody {
		x.skipBody()
	}
	if cutOff {
		// Only a broken connection tells the client that the body is not whole.
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) recovered(cause any) {
	x.startSpan()
	x.opts.Log.LogAttrs(x.span.Into(x.r.Context()), slog.LevelError, "panic while serving a request",
		slog.String("panic", fmt.Sprint(cause)), slog.String("stack", string(debug.Stack())))
	if x.acted {
		x.err = call.Errorf(call.CodeOutcomeUnknown,
			"the gateway failed after it passed the request on, so it may have been applied; read the state before you repeat it")
		return
	}
	x.err = call.Errorf(call.CodeHandlerFailed, "the gateway failed; its log has the cause under this trace id")
}

func (x *exchange) record() {
	served := telemetry.Served{Request: x.r, Status: x.status, Err: x.err}
	if x.route != nil {
		served.Route = x.route.pattern
	}
	x.opts.Telemetry.EndServed(x.span, served)

	if ctx := x.r.Context(); x.opts.Log.Enabled(ctx, slog.LevelDebug) {
		var caller slog.Attr // left out while empty
		if x.caller.Name != "" {
			caller = slog.String("caller", x.callerName())
		}
		x.opts.Log.LogAttrs(x.span.Into(ctx), slog.LevelDebug, "request", caller,
			slog.String("method", x.r.Method), slog.String("path", x.r.URL.EscapedPath()),
			slog.Int("status", x.status), slog.String("code", call.Reply{Err: x.err}.Code()))
	}
}

func (x *exchange) writeStatus(status int) {
	x.status = status
	x.w.WriteHeader(status)
}

// net/http works out the length of a body that fits its buffer, which is of
// this size, and would send a longer one in chunks.
const bufferedBytes = 2048

func (x *exchange) write(status int, contentType []string, body []byte) {
	x.writeHeader(status, contentType, len(body))
	x.send(body)
}

// writeShared answers with a body that stays in memory anyway, so a slow client costs nothing.
func (x *exchange) writeShared(contentType []string, body []byte) {
	x.answer.Release()
	x.writeHeader(http.StatusOK, contentType, len(body))
	_, _ = x.w.Write(body) // a failure means that the client has gone
}

func (x *exchange) writeHeader(status int, contentType []string, length int) {
	h := x.w.Header()
	h["Content-Type"] = contentType
	if length >= bufferedBytes || x.skipsBody || x.r.ProtoMajor == 2 { // the last two are flushed
		h["Content-Length"] = []string{strconv.Itoa(length)}
	}
	x.writeStatus(status)
}

// writeValue answers with v as JSON, and forbids caching it.
func (x *exchange) writeValue(status int, contentType []string, v any) {
	body, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Errorf("encode %T: %w", v, err))
	}
	x.w.Header()["Cache-Control"] = noStore
	x.write(status, contentType, append(body, '\n'))
}
