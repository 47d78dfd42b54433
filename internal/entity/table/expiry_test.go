package table

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// expiries is a shard in which every range has these names.
type expiries []string

func (expiries) Get(fields []string) ([][]byte, error) { return make([][]byte, len(fields)), nil }

func (e expiries) Range(storage.Range) (storage.Ranged, error) { return storage.Ranged{Names: e}, nil }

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
	if !apply(Expire(expiries{tables[0].Of("a").Expiry(key.Bool(true), 5)}, "a", tables, 6)) {
		t.Error("a view from before the row expired would pass for unmodified")
	}
	if apply(put(0)) {
		t.Error("the table still varies under a later version")
	}
}
