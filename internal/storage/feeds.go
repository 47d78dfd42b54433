package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// feedsAtOnce is how many shards one read of their feeds covers.
const feedsAtOnce = 512

// Feed is what a shard has last stored of its change feed. It is zero if there is none.
type Feed struct {
	Head          record.FeedHead
	Subscriptions []record.Subscription
}

// Feeds reads those of a space's shards.
func Feeds(ctx context.Context, s Peeker, space *record.Space) (feeds []Feed, _ error) {
	found, err := peekAll(ctx, s, space, Look{Gets: [][]string{record.FeedFields()}}, feedsAtOnce)
	for _, reads := range found {
		head, subscriptions, _ := record.DecodeFeed(reads.Got[0].Values) // its owner starts a damaged one anew
		feeds = append(feeds, Feed{head, subscriptions})
	}
	return feeds, err
}

// lagShards is in how many shards UntakenSince reads a change, which may be large.
const lagShards = 4

// UntakenSince returns the time of the oldest change that is kept for a consumer in the shards where it
// is furthest behind, in Unix milliseconds, or zero if none is kept.
func UntakenSince(ctx context.Context, s Peeker, space *record.Space, consumer string) (oldest int64, _ error) {
	feeds, err := Feeds(ctx, s, space)
	if err != nil {
		return 0, err
	}
	var looks []Look
	behind := map[record.ShardKey]int64{}
	for n, f := range feeds {
		for _, sub := range f.Subscriptions {
			if shard := s.ShardKey(space.Prefix, n); sub.Consumer == consumer && sub.Kept(f.Head.Point) > 0 {
				looks, behind[shard] = append(looks, Look{Shard: shard, Gets: [][]string{{record.FeedField(sub.N + 1)}}}), sub.Behind(f.Head.Point)
			}
		}
	}
	if len(looks) == 0 {
		return 0, nil
	}
	slices.SortFunc(looks, func(a, b Look) int { return cmp.Compare(behind[b.Shard], behind[a.Shard]) })
	found, err := s.Peek(ctx, looks[:min(len(looks), lagShards)])
	for _, reads := range found {
		oldest = record.Sooner(oldest, record.ChangedAt(reads.Got[0].Values[0]))
	}
	return oldest, err
}
