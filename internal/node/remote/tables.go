package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

const maxTables = 64

type tableSpec struct {
	Name       string    `json:"name"`
	Key        key.Shape `json:"key"`
	TTL        int64     `json:"ttl_ms"`
	RowVersion *int      `json:"row_version"`
}

// orFirst returns a version, which is 1 where none is given.
func orFirst(version *int) int { return *cmp.Or(version, new(1)) }

func checkVersion(member string, version *int) error {
	if n := orFirst(version); n < 1 || n > maxVersion {
		return fmt.Errorf("%s is %d; make it 1 to %d", member, n, maxVersion)
	}
	return nil
}

// checkKeyed checks what a table and an index have in common.
func checkKeyed(name string, k key.Shape) error {
	if !call.ValidName(name) {
		return fmt.Errorf("the name must match %s", call.NamePattern)
	} else if err := k.Check(); err != nil {
		return fmt.Errorf(`its key is not one such as "integer" or "customer:string placed:time": %w`, err)
	}
	return nil
}

func (t *typeSpec) prepareTables() error {
	if len(t.Tables) > maxTables {
		return fmt.Errorf("it has %d tables; declare at most %d", len(t.Tables), maxTables)
	} else if slices.Contains(t.Tables, nil) {
		return errors.New("a table is null")
	}
	t.tables = map[string]*entity.Table{}
	for _, s := range t.Tables {
		err := cmp.Or(checkKeyed(s.Name, s.Key), checkVersion("row_version", s.RowVersion))
		switch {
		case err != nil:
		case s.TTL < 0 || s.TTL > maxMillis:
			err = fmt.Errorf("ttl_ms is %d; make it 0 to %d", s.TTL, int64(maxMillis))
		case t.tables[s.Name] != nil:
			err = errors.New("it is declared twice; keep one")
		}
		if err != nil {
			return fmt.Errorf("table %.80q: %w", s.Name, err)
		}
		// It has no Migrate, which would cost a request for each row. The handler is told of an older version.
		t.tables[s.Name] = &entity.Table{Spec: table.Spec{Name: s.Name, Key: s.Key, Version: orFirst(s.RowVersion), TTL: millis(s.TTL)}}
	}
	return nil
}

// tableUse is what a read and a write have in common.
type tableUse struct {
	Op         string         `json:"op"`
	Table      string         `json:"table"`
	RowVersion *int           `json:"row_version,omitzero"`
	Key        jsontext.Value `json:"key,omitzero"`
	// KeyParts repeats the key of the table's declaration, if the endpoint chooses to.
	KeyParts key.Shape `json:"key_parts,omitzero"`
}

// table returns the one that is used. An endpoint that has been deployed since the
// manifest was read must not have its rows stored, or taken, under another version or key.
func (u *tableUse) table(spec *typeSpec) (*entity.Table, error) {
	tb := spec.tables[u.Table]
	if tb == nil || tb.Version != orFirst(u.RowVersion) {
		return nil, &skew{fmt.Sprintf("uses the table %.80q in row version %d, which the worker's manifest lacks", u.Table, orFirst(u.RowVersion))}
	} else if u.KeyParts != nil && !slices.Equal(u.KeyParts, tb.Key) {
		return nil, &skew{fmt.Sprintf("uses the table %q with the key %.200q, which the worker's manifest lacks", u.Table, u.KeyParts.String())}
	}
	return tb, nil
}

// key encodes the use's key, for an operation that needs one.
func (u *tableUse) key(tb *entity.Table) (string, error) {
	if !given(u.Key) {
		return "", fmt.Errorf("a %s needs a key", u.Op)
	}
	return tb.Key.FromJSON(u.Key)
}

type writeSpec struct {
	tableUse
	Value    jsontext.Value `json:"value"`
	ExpireAt *string        `json:"expire_at"`
}

func (w *writeSpec) apply(t *entity.Turn, spec *typeSpec) error {
	tb, err := w.table(spec)
	if err != nil {
		return err
	}
	keyed, puts := w.Op == "put" || w.Op == "delete", w.Op == "put" || w.Op == "append"
	row := entity.Row{Value: compact(w.Value), Expires: t.RowExpiry(tb)}
	switch {
	case !keyed && !puts && w.Op != "clear":
		return fmt.Errorf("the op is %.40q; use put, append, delete or clear", w.Op)
	case !keyed && given(w.Key):
		return fmt.Errorf("%s takes no key", w.Op)
	case !puts && (given(w.Value) || w.ExpireAt != nil):
		return fmt.Errorf("%s takes no value and no expire_at", w.Op)
	case puts && row.Value == nil:
		return fmt.Errorf("%s needs a value", w.Op)
	case w.Op == "clear":
		return t.ClearRows(tb)
	case keyed:
		if row.Key, err = w.key(tb); err != nil {
			return err
		}
	}
	if !puts {
		return t.DeleteRow(tb, row.Key)
	}
	if w.ExpireAt != nil {
		at, err := parseExpiry(*w.ExpireAt)
		if err != nil {
			return err
		}
		if row.Expires = 0; !at.IsZero() {
			row.Expires = record.Millis(at)
		}
	}
	_, err = t.PutRow(tb, row)
	return err
}

// same reports whether two runs of a handler have made one write.
func (w *writeSpec) same(other *writeSpec) bool {
	return w.Op == other.Op && w.Table == other.Table && orFirst(w.RowVersion) == orFirst(other.RowVersion) &&
		*cmp.Or(w.ExpireAt, new("")) == *cmp.Or(other.ExpireAt, new("")) && sameJSON(w.Key, other.Key) && sameJSON(w.Value, other.Value)
}

type readSpec struct {
	tableUse
	keyRange
	After jsontext.Value `json:"after,omitzero"`
	Limit *int           `json:"limit,omitzero"`
}

// answer is what a read has found.
type answer struct {
	Read   *readSpec  `json:"read"`
	Rows   []foundRow `json:"rows,omitzero"`
	Length *int64     `json:"length,omitzero"`
}

type foundRow struct {
	Key      jsontext.Value `json:"key"`
	Value    jsontext.Value `json:"value"`
	ExpireAt string         `json:"expire_at,omitempty"`
	// FromVersion is set for a row that the handler must migrate.
	FromVersion int `json:"from_version,omitzero"`
}

func (r *readSpec) answer(t *entity.Turn, spec *typeSpec) (*answer, error) {
	tb, err := r.table(spec)
	if err != nil {
		return nil, err
	}
	a := &answer{Read: r, Rows: []foundRow{}}
	switch {
	case r.Op != "get" && r.Op != "scan" && r.Op != "length":
		err = fmt.Errorf("the op is %.40q; use get, scan or length", r.Op)
	case r.Op != "get" && given(r.Key):
		err = fmt.Errorf("%s takes no key", r.Op)
	case r.Op == "scan":
		err = r.scan(t, tb, a)
	case given(r.Equal) || given(r.From) || given(r.To) || given(r.After):
		err = fmt.Errorf("%s takes no range", r.Op)
	case r.Op == "get":
		err = r.get(t, tb, a)
	default:
		a.Rows, a.Length = nil, new(int64)
		*a.Length, err = t.CountRows(tb)
	}
	return a, err
}

func (r *readSpec) get(t *entity.Turn, tb *entity.Table, a *answer) error {
	k, err := r.key(tb)
	if err != nil {
		return err
	}
	row, err := t.GetRow(tb, k)
	if row == nil {
		return err
	}
	return a.add(tb, row)
}

func (r *readSpec) scan(t *entity.Turn, tb *entity.Table, a *answer) error {
	keys, err := r.encode(tb.Key)
	if err != nil {
		return err
	}
	if given(r.After) {
		if keys.After, err = tb.Key.FromJSON(r.After); err != nil {
			return fmt.Errorf("after: %w", err)
		}
	}
	limit := *cmp.Or(r.Limit, new(0))
	if limit < 0 {
		return fmt.Errorf("the limit is %d; make it positive or leave it out", limit)
	}
	for row, err := range t.ScanRows(tb, keys, limit) {
		if err == nil {
			err = a.add(tb, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) add(tb *entity.Table, row *entity.Row) error {
	k, err := tb.Key.JSON(row.Key)
	found := foundRow{Key: jsontext.Value(k), Value: row.Value}
	if row.Expires != 0 {
		found.ExpireAt = stamp(time.UnixMilli(row.Expires))
	}
	if row.Version < tb.Version {
		found.FromVersion = row.Version
	}
	a.Rows = append(a.Rows, found)
	return err
}
