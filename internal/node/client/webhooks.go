package client

import (
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

var (
	errWebhookAway = call.Errorf(call.CodeUnavailable, "no worker that has this webhook is up; send it again later")
	errNoCommand   = call.Errorf(call.CodeUnavailable, "no worker has the command that this webhook leads to; send it again later")
	errBadCommand  = call.Errorf(call.CodeHandlerFailed, "the webhook's result cannot be read; the gateway's log has the cause under this trace id")
)

// findWebhook returns a listing that has routees.
func (c *Client) findWebhook(name string) (*router.Listing, *call.Error) {
	if _, err := c.view(); err != nil {
		return nil, err
	}
	switch l := c.receptionist.FindWebhook(name); {
	case l == nil:
		return nil, call.Errorf(call.CodeNotFound, "the cluster has no webhook %.80q; check the name, or start a worker that declares it", name)
	case len(l.Refs) == 0:
		return nil, errWebhookAway
	default:
		return l, nil
	}
}

// WebhookLimits returns the limits of a webhook, or why it cannot take a request.
func (c *Client) WebhookLimits(name string) (webhook.Limits, *call.Error) {
	l, err := c.findWebhook(name)
	if err != nil {
		return webhook.Limits{}, err
	}
	return l.Service.Webhook, nil
}

// DeliverWebhook has a worker handle an encoded webhook.Request, and stores the resulting
// command. The two steps share one call timeout, and continue the trace of ctx.
func (c *Client) DeliverWebhook(ctx context.Context, name string, request []byte) (webhook.Status, *call.Error) {
	l, err := c.findWebhook(name)
	if err != nil {
		return "", err
	}
	ask := &call.Request{Type: l.Service.Name, Method: webhook.Method, Kind: call.Ask, Input: request}
	began := time.Now()
	var reply call.Reply
	if err := c.Admit(ctx, began, ask, func() { reply = c.receptionist.AskWebhook(ctx, l, ask) }); err != nil {
		reply.Err = err
	}
	c.tel.Call(l.Service.Name, webhook.Method, reply.Code(), time.Since(began))
	switch {
	case reply.Err != nil:
		return "", reply.Err
	case len(reply.Body) == 0:
		return webhook.Ignored, nil
	}

	command, fault := webhook.DecodeCommand(reply.Body)
	if fault != nil {
		c.log.ErrorContext(ctx, "a webhook's result cannot be read", "webhook", name, "error", fault)
		return "", errBadCommand
	}
	store := command.Request(name, l.Service.Webhook.KeepKeys)
	store.Deadline = ask.Deadline
	return c.storeCommand(ctx, name, store)
}

func (c *Client) storeCommand(ctx context.Context, name string, req *call.Request) (webhook.Status, *call.Error) {
	reply := c.Call(ctx, req)
	if reply.Err == nil && !reply.Replayed {
		return webhook.Stored, nil
	}
	switch reply.Code() {
	case "ok", call.CodeIdempotencyMismatch:
		// The key alone names the event. A redelivery may differ, as by a count of attempts.
		return webhook.Duplicate, nil
	case call.CodeUnknownType, call.CodeUnknownMethod, call.CodeMethodNotAllowed, call.CodeInvalidRequest:
		// A deploy can mend this, and a 404 would make some providers give up.
		c.log.WarnContext(ctx, "a webhook leads to a command that the cluster lacks", "webhook", name, "error", reply.Err)
		return "", errNoCommand
	}
	return "", reply.Err
}

// Webhooks lists the catalog's webhooks by name.
func (c *Client) Webhooks() ([]admin.Webhook, *call.Error) {
	if _, err := c.view(); err != nil {
		return nil, err
	}
	webhooks := []admin.Webhook{}
	for _, l := range c.receptionist.All() {
		name, is := webhook.Name(l.Service.Name)
		if !is {
			continue
		}
		hosts := []string{}
		for _, ref := range l.Refs {
			hosts = append(hosts, ref.Member.UID)
		}
		limits := l.Service.Webhook
		webhooks = append(webhooks, admin.Webhook{
			Name: name, MaxBytes: limits.MaxBytes, PerSecond: limits.PerSecond, KeepKeysSeconds: limits.KeepKeys.Seconds(),
			Hosts: slices.Compact(hosts), // a member's routees stand together
		})
	}
	return webhooks, nil
}
