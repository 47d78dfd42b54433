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

// Timed takes a step with a timed lock.
func (s *Store) Timed(ctx context.Context, step storage.LockStep, claim storage.TimedClaim) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	values, err := run(ctx, via(s).control, timedScript, []string{s.keys.view(), s.keys.timed()}, string(step), claim.Name, claim.Run, claim.TTL.Milliseconds(), claim.Under.Stored())
	r := reply{values, err}
	held := take[int64](&r) == 1
	if r.err != nil {
		return false, fmt.Errorf("%s the timed lock %q: %w", step, claim.Name, r.err)
	}
	return held, nil
}
