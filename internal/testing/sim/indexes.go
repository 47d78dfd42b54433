package sim

import (
	"fmt"
	"slices"
	"strings"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// indexKeys is how many keys there are, from zero, in a state.
const indexKeys = 6

// summary is an entry's value. It tells which version of an index has answered a query.
type summary struct {
	Version int   `json:"version"`
	Detail  int64 `json:"detail"`
}

type indexEntry = sk.Entry[int64, summary]

// index is one version of an index of the accounts.
type index struct {
	name    string
	version int
	entries func(*accountState) []indexEntry
}

var (
	byTag    = &index{"by_tag", 1, func(s *accountState) []indexEntry { return tagged(s, 1, 0) }}
	newByTag = &index{"by_tag", 2, func(s *accountState) []indexEntry { return tagged(s, 2, -1) }}
	// bySize has two entries with one key.
	bySize = &index{"by_size", 1, func(s *accountState) []indexEntry {
		return []indexEntry{{Key: s.Size, Value: summary{1, 0}}, {Key: s.Size, Value: summary{1, int64(len(s.Tags))}}}
	}}
	indexes = []*index{byTag, newByTag, bySize}

	// codes has the indexes of each version of the workers' code.
	codes = [][]*index{nil, {byTag}, {byTag, bySize}, {byTag, newByTag, bySize}, {newByTag, bySize}}
)

func tagged(s *accountState, version int, shift int64) (entries []indexEntry) {
	for _, tag := range s.Tags {
		entries = append(entries, indexEntry{Key: tag + shift, Value: summary{version, s.Size}})
	}
	return entries
}

func (x *index) String() string { return fmt.Sprint(x.name, ".", x.version) }

// of returns a revision's entries, each once. An absent account has none.
func (x *index) of(r *revision) (entries []indexEntry) {
	if r == nil {
		return nil
	}
	for _, e := range x.entries(&r.state) {
		if !slices.Contains(entries, e) {
			entries = append(entries, e)
		}
	}
	return entries
}

// indexWith returns the index that has an id.
func indexWith(id string) *index {
	return indexes[slices.IndexFunc(indexes, func(x *index) bool { return strings.HasPrefix(id, x.String()+".") })]
}

// drawCode is that of a worker which starts now. Until the code has settled, one in four runs any. The caller holds the lock.
func (w *world) drawCode() int {
	if !w.settled && w.dice.IntN(4) == 0 {
		return w.dice.IntN(len(codes))
	}
	return w.code
}

// settleCode replaces each worker whose code is not that of the last deploy.
func (w *world) settleCode() {
	w.locked(func() { w.settled = true })
	for slot := range workers {
		if p := w.worker(slot); p.code != w.code {
			p.stop()
			<-p.alive.Done()
		}
	}
}

// checkWholeIndexes holds each index that a shard calls whole to the stored states. The caller holds the lock.
func (w *world) checkWholeIndexes(shard record.ShardKey) {
	for id := range strings.FieldsSeq(string(w.storedFields(shard, record.FieldWhole)[0])) {
		x, surplus := indexWith(id), map[item]int{}
		for _, name := range w.storedOrder(shard, record.IndexStart(id)) {
			surplus[w.readEntry(name)]++
		}
		for _, a := range w.accounts {
			if a.shard == shard {
				w.checkIndexed(a)
				for _, e := range x.of(a.head()) {
					surplus[item{a.id, e}]--
				}
			}
		}
		for e, n := range surplus {
			if n != 0 {
				w.fail(TrueIndexes, "%s calls the index %v whole, and its count of %+v is off by %+d", shard, x, e, n)
			}
		}
	}
}

// leftoverIndexes names an index of the settled code that is not whole, or what is left of another. Otherwise it is empty.
func (w *world) leftoverIndexes() string {
	for _, shard := range w.accountShards() {
		stored := w.storedFields(shard, record.FieldWhole, record.FieldBuild)
		whole := strings.Fields(string(stored[0]))
		if stored[1] != nil {
			return fmt.Sprintf("%s has the build %s", shard, stored[1])
		}
		if len(whole) != len(codes[w.code]) || slices.ContainsFunc(whole, func(id string) bool { return !slices.Contains(codes[w.code], indexWith(id)) }) {
			return fmt.Sprintf("%s calls %q whole, and the workers have %v", shard, whole, codes[w.code])
		}
		for _, name := range w.storedOrder(shard, string(record.KindIndex)) {
			if id, _, _, _, _ := record.IndexEntry(name).Split(); !slices.Contains(whole, id) {
				return fmt.Sprintf("%s has the entry %q", shard, name)
			}
		}
	}
	return ""
}

// item is an entry with its account's id.
type item struct {
	id string
	indexEntry
}

// readEntry decodes a stored entry. It remembers each, since every commit has the shard's entries read again.
func (w *world) readEntry(name string) item {
	e, known := w.entries[name]
	if !known {
		_, k, id, value, _ := record.IndexEntry(name).Split() // decodeKey fails for a damaged one
		e = item{id, indexEntry{Key: decodeKey(k), Value: decode[summary]([]byte(value))}}
		w.entries[name] = e
	}
	return e
}
