package table

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Draft is an entity's tables as one turn has left them so far. After any error it must be dropped.
type Draft struct {
	Reader Reader
	ID     string
	Tables []record.Table
	// Now decides which rows have expired, for the whole turn.
	Now int64
	// NewLife returns a text that it has never returned before.
	NewLife func() string

	open          []*open
	read, written usage
	// held is the bytes of the stored rows that are known.
	held int
}

type usage struct{ rows, bytes int }

// open is one table that the turn has touched.
type open struct {
	spec *Spec
	// stored is what the turn's writes lie over. A Clear empties it.
	stored    record.Table
	rows      record.Rows
	discarded string
	// last is stored.Last, or a higher key that the turn has put.
	last uint64
	// known has the stored rows that have been read, with nil for an absent one.
	known  map[string]*record.Row
	writes map[string]write
	// counted has the keys that count as read.
	counted map[string]bool
}

type write struct {
	// row is nil for a delete.
	row *record.Row
	// fresh says that a delete came before it, so it keeps nothing of the stored row.
	fresh bool
}

func (w write) bytes() int {
	if w.row == nil {
		return 0
	}
	return len(w.row.Value)
}

func (d *Draft) table(spec *Spec) *open {
	for _, t := range d.open {
		if t.spec == spec {
			return t
		}
	}
	t := &open{spec: spec, stored: record.Table{Name: spec.Name}, writes: map[string]write{}}
	if at, had := find(d.Tables, spec.Name); had {
		t.stored = d.Tables[at]
	}
	t.last = t.stored.Last
	d.open = append(d.open, t)
	return t
}

// keyed is table for a use that depends on what the stored keys mean.
func (d *Draft) keyed(spec *Spec) (*open, error) {
	t := d.table(spec)
	if t.stored.Rows > 0 && !spec.Key.Reads(t.stored.Key) {
		return nil, fmt.Errorf("table %q has rows with the key %q, and this code declares %q; a key cannot change, so declare another table",
			spec.Name, t.stored.Key, spec.Key)
	}
	return t, nil
}

// Put sets a row, which expires at a time unless that is zero.
func (d *Draft) Put(spec *Spec, k string, value []byte, expires int64) error {
	if len(value) > MaxRowBytes {
		return rowTooLarge(spec, value)
	} else if call.TooDeep(value) {
		return call.Errorf(call.CodeTooLarge, "a row of table %q is nested more than %d levels deep; make it flatter", spec.Name, call.MaxDepth)
	}
	return d.write(spec, k, &record.Row{Version: spec.Version, Expires: expires, Value: value})
}

func rowTooLarge(spec *Spec, value []byte) error {
	return call.Errorf(call.CodeTooLarge, "a row of table %q would have %d bytes, and the limit is %d; spread it over several rows", spec.Name, len(value), MaxRowBytes)
}

// Delete removes a row, if there is one.
func (d *Draft) Delete(spec *Spec, k string) error { return d.write(spec, k, nil) }

func (d *Draft) write(spec *Spec, k string, row *record.Row) error {
	t, err := d.keyed(spec)
	if err != nil {
		return err
	} else if err := key.CheckSize(k); err != nil {
		return call.Errorf(call.CodeTooLarge, "in table %q %v; use a shorter one, or a hash of it", spec.Name, err)
	}
	before, again := t.writes[k]
	next := write{row: row, fresh: before.fresh || row == nil}
	d.written.bytes += next.bytes() - before.bytes()
	if !again {
		d.written = usage{d.written.rows + 1, d.written.bytes + len(k)}
	}
	if d.written.rows > MaxWrites {
		return call.Errorf(call.CodeTooLarge, "one turn may write %d rows; spread the work over several", MaxWrites)
	} else if d.written.bytes > MaxWriteBytes {
		return call.Errorf(call.CodeTooLarge, "one turn may write rows of %d bytes together; spread the work over several", MaxWriteBytes)
	}
	t.writes[k] = next
	if row != nil {
		t.last = max(t.last, key.Count(k))
	}
	return nil
}

// Last returns the highest integer key that the table has ever had, or zero.
func (d *Draft) Last(spec *Spec) uint64 { return d.table(spec).last }

// Next returns the key for a row that is appended: the lowest above all that the table has ever had, from 1.
func (d *Draft) Next(spec *Spec) (string, error) {
	if !spec.Key.Scalar() || spec.Key[0].Kind != key.Integer {
		return "", fmt.Errorf("table %q has the key %q, and only one whose key is an integer can be appended to", spec.Name, spec.Key)
	} else if last := d.Last(spec); last < math.MaxUint64 {
		return key.Uint(last + 1), nil
	}
	return "", call.Errorf(call.CodeTooLarge, "table %q has had the highest key there is, so nothing can be appended", spec.Name)
}

// Clear removes all rows, and reads none.
func (d *Draft) Clear(spec *Spec) {
	t := d.table(spec)
	for k, w := range t.writes {
		d.written = usage{d.written.rows - 1, d.written.bytes - len(k) - w.bytes()}
	}
	if t.stored.Life != "" {
		t.discarded = t.stored.Life
	}
	t.stored, t.known = record.Table{Name: spec.Name, Last: t.stored.Last}, nil
	clear(t.writes)
}

// Redo makes the edits that an earlier turn of an absent entity has decided, and that were not applied.
func (d *Draft) Redo(edits []Edit, spec func(name string) *Spec) error {
	for _, edit := range edits {
		d.table(spec(edit.Name)).last = edit.Last
		for _, w := range edit.Writes {
			if err := d.write(spec(edit.Name), w.Key, w.Row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Finish returns what the turn has changed. It first reads, all at once, the rows that were
// written unseen: they count, they may have an expiry, and they may have unknown fields.
func (d *Draft) Finish() (edits []Edit, _ error) {
	for _, t := range d.open {
		keys := slices.Sorted(maps.Keys(t.writes))
		if err := d.learn(t, keys); err != nil {
			return nil, err
		}
		edit := Edit{Table: t.stored, Discarded: t.discarded}
		edit.Key, edit.Last, edit.Lapsed = t.spec.Key, t.last, false
		for _, k := range keys {
			if err := t.settle(&edit, k, d.Now); err != nil {
				return nil, err
			}
		}
		if len(edit.Writes) == 0 && edit.Discarded == "" && edit.Last == t.stored.Last {
			continue
		}
		if edit.Life == "" && edit.Rows > 0 {
			edit.Life = d.NewLife()
		}
		edit.WritesTo = edit.Life
		edit.settle()
		edits = append(edits, edit)
	}
	return edits, nil
}

// settle adds the write of one key to an edit, unless it changes nothing.
func (t *open) settle(edit *Edit, k string, now int64) (err error) {
	old, w := t.known[k], Write{Key: k, Row: t.writes[k].row}
	if w.Row != nil && old.Live(now) && !t.writes[k].fresh {
		if w.Row, err = t.merge(old, *w.Row); err != nil {
			return err
		}
	}
	if old == nil && w.Row == nil || old != nil && w.Row != nil && old.Version == w.Row.Version && old.Expires == w.Row.Expires && bytes.Equal(old.Value, w.Row.Value) {
		return nil
	}
	if old != nil {
		w.Replaces, w.Expired = true, old.Expires
		edit.Rows--
	}
	if w.Row != nil {
		edit.Expires = record.Sooner(edit.Expires, w.Row.Expires)
		edit.Rows++
	}
	edit.Writes = append(edit.Writes, w)
	return nil
}

// merge keeps what a later version of the code has stored. After a migration only what that returned is kept.
func (t *open) merge(old *record.Row, next record.Row) (_ *record.Row, err error) {
	if err := t.spec.Readable(old); err != nil || old.Version < next.Version || t.spec.Merge == nil {
		return &next, err
	}
	if next.Value, err = t.spec.Merge(old.Value, next.Value); err != nil {
		return nil, fmt.Errorf("write a row of table %q: %w", t.spec.Name, err)
	} else if len(next.Value) > max(MaxRowBytes, len(old.Value)) {
		return nil, rowTooLarge(t.spec, next.Value)
	}
	return &next, nil
}

// Readable fails for a row that newer code has stored.
func (s *Spec) Readable(row *record.Row) error {
	if row.Version <= s.Version {
		return nil
	}
	return call.Errorf(call.CodeUnavailable, "a row of table %q is stored in version %d, and its worker reads only up to %d; deploy the newer code", s.Name, row.Version, s.Version)
}
