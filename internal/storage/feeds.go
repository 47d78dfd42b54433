package storage

import (
	"context"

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
