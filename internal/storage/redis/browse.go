package redis

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

//go:embed ids.lua
var idsSource string

var idsScript = redis.NewScript(idsSource)

// One page of ids takes at most scanSteps steps of about scanCount fields.
const (
	scanSteps = 512
	scanCount = 128
)

// IDs returns up to limit stored ids that start with prefix, and where to go on,
// which is nil at the end. As with any scan, an id that is stored throughout
// comes at least once.
func (s *Store) IDs(ctx context.Context, space *record.Space, prefix string, at storage.IDCursor, limit int) ([]string, *storage.IDCursor, error) {
	ids := []string{}
	for steps := 0; at.Shard < len(space.Shards); steps++ {
		if steps == scanSteps || len(ids) == limit {
			return ids, &at, nil
		}
		found, end, err := s.scanIDs(ctx, s.ShardKey(space.Prefix, at.Shard), prefix, at.Scan)
		if err != nil {
			return nil, nil, err
		}
		if end == at.End {
			found = slices.DeleteFunc(found, func(id string) bool { return id <= at.After })
		}
		if room := limit - len(ids); len(found) > room {
			at.After, at.End = found[room-1], end
			return append(ids, found[:room]...), &at, nil
		}
		ids = append(ids, found...)
		at = storage.IDCursor{Shard: at.Shard, Scan: end}
		if end == 0 {
			at.Shard++
		}
	}
	return ids, nil, nil
}

// scanIDs takes one step, and sorts its ids.
func (s *Store) scanIDs(ctx context.Context, key record.ShardKey, prefix string, from uint64) (ids []string, end uint64, err error) {
	// Redis matches only the start that needs no escaping, in which servers differ.
	plain := prefix
	if i := strings.IndexFunc(prefix, func(r rune) bool { return r > '~' || strings.ContainsRune(`*?[]\`, r) }); i >= 0 {
		plain = prefix[:i]
	}
	values, err := run(ctx, via(s).data, idsScript, []string{string(key)}, from, record.EntityField(plain)+"*", scanCount)
	r := reply{values, err}
	end, err = strconv.ParseUint(take[string](&r), 10, 64)
	for r.more() {
		if id := strings.TrimPrefix(take[string](&r), record.EntityField("")); strings.HasPrefix(id, prefix) {
			ids = append(ids, id)
		}
	}
	if r.err != nil {
		err = r.err
	}
	if err != nil {
		return nil, 0, fmt.Errorf("scan %s: %w", key, err)
	}
	slices.Sort(ids)
	return ids, end, nil
}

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
