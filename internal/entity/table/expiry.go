package table

import (
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// expiredAtOnce is the storage.Weight of the keys that one removal of expired rows takes, unless more is owed.
const expiredAtOnce = 64 << 10

// Debt is the storage.Weight of the keys that an entity's latest turns have given a time to expire.
// It is at most expiredAtOnce and what one turn may write.
type Debt int

// Due reports whether it is enough for a removal of its own.
func (d Debt) Due() bool { return d >= expiredAtOnce }

// After returns the debt after a turn. One that was due has been paid by then, or there was nothing to remove.
func (d Debt) After(edits []Edit) Debt {
	if d.Due() {
		d = 0
	}
	for _, edit := range edits {
		for _, w := range edit.Writes {
			if w.Row != nil && w.Row.Expires != 0 {
				d += Debt(storage.Weight(w.Key))
			}
		}
	}
	return d
}

// Expire returns the edits that remove an entity's expired rows, or the first of them.
func Expire(r Reader, id string, tables []record.Table, now int64, owed Debt) (edits []Edit, _ error) {
	const firstPage, longestPage = 32, 1024
	left := max(int(owed), expiredAtOnce)
	for _, t := range tables {
		if !t.MayHaveExpired(now) || left <= 0 {
			continue
		}
		rows, edit := t.Of(id), Edit{Table: t, WritesTo: t.Life}
		span := storage.Range{Place: record.Order, Limit: firstPage}
		span.From, span.Before = rows.Expiries()
		edit.Expires = 0
		for more := true; more; span.Limit = min(left/storage.Weight("")+2, longestPage) {
			found, err := r.Range(span)
			if err != nil {
				return nil, err
			}
			for _, name := range found.Names {
				key, at := rows.SplitExpiry(name)
				if at > now || left <= 0 {
					edit.Expires = at
					break
				}
				edit.Writes, span.From = append(edit.Writes, Write{Key: key, Replaces: true, Expired: at}), name+"\x00"
				left = max(left-storage.Weight(key), 0)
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
	if !t.MayHaveExpired(now) {
		return 0, nil
	}
	rows := t.Of(id)
	from, _ := rows.Expiries()
	found, err := r.Range(storage.Range{Place: record.Order, From: from, Before: rows.Expiry("", now+1)})
	return int64(found.Total), err
}
