package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed commit.lua
var commitSource string

var commitScript = redis.NewScript(asBuilt(commitSource))

// loadBudget is how many bytes one script call loads before it defers the rest.
const loadBudget = 8 << 20

// The statuses of commit.lua, for a shard and for a load.
const (
	passed = 0
	fenced = 1

	loadDeferred = 1
)

// Entity is an entity as it is stored. The zero value is an absent one.
type Entity struct {
	// Version is never used twice for one id.
	Version      string
	StateVersion int
	State        []byte
}

func (e Entity) encode() []byte {
	b := make([]byte, 0, len(e.Version)+len(e.State)+8)
	b = append(append(b, e.Version...), ' ')
	b = append(strconv.AppendInt(b, int64(e.StateVersion), 10), ' ')
	return append(b, e.State...)
}

func decodeEntity(value string) (Entity, error) {
	version, rest, _ := strings.Cut(value, " ")
	number, state, _ := strings.Cut(rest, " ")
	stateVersion, err := strconv.Atoi(number)
	if err != nil || version == "" || state == "" {
		return Entity{}, errors.New("the stored value is not a version, a state version and a state")
	}
	// The clone lets go of the value, which holds a second copy of the state.
	return Entity{strings.Clone(version), stateVersion, []byte(state)}, nil
}

// Write stores an entity, or removes it where Entity is the zero value.
type Write struct {
	ID string
	Entity
}

// Commit is one shard's part of a batch. With writes it advances the fence;
// without, it only checks it. Loads see the writes.
type Commit struct {
	Shard ShardKey
	Fence Fence
	// Writes names no id twice.
	Writes []Write
	Loads  []string
}

// Result answers a Commit.
type Result struct {
	// Err says that there is no answer: the commit may have been applied, or
	// may be later. It is safe to send it again, unchanged.
	Err error
	// Fenced says that the record holds Found, which is not the commit's fence.
	Fenced bool
	Found  Fence
	// Loaded answers the Loads of a commit that passed.
	Loaded []Loaded
}

// Loaded answers one load.
type Loaded struct {
	Entity
	// Deferred says that the batch had loaded too much already; ask again.
	Deferred bool
	// Err says that the stored value is damaged.
	Err error
}

// Commit sends a batch, which names no shard twice, and returns a result for
// each of its commits.
func (s *Store) Commit(ctx context.Context, batch []Commit) []Result {
	if len(batch) == 0 {
		return nil
	}
	size := len(batch)
	if s.sliced {
		size = 1
	}
	calls := make([]scriptCall, 0, len(batch)/size)
	for i := 0; i < len(batch); i += size {
		calls = append(calls, commitCall(batch[i:i+size], loadBudget*size/len(batch)))
	}
	results := make([]Result, 0, len(batch))
	for n, cmd := range runAll(ctx, s.data, commitScript, calls) {
		values, err := cmd.Slice()
		r := reply{values, err}
		for _, c := range batch[n*size : (n+1)*size] {
			results = append(results, readResult(&r, c))
		}
	}
	return results
}

func commitCall(batch []Commit, budget int) scriptCall {
	sc := scriptCall{keys: make([]string, len(batch)), args: make([]any, 1, 1+8*len(batch))}
	sc.args[0] = budget
	for i, c := range batch {
		sc.keys[i] = string(c.Shard)
		sets, removes := 0, 0
		for _, w := range c.Writes {
			if w.Version == "" {
				removes++
			}
		}
		if len(c.Writes) > 0 {
			sets = 1 + len(c.Writes) - removes
		}
		sc.args = append(sc.args, c.Fence.encode(), sets, removes, len(c.Loads))
		if sets > 0 {
			sc.args = append(sc.args, "#fence", c.Fence.Next().encode())
		}
		for _, w := range c.Writes {
			if w.Version != "" {
				sc.args = append(sc.args, entityField(w.ID), w.encode())
			}
		}
		for _, w := range c.Writes {
			if w.Version == "" {
				sc.args = append(sc.args, entityField(w.ID))
			}
		}
		for _, id := range c.Loads {
			sc.args = append(sc.args, entityField(id))
		}
	}
	return sc
}

func readResult(r *reply, c Commit) Result {
	var result Result
	switch take[int64](r) {
	case passed:
		for range c.Loads {
			var l Loaded
			switch value := r.next().(type) {
			case string:
				l.Entity, l.Err = decodeEntity(value)
			case int64:
				l.Deferred = value == loadDeferred
			default:
				l.Deferred = true // never taken for an absent entity
			}
			result.Loaded = append(result.Loaded, l)
		}
	case fenced:
		result.Fenced, result.Found = true, decodeFence(take[string](r))
	default:
		result.Err = fmt.Errorf("commit to %s: %s", c.Shard, take[string](r))
	}
	if r.err != nil {
		return Result{Err: fmt.Errorf("commit to %s: %w", c.Shard, r.err)}
	}
	return result
}
