package redis

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

// A master that refuses all writes gives WAIT nothing to wait for. Its replication stream still moves, though,
// since a WAIT that falls short asks the replicas for their offsets through it. A replica that reports an
// offset beyond the master's at the time of a script has all that the script saw, and followed that master afterwards.

// mayRead reports whether a run has an answer to give although it can write nothing.
func (r *confirmedRun) mayRead() bool { return r.script == commitScript || r.script == localScript }

// runUnwritable runs scripts again with no dummy write, and has a replica confirm them by its offset.
func runUnwritable(ctx context.Context, server *redis.Client, runs []*confirmedRun) {
	// A pipeline keeps to one connection, and so to one server.
	pipe := server.Pipeline()
	for i, r := range runs {
		r.queue(ctx, pipe, false, i == 0 || r.script != runs[0].script)
	}
	info := pipe.Info(ctx, "replication")
	_, _ = pipe.Exec(ctx) // each command keeps its own error
	err := info.Err()
	if err == nil {
		err = awaitOffset(ctx, server, readStream(info.Val()))
	}
	for _, r := range runs {
		if err != nil && r.cmd.Err() == nil {
			r.cmd.SetErr(fmt.Errorf("the master refuses writes, and %w: %w", storage.ErrNoReplica, err))
		}
	}
}

func awaitOffset(ctx context.Context, server *redis.Client, then stream) error {
	// A replica answers a request for its offset with the one before that request, so it takes two.
	for round, end := 1, time.Now().Add(replicaTimeout); ; round++ {
		pipe := server.Pipeline().(*redis.Pipeline)
		pipe.Wait(ctx, math.MaxInt32, time.Millisecond)
		info := pipe.Info(ctx, "replication")
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		switch now := readStream(info.Val()); {
		case then.id == "" || now.id != then.id:
			return errors.New("the server is no longer that master, or does not say")
		case now.confirmed > then.offset:
			return nil
		case round > 2 && time.Now().After(end):
			return errors.New("no replica has reported a later offset")
		}
	}
}

// stream is a master's replication stream. It is the zero value for a server that is no master.
type stream struct {
	id string
	// confirmed is the highest offset that a replica has reported.
	offset, confirmed int64
}

var (
	streamFacts   = regexp.MustCompile(`(?ms)^role:master\b.*^master_replid:(\w+).*^master_repl_offset:(\d+)`)
	replicaOffset = regexp.MustCompile(`(?m)^slave\d+:.*state=online,offset=(\d+)`)
)

func readStream(info string) (s stream) {
	facts := streamFacts.FindStringSubmatch(info)
	if facts == nil {
		return s
	}
	s.id = facts[1]
	s.offset, _ = strconv.ParseInt(facts[2], 10, 64) // digits, of a 64-bit number
	for _, replica := range replicaOffset.FindAllStringSubmatch(info, -1) {
		offset, _ := strconv.ParseInt(replica[1], 10, 64)
		s.confirmed = max(s.confirmed, offset)
	}
	return s
}
