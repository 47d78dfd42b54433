package router

import (
	"context"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

const (
	// A worker runs so many of one webhook's handlers at once, and so many requests may wait for each.
	webhookRoutees = 16
	webhookMailbox = 256

	maxDispatcherName = 64
)

// A WebhookHandler turns a request into a command, or into nil to ignore it. Its errors are as a Handler's.
type WebhookHandler func(ctx context.Context, r *webhook.Request) (*webhook.Command, error)

// WebhookPool describes the routees of a webhook that has passed webhook.Check.
// They have a dispatcher of their own, so a slow handler holds up nothing else.
func WebhookPool(name string, limits webhook.Limits, handler WebhookHandler) PoolSpec {
	limits = limits.WithDefaults()
	run := func(d *Delivery, _ any) ([]byte, error) {
		request, err := webhook.DecodeRequest(d.Input)
		if err != nil {
			return nil, err
		}
		// During a deploy the gateway goes by the widest limit of any worker.
		if err := limits.CheckSize(len(request.Body)); err != nil {
			return nil, err
		}
		command, err := handler(d.Context(), request)
		if err != nil || command == nil {
			return nil, err
		}
		if err := command.Check(); err != nil {
			return nil, err
		}
		return command.Encode(), nil
	}
	dispatcher := "webhook-" + name
	s := &Service{
		Service:  record.Service{Name: webhook.Service(name), Strategy: call.RoundRobin, Methods: []string{webhook.Method}, Webhook: limits},
		Handlers: map[string]Handler{webhook.Method: {Run: run}},
	}
	return statelessPool(s, name, dispatcher[:min(len(dispatcher), maxDispatcherName)], webhookRoutees, webhookMailbox)
}

// StartWebhook registers the routees of a WebhookPool.
func (g *Registry) StartWebhook(spec PoolSpec) error {
	if _, err := g.NewPool(spec); err != nil {
		return fmt.Errorf("start webhook %q: %w", spec.Prefix, err)
	}
	return nil
}

// FindWebhook returns a webhook's listing, or nil if no worker has ever declared it.
func (r *Receptionist) FindWebhook(name string) *Listing { return r.listings()[webhook.Service(name)] }

// AskWebhook has one routee of a webhook's listing handle a request, whose deadline is set.
func (r *Receptionist) AskWebhook(ctx context.Context, l *Listing, req *call.Request) call.Reply {
	return r.route(ctx, l, Route{Strategy: call.RoundRobin}, l.turn(""), req, "").Reply
}
