package client

import (
	"context"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/client/internal/retry"
)

// WithRetries sets for how long after a call's first attempt another may begin. The
// default is 30 s. Keep it well below the cluster's SHARDKEEL_IDEMPOTENCY_TTL, after
// which a key no longer protects a repeat. With 0 the client makes no keys and no retries.
func WithRetries(limit time.Duration) ClientOption { return WithRequestEditorFn(RetryFor(limit)) }

// RetryFor is [WithRetries] for one call.
func RetryFor(limit time.Duration) RequestEditorFn {
	return func(ctx context.Context, _ *http.Request) error {
		retry.PlanOf(ctx).Limit = limit
		return nil
	}
}
