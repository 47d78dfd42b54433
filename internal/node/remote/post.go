package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// overtime is how long a handler that is late keeps its place under its service's limit.
const overtime = 15 * time.Second

// turn is the body of a request to run a handler.
type turn struct {
	Protocol    int            `json:"protocol"`
	Kind        string         `json:"kind"`
	Type        string         `json:"type"`
	ID          string         `json:"id"`
	Method      string         `json:"method"`
	Input       jsontext.Value `json:"input"`
	State       jsontext.Value `json:"state"`
	Caller      string         `json:"caller"`
	Claims      jsontext.Value `json:"claims,omitzero"`
	Time        string         `json:"time"`
	Timeout     int64          `json:"timeout_ms"`
	MessageID   string         `json:"message_id"`
	Traceparent string         `json:"traceparent,omitempty"`

	// These are only for an entity.
	Exists       *bool             `json:"exists,omitzero"`
	StateVersion int               `json:"state_version,omitzero"`
	FromVersion  int               `json:"from_version,omitzero"`
	Timer        *tick             `json:"timer,omitzero"`
	LastKeys     map[string]uint64 `json:"last_keys,omitempty"`
	Answers      []jsontext.Value  `json:"answers,omitempty"`

	// These are only for a workflow.
	Starter string     `json:"starter,omitempty"`
	Run     *postedRun `json:"run,omitzero"`

	Index   *queried         `json:"index,omitzero"`
	Request *providerRequest `json:"request,omitzero"`
}

type tick struct {
	Name string `json:"name"`
	Due  string `json:"due"`
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// terms say how a turn is waited for.
type terms struct {
	// timeout is the handler's own, or zero.
	timeout time.Duration
	// durable says that being too slow counts against a timer or a send.
	durable bool
	// occupies says that the handler has a place under a limit of calls at once, which is freed when post returns.
	occupies bool
	// reads says that the handler may ask for rows.
	reads bool
}

// timeFor returns how long the endpoint has. A turn that outlasts its deadline
// counts against its timer or send, and an outage must not, so this ends earlier.
func (e *endpoint) timeFor(ctx context.Context, own time.Duration) time.Duration {
	timeout := cmp.Or(own, e.timeout)
	deadline, ok := ctx.Deadline()
	if !ok {
		return timeout
	}
	left := max(time.Until(deadline), 0)
	reserve := left / 5
	if own > 0 {
		reserve = min(reserve, slack/2)
	}
	return min(timeout, left-reserve)
}

// post runs a turn. A rejection, a pause, an outage and an unknown outcome come back as a
// *call.Error. Any other error is a failure or nonsense, which the runtime logs and answers with a 500.
func (e *endpoint) post(ctx context.Context, t turn, terms terms) (r *reply, err error) {
	err = e.postFor(ctx, t, terms, func(data []byte) (err error) {
		r, err = parseReply(data)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case r.Command != nil && t.Kind != kindWebhook:
		return nil, errors.New("only a webhook's reply can have a command; use sends")
	case len(r.Reads) > 0 && !terms.reads:
		return nil, fmt.Errorf("a turn of the kind %s has no tables to read", t.Kind)
	}
	return r, nil
}

// postFor is post for a reply that parse reads.
func (e *endpoint) postFor(ctx context.Context, t turn, terms terms, parse func([]byte) error) error {
	req := request{
		method: http.MethodPost, path: turnPath, header: http.Header{"Content-Type": {"application/json"}},
		limit: e.replyLimit, timeout: e.timeFor(ctx, terms.timeout),
	}
	e.propagators.Inject(ctx, req.header)
	t.Protocol, t.Traceparent, t.Timeout = protocol, req.header.Get("Traceparent"), req.timeout.Milliseconds()
	if !t.actsOutside() {
		// This header is not sent. It lets the transport try again where an idle connection has just been closed. That
		// looks like a reset under a running handler, and the second reply would say nothing of what the first had done.
		req.header["Idempotency-Key"] = nil
	}
	var err error
	// Neither a provider's headers nor an issuer's claims are held to strict JSON before they come here.
	if req.body, err = json.Marshal(t, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err != nil {
		return fmt.Errorf("encode the turn: %w", err)
	}
	if terms.occupies && ctx.Err() == nil {
		// Hanging up does not stop the handler, so the request outlasts its caller. The runtime answers for it meanwhile.
		ctx = context.WithoutCancel(ctx)
		req.overtime = cmp.Or(terms.timeout, e.timeout) - req.timeout + overtime
	}
	timeUp := time.Now().Add(req.timeout)
	err = e.exchange(ctx, req, parse)
	if err == nil || errors.As(err, new(*call.Error)) || errors.As(err, new(*failure)) {
		return err
	}
	if down, ok := errors.AsType[*outage](err); ok && down.running && terms.occupies {
		pause.For(ctx, time.Until(timeUp)) // nothing will tell when the handler ends
	}
	return e.unanswered(ctx, &t, terms, err)
}

// repeatable is false where a caller must be told of doubt. An entity's turn and a webhook's have
// no effect until it is committed here, and a durable message has an id to be known by.
func (t *turn) repeatable() bool { return t.Kind != kindMessage || t.MessageID != "" }

// actsOutside reports whether a turn can have an effect that no commit covers.
func (t *turn) actsOutside() bool {
	return t.Kind == kindMessage || t.Kind == kindStep || t.Kind == kindChanges
}

// unanswered says what becomes of a turn that got no valid reply.
func (e *endpoint) unanswered(ctx context.Context, t *turn, terms terms, err error) error {
	// What a service does outside cannot be rolled back, and a proxy can answer
	// anything in its place. So only a reply tells what became of a message that left.
	const inDoubt = "the remote endpoint of %q %s; the message may have been handled"
	down, isOutage := errors.AsType[*outage](err)
	if !isOutage {
		if t.repeatable() {
			return err
		}
		e.log.ErrorContext(ctx, "a remote service gave no valid reply", "type", t.Type, "method", t.Method, "error", err)
		return call.Errorf(call.CodeOutcomeUnknown, inDoubt, t.Type, "gave no valid reply")
	}
	if second := time.Now().Unix(); e.warned.Swap(second) != second {
		e.log.WarnContext(ctx, "a remote endpoint is unavailable", "kind", t.Kind, "type", t.Type, "id", t.ID, "method", t.Method, "error", down)
	}
	if terms.durable && down.what == tooSlow && down.unsure {
		// The endpoint took the request, so this was a run. Uncounted, a handler that is always too slow would run for ever.
		if t.Kind == kindMessage {
			return call.Errorf(call.CodeOutcomeUnknown, inDoubt, t.Type, down.what)
		}
		limit := "SHARDKEEL_REMOTE_TIMEOUT"
		if terms.timeout > 0 {
			limit = "the method's timeout_ms"
			if t.Kind == kindStep {
				limit = "the step's timeout_ms"
			}
		}
		return call.Errorf(call.CodeHandlerFailed, "the remote endpoint of %q did not answer within %s", t.Type, limit)
	}
	if t.Kind == kindChanges {
		return fmt.Errorf("its remote endpoint %s: %w", down.what, down.cause)
	}
	if down.unsure && !t.repeatable() {
		return call.Errorf(call.CodeOutcomeUnknown, inDoubt, t.Type, down.what)
	}
	away := call.Errorf(call.CodeUnavailable, "the remote endpoint of %q %s, and nothing was changed; try again", t.Type, down.what)
	away.Away = true
	away.Acted = down.unsure && t.actsOutside() // its sender only waits, but must not take it for one that never began
	return away
}
