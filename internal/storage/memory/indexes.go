package memory

import (
	"context"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// walkStep is small, so that tests take several steps.
const walkStep = 16

// keepUp makes the shard's record of its indexes true of a new owner.
func (s *shard) keepUp(c *storage.Claim) {
	kept, wasKept := s.fields[record.FieldKept]
	reshaped := s.generation < c.Generation
	if !wasKept && c.Upkeep == "" || (c.Stateless || kept == string(c.Upkeep)) && !reshaped {
		return
	}
	s.fields[record.FieldKept] = string(c.Upkeep)
	if s.fence.Token == "" && c.Generation == 0 {
		s.fields[record.FieldWhole] = c.Upkeep.Indexes()
		return
	}
	whole := slices.DeleteFunc(strings.Fields(s.fields[record.FieldWhole]), func(index string) bool {
		return reshaped || !record.IsWhole(c.Upkeep.Indexes(), index)
	})
	s.fields[record.FieldWhole], s.fields[record.FieldBuild] = strings.Join(whole, " "), "{}"
}

// Walk goes over a shard's fields in order. A cursor is the last one.
func (s *Store) Walk(_ context.Context, shard record.ShardKey, kinds, cursor string) (fields []string, next string, err error) {
	err = s.with(func(d *Data) {
		for field := range d.shard(shard).fields {
			if kind, _, _ := record.SplitField(field); strings.IndexByte(kinds, kind) >= 0 && field > cursor {
				fields = append(fields, field)
			}
		}
	})
	slices.Sort(fields)
	if len(fields) > walkStep {
		fields, next = fields[:walkStep], fields[walkStep-1]
	}
	return fields, next, err
}

// ReadIndex reads past the fences.
func (s *Store) ReadIndex(_ context.Context, index string, looks []storage.IndexLook) (reads []storage.IndexRead, err error) {
	err = s.with(func(d *Data) {
		for _, look := range looks {
			for _, key := range look.Shards {
				shard := d.shard(key)
				read := storage.IndexRead{Whole: record.IsWhole(shard.fields[record.FieldWhole], index), Unacquired: shard.fence.Token == ""}
				if read.Whole {
					read.Ranged = shard.ordered(look.Range)
				}
				reads = append(reads, read)
			}
		}
	})
	return reads, err
}
