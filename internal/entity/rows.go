package entity

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Table is one of a type's tables.
type Table struct {
	table.Spec
	// Migrate brings a row of an older version straight to Version. Without it, the handler gets the row as it is stored.
	Migrate func(t *Turn, from int, row []byte) ([]byte, error)
}

// Row is a row as a handler gets it. Its key is encoded.
type Row struct {
	Key   string
	Value []byte
	// Expires is in Unix milliseconds, or zero for never.
	Expires int64
	// Version is that in which a row that was read is stored.
	Version int
}

// rows is what a turn has once it has used a table.
type rows struct {
	// mu is held for the whole of an operation, its reads too.
	mu sync.Mutex
	table.Draft
	reader rowReader
}

var errLate = errors.New("a table was used after its turn had ended")

// Any error of the methods below breaks the turn: it fails with that
// error whatever the handler returns, and makes no more calls.

// GetRow returns a row, or nil if there is none.
func (t *Turn) GetRow(tb *Table, k string) (*Row, error) {
	var stored *record.Row
	err := t.withRows(tb, false, func(d *table.Draft) (err error) {
		stored, err = d.Get(&tb.Spec, k)
		return err
	})
	if err != nil || stored == nil {
		return nil, err
	}
	row := &Row{Key: k, Value: stored.Value, Expires: stored.Expires, Version: stored.Version}
	if err = tb.Readable(stored); err == nil && stored.Version < tb.Version && tb.Migrate != nil {
		if row.Value, err = tb.Migrate(t, stored.Version, stored.Value); err != nil {
			err = fmt.Errorf("migrate a row of table %q: %w", tb.Name, err)
		}
	}
	if err != nil {
		return nil, t.Break(err)
	}
	return row, nil
}

// ScanRows yields a range's rows, up to a limit unless that is zero. An error is the last that it yields.
func (t *Turn) ScanRows(tb *Table, r key.Range, limit int) iter.Seq2[*Row, error] {
	// A scan with no limit reads little at first, since many stop early.
	const firstPage = 32
	return func(yield func(*Row, error) bool) {
		given := 0
		for rest, page := &r, cmp.Or(limit, firstPage); rest != nil; page = min(4*page, table.MaxReads) {
			var keys []string
			if err := t.withRows(tb, false, func(d *table.Draft) (err error) {
				keys, rest, err = d.Scan(&tb.Spec, *rest, min(page, table.MaxReads))
				return err
			}); err != nil {
				yield(nil, err)
				return
			}
			for _, k := range keys {
				// The loop's body may have changed the row by now.
				row, err := t.GetRow(tb, k)
				if row == nil && err == nil {
					continue
				}
				if given++; !yield(row, err) || err != nil || given == limit {
					return
				}
			}
		}
	}
}

// CountRows returns the table's length.
func (t *Turn) CountRows(tb *Table) (n int64, err error) {
	err = t.withRows(tb, false, func(d *table.Draft) (err error) {
		n, err = d.Len(&tb.Spec)
		return err
	})
	return n, err
}

// LastRowKey returns the highest integer key that the table has ever had, or zero. It reads nothing.
func (t *Turn) LastRowKey(tb *Table) (last uint64, err error) {
	err = t.withRows(tb, false, func(d *table.Draft) error {
		last = d.Last(&tb.Spec)
		return nil
	})
	return last, err
}

// RowExpiry is when a row that is put now expires by its table's TTL, or zero.
func (t *Turn) RowExpiry(tb *Table) int64 {
	if tb.TTL == 0 {
		return 0
	}
	return record.Millis(t.now.Add(tb.TTL))
}

// PutRow sets a row. One with no key is appended, and the key is returned.
func (t *Turn) PutRow(tb *Table, row Row) (k string, err error) {
	err = t.withRows(tb, true, func(d *table.Draft) (err error) {
		if k = row.Key; k == "" {
			k, err = d.Next(&tb.Spec)
		}
		if err != nil {
			return err
		}
		return d.Put(&tb.Spec, k, row.Value, row.Expires)
	})
	return k, err
}

// DeleteRow removes a row, if there is one.
func (t *Turn) DeleteRow(tb *Table, k string) error {
	return t.withRows(tb, true, func(d *table.Draft) error { return d.Delete(&tb.Spec, k) })
}

// ClearRows removes all of a table's rows.
func (t *Turn) ClearRows(tb *Table) error {
	return t.withRows(tb, true, func(d *table.Draft) error {
		d.Clear(&tb.Spec)
		return nil
	})
}

// Break makes the turn fail with an error, whatever its handler returns, and ends its context.
func (t *Turn) Break(err error) error {
	t.mu.Lock()
	first := t.inTime() && t.broken == nil
	if first {
		t.broken = err
	}
	t.mu.Unlock()
	if first {
		t.Context()
		t.cancel()
	}
	return err
}

// Abort is Break for code that cannot return an error. It ends the calling goroutine, which no recover can
// prevent. A panic would end the process, if that goroutine is one that the handler has started.
func (t *Turn) Abort(err error) {
	_ = t.Break(err)
	runtime.Goexit()
}

func (t *Turn) withRows(tb *Table, writes bool, use func(*table.Draft) error) error {
	r, err := t.openRows(tb, writes)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		err = use(&r.Draft)
	}
	if err != nil {
		return t.Break(err)
	}
	if t.reads() && r.Expires(&tb.Spec) {
		t.Vary() // a row can expire under one version
	}
	return nil
}

func (t *Turn) openRows(tb *Table, writes bool) (*rows, error) {
	s := t.entity.shard
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.inTime() || t.finishing:
		return nil, errLate
	case t.broken != nil:
		return nil, t.broken
	case s.typ.Tables[tb.Name] != tb:
		return nil, fmt.Errorf("the turn is one of %q, and table %q is another type's", s.typ.Name, tb.Name)
	case writes && t.reads():
		return nil, fmt.Errorf("a query, a view or an authorization changes nothing, so it cannot write to table %q; make it a command", tb.Name)
	case t.rows != nil:
		return t.rows, nil
	}
	r := &rows{reader: rowReader{shard: s, turn: t, slot: t.slot, deadline: t.deadline}}
	r.Draft = table.Draft{Reader: &r.reader, ID: t.ID, Tables: t.meta.Tables, Now: t.now.UnixMilli(), NewLife: s.newID}
	t.rows = r
	if carried := t.meta.carried; carried != nil {
		return r, r.Redo(carried.Rows, func(name string) *table.Spec { return &s.typ.Tables[name].Spec })
	}
	return r, nil
}

// finishRows adds what the handler has written to the turn's effects. It can run the user's code.
func (t *Turn) finishRows() error {
	t.mu.Lock()
	r, wanted := t.rows, !t.returned && t.broken == nil && !t.removes && !t.reads()
	t.finishing = true
	t.mu.Unlock()
	if r == nil || !wanted {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	edits, err := r.Finish()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && !t.returned && (len(edits) > 0 || t.meta.carried != nil || t.effects != nil && t.effects.Rows != nil) {
		t.effects = cmp.Or(t.effects, new(Effects))
		t.effects.Rows = append([]table.Edit{}, edits...) // not nil, as it takes the place of what was carried, or an earlier step left
	}
	return err
}

// rowsAreDue reports whether a wake should remove expired rows, and not run a timer. The earlier goes first.
func (x *meta) rowsAreDue(now time.Time, timersRefused bool) bool {
	at := x.RowsExpire()
	if at == 0 || at > now.UnixMilli() || x.expired(now) {
		return false
	}
	timer := x.dueTimer(now)
	return timer == nil || timersRefused || at <= timer.Next()
}

// expireRows changes no version, since no turn could see those rows any more.
func (s *Shard) expireRows(e *entity, m *message) Change {
	edits, err := table.Expire(&rowReader{shard: s, slot: m.slot, deadline: m.deadline}, e.id, e.meta.Tables, m.began.UnixMilli(), e.meta.owed)
	if err != nil {
		return failed(errStalled)
	}
	return Change{Effects: &Effects{Expired: edits, Reschedule: true}}
}

// payForRows has a command remove expired rows first, if the commands before it have added many.
// A wake is only one message in the mailbox, so enough callers would outrun that.
func (s *Shard) payForRows(e *entity, m *message) *call.Error {
	if !e.meta.owed.Due() || !slices.ContainsFunc(e.meta.Tables, func(t record.Table) bool { return t.MayHaveExpired(m.began.UnixMilli()) }) {
		return nil
	}
	change := s.expireRows(e, m)
	if change.Answer.Err != nil {
		return change.Answer.Err
	}
	s.mu.Lock()
	mine := m.stage == running
	if mine {
		s.commitAlone(e, change, upkeep)
	}
	s.mu.Unlock()
	if !mine {
		return errOverran
	} else if m.durable() {
		s.restartClock(m, time.Now())
	}
	return nil
}

func (s *Shard) countRows(what telemetry.RowEvent, edits []table.Edit) {
	n := 0
	for _, edit := range edits {
		n += len(edit.Writes)
	}
	s.rt.Telemetry.Rows(s.typ.Name, what, n)
}
