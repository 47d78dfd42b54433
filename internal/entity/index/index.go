// Package index turns what an entity's state gives its indexes into what its commit stores.
//
// An entity keeps a list of its own entries. So they can be removed whatever
// has become of its state, or of the code that made them.
package index

import (
	"bytes"
	"cmp"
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
}

// Listing is all of an entity's entries, in their order.
type Listing []record.IndexEntry

// List checks an entity's entries. Two that are the same in key and value count as one.
func List(id string, entries []Entry) (Listing, error) {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Index.Name, b.Index.Name), cmp.Compare(a.Index.Version, b.Index.Version), cmp.Compare(a.Key, b.Key), bytes.Compare(a.Value, b.Value))
	})
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Index == b.Index && a.Key == b.Key && bytes.Equal(a.Value, b.Value) })
	if len(entries) > MaxEntries {
		return nil, call.Errorf(call.CodeTooLarge, "the entity would have %d index entries, and the limit is %d; spread them over more ids", len(entries), MaxEntries)
	}
	listing, total := make(Listing, len(entries)), 0
	for i, e := range entries {
		if err := key.CheckSize(e.Key); err != nil {
			return nil, call.Errorf(call.CodeTooLarge, "in index %q %v", e.Index.Name, err)
		} else if len(e.Value) > MaxValueBytes {
			return nil, call.Errorf(call.CodeTooLarge, "a value in index %q would have %d bytes, and the limit is %d", e.Index.Name, len(e.Value), MaxValueBytes)
		} else if call.TooDeep(e.Value) {
			return nil, call.Errorf(call.CodeTooLarge, "a value in index %q is nested more than %d levels deep", e.Index.Name, call.MaxDepth)
		}
		listing[i] = record.NewIndexEntry(e.Index.ID(), e.Key, id, e.Value)
		total += len(e.Key) + len(e.Value)
	}
	if total > MaxBytes {
		return nil, call.Errorf(call.CodeTooLarge, "the entity's index entries would have %d bytes, and the limit is %d", total, MaxBytes)
	}
	slices.Sort(listing)
	return listing, nil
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
