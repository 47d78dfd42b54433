package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// KeyNames returns the names of all gateways' API keys, each with the time at which one last announced it.
func (s *Store) KeyNames(ctx context.Context) (map[string]time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience(livenessTimeout))
	defer cancel()
	// The documented ACL rule has no ZRANGE.
	members, err := via(s).control.ZRangeByScoreWithScores(ctx, s.keys.callers(), &redis.ZRangeBy{Min: "-inf", Max: "+inf"}).Result()
	if err != nil {
		return nil, fmt.Errorf("read the names of the API keys: %w", err)
	}
	names := make(map[string]time.Time, len(members))
	for _, m := range members {
		names[fmt.Sprint(m.Member)] = time.UnixMilli(int64(m.Score))
	}
	return names, nil
}

// EditKeyNames announces some names, and forgets others.
func (s *Store) EditKeyNames(ctx context.Context, now time.Time, announce, forget []string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Patience(livenessTimeout))
	defer cancel()
	pipe := via(s).control.Pipeline()
	for _, name := range announce {
		pipe.ZAdd(ctx, s.keys.callers(), redis.Z{Member: name, Score: float64(now.UnixMilli())})
	}
	for _, name := range forget {
		pipe.ZRem(ctx, s.keys.callers(), name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("announce the names of the API keys: %w", err)
	}
	return nil
}
