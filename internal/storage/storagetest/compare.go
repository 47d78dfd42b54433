package storagetest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var seedFlag = flag.Uint64("storage.seed", 0, "repeat a comparison of two storage drivers")

const (
	comparedSteps  = 600
	comparedShards = 3
	comparedIDs    = 4
	comparedNames  = 12
)

// Compare gives two empty stores the same random requests, and requires the same answers and contents.
func Compare(t *testing.T, a, b storage.Store) {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Log("-storage.seed", seed)
	first, second := newWalk(t, a, seed), newWalk(t, b, seed)
	for n := range comparedSteps {
		request, want := first.step()
		_, got := second.step()
		first.Equal(fmt.Sprintf("step %d, the answer to %+v", n, request), got, want)
		if n%20 == 19 {
			first.Equal(fmt.Sprintf("the contents after step %d", n), second.contents(), first.contents())
		}
	}
}

// walk makes random requests of one store. Its answers leave out what
// may differ between drivers: the texts of tokens and errors.
type walk struct {
	Fixture
	*rand.Rand
	generation uint64
	// sent has each shard's commits, of which the last has or leads to its owner's fence.
	sent [comparedShards][]storage.Commit
	// tokens lists those that the store has given, in order.
	tokens []string
}

func newWalk(t *testing.T, s storage.Store, seed uint64) *walk {
	w := &walk{Fixture: Fixture{T: t, S: s}, Rand: rand.New(rand.NewPCG(seed, 0))}
	for n := range w.sent {
		w.sent[n] = []storage.Commit{w.Own(n, 0)}
	}
	// A first write would count as repeated, if a driver sends it again to load its script.
	w.LocalStep(0, storage.LocalOp{Load: true})
	return w
}

func (w *walk) step() (request, answer any) {
	switch n := w.IntN(100); {
	case n < 1:
		w.generation++
		retired := record.Retired{Generation: w.generation, Unswept: w.IntN(comparedShards + 1)}
		return retired, w.S.Sweep(w.T.Context(), "p", retired)
	case n < 2:
		w.generation++
		return "a new generation", nil
	case n < 12:
		return w.acquire()
	case n < 30:
		return w.local()
	case n < 40:
		return w.markRuns()
	case n < 47:
		return w.readIndex()
	case n < 50:
		shard := w.S.ShardKey("p", w.IntN(comparedShards+1))
		return "a walk over " + shard.Name(), w.Walked(shard, func(int) {})
	default:
		return w.commit()
	}
}

// someGeneration is mostly the present one.
func (w *walk) someGeneration() uint64 { return w.generation - min(w.generation, w.Uint64N(10)/9) }

// numbered replaces a token by its place among those seen.
func (w *walk) numbered(f record.Fence) record.Fence {
	if !slices.Contains(w.tokens, f.Token) {
		w.tokens = append(w.tokens, f.Token)
	}
	return record.Fence{Token: strconv.Itoa(slices.Index(w.tokens, f.Token)), Seq: f.Seq}
}

func (w *walk) acquire() (request, answer any) {
	n := w.IntN(comparedShards)
	claim := storage.Claim{Shard: w.S.ShardKey("p", n), Epoch: uint64(len(w.sent[n])/8 + w.IntN(3)), Generation: w.someGeneration()}
	claim.Upkeep, claim.Stateless = w.upkeep(), w.IntN(5) == 0
	if claim.Stateless {
		claim.Upkeep = ""
	}
	a := w.S.Acquire(w.T.Context(), "w", []storage.Claim{claim})[0]
	if a.Err != nil {
		return claim, "failed"
	}
	if !a.Refused {
		w.sent[n] = append(w.sent[n], storage.Commit{Shard: claim.Shard, Fence: a.Fence})
	}
	a.Fence = w.numbered(a.Fence)
	return claim, a
}

var comparedIndexes = []string{"a", "aa", "b"}

func (w *walk) upkeep() record.Upkeep {
	return record.NewUpkeep(1+w.IntN(4)/3, slices.DeleteFunc(slices.Clone(comparedIndexes), func(string) bool { return w.IntN(2) == 0 }))
}

func (w *walk) readIndex() (request, answer any) {
	index, looks := comparedIndexes[w.IntN(len(comparedIndexes))], make([]storage.IndexLook, 1+w.IntN(2))
	for i := range looks {
		looks[i].Range = w.orderRange()
		for _, n := range w.Perm(comparedShards + 1)[w.IntN(comparedShards+1):] {
			looks[i].Shards = append(looks[i].Shards, w.S.ShardKey("p", n))
		}
	}
	reads, err := w.S.ReadIndex(w.T.Context(), index, looks)
	w.OK(err)
	return []any{index, looks}, reads
}

func (w *walk) orderRange() storage.Range {
	return storage.Range{Place: record.Order, From: w.name()[:w.IntN(4)], Before: w.name()[:w.IntN(4)], Limit: w.IntN(6), Reverse: w.IntN(2) == 0}
}

func (w *walk) local() (request, answer any) {
	version := func() string { return []string{"", "a", "b"}[w.IntN(3)] }
	op := Swap(version(), version())
	op.Shard, op.ID, op.Repeated = w.S.ShardKey("p", w.IntN(comparedShards+1)), w.id(), w.IntN(5) == 0
	if w.IntN(2) == 0 {
		op.Write, op.Load = nil, w.IntN(2) == 0
	}
	r := w.S.Local(w.T.Context(), w.someGeneration(), []storage.LocalOp{op})[0]
	if r.Err != nil {
		return op, "failed"
	}
	return op, r
}

func (w *walk) markRuns() (request, answer any) {
	verbs := []storage.RunVerb{storage.TryRun, storage.BeginRun, storage.BeginRun, storage.UndoRun, storage.EndRun}
	steps := make([]storage.RunStep, 1+w.IntN(3))
	for i := range steps {
		steps[i] = storage.RunStep{Verb: verbs[w.IntN(len(verbs))], Message: w.id()}
	}
	others, err := w.S.MarkRuns(w.T.Context(), w.id(), steps)
	w.OK(err)
	return steps, others
}

func (w *walk) commit() (request, answer any) {
	var batch []storage.Commit
	for _, n := range w.Perm(comparedShards)[:1+w.IntN(comparedShards)] {
		sent := w.sent[n]
		last := sent[len(sent)-1]
		switch fence := last.After(); w.IntN(12) {
		case 0:
			batch = append(batch, last)
		case 1:
			batch = append(batch, sent[w.IntN(len(sent))])
		case 2:
			batch = append(batch, w.newCommit(last.Shard, record.Fence{Token: "deposed", Seq: fence.Seq}))
		case 3:
			batch = append(batch, w.newCommit(last.Shard, record.Fence{Token: fence.Token, Seq: fence.Seq + 1}))
		case 4:
			batch = append(batch, w.newCommit(w.S.ShardKey("unowned", n), fence))
		default:
			next := w.newCommit(last.Shard, fence)
			batch, w.sent[n] = append(batch, next), append(sent, next)
		}
	}
	results := w.S.Commit(w.T.Context(), batch)
	for i := range results {
		w.OK(results[i].Err)
		results[i].Found = w.numbered(results[i].Found)
	}
	return batch, results
}

func (w *walk) id() string { return strconv.Itoa(w.IntN(comparedIDs)) }

func (w *walk) score() int64 { return (w.Int64N(3)-1)*1_800_000_000_000 + w.Int64N(3) }

func comparedName(n int) string { return fmt.Sprintf("%c:%d", "xmv"[n%3], n/3) }

func (w *walk) name() string { return comparedName(w.IntN(comparedNames)) }

// few returns up to most different numbers below n, and often none.
func (w *walk) few(n, most int) []int { return w.Perm(n)[:w.IntN(2)*w.IntN(most+1)] }

func (w *walk) newCommit(shard record.ShardKey, fence record.Fence) storage.Commit {
	c := storage.Commit{Shard: shard, Fence: fence}
	for _, id := range w.few(comparedIDs, 3) {
		write := Put(strconv.Itoa(id), strconv.Itoa(w.Int()))
		if w.IntN(3) == 0 {
			write.Entity = record.Entity{}
		}
		c.Writes = append(c.Writes, write)
	}
	for _, n := range w.few(comparedNames, 5) {
		c.Ops = append(c.Ops, w.setOrRemove(record.Put(comparedName(n), fmt.Append(nil, w.Int()))))
	}
	for _, n := range w.few(comparedNames, 5) {
		c.Ops = append(c.Ops, w.setOrRemove(record.Schedule(comparedName(n), w.score())))
	}
	for _, n := range w.few(comparedNames, 5) {
		c.Ops = append(c.Ops, w.setOrRemove(record.Append(record.Entry(comparedName(n)))))
	}
	for _, n := range w.few(comparedNames, 5) {
		c.Ops = append(c.Ops, w.setOrRemove(record.List(comparedName(n))))
	}
	if w.IntN(8) == 0 {
		c.Ops = append(c.Ops, record.Delete(record.FieldBuild), record.Put(record.FieldWhole, []byte(w.upkeep().Indexes())))
	}
	w.Shuffle(len(c.Ops), func(i, j int) { c.Ops[i], c.Ops[j] = c.Ops[j], c.Ops[i] })
	if w.IntN(10) == 0 {
		c.Floor = fence.Seq + w.Uint64N(5) + w.Uint64N(2)<<49
	}
	for range w.IntN(3) {
		c.Loads = append(c.Loads, w.id())
	}
	for range w.IntN(3) {
		c.Gets = append(c.Gets, []string{w.name(), record.EntityField(w.id()), w.name()}[:1+w.IntN(3)])
	}
	for range w.IntN(4) {
		r := storage.Range{Place: record.Due, Min: w.score(), Max: w.score(), Limit: w.IntN(6)}
		switch w.IntN(3) {
		case 0:
			r = storage.Range{Place: record.Queue, From: w.name()[:w.IntN(4)], Before: w.name()[:w.IntN(4)], Limit: r.Limit}
		case 1:
			r = w.orderRange()
		}
		c.Ranges = append(c.Ranges, r)
	}
	return c
}

func (w *walk) setOrRemove(set record.Op) record.Op {
	if w.IntN(3) == 0 {
		return record.Op{Place: set.Place, Name: set.Name, Remove: true}
	}
	return set
}

// contents reads all that the walk can have stored.
func (w *walk) contents() []storage.Reads {
	fields := slices.Clone(indexFields)
	for n := range comparedNames {
		fields = append(fields, comparedName(n), record.EntityField(strconv.Itoa(n)))
	}
	var looks []storage.Look
	for n := range comparedShards + 1 {
		for _, prefix := range []string{"p", "unowned"} {
			looks = append(looks, storage.Look{Shard: w.S.ShardKey(prefix, n), Gets: [][]string{fields}, Ranges: []storage.Range{wholeSchedule, wholeQueue, wholeOrder}})
		}
	}
	all, err := w.S.Peek(w.T.Context(), looks)
	w.OK(err)
	return all
}
