package redis

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

//go:embed permits.lua
var permitsSource string

var permitsScript = redis.NewScript(permitsSource)

const permitsTimeout = time.Second

// StepPermits takes steps with the holds on the counters that limit services.
func (s *Store) StepPermits(ctx context.Context, steps []storage.PermitStep) ([]int, error) {
	var args argList
	for _, step := range steps {
		verb := "set"
		if step.Take {
			verb = "take"
		}
		args.add(step.Permit, verb, len(step.Holds))
		for _, h := range step.Holds {
			args.add(h.Counter, h.Limit, h.For.Milliseconds())
		}
	}
	r := runPaced(ctx, via(s).paces.of("permits"), permitsTimeout, via(s).data, permitsScript, scriptCall{[]string{s.keys.holds(), s.keys.counters()}, args})
	full := make([]int, len(steps))
	for i := range full {
		full[i] = int(take[int64](&r))
	}
	if r.err != nil {
		return nil, fmt.Errorf("count the calls of the services that have limits: %w", r.err)
	}
	return full, nil
}
