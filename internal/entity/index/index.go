// Package index turns what an entity's state gives its indexes into what its commit stores.
//
// An entity keeps a list of its own entries. So they can be removed whatever
// has become of its state, or of the code that made them.
package index

import (
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// What an entity may have in all its indexes together. Beyond these its turn fails with "too_large".
const (
	MaxEntries    = 256
	MaxBytes      = 256 << 10
	MaxValueBytes = 2 << 10
)

// Entry is one that a state gives an index.
type Entry struct {
	Index *call.Index
	// Key is encoded, and Value is compact JSON.
	Key   string
	Value []byte
	// Err takes their place where the index's function has failed.
	Err error
}

// Listing is all of an entity's entries, in their order.
type Listing []record.IndexEntry

// Fault says why an entity has not got its entries in one index, which it names by its id.
type Fault struct {
	Index string
	Err   error
}

// List checks an entity's entries. Two that are the same in key and value count as one.
// An index with a fault keeps the entries of the old listing, and does not affect the others.
func List(id string, entries []Entry, old Listing) (listing Listing, faults []Fault) {
	var indexes []*call.Index
	for _, e := range entries {
		if !slices.Contains(indexes, e.Index) {
			indexes = append(indexes, e.Index)
		}
	}
	if len(indexes) > 1 {
		// So a limit on all together is blamed on an index that is new.
		slices.SortStableFunc(indexes, func(a, b *call.Index) int { return min(len(old.of(b.ID())), 1) - min(len(old.of(a.ID())), 1) })
	}
	listing, count, bytes := make(Listing, 0, len(entries)), 0, 0
	for _, x := range indexes {
		own, size, err := listOne(id, x, entries)
		switch {
		case err != nil:
		case count+len(own) > MaxEntries:
			err = call.Errorf(call.CodeTooLarge, "with index %q the entity would have %d index entries, and the limit is %d; spread them over more ids", x.Name, count+len(own), MaxEntries)
		case bytes+size > MaxBytes:
			err = call.Errorf(call.CodeTooLarge, "with index %q the entity's index entries would have %d bytes, and the limit is %d", x.Name, bytes+size, MaxBytes)
		}
		if err != nil {
			own, faults = old.of(x.ID()), append(faults, Fault{x.ID(), err})
		} else {
			count, bytes = count+len(own), bytes+size
		}
		listing = append(listing, own...)
	}
	slices.Sort(listing)
	return listing, faults
}

// listOne returns the entries of one index, and the bytes of their keys and values.
func listOne(id string, x *call.Index, entries []Entry) (own Listing, bytes int, _ error) {
	indexID := x.ID()
	for _, e := range entries {
		switch tooLong := key.CheckSize(e.Key); {
		case e.Index != x:
			continue
		case e.Err != nil:
			return nil, 0, fmt.Errorf("index %q: %w", x.Name, e.Err)
		case tooLong != nil:
			return nil, 0, call.Errorf(call.CodeTooLarge, "in index %q %v", x.Name, tooLong)
		case len(e.Value) > MaxValueBytes:
			return nil, 0, call.Errorf(call.CodeTooLarge, "a value in index %q would have %d bytes, and the limit is %d", x.Name, len(e.Value), MaxValueBytes)
		}
		own = append(own, record.NewIndexEntry(indexID, e.Key, id, e.Value))
	}
	slices.Sort(own)
	own = slices.Compact(own)
	frame := len(record.NewIndexEntry(indexID, "", id, nil))
	for _, e := range own {
		bytes += len(e) - frame
	}
	return own, bytes, nil
}

// of returns the entries of the index with an id.
func (l Listing) of(index string) Listing {
	start := record.IndexEntry(record.IndexStart(index))
	from, _ := slices.BinarySearch(l, start)
	to, _ := slices.BinarySearch(l, start+key.End)
	return l[from:to]
}

// Replace returns what stores the listing in place of an earlier one. An entry that both have costs nothing.
func (l Listing) Replace(old Listing) (ops []record.Op) {
	for _, e := range old {
		if !l.has(e) {
			ops = append(ops, record.Unlist(string(e)))
		}
	}
	for _, e := range l {
		if !old.has(e) {
			ops = append(ops, record.List(string(e)))
		}
	}
	return ops
}

// Adds reports whether the listing has an entry that an earlier one lacks.
func (l Listing) Adds(old Listing) bool {
	return slices.ContainsFunc(l, func(e record.IndexEntry) bool { return !old.has(e) })
}

func (l Listing) has(e record.IndexEntry) bool {
	_, found := slices.BinarySearch(l, e)
	return found
}
