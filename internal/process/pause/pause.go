// Package pause has the waits between attempts.
package pause

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// For waits for d, and returns false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff gives a series of pauses.
type Backoff = backoff.ExponentialBackOff

// Doubling returns pauses that double from first up to last. They have no random part,
// so a state machine that uses them replays exactly.
func Doubling(first, last time.Duration) Backoff {
	return Backoff{InitialInterval: first, Multiplier: 2, MaxInterval: last}
}
