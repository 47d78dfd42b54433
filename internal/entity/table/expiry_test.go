package table

import (
	"fmt"
	"slices"
	"strings"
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

func TestARemovalOfExpiredRowsGoesByTheWeightOfTheirKeys(t *testing.T) {
	const stored = 5000
	for _, c := range []struct {
		keyBytes, now int
		owed          Debt
		removed       int
	}{
		{128, 10, 1 << 20, 10},
		{128, stored - 1, 0, 256},
		{896, stored - 1, 0, 64},
		{128, stored - 1, 1 << 20, 4096},
	} {
		// The second table waits for the first.
		tables := []record.Table{{Name: "a", Life: "l", Rows: stored, Expires: 1}, {Name: "b", Life: "l", Rows: 1, Expires: stored - 1}}
		var names expiries
		for n := range int64(stored) {
			names = append(names, tables[0].Of("a").Expiry(fmt.Sprintf("%0*d", c.keyBytes, n), n+1))
		}
		edits, err := Expire(names, "a", tables, int64(c.now), c.owed)
		if err != nil {
			t.Fatal(err)
		}
		if e := edits[0]; len(edits) != 1 || len(e.Writes) != c.removed || e.Rows != int64(stored-c.removed) || e.Expires != int64(c.removed+1) {
			t.Errorf("%+v: %d rows were removed in %d edits, which leaves %+v", c, len(e.Writes), len(edits), e.Table)
		}
	}
}

func TestOnlyTheLatestRowsThatExpireAreOwed(t *testing.T) {
	put := func(rows int, expires int64) []Edit {
		return []Edit{{Writes: slices.Repeat([]Write{{Key: strings.Repeat("k", 128), Row: &record.Row{Expires: expires}}}, rows)}}
	}
	var d Debt
	for _, turn := range []struct {
		edits []Edit
		rows  Debt
		due   bool
	}{{put(1000, 0), 0, false}, {put(200, 1), 200, false}, {put(1000, 1), 1200, true}, {put(3, 1), 3, false}} {
		if d = d.After(turn.edits); d != 256*turn.rows || d.Due() != turn.due {
			t.Errorf("the debt is %d, and should be that of %d rows", d, turn.rows)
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
