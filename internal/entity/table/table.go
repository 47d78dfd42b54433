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

// One turn removes expiredAtOnce of a table's expired rows. So that no writer outruns that, it also
// removes twice as many as were written since the last such turn, up to mostExpired.
const expiredAtOnce, mostExpired = 512, 16384

// Expire returns the edits that remove an entity's expired rows, or the first of them.
func Expire(r Reader, id string, tables []record.Table, now int64, written int) (edits []Edit, _ error) {
	most := min(expiredAtOnce+2*written, mostExpired)
	for _, t := range tables {
		if t.Expires == 0 || t.Expires > now {
			continue
		}
		rows, edit := t.Of(id), Edit{Table: t, WritesTo: t.Life}
		span := storage.Range{Place: record.Order, Limit: 32}
		span.From, span.Before = rows.Expiries()
		edit.Expires = 0
		for more := true; more; span.Limit = min(16*span.Limit, most-len(edit.Writes)+1) {
			found, err := r.Range(span)
			if err != nil {
				return nil, err
			}
			for _, name := range found.Names {
				key, at := rows.SplitExpiry(name)
				if at > now || len(edit.Writes) == most {
					edit.Expires = at
					break
				}
				edit.Writes, span.From = append(edit.Writes, Write{Key: key, Replaces: true, Expired: at}), name+"\x00"
			}
			more = edit.Expires == 0 && len(found.Names) == span.Limit
		}
		edit.Rows -= int64(len(edit.Writes))
		edit.Lapsed = edit.Lapsed || len(edit.Writes) > 0
		edit.settle()
		edits = append(edits, edit)
	}
	return edits, nil
}

// countExpired returns how many of a table's stored rows have expired.
func countExpired(r Reader, id string, t *record.Table, now int64) (int64, error) {
	if t.Expires == 0 || t.Expires > now {
		return 0, nil
	}
	rows := t.Of(id)
	from, _ := rows.Expiries()
	found, err := r.Range(storage.Range{Place: record.Order, From: from, Before: rows.Expiry("", now+1)})
	return int64(found.Total), err
}

// Sweep returns what removes some names of rows that are unreachable. If they are the last, the mark goes too.
func Sweep(garbage string, names []string, last bool) (ops []record.Op) {
	rows := record.RowsOfGarbage(garbage)
	for _, name := range names {
		ops = append(ops, record.Unlist(name))
		if _, at := rows.SplitExpiry(name); at == 0 {
			ops = append(ops, record.Delete(name))
		}
	}
	if last {
		ops = append(ops, record.Delete(garbage), record.Unlist(garbage))
	}
	return ops
}
