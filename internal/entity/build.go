package entity

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// An entity that is busy is asked so many times in one pass.
	reindexAttempts = 6
	// A pass that an entity has failed is made again, after a pause that doubles.
	firstPassPause, lastPassPause = time.Second, time.Minute
)

// A build passes over a shard's entities until each has had its turn in one pass. Every turn since the
// acquisition has kept its own entity's entries, so an index that no entity has failed is whole then.
type build struct {
	*Shard
	record.Build
	// whole is the shard's record.FieldWhole.
	whole string
}

// findBuild goes on with the shard's build, if it has one. The caller holds the lock.
func (s *Shard) findBuild() {
	s.ledger.building = true // until it is known
	s.ledger.get([]string{record.FieldBuild, record.FieldWhole}, func(stored [][]byte) {
		if stored[0] == nil {
			s.endBuild()
			return
		}
		b := &build{Shard: s, whole: string(stored[1])}
		if json.Unmarshal(stored[0], &b.Build) != nil {
			b.Build = record.Build{}
		}
		go b.run()
	})
}

func (s *Shard) endBuild() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.building = false
}

func (b *build) run() {
	// An intent has the entries of the code that made it, and may create an entity that no pass would find.
	select {
	case <-b.ledger.settledAll:
	case <-b.serving.Done():
	}
	for between := pause.Doubling(firstPassPause, lastPassPause); b.serving.Err() == nil; {
		stepped := b.step(b.rt.builds, func(ctx context.Context) bool {
			next := *b
			if next.advance(ctx) != nil {
				return false
			}
			*b = next
			return b.commitOps(ctx, b.store())
		})
		switch {
		case !stepped:
			pause.For(b.serving, pauseAfterRefusal)
		case b.Cursor != "":
		case b.Failed == 0:
			b.endBuild()
			return
		default:
			pause.For(b.serving, between.NextBackOff())
		}
	}
}

// store returns what records a step, and at the end of a pass which indexes are whole.
func (b *build) store() []record.Op {
	progress, declared := record.Put(record.FieldBuild, record.Line(b.Build)), strings.Fields(b.typ.Upkeep().Indexes())
	switch {
	case b.Cursor != "":
		return []record.Op{progress}
	case b.Failed == 0 && len(declared) == 0:
		return []record.Op{record.Delete(record.FieldBuild), record.Delete(record.FieldWhole), record.Delete(record.FieldKept)}
	case b.Failed == 0:
		progress = record.Delete(record.FieldBuild)
	}
	b.whole = strings.Join(slices.DeleteFunc(declared, func(id string) bool { return slices.Contains(b.Lacking, id) }), " ")
	return []record.Op{progress, record.Put(record.FieldWhole, []byte(b.whole))}
}

// advance gives the next entities their turns. With no cursor it begins a pass.
func (b *build) advance(ctx context.Context) error {
	if b.Cursor == "" {
		b.Build = record.Build{}
	}
	walking, cancel := context.WithTimeout(ctx, b.rt.limits.CallTimeout)
	defer cancel()
	ids, next, err := b.rt.Store.Walk(walking, b.ledger.journal.Shard(), string(record.KindEntity), b.Cursor)
	if err != nil {
		b.rt.Log.Debug("a step of an index's build failed and will be taken again", "type", b.typ.Name, "error", err)
		return err
	}
	for i, field := range ids {
		_, ids[i], _ = record.SplitField(field)
	}
	b.Cursor, b.Done = next, b.Done+int64(len(ids))
	away := false
	for attempt, wait := 1, pause.Doubling(10*time.Millisecond, time.Second); len(ids) > 0; attempt++ {
		asked := len(ids)
		if away {
			asked = 1 // which is enough to tell when the handlers are back
		}
		again, replies := slices.Clone(ids[asked:]), b.reindexAll(ids[:asked])
		away = slices.ContainsFunc(replies, func(r call.Reply) bool { return r.Err != nil && r.Err.Away })
		if away {
			attempt = 0
		}
		for i, reply := range replies {
			var u unlisted
			switch refusal := reply.Err; {
			case refusal == nil && json.Unmarshal(reply.Body, &u) != nil:
			case refusal == nil:
				b.fail(ids[i], u)
			case refusal == errRedisFull || refusal == errRedisRefuses || refusal == errStalled || !refusal.IsFailure() && attempt < reindexAttempts:
				again = append(again, ids[i])
			default:
				// Its state was not looked at, so the entries that it has are as true as they were.
				unbuilt := slices.DeleteFunc(strings.Fields(b.typ.Upkeep().Indexes()), func(id string) bool { return record.IsWhole(b.whole, id) })
				b.fail(ids[i], unlisted{unbuilt, cmp.Or(refusal.Detail, refusal.Code)})
			}
		}
		if ids = again; ctx.Err() != nil || len(ids) > 0 && !pause.For(ctx, wait.NextBackOff()) {
			return ctx.Err()
		}
	}
	return nil
}

func (b *build) fail(id string, u unlisted) {
	if b.Failed == 0 {
		b.rt.Log.Error("an index cannot be built, as an entity gives it no entries; mend or delete that, or mend the code", "type", b.typ.Name, "id", id, "error", u.Error)
	}
	cause, _, _ := strings.Cut(u.Error, "\n") // without a panic's stack
	b.Failed, b.ID, b.Error = b.Failed+1, id, fmt.Sprintf("%.500s", cause)
	b.Lacking = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.Lacking, u.Indexes))))
}

// reindexAll returns how each entity's turn has ended.
func (b *build) reindexAll(ids []string) []call.Reply {
	replies, deadline := make([]call.Reply, len(ids)), time.Now().Add(b.rt.limits.CallTimeout)
	var turns sync.WaitGroup
	for i, id := range ids {
		turns.Add(1)
		b.Serve(&call.Envelope{Request: call.Request{ID: id, Kind: call.Reindex, Method: call.Reindex.Method(), Deadline: deadline}}, func(r call.Reply) {
			replies[i] = r
			turns.Done()
		})
	}
	turns.Wait()
	return replies
}
