package httpapi

import (
	"context"
	"net/http"
	"net/url"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Consumers shows and steers the consumers of change feeds.
type Consumers interface {
	Consumers(ctx context.Context) ([]admin.Consumer, *call.Error)
	PauseConsumer(ctx context.Context, name string) *call.Error
	ResumeConsumer(ctx context.Context, name string) *call.Error
	RestartConsumer(ctx context.Context, name string) *call.Error
	DeleteConsumer(ctx context.Context, name string) *call.Error
}

func listConsumers(x *exchange) *call.Error {
	if _, err := x.adminQuery(); err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (map[string]any, *call.Error) {
		consumers, err := x.opts.Cluster.Consumers(ctx)
		return map[string]any{"consumers": list(consumers)}, err
	})
}

func consumerAction(status int, action func(Cluster, context.Context, string) *call.Error) handler {
	return func(x *exchange) *call.Error {
		return x.operate(status, func(ctx context.Context, _ url.Values) *call.Error { return action(x.opts.Cluster, ctx, x.consumer) })
	}
}

// awaitConsumer says whether a consumer has all that the addressed entity has committed.
func awaitConsumer(x *exchange) *call.Error {
	if err := x.prepareAbout(call.Consumed, "a consumer's status", x.consumer); err != nil {
		return err
	}
	seconds, until, err := x.waitUntil()
	if err != nil {
		return err
	}
	status, err := call.AwaitConsumed(x.r.Context(), x.req, until, x.opts.Serving.Done(), func(ctx context.Context, req *call.Request) call.Reply {
		return x.call(ctx, req, 1)
	})
	if err != nil {
		return err
	}
	x.confirmWait(seconds)
	x.writeValue(http.StatusOK, jsonType, commandStatus{Status: status})
	return nil
}
