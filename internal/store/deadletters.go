package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A page of dead letters is read a few at a time, and closes at deadPageBytes.
const (
	deadAtOnce    = 16
	deadPageBytes = 4 << 20
)

// DeadPlace is where a dead letter stands in the listing, which is by time of
// death, newest first, and then by the other fields. The zero value is before all.
type DeadPlace struct {
	Died   int64  `json:"t"`
	Prefix string `json:"p"`
	Shard  int    `json:"s"`
	Field  string `json:"f"`
}

func (p DeadPlace) compare(q DeadPlace) int {
	return cmp.Or(cmp.Compare(q.Died, p.Died), cmp.Compare(p.Prefix, q.Prefix), cmp.Compare(p.Shard, q.Shard), cmp.Compare(p.Field, q.Field))
}

// DeadLetter is one that was listed.
type DeadLetter struct {
	DeadPlace
	Sender, MessageID string
	// Message is nil if the stored value is damaged.
	Message *Message
}

// DeadLetters returns up to limit of those that follow a place in the spaces,
// and where to go on, which is nil at the end. It asks every shard once.
func (s *Store) DeadLetters(ctx context.Context, spaces []*Space, after DeadPlace, limit int) ([]DeadLetter, *DeadPlace, error) {
	var places []DeadPlace
	for _, space := range spaces {
		for from := 0; from < len(space.Shards); from += shardsAtOnce {
			// One more than the limit tells whether there is another page.
			found, err := s.deadPlaces(ctx, space.Prefix, from, min(from+shardsAtOnce, len(space.Shards)), after, limit+1)
			if err != nil {
				return nil, nil, fmt.Errorf("list the dead letters of %s: %w", space.Prefix, err)
			}
			places = append(places, found...)
			slices.SortFunc(places, DeadPlace.compare)
			places = places[:min(len(places), limit+1)]
		}
	}

	var letters []DeadLetter
	read, bytes := 0, 0
	for few := range slices.Chunk(places[:min(len(places), limit)], deadAtOnce) {
		pipe := via(s).data.Pipeline()
		cmds := make([]*redis.StringCmd, len(few))
		for i, p := range few {
			cmds[i] = pipe.HGet(ctx, string(s.ShardKey(p.Prefix, p.Shard)), p.Field)
		}
		_, _ = pipe.Exec(ctx) // each command keeps its own error
		for i, cmd := range cmds {
			value, err := cmd.Bytes()
			if read++; errors.Is(err, redis.Nil) {
				continue // retried or discarded meanwhile
			} else if err != nil {
				return nil, nil, fmt.Errorf("read a dead letter of %s: %w", few[i].Prefix, err)
			}
			letter := DeadLetter{DeadPlace: few[i]}
			_, letter.Sender, letter.MessageID = SplitField(letter.Field)
			if m, err := DecodeMessage(value); err == nil {
				letter.Message = m
			}
			letters = append(letters, letter)
			if bytes += len(value); bytes >= deadPageBytes && read < len(places) {
				return letters, &few[i], nil
			}
		}
	}
	if read < len(places) {
		return letters, &places[read-1], nil
	}
	return letters, nil, nil
}

// deadPlaces returns at least the first count that follow a place in each of
// some shards. A dead letter's score is minus its time of death.
func (s *Store) deadPlaces(ctx context.Context, prefix string, from, to int, after DeadPlace, count int) ([]DeadPlace, error) {
	pipe := via(s).data.Pipeline()
	asked := map[*redis.ZSliceCmd]int{}
	ask := func(shard int, lowest, highest string, count int) {
		by := &redis.ZRangeBy{Min: lowest, Max: highest, Count: int64(count)}
		asked[pipe.ZRangeByScoreWithScores(ctx, s.ShardKey(prefix, shard).Schedule(), by)] = shard
	}
	score := strconv.FormatInt(-after.Died, 10)
	for shard := from; shard < to; shard++ {
		switch order := cmp.Or(cmp.Compare(prefix, after.Prefix), cmp.Compare(shard, after.Shard)); {
		case after.Died == 0:
			ask(shard, "-inf", "(0", count)
		case order > 0:
			ask(shard, score, "(0", count)
		case order == 0:
			// A range cannot start at a member, so this reads all of one shard's millisecond.
			ask(shard, score, score, -1)
			fallthrough
		default:
			ask(shard, "("+score, "(0", count)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var places []DeadPlace
	for cmd, shard := range asked {
		for _, z := range cmd.Val() {
			field, _ := z.Member.(string)
			if p := (DeadPlace{int64(-z.Score), prefix, shard, field}); after.Died == 0 || p.compare(after) > 0 {
				places = append(places, p)
			}
		}
	}
	return places, nil
}
