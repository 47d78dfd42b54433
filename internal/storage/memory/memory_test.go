package memory_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

var seedFlag = flag.Uint64("seed", 0, "repeat a run of the random tests")

// pair is the scripts on a real Redis, and their twins.
type pair struct {
	*rand.Rand
	t          *testing.T
	server     *redistest.Server
	memory     *memory.Redis
	real, twin *store.Store
}

func newPair(t *testing.T) pair {
	t.Parallel()
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Log("-seed", seed)
	p := pair{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, server: redistest.Real(t), memory: memory.New()}
	var err error
	if p.real, err = store.Open(p.server.URL, "c"); err != nil {
		t.Fatal(err)
	}
	p.twin = store.Over(p.memory, "c")
	t.Cleanup(p.real.Close)
	t.Cleanup(p.twin.Close)
	return p
}

func (p pair) same(what string, script, twin any) {
	p.t.Helper()
	if !reflect.DeepEqual(script, twin) {
		p.t.Fatalf("%s differs:\nRedis: %.2000s\ntwin:  %.2000s", what, fmt.Sprintf("%+v", script), fmt.Sprintf("%+v", twin))
	}
}

func (p pair) sameData(shard store.ShardKey) {
	p.t.Helper()
	read := func(command ...any) map[string]string {
		found := map[string]string{}
		for list := p.server.MustDo(command...).([]any); len(list) > 0; list = list[2:] {
			found[list[0].(string)] = list[1].(string)
		}
		return found
	}
	hash, scores := map[string]string{}, map[string]string{}
	maps.Copy(hash, p.memory.Hash(string(shard)))
	for field, score := range p.memory.Scores(shard.Schedule()) {
		scores[field] = strconv.FormatInt(score, 10)
	}
	p.same("the hash", read("HGETALL", string(shard)), hash)
	p.same("the schedule", read("ZRANGE", shard.Schedule(), 0, -1, "WITHSCORES"), scores)
}

// own gives a shard the same fence on both sides.
func (p pair) own(n int) store.Commit {
	c := store.Commit{Shard: p.real.ShardKey("p", n), Fence: store.Fence{Token: "t"}}
	p.server.MustDo("HSET", string(c.Shard), "#fence", "t:0", "#epoch", 1, "#owner", "w")
	if _, err := p.memory.Script("acquire", []string{string(c.Shard)}, []string{"", "t", "1", "w", "0"}); err != nil {
		p.t.Fatal(err)
	}
	return c
}

func (p pair) score() int64 {
	return []int64{-1, 0, 0, 1}[p.IntN(4)]*1_800_000_000_000 + p.Int64N(3)
}

func (p pair) field(n int) string { return fmt.Sprintf("%c:%d", "xmdkrfv"[n%7], n/7) }

func (p pair) commit(shard store.ShardKey, fence store.Fence) store.Commit {
	c := store.Commit{Shard: shard, Fence: fence}
	for _, id := range p.Perm(4)[:p.IntN(2)*p.IntN(4)] {
		w := store.Write{ID: strconv.Itoa(id)}
		if p.IntN(3) > 0 {
			w.Entity = store.Entity{Version: fmt.Sprint("v", p.Int()), StateVersion: 1, State: []byte("{}")}
		}
		c.Writes = append(c.Writes, w)
	}
	for _, n := range p.Perm(28)[:p.IntN(2)*p.IntN(8)] {
		e := store.Edit{Field: p.field(n)}
		if p.IntN(3) > 0 {
			e.Value, e.Score = fmt.Append(nil, p.Int()), p.score()
		}
		c.Edits = append(c.Edits, e)
	}
	if p.IntN(10) == 0 {
		c.Floor = fence.Seq + p.Uint64N(5)
	}
	for range p.IntN(3) {
		c.Loads = append(c.Loads, strconv.Itoa(p.IntN(4)))
		c.Fetches = append(c.Fetches, []string{p.field(p.IntN(28)), p.field(p.IntN(28)), "#fence"}[:1+p.IntN(3)])
	}
	for range p.IntN(3) {
		c.Scans = append(c.Scans, store.Scan{Min: p.score(), Max: p.score(), Offset: p.IntN(3), Limit: p.IntN(6)})
	}
	return c
}

func TestCommitMatchesTheScript(t *testing.T) {
	p := newPair(t)
	last := []store.Commit{p.own(0), p.own(1), p.own(2)}
	for range 500 {
		var batch []store.Commit
		for _, n := range p.Perm(len(last))[:1+p.IntN(len(last))] {
			switch was := last[n]; p.IntN(10) {
			case 0:
				batch = append(batch, was)
			case 1:
				batch = append(batch, p.commit(was.Shard, store.Fence{Token: "deposed", Seq: was.After().Seq}))
			case 2:
				batch = append(batch, p.commit(was.Shard, store.Fence{Token: was.Fence.Token, Seq: was.After().Seq + 1}))
			case 3:
				batch = append(batch, p.commit(p.real.ShardKey("unowned", n), was.Fence))
			default:
				last[n] = p.commit(was.Shard, was.After())
				batch = append(batch, last[n])
			}
		}
		p.same(fmt.Sprintf("the answer to %+v", batch), p.real.Commit(t.Context(), batch), p.twin.Commit(t.Context(), batch))
		p.sameData(batch[0].Shard)
	}
}

func TestLoadBudgetMatchesTheScript(t *testing.T) {
	p := newPair(t)
	c := p.own(0)
	c.Edits, c.Fetches = []store.Edit{{Field: "v:big", Value: bytes.Repeat([]byte("x"), 4<<20)}}, [][]string{{"v:big"}, {"v:big"}, {"v:big"}}
	results := p.real.Commit(t.Context(), []store.Commit{c})
	p.same("the answer", results, p.twin.Commit(t.Context(), []store.Commit{c}))
	if !results[0].Fetched[2].Deferred {
		t.Error("the loads did not reach the budget")
	}
}

func TestLocalMatchesTheScript(t *testing.T) {
	p := newPair(t)
	version := func() string { return []string{"", "a", "b"}[p.IntN(3)] }
	for i := range 500 {
		// The first is sent twice, to load the script, and a write would then count as repeated.
		op := store.LocalOp{Shard: p.real.ShardKey("p", 0), ID: "x", Base: version(), Load: i == 0 || p.IntN(4) == 0}
		if p.IntN(2) == 0 {
			op.Write = &store.Write{Entity: store.Entity{Version: version(), State: fmt.Append(nil, i)}}
		}
		ops, generation := []store.LocalOp{op}, uint64(i/100+p.IntN(20)/19)
		p.same("the answer", p.real.Local(t.Context(), generation, ops), p.twin.Local(t.Context(), generation, ops))
		p.sameData(op.Shard)
	}
}
