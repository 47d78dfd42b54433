package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var kindNames = map[call.Kind]string{
	call.Command: "command", call.Query: "query", call.View: "view", call.Delete: "delete", call.Watch: "events",
}

func (c *Client) view() (*membership.View, *call.Error) {
	if v := c.watcher.View(); v != nil {
		return v, nil
	}
	return nil, errNoView
}

// Members lists the members by name, those lately down included.
func (c *Client) Members() ([]admin.Member, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, err
	}
	owned := map[string]int{}
	for _, space := range v.Spaces {
		for _, s := range table(space) {
			owned[s.Owner]++
		}
	}
	// When the last workers have crashed, none is left to say so in the view.
	failing := c.receptionist.Failing()
	allSilent := !slices.ContainsFunc(v.Live(), func(m *record.Member) bool { return !slices.Contains(failing, m.UID) })
	members := []admin.Member{}
	for uid, m := range v.Members {
		members = append(members, admin.Member{
			UID: uid, Name: m.Name, Address: m.Address, Status: string(m.Status),
			Reachable: m.Live() && !m.Unreachable && !allSilent, Drained: m.Drained,
			Roles: append([]string{}, m.Roles...), Version: m.Version, Shards: owned[uid],
		})
	}
	slices.SortFunc(members, func(a, b admin.Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return members, nil
}

// Types lists the catalog by name.
func (c *Client) Types() ([]admin.Type, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, err
	}
	types := []admin.Type{}
	for _, name := range slices.Sorted(maps.Keys(v.Catalog)) {
		entry := v.Catalog[name]
		t := admin.Type{
			Name: name, Prefix: entry.Space.Prefix, Shape: entry.Space.Shape.String(), Shards: len(table(entry.Space)), Role: entry.Type.Role,
			StateVersion: entry.Space.StateVersion, Hosts: []string{}, Methods: []admin.Method{}, Paused: typeIsPaused(v, name),
		}
		for _, m := range entry.Hosts {
			t.Hosts = append(t.Hosts, m.UID)
		}
		for _, method := range slices.Sorted(maps.Keys(entry.Methods)) {
			m := entry.Methods[method]
			t.Methods = append(t.Methods, admin.Method{Name: m.Name, Kind: kindNames[m.Kind], Public: m.Public})
		}
		types = append(types, t)
	}
	return types, nil
}

// Shards returns a type's shard table.
func (c *Client) Shards(typ string) ([]admin.Shard, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, err
	}
	entry := v.Catalog[typ]
	if entry == nil {
		return nil, unknownType(typ)
	}
	shards := make([]admin.Shard, len(table(entry.Space)))
	for i, s := range table(entry.Space) {
		shards[i] = admin.Shard{Shard: i, Owner: s.Owner, Epoch: s.Epoch}
	}
	return shards, nil
}

// table is a space's shards, as far as they are assigned.
func table(space *record.Space) []record.Assignment {
	if space.Shape != record.Sharded {
		return nil
	}
	return space.Shards
}

// Singletons lists the catalog's singletons by name.
func (c *Client) Singletons() ([]admin.Singleton, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, err
	}
	singletons := []admin.Singleton{}
	for _, name := range slices.Sorted(maps.Keys(v.Catalog)) {
		if space := v.Catalog[name].Space; space.Shape == record.Singleton {
			lock := v.Assignment(space, 0)
			if !v.Members[lock.Owner].Live() {
				lock.Owner = ""
			}
			singletons = append(singletons, admin.Singleton{Name: name, Owner: lock.Owner, Epoch: lock.Epoch})
		}
	}
	return singletons, nil
}

// Drain makes a member hand off its shards and take none until it is resumed.
func (c *Client) Drain(ctx context.Context, uid string) *call.Error {
	return c.amend(ctx, uid, func(s *record.Standing) { s.Drained = true })
}

// Resume lets a drained member take shards again.
func (c *Client) Resume(ctx context.Context, uid string) *call.Error {
	return c.amend(ctx, uid, func(s *record.Standing) { s.Drained = false })
}

// Down ends a UID. A process that is still alive joins anew.
func (c *Client) Down(ctx context.Context, uid string) *call.Error {
	return c.amend(ctx, uid, func(s *record.Standing) { s.Status = record.Down })
}

func (c *Client) amend(ctx context.Context, uid string, amend func(*record.Standing)) *call.Error {
	v, err := c.view()
	if err != nil {
		return err
	}
	if v.Members[uid] == nil {
		return call.Errorf(call.CodeNotFound, "no member has the UID %.80q; GET /v1/cluster/members lists them", uid)
	}
	if err := c.watcher.Amend(ctx, uid, amend); err != nil {
		c.log.WarnContext(ctx, "changing a member failed", "uid", uid, "error", err)
		return call.Errorf(call.CodeOutcomeUnknown, "Redis did not confirm the change; it is safe to repeat")
	}
	return nil
}
