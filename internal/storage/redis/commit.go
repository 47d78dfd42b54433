package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed garbage.lua
	garbageSource string
	//go:embed commit.lua
	commitOwnSource string
)

var commitSource = unpackSource + exportSharedSource + orderedSource + garbageSource + commitOwnSource

var commitScript = redis.NewScript(commitSource)

// The statuses of commit.lua.
const (
	passed    = 0
	fenced    = 1
	held      = 3 // of local.lua too
	unwritten = 4 // of local.lua too
)

// lookBytes is how much one batch reads inside Redis only to learn its size. A script can
// tell the size of a value only by copying it, and every other client waits meanwhile.
const lookBytes = 32 << 20

// Commit sends a batch, which names no shard twice, and returns a result for
// each of its commits.
func (s *Store) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	if len(batch) == 0 {
		return nil
	}
	perCall := s.perCall(len(batch))
	calls, parts := commitCalls(batch, perCall)
	// A Redis Cluster's client may resend a call. Its first argument counts how often.
	var firsts []counted
	if via(s).masters != nil {
		firsts = make([]counted, len(calls))
		for n := range calls {
			firsts[n].text = string(appendArgument(nil, calls[n].args[0]))
			calls[n].args[0] = &firsts[n]
		}
	}
	cmds := s.runDurably(ctx, commitScript, calls)
	if perCall > 1 && s.mustSlice(cmds) {
		results := s.Commit(ctx, batch)
		for i := range results {
			results[i].Repeated = results[i].Held // its first call may have had no answer, and may still land
		}
		return results
	}
	results := make([]storage.Result, 0, len(batch))
	for n, cmd := range cmds {
		values, err := cmd.Slice()
		r := reply{values, Explained(err)}
		for _, c := range parts[n] {
			result := readResult(&r, c)
			result.Repeated = result.Held && firsts != nil && firsts[n].sent.Load() > 1
			results = append(results, result)
		}
	}
	return results
}

// commitCalls divides a batch among as few calls as will do, and returns each one's part of it.
func commitCalls(batch []storage.Commit, perCall int) (calls []scriptCall, parts [][]storage.Commit) {
	count := (len(batch) + perCall - 1) / perCall
	calls, parts = make([]scriptCall, 0, count), make([][]storage.Commit, 0, count)
	for rest := batch; len(rest) > 0; {
		call, n := commitCall(rest[:min(perCall, len(rest))], lookBytes/len(batch))
		calls, parts, rest = append(calls, call.fitted()), append(parts, rest[:n]), rest[n:]
	}
	return calls, parts
}

func readResult(r *reply, c storage.Commit) storage.Result {
	var result storage.Result
	switch take[int64](r) {
	case passed:
		if c.Sweep > 0 {
			result.Swept = int(take[int64](r))
		}
		for _, fields := range c.Sized {
			result.Sized = append(result.Sized, readGot(r, len(fields)))
		}
		for range c.Loads {
			result.Loaded = append(result.Loaded, readGot(r, record.LoadFieldCount).Loaded())
		}
		for _, fields := range c.Gets {
			result.Got = append(result.Got, readGot(r, len(fields)))
		}
		if len(c.Ranges) > 0 {
			result.Ranged = make([]storage.Ranged, len(c.Ranges))
		}
		for _, place := range sortedSets {
			for i := range c.Ranges {
				if c.Ranges[i].Place == place {
					result.Ranged[i] = readRanged(r)
				}
			}
		}
	case fenced:
		result.Fenced, result.Found = true, record.DecodeFence(take[string](r))
	case held:
		result.Held = true
		r.next()
	case unwritten:
		result.Err = fmt.Errorf("commit to %s: %w", c.Shard, asRefusal(errors.New(take[string](r))))
	default:
		result.Err = fmt.Errorf("commit to %s: %s", c.Shard, take[string](r))
	}
	if r.err != nil {
		return storage.Result{Err: fmt.Errorf("commit to %s: %w", c.Shard, r.err)}
	}
	return result
}

// readGot reports a reply that it does not understand as deferred, so that the
// fields are read again and are never taken for absent.
func readGot(r *reply, n int) storage.Got {
	answer := r.next()
	values, _ := answer.([]any)
	size, _ := answer.(int64)
	deferred := storage.Got{Deferral: storage.Deferral{Deferred: true, Size: int(size)}}
	if len(values) != n {
		return deferred
	}
	f := storage.Got{Values: make([][]byte, n)}
	for i, v := range values {
		if text, ok := v.(string); ok {
			f.Values[i] = []byte(text)
		} else if v != int64(0) {
			return deferred
		}
	}
	return f
}

func readRanged(r *reply) (s storage.Ranged) {
	names := reply{values: take[[]any](r)}
	for names.more() {
		s.Names = append(s.Names, take[string](&names))
	}
	s.Total = int(take[int64](r))
	// A score is a double, which holds a time in milliseconds exactly.
	next, _ := strconv.ParseFloat(take[string](r), 64)
	s.Next = int64(next)
	return s
}
