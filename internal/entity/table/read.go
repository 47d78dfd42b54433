package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// rowsAtOnce is the most that one read asks for.
const rowsAtOnce = 512

var errReads = call.Errorf(call.CodeTooLarge, "one turn may read %d rows, of %d bytes together; give the scan a limit, and go on in another call", MaxReads, MaxReadBytes)

// mayHave reports whether it takes a read to know a key's stored row.
func (t *open) mayHave(k string) bool {
	_, known := t.known[k]
	return !known && t.stored.Rows > 0 && key.Count(k) <= t.stored.Last
}

// fetch reads the stored rows of some of the keys, from the first, and returns how many.
func (d *Draft) fetch(t *open, keys []string) (int, error) {
	if t.known == nil {
		t.known, t.rows = map[string]*record.Row{}, t.stored.Of(d.ID)
	}
	fields := make([]string, min(len(keys), rowsAtOnce))
	for i := range fields {
		fields[i] = t.rows.Field(keys[i])
	}
	values, err := d.Reader.Get(fields)
	for i := 0; err == nil && i < len(values); i++ {
		if t.known[keys[i]], err = record.DecodeRow(values[i]); err != nil {
			err = fmt.Errorf("read table %q: %w", t.spec.Name, err)
		} else if row := t.known[keys[i]]; row.Live(d.Now) && !t.writes[keys[i]].fresh {
			d.held += len(row.Value)
		} else if row != nil {
			row.Value = nil // nothing will look at it
		}
	}
	if err == nil && d.held > MaxHeldBytes {
		err = call.Errorf(call.CodeTooLarge, "the rows that one turn reads, replaces and scans ahead may have %d bytes together; spread the work over several", MaxHeldBytes)
	}
	return len(values), err
}

// learn reads those of the written keys' stored rows that are not known.
func (d *Draft) learn(t *open, keys []string) error {
	if t.stored.Rows == 0 {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !t.mayHave(k) })
	for len(keys) > 0 {
		n, err := d.fetch(t, keys)
		if err != nil {
			return err
		}
		keys = keys[n:]
	}
	return nil
}

// row is what the turn sees under a key that is written or known, or nil.
func (d *Draft) row(t *open, k string) *record.Row {
	row := t.known[k]
	if w, written := t.writes[k]; written {
		row = w.row
	}
	if !row.Live(d.Now) {
		return nil
	}
	return row
}

// count holds a stored row that the handler gets for the first time to the limits. The row may be absent.
func (d *Draft) count(t *open, k string) error {
	if _, written := t.writes[k]; written || t.counted[k] {
		return nil
	}
	if t.counted == nil {
		t.counted = map[string]bool{}
	}
	t.counted[k] = true
	d.read.rows++
	if row := t.known[k]; row != nil {
		d.read.bytes += len(row.Value)
	}
	if d.read.rows > MaxReads || d.read.bytes > MaxReadBytes {
		return errReads
	}
	return nil
}

// Get returns a row, or nil if there is none.
func (d *Draft) Get(spec *Spec, k string) (*record.Row, error) {
	t, err := d.keyed(spec)
	if err != nil || key.CheckSize(k) != nil {
		return nil, err
	}
	if _, written := t.writes[k]; !written && t.mayHave(k) {
		if _, err := d.fetch(t, []string{k}); err != nil {
			return nil, err
		}
	}
	return d.row(t, k), d.count(t, k)
}

// Len counts the rows that have not expired.
func (d *Draft) Len(spec *Spec) (int64, error) {
	t := d.table(spec)
	expired, err := countExpired(d.Reader, d.ID, &t.stored, d.Now)
	if err != nil {
		return 0, err
	} else if err := d.learn(t, slices.Sorted(maps.Keys(t.writes))); err != nil {
		return 0, err
	}
	n := t.stored.Rows - expired
	for k, w := range t.writes {
		if t.known[k].Live(d.Now) {
			n--
		}
		if w.row.Live(d.Now) {
			n++
		}
	}
	return n, nil
}

// Expires reports whether the table can look different, earlier or later, under the entity's present version.
func (d *Draft) Expires(spec *Spec) bool {
	stored := &d.table(spec).stored
	return stored.Expires != 0 || stored.Lapsed
}

// Scan looks at about so many of the range's first keys, and returns those that have a row, for Get. It may return none
// although rest, which is what is left of the range, has more. That is nil at the end.
func (d *Draft) Scan(spec *Spec, r key.Range, about int) (keys []string, rest *key.Range, err error) {
	t, err := d.keyed(spec)
	if err != nil {
		return nil, nil, err
	}
	from, before := r.Bounds()
	if t.stored.Rows > 0 && from < before {
		var last string
		if keys, last, err = d.scanStored(t, storage.Range{From: from, Before: before, Reverse: r.Reverse, Limit: min(about, rowsAtOnce)}); err != nil {
			return nil, nil, err
		} else if last != "" {
			r.After, rest = last, &r
		}
	}
	for k := range t.writes {
		covered := rest == nil || r.Reverse && k >= rest.After || !r.Reverse && k <= rest.After
		if covered && from <= k && k < before {
			keys = append(keys, k)
		}
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(k string) bool { return d.row(t, k) == nil })
	if r.Reverse {
		slices.Reverse(keys)
	}
	return keys, rest, nil
}

// scanStored reads the first stored rows between two keys. last is the one after which there may be more, or empty.
func (d *Draft) scanStored(t *open, r storage.Range) (keys []string, last string, err error) {
	rows := string(t.stored.Of(d.ID))
	r.Place, r.From, r.Before = record.Order, rows+r.From, rows+r.Before
	found, err := d.Reader.Range(r)
	if err != nil {
		return nil, "", err
	}
	var unknown []string
	for _, name := range found.Names {
		k := strings.TrimPrefix(name, rows)
		if keys = append(keys, k); t.mayHave(k) {
			unknown = append(unknown, k)
		}
	}
	if len(keys) == r.Limit {
		last = keys[len(keys)-1]
	}
	if len(unknown) == 0 {
		return keys, last, nil
	}
	n, err := d.fetch(t, unknown)
	if err != nil {
		return nil, "", err
	} else if n < len(unknown) {
		last = unknown[n-1]
		keys = keys[:slices.Index(keys, last)+1]
	}
	for _, k := range unknown[:n] {
		if !t.known[k].Live(d.Now) {
			delete(t.known, k) // any number may have expired, and they count against no limit
		}
	}
	return keys, last, nil
}
