package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Held lists the entities that transactions hold, of one type or, where that is empty, of all. It needs no worker.
func (c *Client) Held(ctx context.Context, typ string, limit int) (admin.HeldList, *call.Error) {
	list := admin.HeldList{Held: []admin.Held{}}
	v, refusal := c.view()
	if refusal != nil {
		return list, refusal
	} else if typ != "" && v.Catalog[typ] == nil {
		return list, unknownType(typ)
	}
	now := time.Now().UnixMilli()
	for _, entry := range sendersByPrefix(v, typ) {
		if entry.Space.Shape.IsLocal() {
			continue
		}
		held, total, err := storage.LongestHeld(ctx, c.store, entry.Space, limit)
		if err != nil {
			return list, c.readFailed(ctx, err)
		}
		list.Total += total
		for _, h := range held {
			last := record.Address{Type: h.Last.Prefix, ID: h.Last.ID, Singleton: h.Last.ID == ""}
			if known := v.InSpace(h.Last.Prefix); known != nil {
				last.Type = known.Type.Name
			}
			// The owner's clock may be ahead of this one.
			list.Held = append(list.Held, admin.Held{Type: entry.Type.Name, ID: h.ID, Since: instant(h.Since), AgeMillis: max(now-h.Since, 0), WaitsFor: showAddress(last)})
		}
	}
	slices.SortFunc(list.Held, func(a, b admin.Held) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID))
	})
	list.Held = list.Held[:min(len(list.Held), limit)]
	return list, nil
}
