package entity

import (
	"cmp"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/changefeed"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

func (s *Shard) openFeed(journal FencedJournal) {
	s.feed = s.rt.Feeds.Open(changefeed.Tenure{Token: s.token, Journal: journal, KeyOf: func(table string) key.Shape {
		if tb := s.typ.Tables[table]; tb != nil {
			return tb.Key
		}
		return nil
	}})
}

// submitPart hands the journal a part. What consumers would hear of goes through the feed, into the same commit.
func (s *Shard) submitPart(part commit.Part, st *staged, w commit.Waiter) bool {
	t := &st.fed
	if s.feed == nil || st.write == nil && len(t.Rows)+len(st.events) == 0 {
		return s.journal.Submit(part, w)
	}
	t.ID, t.Events = st.id, st.events
	if st.write != nil && st.write.Version != "" {
		t.Stored = &st.write.Entity
	}
	return s.feed.Submit(part, t, w)
}

// passTurn is the turn of a Consumed or an AwaitErasure. It only has to follow the entity's earlier ones, and a transaction that holds it.
func (s *Shard) passTurn(*entity, *message) Change { return Change{} }

// thenAwaitConsumer returns what takes the answer to that turn.
func (s *Shard) thenAwaitConsumer(env *call.Envelope, reply func(call.Reply)) func(call.Reply) {
	w := changefeed.Wait{Consumer: env.Target, Type: cmp.Or(env.Type, s.typ.Name)} // a link carries only the prefix
	if upTo, err := strconv.ParseUint(env.Cursor, 10, 64); err == nil {
		w.UpTo = &upTo
	}
	if env.Wait {
		w.Until = env.Deadline
	}
	return func(r call.Reply) {
		if r.Err != nil {
			reply(r)
			return
		}
		s.ledger.inOrder(func() {
			s.feed.Await(w, func(has bool, upTo uint64, err *call.Error) {
				if err != nil {
					reply(call.Reply{Err: err})
				} else {
					reply(call.ConsumedReply(has, strconv.FormatUint(upTo, 10)))
				}
			})
		})
	}
}
