package memory

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Weigh goes over a shard's fields in the order of their names' hashes. A cursor is the next of those.
func (s *Store) Weigh(_ context.Context, steps []storage.Weighing) (all []storage.Weighed, err error) {
	err = s.with(func(d *Data) {
		for _, step := range steps {
			all = append(all, d.shard(step.Shard).weigh(step))
		}
	})
	return all, err
}

func (s *shard) weigh(step storage.Weighing) storage.Weighed {
	type hashed struct {
		hash uint64
		name string
	}
	var rest []hashed
	for name := range s.fields {
		if hash := xxhash.Sum64String(name); hash >= step.Cursor {
			rest = append(rest, hashed{hash, name})
		}
	}
	slices.SortFunc(rest, func(a, b hashed) int { return cmp.Compare(a.hash, b.hash) })
	w, work := storage.Weighed{Passed: 1}, step.Work
	for _, field := range rest {
		if work <= 0 {
			w.Next, w.Passed = field.hash, math.Ldexp(float64(field.hash), -64)
			break
		}
		value := s.fields[field.name]
		size := storage.FieldSize{Name: field.name, Bytes: len(value)}
		if _, timers, _ := strings.Cut(value, "\n"); field.name[0] == record.KindMeta {
			size.Timers = len(timers)
		}
		w.Fields, work = append(w.Fields, size), work-1-len(value)/storage.WorkBytes
	}
	return w
}

// Footprints sums the lengths of names and values.
func (s *Store) Footprints(_ context.Context, shards []record.ShardKey) ([]int64, error) {
	all := make([]int64, len(shards))
	return all, s.with(func(d *Data) {
		for i, key := range shards {
			if fields := d.shard(key).fields; len(fields) <= storage.MaxFootprintFields {
				for name, value := range fields {
					all[i] += int64(len(name) + len(value))
				}
			}
		}
	})
}

// Usage is unknown, since the data shares its process.
func (*Store) Usage(context.Context) (used, limit int64) { return 0, 0 }
