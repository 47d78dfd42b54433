package memory

import (
	"cmp"
	"maps"
	"sort"
	"strings"

	"github.com/tidwall/btree"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// shard is a shard's record, and its four places.
type shard struct {
	fence             record.Fence
	epoch, generation uint64

	fields map[string]string
	scores map[string]int64
	due    *btree.BTreeG[scored]
	queue  *btree.Set[string]
	order  *btree.Set[string]
}

type scored struct {
	score int64
	name  string
}

func newShard() *shard {
	before := func(a, b scored) bool { return a.score < b.score || a.score == b.score && a.name < b.name }
	return &shard{
		fields: map[string]string{}, scores: map[string]int64{},
		due: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true}), queue: new(btree.Set[string]), order: new(btree.Set[string]),
	}
}

func (s *shard) clone() *shard {
	c := *s
	c.fields, c.scores, c.due, c.queue = maps.Clone(s.fields), maps.Clone(s.scores), s.due.Copy(), s.queue.Copy()
	c.order = s.order.Copy()
	return &c
}

func (d *Data) shard(key record.ShardKey) *shard {
	if d.shards[key] == nil {
		d.shards[key] = newShard()
	}
	return d.shards[key]
}

// used reports whether anything is stored. A read makes a shard, and stores nothing.
func (s *shard) used() bool { return s.fence.Token != "" || len(s.fields) > 0 }

func (s *shard) write(w *record.Write) {
	if w.Version == "" {
		delete(s.fields, record.EntityField(w.ID))
	} else {
		s.fields[record.EntityField(w.ID)] = string(w.Encode())
	}
}

func (s *shard) apply(op record.Op) {
	switch {
	case op.Place == record.Fields && op.Remove:
		delete(s.fields, op.Name)
	case op.Place == record.Fields:
		s.fields[op.Name] = string(op.Value)
	case op.Place == record.Queue && op.Remove:
		s.queue.Delete(op.Name)
	case op.Place == record.Queue:
		s.queue.Insert(op.Name)
	case op.Place == record.Order && op.Remove:
		s.order.Delete(op.Name)
	case op.Place == record.Order:
		s.order.Insert(op.Name)
	default:
		s.due.Delete(scored{s.scores[op.Name], op.Name})
		delete(s.scores, op.Name)
		if !op.Remove {
			s.scores[op.Name] = op.Score
			s.due.Set(scored{op.Score, op.Name})
		}
	}
}

// sweepRows is storage.Commit's Sweep.
func (s *shard) sweepRows(weight int) (swept int) {
	first := func(prefix string) (name string) {
		s.order.Ascend(prefix, func(next string) bool {
			if strings.HasPrefix(next, prefix) {
				name = next
			}
			return false
		})
		return name
	}
	for weight > 0 {
		mark := first(string(record.KindGarbage))
		if mark == "" {
			break
		}
		name := cmp.Or(first(string(record.RowsOfGarbage(mark))), mark)
		if _, stored := s.fields[name]; stored && name != mark {
			swept++
		}
		s.order.Delete(name)
		delete(s.fields, name)
		weight -= storage.Weight(name)
	}
	return swept
}

// get reads fields, and takes their bytes from a budget.
func (s *shard) get(fields []string, budget *int) storage.Got {
	got, size := storage.Got{Values: make([][]byte, len(fields))}, 0
	for i, field := range s.withinPage(fields) {
		if value, stored := s.fields[field]; stored {
			got.Values[i] = []byte(value)
			size += len(value)
		}
	}
	if size > *budget {
		return storage.Got{Deferral: storage.Deferral{Deferred: true, Size: size}}
	}
	*budget -= size
	return got
}

// withinPage returns those of a Get's fields that are read.
func (s *shard) withinPage(fields []string) []string {
	if len(fields) == 0 || fields[len(fields)-1] != storage.PageEnd {
		return fields
	}
	n := 0
	for bytes := 0; n < len(fields) && bytes < storage.PageBytes; n++ {
		bytes += len(s.fields[fields[n]])
	}
	return fields[:n]
}

func (s *shard) read(gets [][]string, ranges []storage.Range, budget *int) (reads storage.Reads) {
	for _, fields := range gets {
		reads.Got = append(reads.Got, s.get(fields, budget))
	}
	for _, r := range ranges {
		read := [...]func(storage.Range) storage.Ranged{record.Due: s.scheduled, record.Queue: s.queued, record.Order: s.ordered}
		reads.Ranged = append(reads.Ranged, read[r.Place](r))
	}
	return reads
}

func (s *shard) queued(r storage.Range) (ranged storage.Ranged) {
	s.queue.Ascend(r.From, func(name string) bool {
		within := len(ranged.Names) < r.Limit && (r.Before == "" || name < r.Before)
		if within {
			ranged.Names = append(ranged.Names, name)
		}
		return within
	})
	return ranged
}

func (s *shard) ordered(r storage.Range) (ranged storage.Ranged) {
	at := func(i int) string { name, _ := s.order.GetAt(i); return name }
	from := sort.Search(s.order.Len(), func(i int) bool { return at(i) >= r.From })
	to := sort.Search(s.order.Len(), func(i int) bool { return r.Before != "" && at(i) >= r.Before })
	if r.Limit == 0 {
		return storage.Ranged{Total: max(to-from, 0)}
	}
	for n := range min(to-from, r.Limit) {
		if r.Reverse {
			ranged.Names = append(ranged.Names, at(to-1-n))
		} else {
			ranged.Names = append(ranged.Names, at(from+n))
		}
	}
	return ranged
}

func (s *shard) scheduled(r storage.Range) storage.Ranged {
	at := func(i int) scored { item, _ := s.due.GetAt(i); return item }
	from := sort.Search(s.due.Len(), func(i int) bool { return at(i).score >= r.Min })
	to := sort.Search(s.due.Len(), func(i int) bool { return at(i).score > r.Max })
	ranged := storage.Ranged{Total: max(to-from, 0), Next: at(to).score}
	for i := from + r.Skip; i < to && len(ranged.Names) < r.Limit; i++ {
		item := at(i)
		ranged.Names, ranged.Scores = append(ranged.Names, item.name), append(ranged.Scores, item.score)
	}
	return ranged
}
