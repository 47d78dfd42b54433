package table

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// expiries is a shard whose order has these names.
type expiries []string

func (expiries) Get(fields []string) ([][]byte, error) { return make([][]byte, len(fields)), nil }

func (e expiries) Range(r storage.Range) (storage.Ranged, error) {
	from, _ := slices.BinarySearch(e, r.From)
	return storage.Ranged{Names: e[from:min(from+r.Limit, len(e))]}, nil
}

func TestExpiredRowsGoFasterThanTheyWereWritten(t *testing.T) {
	const stored, expired = 30_000, 20_000
	tables := []record.Table{{Name: "seen", Life: "l", Rows: stored, Expires: 1}}
	var names expiries
	for n := range int64(stored) {
		names = append(names, tables[0].Of("a").Expiry(key.Int(n), n+1))
	}
	for _, c := range []struct{ now, written, removed int }{{10, 9000, 10}, {expired, 0, 512}, {expired, 4096, 8704}, {expired, 1e6, 16384}} {
		edits, err := Expire(names, "a", tables, int64(c.now), c.written)
		if err != nil {
			t.Fatal(err)
		}
		if e := edits[0]; len(e.Writes) != c.removed || e.Rows != int64(stored-c.removed) || e.Expires != int64(c.removed+1) {
			t.Errorf("%+v: %d rows were removed, which leaves %+v", c, len(e.Writes), e.Table)
		}
	}
}

// Removing an expired row changes no version, so a caller may still hold a view that showed it.
func TestATableVariesUntilTheVersionAfterItsLastExpiry(t *testing.T) {
	spec := &Spec{Name: "seen", Key: key.Shape{{Kind: key.Boolean}}, Version: 1}
	var tables []record.Table
	apply := func(edits []Edit, err error) (varies bool) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		tables, _ = Apply("a", tables, edits)
		return (&Draft{Tables: tables}).Expires(spec)
	}
	put := func(expires int64) ([]Edit, error) {
		d := &Draft{ID: "a", Tables: tables, Now: 1, NewLife: record.NewID}
		if err := d.Put(spec, key.Bool(true), []byte("1"), expires); err != nil {
			return nil, err
		}
		return d.Finish()
	}
	if !apply(put(5)) {
		t.Error("a table with a row that expires does not vary")
	}
	if !apply(Expire(expiries{tables[0].Of("a").Expiry(key.Bool(true), 5)}, "a", tables, 6, 0)) {
		t.Error("a view from before the row expired would pass for unmodified")
	}
	if apply(put(0)) {
		t.Error("the table still varies under a later version")
	}
}
