package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	sk "github.com/shardkeel/shardkeel"
)

const (
	group = "pipeline"
	// reclaimAfter is how long an entry lies untouched before another consumer
	// takes it. Too short a time repeats work, and breaks nothing.
	reclaimAfter = 2 * time.Second
	pause        = 100 * time.Millisecond
	// maxEntryBytes keeps out entries that no router could ever carry.
	maxEntryBytes = 16 << 10
)

// A handler is given an entry again and again, until it is done with it or
// fails with codeInvalid.
type handler func(ctx context.Context, in Entry) (done bool, err error)

// consume handles a stream's entries until ctx ends. Every node consumes every
// stream, but only the oldest unacknowledged entry is ever started. So order
// holds through retries and takeovers without a lock: the worst that a stalled
// consumer can do is repeat an old entry, which the stages ignore.
func consume(ctx context.Context, db store, stream string, handle handler) {
	for ctx.Err() == nil {
		err := consumeOne(ctx, db, stream, handle)
		if redis.HasErrorPrefix(err, "NOGROUP") {
			err = db.XGroupCreateMkStream(ctx, stream, group, "0").Err()
		}
		if err != nil && ctx.Err() == nil && !redis.HasErrorPrefix(err, "BUSYGROUP") {
			slog.Warn("will try again", "stream", stream, "error", err)
			sleep(ctx, pause)
		}
	}
}

func consumeOne(ctx context.Context, db store, stream string, handle handler) error {
	in, ok, err := claimOldest(ctx, db, stream)
	if !ok {
		return err
	}
	if len(in.Key)+len(in.Body) > maxEntryBytes {
		return db.setAside(ctx, stream, in, "the entry is too large")
	}
	done, err := handle(ctx, in)
	if e, ok := errors.AsType[*sk.Error](err); ok && e.Code == codeInvalid {
		return db.setAside(ctx, stream, in, e.Detail)
	}
	if err != nil {
		return fmt.Errorf("entry %s: %w", in.ID, err)
	}
	if !done {
		return nil
	}
	return db.acknowledge(ctx, stream, in)
}

// claimOldest claims the oldest pending entry, if it is this node's or has been
// abandoned. Otherwise it waits a little, and the caller looks again.
func claimOldest(ctx context.Context, db store, stream string) (in Entry, ok bool, err error) {
	pending, err := db.XPendingExt(ctx, &redis.XPendingExtArgs{
		Stream: stream, Group: group, Start: "-", End: "+", Count: 1,
	}).Result()
	if err != nil {
		return in, false, err
	}
	if len(pending) == 0 {
		// This only makes an entry pending. Another node may just have read an older one.
		err := db.XReadGroup(ctx, &redis.XReadGroupArgs{
			Streams: []string{stream, ">"}, Group: group, Consumer: db.node, Count: 1, Block: time.Second,
		}).Err()
		if errors.Is(err, redis.Nil) {
			err = nil
		}
		return in, false, err
	}
	claim := redis.XClaimArgs{Stream: stream, Group: group, Consumer: db.node, Messages: []string{pending[0].ID}}
	// Claiming an entry of our own resets its idle time, and so keeps a long job here.
	if pending[0].Consumer != db.node {
		claim.MinIdle = reclaimAfter
	}
	claimed, err := db.XClaim(ctx, &claim).Result()
	if len(claimed) == 0 {
		sleep(ctx, pause)
		return in, false, err
	}
	in.ID = claimed[0].ID
	in.Key, _ = claimed[0].Values["key"].(string)
	in.Body, _ = claimed[0].Values["body"].(string)
	return in, true, nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
