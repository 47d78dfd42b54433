package storage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// ErrBuilding says that some shard does not have the whole index.
var ErrBuilding = errors.New("the index is being built")

// IndexRange is a range of one index, in all the shards of its type.
type IndexRange struct {
	Browser Browser
	Space   *record.Space
	Shards  []record.ShardKey
	Index   string
	Range   key.Range
}

func (x *IndexRange) span() Range {
	from, before := x.Range.Bounds()
	start := record.IndexStart(x.Index)
	return Range{Place: record.Order, From: start + from, Before: start + before, Reverse: x.Range.Reverse}
}

func (x *IndexRange) read(ctx context.Context, looks []IndexLook) ([]IndexRead, error) {
	reads, err := x.Browser.ReadIndex(ctx, x.Index, looks)
	if err == nil && slices.ContainsFunc(reads, func(r IndexRead) bool { return !r.Usable(x.Space) }) {
		return nil, ErrBuilding
	}
	return reads, err
}

// Usable reports whether the shard lacks no entry. One that has never had an owner is
// empty, unless its space has had another shape, which writes without one.
func (r IndexRead) Usable(space *record.Space) bool {
	return r.Whole || r.Unacquired && space.Generation == 0
}

// Count returns how many entries the range has.
func (x *IndexRange) Count(ctx context.Context) (n int64, _ error) {
	reads, err := x.read(ctx, []IndexLook{{x.Shards, x.span()}})
	for _, r := range reads {
		n += int64(r.Total)
	}
	return n, err
}

// PlaceBetween returns where a listing goes on after an entry, given the next. That is the entry's whole
// group if the next is in another, so a change of its value does not bring it again. Otherwise it is the entry itself.
func PlaceBetween(last, next record.IndexEntry) string {
	if last.Group() == next.Group() {
		return string(last)
	}
	return last.Group()
}

// beyond returns what is left of a range after a place, which is an entry or a group.
func beyond(r Range, place string) Range {
	switch {
	case r.Reverse:
		r.Before = min(r.Before, place)
	case record.IndexEntry(place).Group() == place:
		r.From = max(r.From, place+key.End)
	default:
		r.From = max(r.From, place+"\x00")
	}
	return r
}

// First returns the range's first n entries after a place, which may be empty.
//
// It reads about twice its share from each shard. Then it asks again only those whose
// last entry is among the first n so far, since only they can have another that is.
func (x *IndexRange) First(ctx context.Context, after string, n int) ([]record.IndexEntry, error) {
	span := x.span()
	if after != "" {
		span = beyond(span, after)
	}
	span.Limit = min(2*n/len(x.Shards)+2, n)
	compare := func(a, b record.IndexEntry) int {
		if span.Reverse {
			a, b = b, a
		}
		return strings.Compare(string(a), string(b))
	}
	var first []record.IndexEntry
	for looks := []IndexLook{{x.Shards, span}}; len(looks) > 0; {
		reads, err := x.read(ctx, looks)
		if err != nil {
			return nil, err
		}
		for _, r := range reads {
			for _, name := range r.Names {
				if e := record.IndexEntry(name); len(first) < n || compare(e, first[n-1]) < 0 {
					at, _ := slices.BinarySearchFunc(first, e, compare)
					first = slices.Insert(first, at, e)[:min(len(first)+1, n)]
				}
			}
		}
		var next []IndexLook
		for _, look := range looks {
			for i := range look.Shards {
				if names := reads[i].Names; len(names) == look.Range.Limit {
					last := record.IndexEntry(names[len(names)-1])
					if at, _ := slices.BinarySearchFunc(first, last, compare); at < n-1 {
						more := beyond(span, string(last))
						more.Limit = min(4*look.Range.Limit, n-1-at)
						next = append(next, IndexLook{look.Shards[i : i+1], more})
					}
				}
			}
			reads = reads[len(look.Shards):]
		}
		looks = next
	}
	return first, nil
}

// Progress says how far the index is built. It leaves the index's description to its caller.
func (x *IndexRange) Progress(ctx context.Context) (admin.Index, error) {
	p := admin.Index{Status: admin.IndexReady, Shards: len(x.Shards)}
	reads, err := x.Browser.ReadIndex(ctx, x.Index, []IndexLook{{x.Shards, x.span()}})
	if err != nil {
		return p, err
	}
	var unfinished []Look
	for i, r := range reads {
		if p.Entries += int64(r.Total); r.Usable(x.Space) {
			p.WholeShards++
		} else {
			unfinished = append(unfinished, Look{Shard: x.Shards[i], Gets: [][]string{{record.FieldBuild, record.FieldKept}}, Ranges: []Range{x.span()}})
		}
	}
	if len(unfinished) == 0 {
		return p, nil
	}
	builds, err := x.Browser.Peek(ctx, unfinished)
	p.Status = admin.IndexBuilding
	for _, r := range builds {
		var b record.Build
		_ = json.Unmarshal(r.Got[0].Values[0], &b) // absent where the owner has nothing to build
		p.Entries, p.Visited = p.Entries+int64(r.Ranged[0].Total), p.Visited+b.Done
		switch kept := record.Upkeep(r.Got[0].Values[1]); {
		case !record.IsWhole(kept.Indexes(), x.Index):
			if p.Status != admin.IndexFailing {
				p.Status = admin.IndexWaiting
			}
		case slices.Contains(b.Lacking, x.Index):
			p.Status, p.FailedID, p.Error = admin.IndexFailing, b.ID, b.Error
		}
	}
	return p, err
}
