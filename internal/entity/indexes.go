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

	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Index is one version of one of a type's indexes.
type Index struct {
	call.Index
	// Value is a self-contained JSON Schema. Nil means any JSON.
	Value json.RawMessage
	// Authorize is set if the index Authorizes. Its turn's Input is the query's key.Range, and it has no state.
	Authorize Handler
}

// Upkeep is what the type's owners make index entries from.
func (t *Type) Upkeep() record.Upkeep {
	ids := make([]string, len(t.Indexes))
	for i, x := range t.Indexes {
		ids[i] = x.ID()
	}
	return record.NewUpkeep(t.StateVersion, ids)
}

// list works out the index entries of a state. It can run the user's code.
func (t *Turn) list(state []byte) error {
	typ := t.entity.shard.typ
	if len(typ.Indexes) == 0 {
		return nil
	}
	entries, err := typ.Entries(t, state)
	if err != nil {
		return err
	}
	listing, err := index.List(t.ID, entries)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.returned {
		t.listing = &listing
	}
	return err
}

// reindex is the turn that makes a stored entity's entries what this code gives its state. It runs no hook.
func (s *Shard) reindex(e *entity, m *message) Change {
	m.passivate = !e.started // or a build would fill the memory
	listing := new(index.Listing)
	if e.Version != "" && len(s.typ.Indexes) > 0 {
		if e.StateVersion < s.typ.StateVersion {
			if err := s.migrate(e, m); err != nil {
				return failed(err)
			}
		}
		t := m.newTurn()
		t.hook = true
		if _, _, err := s.invoke("the indexing", func(t *Turn, state []byte) (_, _ []byte, err error) { return nil, nil, t.list(state) }, t, e.State); err != nil {
			return failed(err)
		}
		listing = t.listing
	}
	if slices.Equal(*listing, e.meta.Entries) {
		return Change{}
	}
	return Change{Entries: listing}
}

// judgeQuery runs an index's hook. The entity is only a place to run it in.
func (s *Shard) judgeQuery(e *entity, m *message) Change {
	m.passivate = !e.started
	at := slices.IndexFunc(s.typ.Indexes, func(x *Index) bool { return x.ID() == m.env.Target && x.Authorize != nil })
	if at < 0 {
		return failed(call.Errorf(call.CodeUnavailable, "a worker runs a version that does not judge this index's callers; try again when the deploy is over"))
	}
	t := m.newTurn()
	t.Input = m.env.Input
	_, _, err := s.invoke("the index's authorization", s.typ.Indexes[at].Authorize, t, nil)
	return failed(err)
}

const (
	// An entity that is busy is asked so many times in one pass.
	reindexAttempts = 6
	// A pass that an entity has failed is made again, after a pause that doubles.
	firstPassPause, lastPassPause = time.Second, time.Minute
)

// findBuild goes on with the shard's build, if it has one.
func (s *Shard) findBuild() {
	s.ledger.get([]string{record.FieldBuild}, func(stored [][]byte) {
		if stored[0] == nil {
			return
		}
		var b record.Build
		if json.Unmarshal(stored[0], &b) != nil {
			b = record.Build{}
		}
		go s.build(b)
	})
}

// build passes over the shard's entities until each has had its turn in one pass. Every turn since the
// acquisition has kept its own entity's entries, so the indexes are whole then.
func (s *Shard) build(b record.Build) {
	s.setBuilding(true)
	defer s.setBuilding(false)
	for between := pause.Doubling(firstPassPause, lastPassPause); s.serving.Err() == nil; {
		var whole bool
		stepped := s.step(s.rt.builds, func(ctx context.Context) bool {
			next, err := s.buildStep(ctx, b)
			if err != nil {
				return false
			}
			ops := []record.Op{record.Put(record.FieldBuild, record.Line(next))}
			if whole = next.Cursor == "" && next.Failed == 0; whole {
				ops = built(s.typ.Upkeep())
			}
			b = next
			return s.commitOps(ctx, ops)
		})
		switch {
		case !stepped:
			pause.For(s.serving, pauseAfterRefusal)
		case whole:
			return
		case b.Cursor == "":
			pause.For(s.serving, between.NextBackOff())
		}
	}
}

func (s *Shard) setBuilding(building bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.building = building
}

func built(upkeep record.Upkeep) []record.Op {
	if upkeep == "" {
		return []record.Op{record.Delete(record.FieldBuild), record.Delete(record.FieldWhole), record.Delete(record.FieldKept)}
	}
	return []record.Op{record.Delete(record.FieldBuild), record.Put(record.FieldWhole, []byte(upkeep.Indexes()))}
}

// buildStep gives the next entities their turns. A Build with no cursor begins a pass.
func (s *Shard) buildStep(ctx context.Context, b record.Build) (record.Build, error) {
	if b.Cursor == "" {
		b.Done, b.Failed = 0, 0
	}
	walking, cancel := context.WithTimeout(ctx, s.rt.limits.CallTimeout)
	defer cancel()
	ids, next, err := s.rt.Browser.Walk(walking, s.ledger.journal.Shard(), b.Cursor)
	if err != nil {
		s.rt.Log.Debug("a step of an index's build failed and will be taken again", "type", s.typ.Name, "error", err)
		return b, err
	}
	b.Cursor, b.Done = next, b.Done+int64(len(ids))
	away := false
	for attempt, wait := 1, pause.Doubling(10*time.Millisecond, time.Second); len(ids) > 0; attempt++ {
		asked := len(ids)
		if away {
			asked = 1 // which is enough to tell when the handlers are back
		}
		again, refusals := slices.Clone(ids[asked:]), s.reindexAll(ids[:asked])
		away = slices.ContainsFunc(refusals, func(refusal *call.Error) bool { return refusal != nil && refusal.Away })
		if away {
			attempt = 0
		}
		for i, refusal := range refusals {
			switch {
			case refusal == nil:
			case refusal == errRedisFull || refusal == errRedisRefuses || refusal == errStalled || !refusal.IsFailure() && attempt < reindexAttempts:
				again = append(again, ids[i])
			default:
				if b.Failed == 0 {
					s.rt.Log.Error("an index cannot be built, as an entity gives it no entries; mend or delete that, or mend the code",
						"type", s.typ.Name, "id", ids[i], "error", refusal.Detail)
				}
				cause, _, _ := strings.Cut(cmp.Or(refusal.Detail, refusal.Code), "\n")
				b.Failed, b.ID, b.Error = b.Failed+1, ids[i], fmt.Sprintf("%.500s", cause)
			}
		}
		if ids = again; ctx.Err() != nil || len(ids) > 0 && !pause.For(ctx, wait.NextBackOff()) {
			return b, ctx.Err()
		}
	}
	return b, nil
}

// reindexAll returns how each entity's turn has ended.
func (s *Shard) reindexAll(ids []string) []*call.Error {
	refusals, deadline := make([]*call.Error, len(ids)), time.Now().Add(s.rt.limits.CallTimeout)
	var turns sync.WaitGroup
	for i, id := range ids {
		turns.Add(1)
		s.Serve(&call.Envelope{Request: call.Request{ID: id, Kind: call.Reindex, Method: call.Reindex.Method(), Deadline: deadline}}, func(r call.Reply) {
			refusals[i] = r.Err
			turns.Done()
		})
	}
	turns.Wait()
	return refusals
}
