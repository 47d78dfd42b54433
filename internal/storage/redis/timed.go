package redis

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

//go:embed timed.lua
var timedSource string

var timedScript = redis.NewScript(timedSource)

// maxTimedSteps leaves connections for the heartbeats and the view, however many locks
// are renewed on a late Redis. The other steps wait for their turn.
const maxTimedSteps = poolSize / 2

// Timed takes a step with a timed lock.
func (s *Store) Timed(ctx context.Context, step storage.LockStep, claim storage.TimedClaim) (bool, error) {
	if err := via(s).timedSteps.Acquire(ctx, 1); err != nil {
		return false, fmt.Errorf("%s the timed lock %q: %w", step, claim.Name, err)
	}
	defer via(s).timedSteps.Release(1)
	r := runPaced(ctx, via(s).paces.of("timed"), livenessTimeout, via(s).control, timedScript,
		scriptCall{[]string{s.keys.view(), s.keys.timed()}, []any{string(step), claim.Name, claim.Run, claim.TTL.Milliseconds(), claim.Under.Stored()}})
	held := take[int64](&r) == 1
	if r.err != nil {
		return false, fmt.Errorf("%s the timed lock %q: %w", step, claim.Name, r.err)
	}
	return held, nil
}
