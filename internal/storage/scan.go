package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A search for a bookmark that has moved takes steps of firstStride names, and then twice as many each time.
const (
	firstStride = 16
	// namesPerStep is the most that one read of a listing asks for, beyond its page.
	namesPerStep = 1024
)

// A bookmark is a name in a shard's schedule, or with no score in its queue. The zero one is before all.
type bookmark struct {
	score int64
	name  string
	// ties is how many names of the same score came before it when it was read.
	ties int
}

func (b bookmark) compare(c bookmark) int {
	return cmp.Or(cmp.Compare(b.score, c.score), cmp.Compare(b.name, c.name))
}

// A scan reads the next names of a range after a bookmark.
//
// Redis cannot start a range of the schedule at a name, only at a score and an offset. So a scan
// reads from where its bookmark was. If the first name there is not beyond the bookmark, none
// was missed. Otherwise names have gone, and it searches, at a cost in proportion to their number.
type scan struct {
	shard record.ShardKey
	Range
	after  bookmark
	stride int

	// found is what follows the bookmark. It is empty only if nothing does.
	found []bookmark
	// more says that the range may go on after those.
	more bool
}

// newScan asks for about r.Limit names. The bookmark is zero or within the range.
func newScan(shard record.ShardKey, r Range, after bookmark) *scan {
	switch {
	case after.name == "":
	case r.Place == record.Queue:
		r.From, after = max(r.From, after.name+"\x00"), bookmark{}
	case after.score >= r.Min:
		r.Min, r.Skip = after.score, after.ties
		r.Limit++ // for the bookmark itself
	}
	return &scan{shard: shard, Range: r, after: after, stride: firstStride}
}

// take reads the answer to the scan's range, and reports whether that settles it. If not, it has moved the range.
func (s *scan) take(ranged Ranged) (settled bool) {
	marks := make([]bookmark, len(ranged.Names))
	last := bookmark{score: s.Min, ties: s.Skip - 1}
	for i, name := range ranged.Names {
		marks[i].name = name
		if s.Place == record.Due {
			marks[i].score = ranged.Scores[i]
		}
		if s.Place == record.Due && marks[i].score == last.score {
			marks[i].ties = last.ties + 1
		}
		last = marks[i]
	}
	passed := func(b bookmark) bool { return s.after.name != "" && b.compare(s.after) <= 0 }
	s.more = len(marks) == s.Limit
	switch {
	case s.Skip > 0 && (len(marks) == 0 || !passed(marks[0])):
		s.Skip = max(s.Skip-s.stride, 0)
	case s.more && passed(last):
		s.Skip += len(marks) - 1
	default:
		s.found = slices.DeleteFunc(marks, passed)
		return true
	}
	s.Limit = max(s.Limit, min(s.stride, namesPerStep))
	s.stride = min(2*s.stride, maxTies)
	return false
}

// maxTies is more than any shard holds. It keeps the sums of a made-up cursor from overflowing.
const maxTies = 1 << 30

// runScans settles scans side by side, mostly in one round trip.
func runScans(ctx context.Context, peek func(context.Context, []Look) ([]Reads, error), scans ...*scan) error {
	for len(scans) > 0 {
		looks := make([]Look, len(scans))
		for i, s := range scans {
			looks[i] = Look{Shard: s.shard, Ranges: []Range{s.Range}}
		}
		reads, err := peek(ctx, looks)
		if err != nil {
			return err
		}
		var unsettled []*scan
		for i, s := range scans {
			if !s.take(reads[i].Ranged[0]) {
				unsettled = append(unsettled, s)
			}
		}
		scans = unsettled
	}
	return nil
}
