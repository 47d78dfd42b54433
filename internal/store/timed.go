package store

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed timed.lua
var timedSource string

var timedScript = redis.NewScript(timedSource)

// Timed is one run's claim on the timed lock that stands beside a Lock. Unlike
// that, it never passes on because its holder is down: only by a release, or
// when its time is up.
type Timed struct {
	s         *Store
	name, run string
	under     Lock
	ttl       time.Duration
}

// Timed returns a new claim for the holder of the named lock.
func (s *Store) Timed(name string, under Lock, ttl time.Duration) Timed {
	return Timed{s, name, NewID(), under, ttl}
}

// Take succeeds if the timed lock is free and the other still stands.
func (t Timed) Take(ctx context.Context) (bool, error) { return t.do(ctx, "take") }

// Renew succeeds if nobody else has taken the lock since.
func (t Timed) Renew(ctx context.Context) (bool, error) { return t.do(ctx, "renew") }

// Release frees the lock, if this run has it.
func (t Timed) Release(ctx context.Context) error {
	_, err := t.do(ctx, "release")
	return err
}

func (t Timed) do(ctx context.Context, op string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	values, err := run(ctx, via(t.s).control, timedScript, []string{t.s.keys.view(), t.s.keys.timed()}, op, t.name, t.run, t.ttl.Milliseconds(), t.under.stored)
	r := reply{values, err}
	held := take[int64](&r) == 1
	if r.err != nil {
		return false, fmt.Errorf("%s the timed lock %q: %w", op, t.name, r.err)
	}
	return held, nil
}
