package shardkeel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// A WebhookOption adjusts the declaration of a webhook. [WebhookLimits] is one.
type WebhookOption interface{ applyToWebhook(*webhookDecl) }

// WebhookLimits are a webhook's own. A zero field has its default.
type WebhookLimits struct {
	// MaxBytes is the largest body: 256 KiB by default, and at most 16 MiB.
	MaxBytes int
	// PerSecond is how many requests each gateway takes in a second, and at once: 100 by
	// default. It counts them before they are verified.
	PerSecond int
	// KeepKeys is how long a redelivery is known for one: 7 days by default, and at most 366.
	// [Config.IdempotencyTTL] holds where that is longer.
	KeepKeys time.Duration
}

func (l WebhookLimits) applyToWebhook(d *webhookDecl) { d.limits = webhook.Limits(l) }

type webhookDecl struct {
	name    string
	limits  webhook.Limits
	handler func(*WebhookRequest) (WebhookResult, error)
}

// Webhook has app handle POST /v1/hooks/NAME. The name matches [a-z][a-z0-9_-]{0,63}, and
// may also be a type's or a service's. Call it before Run.
//
// The route takes no token, so the handler must verify the request. It runs for every
// redelivery, and several run at once, so it should only decide: the effect belongs in
// the command that it returns. The provider gets 200 once that is stored. A
// [Reject] reaches the provider, and any other error or a panic is logged and gives 500.
func Webhook(app *App, name string, handler func(r *WebhookRequest) (WebhookResult, error), options ...WebhookOption) {
	d := &webhookDecl{name: name, handler: handler}
	for _, option := range options {
		option.applyToWebhook(d)
	}
	defer app.beforeRun(fmt.Sprintf("webhook %q was declared", name))()
	app.webhooks = append(app.webhooks, d)
	app.pools = append(app.pools, func(g *router.Registry) error { return g.StartWebhook(router.WebhookPool(name, d.limits, d.handle)) })
}

func (d *webhookDecl) handle(ctx context.Context, r *webhook.Request) (*webhook.Command, error) {
	result, err := d.handler(&WebhookRequest{Body: r.Body, Header: r.Header, RawQuery: r.RawQuery, ctx: ctx})
	if err != nil {
		return nil, handlerError(err)
	}
	return result.command, result.err
}

// checkWebhooks returns an error with a line for every fault.
func checkWebhooks(all []*webhookDecl) error {
	var faults []error
	for i, d := range all {
		faults = append(faults, webhook.Check(d.name, d.limits))
		if d.handler == nil {
			faults = append(faults, fmt.Errorf("webhook %q: its handler is nil", d.name))
		}
		if slices.ContainsFunc(all[:i], func(other *webhookDecl) bool { return other.name == d.name }) {
			faults = append(faults, fmt.Errorf("webhook %q: two webhooks have this name; rename one", d.name))
		}
	}
	return errors.Join(faults...)
}

// WebhookRequest is what was sent to a webhook, by anyone at all until it is verified.
type WebhookRequest struct {
	// Body has the exact bytes, whatever their Content-Type or Content-Encoding.
	Body []byte
	// Header includes Host.
	Header http.Header
	// RawQuery is the query string as it was sent, without the question mark.
	RawQuery string

	ctx context.Context
}

// Context ends at the gateway's call timeout, or with the handler. It carries the request's span.
func (r *WebhookRequest) Context() context.Context {
	if r.ctx == nil {
		return context.Background()
	}
	return r.ctx
}

// Query parses RawQuery, and leaves out pairs that are malformed. Neither way to verify a request covers it.
func (r *WebhookRequest) Query() url.Values { return (&url.URL{RawQuery: r.RawQuery}).Query() }

// Decode reads the body as [json.Unmarshal] does, so fields that v lacks are allowed.
// If the body does not fit, the error is a rejection with status 400.
func (r *WebhookRequest) Decode(v any) error {
	err := json.Unmarshal(r.Body, v)
	if _, misused := errors.AsType[*json.InvalidUnmarshalError](err); err == nil || misused {
		return err
	}
	return Reject(http.StatusBadRequest, call.CodeInvalidInput, fmt.Sprintf("the body is not the JSON that this webhook takes: %.500v", err))
}

// VerifyStandard checks the request by Standard Webhooks, and returns its webhook-id, which is
// the same in a redelivery. One of its v1 signatures must be by one of the secrets, which are
// "whsec_" and then base64, and its timestamp must be within five minutes of now.
// Otherwise the error is a rejection with status 401 and the code "invalid_signature".
//
// Give the old and the new secret during a rotation. An empty or malformed one verifies
// nothing. If all are empty, or one is malformed and no other matches, the error
// is an ordinary one, so it is logged and the provider tries again.
func (r *WebhookRequest) VerifyStandard(secrets ...string) (id string, err error) {
	id, err = r.signed().VerifyStandard(time.Now(), secrets)
	return id, signatureError(err)
}

// VerifyHMAC checks that a header holds the HMAC-SHA256 of the body, with one of the secrets
// as the key. That may be in hex or base64, and may follow a prefix such as "sha256=".
// Errors and empty secrets are as in [WebhookRequest.VerifyStandard].
//
// Such a signature covers no header and never expires. So take the command's key from
// the body, or whoever has seen a request can repeat it under another key.
func (r *WebhookRequest) VerifyHMAC(header string, secrets ...string) error {
	return signatureError(r.signed().VerifyHMAC(header, secrets))
}

func (r *WebhookRequest) signed() *webhook.Request {
	return &webhook.Request{Header: r.Header, Body: r.Body}
}

func signatureError(err error) error {
	if e, ok := errors.AsType[*call.Error](err); ok {
		return Reject(e.Status, e.Code, e.Detail)
	}
	return err
}

// WebhookResult is the command that a request leads to, from [CommandMethod.Once] or
// [SingletonMethod.Once]. The zero WebhookResult ignores the request: the provider
// gets 200, and nothing is stored.
type WebhookResult struct {
	command *webhook.Command
	err     error
}

// Once returns a webhook's result that stores the command, as [CommandMethod.Start] does. The key
// has 1 to 255 bytes and names the provider's event. It belongs to the webhook and the entity: a later
// result with the same three stores nothing, whatever its command or input, and its request succeeds.
// A key or an id that is not valid gives 400.
//
// The command need not be [Public], and [Type.Authorize] is not asked.
func (m *CommandMethod[ID, S, In, Out]) Once(key string, id ID, in In) WebhookResult {
	return m.decl.once(key, string(id), &in)
}

// Once is [CommandMethod.Once] for a singleton's command.
func (m *SingletonMethod[S, In, Out]) Once(key string, in In) WebhookResult {
	return m.decl.once(key, "", &in)
}

func (m *methodDecl) once(key, id string, in any) WebhookResult {
	owner := m.owner
	switch {
	case m.kind != call.Command:
		return WebhookResult{err: fmt.Errorf("%q of %q is a query, and a webhook's result is a command", m.name, owner.name)}
	case owner.shape.IsLocal():
		return WebhookResult{err: fmt.Errorf("%q is a local region, which stores no commands; give the webhook a sharded type or a singleton", owner.name)}
	}
	input, err := m.in.Encode(in)
	if err != nil {
		return WebhookResult{err: fmt.Errorf("encode the input of %q: %w", m.name, err)}
	}
	return WebhookResult{command: &webhook.Command{
		Type: owner.name, Singleton: owner.shape == record.Singleton, ID: id, Method: m.name, Key: key, Input: input,
	}}
}
