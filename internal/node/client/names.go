package client

import (
	"cmp"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Names returns what else a type is known by. While it is not known, that is its own name.
func (c *Client) Names(typ string) record.Names {
	if v := c.watcher.View(); v != nil && v.Catalog[typ] != nil {
		space := v.Catalog[typ].Space
		return record.Names{Prefix: space.Prefix, First: cmp.Or(space.FirstName, typ), All: v.Renamed[space.Prefix]}
	}
	return record.Names{Prefix: typ, First: typ}
}
