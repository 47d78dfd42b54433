package storage

import (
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
	looks := make([]Look, len(space.Shards))
	for i := range looks {
		looks[i] = Look{Shard: s.ShardKey(space.Prefix, i), Gets: [][]string{record.FeedFields()}}
	}
	for some := range slices.Chunk(looks, feedsAtOnce) {
		reads, err := s.Peek(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, r := range reads {
			head, subscriptions, _ := record.DecodeFeed(r.Got[0].Values) // its owner starts a damaged one anew
			feeds = append(feeds, Feed{head, subscriptions})
		}
	}
	return feeds, nil
}
