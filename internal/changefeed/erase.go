package changefeed

import (
	"bytes"
	"context"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// Erase makes a removal of each change of an entity that is still kept. The changes keep their numbers, so no consumer
// lapses. The entity's own removal must be durable, and it must take no turn meanwhile. It reports whether it got to the end.
func (s *Shard) Erase(ctx context.Context, id string) bool {
	s.mu.Lock()
	after, upTo := s.log.Head.Trimmed, s.log.Durable.N
	s.cache.dropUpTo(upTo)
	s.review()
	s.mu.Unlock()
	for after < upTo {
		var fields []string
		for n := after + 1; n <= upTo && len(fields) < storage.MaxGet-1; n++ {
			fields = append(fields, record.FeedField(n))
		}
		values, err := s.get(append(fields, storage.PageEnd))
		if err != nil || ctx.Err() != nil {
			return false
		}
		removals := map[uint64][]byte{}
		// Beyond the bytes of a page every field counts as absent.
		for i, read := 0, 0; i < len(fields) && read < storage.PageBytes; i++ {
			after, read = after+1, read+len(values[i])
			if removal := asRemoval(values[i], id); removal != nil {
				removals[after] = removal
			}
		}
		if !s.replace(ctx, removals) {
			return false
		}
	}
	return true
}

// asRemoval returns what takes the place of a stored change, or nil if that stays.
func asRemoval(stored []byte, id string) []byte {
	point, encoded, err := record.CutPoint(stored)
	if err != nil || !bytes.Contains(encoded, []byte(id)) {
		return nil
	}
	c, err := feed.Decode(encoded)
	if err != nil || c.Id != id || c.Removed {
		return nil
	}
	return point.Before(feed.Encode(&feed.Change{Id: id, Removed: true, Time: c.Time}))
}

// replace stores changes anew, unless they have been trimmed since they were read, and waits until that is durable.
func (s *Shard) replace(ctx context.Context, changes map[uint64][]byte) bool {
	if len(changes) == 0 {
		return true
	}
	part, outcome := commit.Part{Forced: true}, make(chan commit.Outcome, 1)
	s.mu.Lock()
	for n, value := range changes {
		if n > s.log.Head.Trimmed {
			part.Ops = append(part.Ops, record.Put(record.FeedField(n), value))
		}
	}
	handed := s.mayWrite() && s.Journal.Submit(part, commit.WaiterFunc(func(o commit.Outcome) { outcome <- o }))
	s.mu.Unlock()
	if !handed {
		return false
	}
	select {
	case o := <-outcome:
		return o == commit.Applied
	case <-ctx.Done():
		return false
	}
}
