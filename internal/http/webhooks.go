package httpapi

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

const (
	// webhookBytes bounds the bodies of all webhooks that are arriving, and again the requests that the cluster has.
	webhookBytes = 64 << 20
	// A request in the cluster counts as at least leastWebhookBytes, so there is room for 1,024.
	leastWebhookBytes = 64 << 10
)

var errWebhookFull = call.Errorf(call.CodeBusy, "this gateway has its limit of this webhook's requests in flight; wait and send it again")

// Webhooks takes providers' requests to their handlers.
type Webhooks interface {
	// WebhookLimits fails for a webhook that is not declared, or has no worker.
	WebhookLimits(name string) (webhook.Limits, *call.Error)
	// DeliverWebhook takes an encoded webhook.Request, and returns once any command is stored.
	DeliverWebhook(ctx context.Context, name string, request []byte) (webhook.Status, *call.Error)
	Webhooks() ([]admin.Webhook, *call.Error)
}

// webhookDoor has the limits of the webhooks. Anyone can reach them, so they
// draw on none of the places, rates or memory that callers with a token have.
type webhookDoor struct {
	bodies   *budget.Pool
	inFlight call.Shares

	mu    sync.Mutex
	rates map[string]*rate.Limiter // only of declared webhooks, so no request can add a name
}

func webhookRoute() route {
	d := &webhookDoor{bodies: budget.NewPool(webhookBytes), inFlight: call.Shares{Limit: webhookBytes}, rates: map[string]*rate.Limiter{}}
	return route{pattern: "/v1/hooks/{name}", post: open(d.serve), forProviders: true}
}

func (d *webhookDoor) serve(x *exchange) *call.Error {
	party := func() call.Party { return call.Party{Worker: x.webhook} }
	limits, err := d.admit(x, party)
	if err != nil {
		x.skipBodyAfterAnswer()
		return err
	}
	body, err := x.readBody(int64(limits.MaxBytes), d.bodies)
	if err != nil {
		return err
	}
	header := maps.Clone(x.r.Header)
	header.Set("Host", x.r.Host) // which net/http has taken out, and some providers sign
	request := (&webhook.Request{RawQuery: x.r.URL.RawQuery, Header: header, Body: body}).Encode()

	status, err := d.deliver(x, request, party)
	if err != nil {
		return err
	}
	// Some providers take no success but 200.
	x.writeValue(http.StatusOK, jsonType, map[string]webhook.Status{"status": status})
	return nil
}

// admit reads no body.
func (d *webhookDoor) admit(x *exchange, party func() call.Party) (webhook.Limits, *call.Error) {
	limits, err := x.opts.Routing.WebhookLimits(x.webhook)
	switch {
	case err != nil:
		return limits, err
	case !d.allow(x.webhook, limits.PerSecond):
		return limits, call.Errorf(call.CodeBusy, "this webhook is over its limit of %d requests a second; wait and send it again", limits.PerSecond)
	case !d.inFlight.Admits(leastWebhookBytes, party):
		return limits, errWebhookFull
	}
	return limits, nil
}

func (d *webhookDoor) allow(name string, perSecond int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	bucket := d.rates[name]
	if bucket == nil || bucket.Burst() != perSecond {
		bucket = rate.NewLimiter(rate.Limit(perSecond), perSecond)
		d.rates[name] = bucket
	}
	return bucket.Allow()
}

// deliver holds a place only while the cluster has the request, so a slow sender keeps none.
func (d *webhookDoor) deliver(x *exchange, request []byte, party func() call.Party) (webhook.Status, *call.Error) {
	share, ok := d.inFlight.Take(int64(max(len(request), leastWebhookBytes)), party)
	if !ok {
		return "", errWebhookFull
	}
	defer d.inFlight.Return(share)
	x.acted = true
	return x.opts.Routing.DeliverWebhook(x.span.Into(x.r.Context()), x.webhook, request)
}

// fromProvider reports whether a request is for a webhook and comes from no web page. It then
// needs no check of its Host, which is whatever name a tunnel or a proxy has. A browser gives every
// POST an Origin, as a URL or "null", so a page that has pointed its own name here is still refused.
// Some providers send their bare name in that header.
func (x *exchange) fromProvider() bool {
	h := x.r.Header
	return x.route.forProviders && h["Sec-Fetch-Site"] == nil && !slices.ContainsFunc(h["Origin"], func(origin string) bool {
		return origin == "null" || strings.Contains(origin, "://")
	})
}

func listWebhooks(x *exchange) *call.Error {
	webhooks, err := x.opts.Routing.Webhooks()
	if err != nil {
		return err
	}
	x.writeValue(http.StatusOK, jsonType, map[string][]admin.Webhook{"webhooks": list(webhooks)})
	return nil
}
