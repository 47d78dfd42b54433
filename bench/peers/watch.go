package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// watched has no owner: each write reads, changes and writes under WATCH.
type watched struct{ client *redis.Client }

// add starts over after every conflict, for as long as the caller waits.
func (w watched) add(ctx context.Context, id string, by int64) (value int64, err error) {
	key := "watch:" + id
	for ctx.Err() == nil {
		err = w.client.Watch(ctx, func(tx *redis.Tx) error {
			old, err := stored(tx.Get(ctx, key))
			if err != nil {
				return err
			}
			value = old + by
			_, err = tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, key, value, 0).Err() })
			return err
		}, key)
		if !errors.Is(err, redis.TxFailedErr) {
			return value, err
		}
	}
	return 0, ctx.Err()
}

func (w watched) get(ctx context.Context, id string) (int64, error) {
	return stored(w.client.Get(ctx, "watch:"+id))
}
