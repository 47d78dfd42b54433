package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// This file compares the stored tables with their model. All of it runs under the world's lock.

// storedFields and storedOrder read through a connection that is never closed, so they cannot fail.
func (w *world) storedFields(shard record.ShardKey, fields ...string) [][]byte {
	found, _ := w.store.Peek(w.life, []storage.Look{{Shard: shard, Gets: [][]string{fields}}})
	return found[0].Got[0].Values
}

func (w *world) storedOrder(shard record.ShardKey, prefix string) []string {
	all := storage.Range{Place: record.Order, From: prefix, Before: prefix + "\xff", Limit: math.MaxInt}
	found, _ := w.store.Peek(w.life, []storage.Look{{Shard: shard, Ranges: []storage.Range{all}}})
	return found[0].Ranged[0].Names
}

func (w *world) storedTables(a *account) []record.Table {
	meta := w.storedFields(a.shard, record.MetaField(a.id))[0]
	if meta == nil {
		return nil
	}
	return decode[record.Meta](meta).Tables // an account has no timers, which would follow on more lines
}

// storedTable is empty for one that has never had a row.
func storedTable(tables []record.Table, name string) *record.Table {
	if at := slices.IndexFunc(tables, func(t record.Table) bool { return t.Name == name }); at >= 0 {
		return &tables[at]
	}
	return &record.Table{Name: name}
}

// storedHead returns the revision that an account's headTable names, or nil.
func (w *world) storedHead(a *account) *revision {
	field := storedTable(w.storedTables(a), headTable).Of(a.id).Field(key.Int(0))
	if r, _ := record.DecodeRow(w.storedFields(a.shard, field)[0]); r != nil {
		return w.revisions[decode[int](r.Value)]
	}
	return nil
}

// wrongTables names a difference between an account's stored tables and its model, or is empty.
func (w *world) wrongTables(a *account) string {
	var models [len(tableNames)]tableModel
	if head := a.head(); head != nil {
		models = head.tables
	}
	stored := w.storedTables(a)
	for n, name := range tableNames {
		if fault := w.wrongTable(a, storedTable(stored, name), &models[n]); fault != "" {
			return fmt.Sprintf("the table %s of %v %s", name, a, fault)
		}
	}
	return ""
}

func (w *world) wrongTable(a *account, table *record.Table, model *tableModel) string {
	var fields, expiries, wantExpiries []string
	rows := table.Of(a.id)
	for _, name := range w.storedOrder(a.shard, string(rows)) {
		if _, at := rows.SplitExpiry(name); at != 0 {
			expiries = append(expiries, name)
		} else {
			fields = append(fields, name)
		}
	}
	stored := tableModel{rows: map[int64]row{}}
	for i, value := range w.storedFields(a.shard, fields...) {
		encoded := strings.TrimPrefix(fields[i], string(rows))
		r, err := record.DecodeRow(value)
		if r == nil || err != nil {
			return fmt.Sprintf("has %q in the order, and no such row", fields[i])
		}
		stored.rows[decodeKey(encoded)] = row{decode[int](r.Value), r.Expires}
		if r.Expires != 0 {
			wantExpiries = append(wantExpiries, rows.Expiry(encoded, r.Expires))
		}
	}
	slices.Sort(wantExpiries)
	switch got, want := stored.liveAt(time.Now()), model.liveAt(time.Now()); {
	case !maps.Equal(got, want):
		return fmt.Sprintf("has the rows %.300s, and the model %.300s", fmt.Sprint(got), fmt.Sprint(want))
	case table.Rows != int64(len(fields)):
		return fmt.Sprintf("has %d rows, and counts %d", len(fields), table.Rows)
	case int64(table.Last) != model.last:
		return fmt.Sprintf("has had the key %d, and says %d", model.last, table.Last)
	case !slices.Equal(expiries, wantExpiries):
		return fmt.Sprintf("lists the expiries %q, and its rows have %q", expiries, wantExpiries)
	}
	return ""
}

var integerKeys = key.For[int64]()

func decodeKey(encoded string) int64 {
	k, err := integerKeys.Decode(encoded)
	if err != nil {
		panic(err) // nothing here damages what is stored
	}
	return k
}

// leftoverRows names a row that has expired or is no table's, a mark of such rows, or the Meta of an absent account. Otherwise it is empty.
// The rows of customers are judged by their secrets.
func (w *world) leftoverRows() string {
	reachable := map[string]bool{}
	for _, a := range w.accounts {
		if a.head() == nil && w.storedFields(a.shard, record.MetaField(a.id))[0] != nil {
			return fmt.Sprintf("%v is absent, and has a Meta", a)
		}
		for _, table := range w.storedTables(a) {
			rows := table.Of(a.id)
			for _, name := range w.storedOrder(a.shard, string(rows)) {
				_, at := rows.SplitExpiry(name)
				reachable[name] = at == 0
			}
		}
	}
	for _, f := range w.data.Fields("") {
		if kind := f.Name[0]; kind == record.KindGarbage || kind == record.KindRow && typeOf(f.Shard) != customers && !reachable[f.Name] {
			return fmt.Sprintf("%s has the field %q", f.Shard, f.Name)
		}
	}
	for _, shard := range w.accountShards() {
		for _, name := range w.storedOrder(shard, "") {
			if name[0] != record.KindIndex && !reachable[name] {
				return fmt.Sprintf("the order of %s has %q", shard, name)
			}
		}
	}
	return ""
}

func (w *world) accountShards() (shards []record.ShardKey) {
	for n := range w.limits.Shards {
		shards = append(shards, w.store.ShardKey(accounts, n))
	}
	return shards
}
