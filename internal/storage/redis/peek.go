package redis

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Peek reads shards in one pipeline.
func (s *Store) Peek(ctx context.Context, looks []storage.Look) ([]storage.Reads, error) {
	pipe, all := via(s).data.Pipeline(), make([]storage.Reads, len(looks))
	var collect []func()
	for i, look := range looks {
		for _, fields := range look.Gets {
			cmd := pipe.HMGet(ctx, string(look.Shard), fields...)
			collect = append(collect, func() { all[i].Got = append(all[i].Got, gotOf(cmd.Val())) })
		}
		for _, r := range look.Ranges {
			ranged := peekRange(ctx, pipe, look.Shard, r)
			collect = append(collect, func() { all[i].Ranged = append(all[i].Ranged, ranged()) })
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("read %s and the shards beside it: %w", looks[0].Shard, err)
	}
	for _, f := range collect {
		f()
	}
	return all, nil
}

func gotOf(values []any) storage.Got {
	got := storage.Got{Values: make([][]byte, len(values))}
	for i, value := range values {
		if text, ok := value.(string); ok {
			got.Values[i] = []byte(text)
		}
	}
	return got
}

// peekRange adds a range's commands to a pipeline, and returns the way to read their answers.
func peekRange(ctx context.Context, pipe redis.Pipeliner, shard record.ShardKey, r storage.Range) func() storage.Ranged {
	least, most := bounds(r)
	// A count of zero would stand for all.
	by := &redis.ZRangeBy{Min: least, Max: most, Offset: int64(r.Skip), Count: int64(max(r.Limit, 1))}
	if r.Place == record.Order && r.Limit == 0 {
		count := pipe.ZLexCount(ctx, orderKey(shard), least, most)
		return func() storage.Ranged { return storage.Ranged{Total: int(count.Val())} }
	}
	if r.Place != record.Due {
		read := pipe.ZRangeByLex
		if r.Reverse {
			read = pipe.ZRevRangeByLex
		}
		names := read(ctx, shardKeys(shard)[r.Place], by)
		return func() (ranged storage.Ranged) {
			ranged.Names = append(ranged.Names, names.Val()[:min(r.Limit, len(names.Val()))]...)
			return ranged
		}
	}
	key := scheduleKey(shard)
	page, total := pipe.ZRangeByScoreWithScores(ctx, key, by), pipe.ZCount(ctx, key, least, most)
	next := pipe.ZRangeByScoreWithScores(ctx, key, &redis.ZRangeBy{Min: "(" + most, Max: "+inf", Count: 1})
	return func() storage.Ranged {
		ranged := storage.Ranged{Total: int(total.Val())}
		for _, z := range page.Val()[:min(r.Limit, len(page.Val()))] {
			ranged.Names, ranged.Scores = append(ranged.Names, z.Member.(string)), append(ranged.Scores, int64(z.Score))
		}
		for _, z := range next.Val() {
			ranged.Next = int64(z.Score)
		}
		return ranged
	}
}
