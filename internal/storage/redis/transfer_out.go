package redis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const transferTimeout = 30 * time.Second

// Portable reads the view, and with it the fields that belong in an export, as
// they are stored. The secret, members, offers and assignments are not among them.
func (s *Store) Portable(ctx context.Context) (*record.View, map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	fields, err := via(s).control.HGetAll(ctx, s.keys.view()).Result()
	if err != nil {
		return nil, nil, fmt.Errorf("read the cluster's view: %w", err)
	}
	v, err := record.DecodeView(fields)
	if err != nil {
		return nil, nil, err
	}
	return v, record.Catalog(v, fields), nil
}

// Mark is how far a shard has come.
type Mark struct {
	// Used says that the shard has a fence.
	Used       bool
	Seq, Epoch uint64
}

// Marks returns those of a prefix's shards, in order.
func (s *Store) Marks(ctx context.Context, prefix string, shards int) ([]Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	marks := make([]Mark, 0, shards)
	for from := 0; from < shards; from += shardsAtOnce {
		pipe := via(s).data.Pipeline()
		var cmds []*redis.SliceCmd
		for shard := from; shard < min(from+shardsAtOnce, shards); shard++ {
			cmds = append(cmds, pipe.HMGet(ctx, string(s.ShardKey(prefix, shard)), "#fence", "#epoch"))
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, fmt.Errorf("read the fences of %s: %w", prefix, err)
		}
		for _, cmd := range cmds {
			fence, used := cmd.Val()[0].(string)
			text, _ := cmd.Val()[1].(string)
			epoch, _ := strconv.ParseUint(text, 10, 64) // absent is 0
			marks = append(marks, Mark{used, record.DecodeFence(fence).Seq, epoch})
		}
	}
	return marks, nil
}
