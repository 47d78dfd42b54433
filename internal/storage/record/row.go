package record

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Table is what an entity's Meta holds of one of its tables.
type Table struct {
	Name string    `json:"name"`
	Key  key.Shape `json:"key"`
	// Life is in the names of its rows, and is never used twice. So giving it up makes them all
	// unreachable at once. It is empty while the table has no rows.
	Life string `json:"life,omitempty"`
	// Rows counts those that are stored, the expired ones too.
	Rows int64 `json:"rows,omitempty"`
	// Last is the highest integer key that it has ever had.
	Last uint64 `json:"last,omitempty"`
	// Expires is a time before which none of its rows expires, or zero if none ever does.
	Expires int64 `json:"expires,omitempty"`
	// Lapsed says that rows have expired since a turn last wrote to it, and so under one version of the entity.
	Lapsed bool `json:"lapsed,omitempty"`
}

// MayHaveExpired reports whether some of its stored rows may have expired by a time.
func (t *Table) MayHaveExpired(now int64) bool { return t.Expires != 0 && t.Expires <= now }

// Rows is the start of all the names that one life of a table has, in the shard's hash and in its order.
type Rows string

// Of returns the table's Rows in an entity.
func (t *Table) Of(id string) Rows { return Rows(field(KindRow, id, t.Name+"\t"+t.Life+"\t")) }

// Table is the name of the rows' table.
func (r Rows) Table() string {
	_, _, rest := SplitField(string(r))
	name, _, _ := strings.Cut(rest, "\t")
	return name
}

// Field holds a Row. The order has the same name.
func (r Rows) Field(key string) string { return string(r) + key }

// expiring sorts before every key, and afterExpiring between those and it.
const expiring, afterExpiring = "!", `"`

// Expiry is a row's second name in the order, by which it is found when its time has come.
func (r Rows) Expiry(key string, at int64) string {
	return string(r) + expiring + Stamp(uint64(at)) + key
}

// Expiries bounds those names.
func (r Rows) Expiries() (from, before string) {
	return string(r) + expiring, string(r) + afterExpiring
}

// SplitExpiry undoes Expiry. It gives a time of zero for any other name.
func (r Rows) SplitExpiry(name string) (key string, at int64) {
	rest, is := strings.CutPrefix(name, string(r)+expiring)
	if !is || len(rest) < stampDigits {
		return "", 0
	}
	return rest[stampDigits:], int64(ReadStamp(rest[:stampDigits]))
}

// Garbage is the field, and the name in the order, that says that the rows are unreachable and are yet to be removed.
func (r Rows) Garbage() string { return string(KindGarbage) + strings.TrimSuffix(string(r[1:]), "\t") }

// RowsOfGarbage undoes Rows.Garbage.
func RowsOfGarbage(name string) Rows { return Rows(string(KindRow) + name[1:] + "\t") }

// Discard returns what gives the rows up.
func (r Rows) Discard() []Op { return []Op{Put(r.Garbage(), []byte("true")), List(r.Garbage())} }

// Row is one row of a table.
type Row struct {
	Version int `json:"version"`
	// Expires is in Unix milliseconds, or zero for never.
	Expires int64  `json:"expires,omitempty"`
	Value   []byte `json:"value"`
}

// Live reports whether the row is there and has not expired.
func (r *Row) Live(now int64) bool { return r != nil && (r.Expires == 0 || r.Expires > now) }

// Encode returns the row as it is stored.
func (r *Row) Encode() []byte {
	b := make([]byte, 0, len(r.Value)+20)
	b = append(strconv.AppendInt(b, int64(r.Version), 10), ' ')
	b = append(strconv.AppendInt(b, r.Expires, 10), ' ')
	return append(b, r.Value...)
}

var errDamagedRow = errors.New("a stored row is not a version, a time and a value")

// DecodeRow reads what Encode wrote. It gives nil for nil.
func DecodeRow(stored []byte) (*Row, error) {
	if stored == nil {
		return nil, nil
	}
	number, rest, _ := bytes.Cut(stored, []byte{' '})
	time, value, _ := bytes.Cut(rest, []byte{' '})
	version, badVersion := strconv.Atoi(string(number))
	expires, badTime := strconv.ParseInt(string(time), 10, 64)
	if badVersion != nil || badTime != nil || expires < 0 || len(value) == 0 {
		return nil, errDamagedRow
	}
	return &Row{version, expires, value}, nil
}

// SplitRow takes a row's field apart. The key is empty if the field is none.
func SplitRow(field string) (rows Rows, key string) {
	parts := strings.SplitN(field, "\t", 4)
	if len(parts) < 4 {
		return "", ""
	}
	return Rows(strings.TrimSuffix(field, parts[3])), parts[3]
}

func indexRow(field string, value []byte) ([]Op, error) {
	rows, k := SplitRow(field)
	if _, err := key.Values(k); err != nil || k == "" {
		return nil, errors.New("its name is not a table, a life and a key")
	}
	row, err := DecodeRow(value)
	if err != nil || row == nil {
		return nil, errDamagedRow
	} else if row.Expires != 0 {
		return []Op{List(field), List(rows.Expiry(k, row.Expires))}, nil
	}
	return []Op{List(field)}, nil
}
