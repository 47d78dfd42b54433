package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// describeTables adds an entity's tables and index entries to what is shown of it.
func describeTables(e *admin.Entity, meta *record.Meta, entry *membership.Entry) error {
	e.Tables, e.IndexEntries = []admin.Table{}, []admin.IndexEntry{}
	for _, t := range meta.Tables {
		e.Tables = append(e.Tables, admin.Table{Name: t.Name, Key: t.Key.String(), Rows: t.Rows})
	}
	declared := entry.Indexes()
	for _, stored := range meta.Entries {
		id, k, _, value, damage := stored.Split()
		parts, err := key.Values(k)
		if err = cmp.Or(damage, err); err != nil || !json.Valid([]byte(value)) {
			return errors.Join(storage.ErrDamaged, err)
		}
		name, rest, _ := strings.Cut(id, ".")
		number, _, _ := strings.Cut(rest, ".")
		shown := admin.IndexEntry{Index: name, Key: record.Line(parts), Value: []byte(value)}
		shown.Version, _ = strconv.Atoi(number) // zero shows the damage
		if at := slices.IndexFunc(declared, func(x call.Index) bool { return x.ID() == id }); at >= 0 {
			if shown.Key, err = declared[at].Key.JSON(k); err != nil {
				return errors.Join(storage.ErrDamaged, err)
			}
		}
		e.IndexEntries = append(e.IndexEntries, shown)
	}
	return nil
}

// rowCursor is a place in a listing of rows.
type rowCursor struct {
	Table   string `json:"t"`
	After   string `json:"a"`
	Reverse bool   `json:"r,omitempty"`
}

// Rows reads a page of an entity's table from Redis. It needs no worker, and activates nothing.
func (c *Client) Rows(ctx context.Context, q admin.RowQuery) (admin.RowList, *call.Error) {
	list := admin.RowList{Rows: []admin.Row{}}
	found, refusal := c.inspect(ctx, q.Target)
	if refusal != nil {
		return list, refusal
	}
	at := rowCursor{Table: q.Table, Reverse: q.Reverse}
	if q.Cursor != "" && (!unseal(q.Cursor, &at) || at.Table != q.Table || at.Reverse != q.Reverse || at.After == "") {
		return list, errBadCursor
	}
	place := slices.IndexFunc(found.meta.Tables, func(t record.Table) bool { return t.Name == q.Table })
	if place < 0 && !slices.Contains(found.view.Catalog[q.Type].Type.Tables, q.Table) {
		return list, call.Errorf(call.CodeNotFound, "%q has no table %.80q; it declares %q", q.Type, q.Table, found.view.Catalog[q.Type].Type.Tables)
	} else if place < 0 {
		return list, nil
	}
	table := &found.meta.Tables[place]
	rows, last, err := storage.Rows(ctx, c.store, found.key, table.Of(q.ID), key.Range{After: at.After, Reverse: q.Reverse}, q.Limit)
	if err != nil {
		return list, c.readFailed(ctx, err)
	}
	for _, row := range rows {
		shown := admin.Row{Value: row.Value, RowVersion: row.Version}
		if shown.Key, err = table.Key.JSON(row.Key); err != nil || !json.Valid(row.Value) {
			return list, c.readFailed(ctx, errors.Join(storage.ErrDamaged, err))
		} else if row.Expires != 0 {
			shown.ExpiresAt = instant(row.Expires)
		}
		if row.Live(time.Now().UnixMilli()) {
			list.Rows = append(list.Rows, shown)
		}
	}
	if at.After = last; last != "" {
		list.Cursor = seal(at)
	}
	return list, nil
}

// Indexes lists the indexes of one type, or of all where that is empty, with how far each is built.
func (c *Client) Indexes(ctx context.Context, typ string) ([]admin.Index, *call.Error) {
	v, refusal := c.view()
	if refusal != nil {
		return nil, refusal
	} else if typ != "" && v.Catalog[typ] == nil {
		return nil, unknownType(typ)
	}
	all := []admin.Index{}
	for _, name := range slices.Sorted(maps.Keys(v.Catalog)) {
		if typ != "" && name != typ {
			continue
		}
		entry := v.Catalog[name]
		for _, x := range entry.Indexes() {
			entries := storage.IndexRange{Browser: c.store, Space: entry.Space, Shards: c.shardKeys(entry.Space), Index: x.ID()}
			shown, err := entries.Progress(ctx)
			if err != nil {
				return nil, c.readFailed(ctx, err)
			}
			shown.Type, shown.Name, shown.Version, shown.Key, shown.Public = name, x.Name, x.Version, x.Key.String(), x.Public
			all = append(all, shown)
		}
	}
	return all, nil
}
