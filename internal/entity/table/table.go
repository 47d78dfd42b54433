// Package table decides what a turn sees of its entity's tables, and what it leaves to commit.
//
// Memory holds no row between turns, only a count for each table. A turn's Draft reads what it touches
// behind the entity's earlier turns, and lays its own writes over that. Only an entity's own turns
// write its rows, so what a Draft has read stays true, and the count is exact.
package table

import (
	"cmp"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// What one turn may do. Beyond these it fails with "too_large", and changes nothing.
const (
	MaxRowBytes = 256 << 10
	// MaxWrites counts the rows that are put or deleted, each once.
	MaxWrites     = 4096
	MaxWriteBytes = 8 << 20
	MaxReads      = 10_000
	MaxReadBytes  = 8 << 20
	// MaxHeldBytes also counts the rows that a write replaces, and those that a scan has read ahead.
	MaxHeldBytes = 32 << 20
)

// Spec is a table as a type declares it.
type Spec struct {
	Name string
	Key  key.Shape
	// Version, from 1, is stored with every row that this code writes.
	Version int
	// TTL, if set, is how long a row lasts after it was put.
	TTL time.Duration
	// Merge, if set, returns the next value of a row with the fields that only the stored one knows.
	Merge func(stored, next []byte) ([]byte, error)
}

// Reader reads an entity's shard, behind all of the entity's earlier turns.
type Reader interface {
	// Get returns the values of at least the first of the fields, and nil for an absent one.
	Get(fields []string) ([][]byte, error)
	Range(r storage.Range) (storage.Ranged, error)
}

// Edit is what one turn does to one table.
type Edit struct {
	// Table is the record afterwards.
	record.Table
	// Discarded is a life whose rows have become unreachable.
	Discarded string  `json:"discarded,omitempty"`
	Writes    []Write `json:"writes,omitempty"`
	// WritesTo is the life that those are in. The Table has none once its last row has gone.
	WritesTo string `json:"writes_to,omitempty"`
}

// Write stores a row, or removes it where Row is nil.
type Write struct {
	Key string      `json:"key"`
	Row *record.Row `json:"row,omitempty"`
	// Replaces says that a row was stored, which was to expire at Expired.
	Replaces bool  `json:"replaces,omitempty"`
	Expired  int64 `json:"expired,omitempty"`
}

// Apply returns an entity's tables after some edits, and what stores those.
func Apply(id string, tables []record.Table, edits []Edit) (after []record.Table, ops []record.Op) {
	after = slices.Clone(tables)
	for _, edit := range edits {
		at, had := find(after, edit.Name)
		if had {
			after = slices.Delete(after, at, at+1)
		}
		if edit.Rows > 0 || edit.Last > 0 || edit.Lapsed {
			after = slices.Insert(after, at, edit.Table)
		}
		if edit.Discarded != "" {
			ops = append(ops, (&record.Table{Name: edit.Name, Life: edit.Discarded}).Of(id).Discard()...)
		}
		rows := (&record.Table{Name: edit.Name, Life: edit.WritesTo}).Of(id)
		for _, w := range edit.Writes {
			ops = w.store(rows, ops)
		}
	}
	return after, ops
}

func (w *Write) store(rows record.Rows, ops []record.Op) []record.Op {
	field, expires := rows.Field(w.Key), int64(0)
	switch {
	case w.Row == nil:
		ops = append(ops, record.Delete(field), record.Unlist(field))
	case w.Replaces:
		ops, expires = append(ops, record.Put(field, w.Row.Encode())), w.Row.Expires
	default:
		ops, expires = append(ops, record.Put(field, w.Row.Encode()), record.List(field)), w.Row.Expires
	}
	if w.Expired != 0 && w.Expired != expires {
		ops = append(ops, record.Unlist(rows.Expiry(w.Key, w.Expired)))
	}
	if expires != 0 && w.Expired != expires {
		ops = append(ops, record.List(rows.Expiry(w.Key, expires)))
	}
	return ops
}

func find(tables []record.Table, name string) (at int, found bool) {
	return slices.BinarySearchFunc(tables, name, func(t record.Table, name string) int { return cmp.Compare(t.Name, name) })
}

// settle forgets what only a table with rows needs.
func (e *Edit) settle() {
	if e.Rows <= 0 {
		e.Rows, e.Life, e.Expires = 0, "", 0
	}
}
