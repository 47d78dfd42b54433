package entity

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/entity/index"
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
func (t *Turn) list(state []byte) (index.Listing, []index.Fault, error) {
	entries, err := t.entity.shard.typ.Entries(t, state)
	if err != nil {
		return nil, nil, err
	}
	listing, faults := index.List(t.ID, entries, t.meta.Entries)
	return listing, faults, nil
}

// listNew gives the turn the entries of the state that it is about to store.
func (t *Turn) listNew(before, after []byte) error {
	listing, faults, err := t.list(after)
	if err != nil {
		return err
	}
	for _, fault := range faults {
		if isHook := t.hook || t.message == nil; !isHook || !t.failsAlready(before, fault.Index) {
			return fault.Err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.returned {
		t.listing = &listing
	}
	return nil
}

// failsAlready reports whether the stored state fails a build of an index, which therefore does not count as whole.
// Its hooks must still pass, or no command could reach that state to mend it.
func (t *Turn) failsAlready(stored []byte, id string) bool {
	s := t.entity.shard
	s.mu.Lock()
	building := s.ledger.building
	s.mu.Unlock()
	if !building || !t.existed {
		return false
	}
	_, faults, _ := t.list(stored)
	return slices.ContainsFunc(faults, func(f index.Fault) bool { return f.Index == id })
}

// unlisted is the result of a Reindex that some indexes have failed. Error is the first one's.
type unlisted struct {
	Indexes []string
	Error   string
}

// reindex is the turn that makes a stored entity's entries what this code gives its state. It runs no hook.
func (s *Shard) reindex(e *entity, m *message) (change Change) {
	// Otherwise a build would fill the memory, and one that keeps failing would let no entity go idle.
	m.passivate = !e.started || !s.policy.permanent && m.began.Sub(s.rt.began)-e.usedAt >= s.typ.MaxIdle
	listing := new(index.Listing)
	if e.Version != "" && len(s.typ.Indexes) > 0 {
		if e.StateVersion < s.typ.StateVersion {
			if err := s.migrate(e, m); err != nil {
				return failed(err)
			}
		}
		t := m.newTurn()
		t.hook = true
		_, result, err := s.invoke("the indexing", func(t *Turn, state []byte) (_, result []byte, err error) {
			var faults []index.Fault
			if *listing, faults, err = t.list(state); len(faults) == 0 {
				return nil, nil, err
			}
			u := unlisted{Error: faults[0].Err.Error()}
			for _, fault := range faults {
				u.Indexes = append(u.Indexes, fault.Index)
			}
			return nil, record.Line(u), nil
		}, t, e.State)
		if err != nil && err.Code == call.CodeHandlerFailed && e.migrated {
			return Change{Answer: call.Reply{Body: record.Line(unlisted{strings.Fields(s.typ.Upkeep().Indexes()), err.Detail})}}
		} else if err != nil {
			return failed(err)
		}
		change.Answer.Body = result
	}
	if !slices.Equal(*listing, e.meta.Entries) {
		change.Entries = listing
	}
	return change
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
