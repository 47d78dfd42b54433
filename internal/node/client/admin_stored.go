package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errBadCursor = call.Errorf(call.CodeInvalidRequest, "the cursor is not one that this listing gave; pass it on unchanged, or leave it out to start over")

// seal makes a value opaque, and safe in a URL.
func seal(v any) string {
	b, _ := json.Marshal(v) // plain data
	return base64.RawURLEncoding.EncodeToString(b)
}

func unseal(text string, into any) bool {
	b, err := base64.RawURLEncoding.DecodeString(text)
	return err == nil && json.Unmarshal(b, into) == nil
}

func unknownType(name string) *call.Error {
	return call.Errorf(call.CodeUnknownType, "the cluster has no type %.80q; GET /v1/cluster/types lists them", name)
}

// storedSpace returns the space of a type that keeps its entities in Redis.
func (c *Client) storedSpace(typ string, singleton bool) (*membership.View, *record.Space, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, nil, err
	}
	switch entry := v.Catalog[typ]; {
	case entry == nil:
		err = unknownType(typ)
	case singleton && entry.Space.Shape != record.Singleton:
		err = call.Errorf(call.CodeUnknownType, "%q is not a singleton; use /v1/cluster/types/%s/entities", typ, typ)
	case !singleton && entry.Space.Shape == record.Singleton:
		err = call.Errorf(call.CodeUnknownType, "%q is a singleton; use /v1/cluster/singletons/%s", typ, typ)
	case entry.Space.Shape == record.Local:
		err = call.Errorf(call.CodeInvalidRequest, "type %q lives in its workers' memory and stores nothing; call it through the public API", typ)
	default:
		return v, entry.Space, nil
	}
	return nil, nil, err
}

// readFailed logs the cause, which may name an address, and keeps it from the caller.
func (c *Client) readFailed(ctx context.Context, err error) *call.Error {
	c.log.WarnContext(ctx, "reading from Redis failed", "error", err)
	if errors.Is(err, storage.ErrDamaged) {
		return call.Errorf(call.CodeHandlerFailed, "what Redis holds for this entity is damaged; the gateway's log has the cause")
	}
	return call.Errorf(call.CodeUnavailable, "Redis did not answer; try again shortly")
}

// Entities lists the stored ids of a type that start with prefix.
func (c *Client) Entities(ctx context.Context, typ, prefix string, page admin.Page) (admin.EntityList, *call.Error) {
	_, space, refusal := c.storedSpace(typ, false)
	if refusal != nil {
		return admin.EntityList{}, refusal
	}
	var at storage.IDCursor
	if page.Cursor != "" && (!unseal(page.Cursor, &at) || at.Shard < 0 || at.Shard >= len(space.Shards)) {
		return admin.EntityList{}, errBadCursor
	}
	ids, next, err := c.store.IDs(ctx, space, prefix, at, page.Limit)
	if err != nil {
		return admin.EntityList{}, c.readFailed(ctx, err)
	}
	list := admin.EntityList{IDs: ids}
	if next != nil {
		list.Cursor = seal(next)
	}
	return list, nil
}

// inspected is an entity as it was last committed, and where.
type inspected struct {
	record.Entity
	meta  record.Meta
	view  *membership.View
	space *record.Space
	shard int
	key   record.ShardKey
}

func (c *Client) inspect(ctx context.Context, target admin.Target) (found inspected, refusal *call.Error) {
	found.view, found.space, refusal = c.storedSpace(target.Type, target.Singleton)
	if refusal == nil && !target.Singleton {
		refusal = call.CheckID(target.ID)
	}
	if refusal != nil {
		return found, refusal
	}
	found.shard = record.ShardOf(target.ID, len(found.space.Shards))
	found.key = c.store.ShardKey(found.space.Prefix, found.shard)
	var err error
	found.Entity, found.meta, err = storage.Inspect(ctx, c.store, found.key, target.ID)
	switch {
	case err != nil:
		return found, c.readFailed(ctx, err)
	case found.Version == "":
		return found, call.Errorf(call.CodeNotFound, "nothing is stored there; a state is stored by its first successful command")
	}
	return found, nil
}

// Inspect reads an entity or a singleton from Redis. It needs no worker, and activates nothing.
func (c *Client) Inspect(ctx context.Context, target admin.Target) (admin.Entity, *call.Error) {
	found, refusal := c.inspect(ctx, target)
	if refusal != nil {
		return admin.Entity{}, refusal
	} else if !json.Valid(found.State) {
		return admin.Entity{}, c.readFailed(ctx, errors.Join(storage.ErrDamaged, errors.New("the state is not JSON")))
	}
	v, extra := found.view, &found.meta
	e := admin.Entity{
		Type: target.Type, ID: target.ID, State: found.State, StateVersion: found.StateVersion, Version: found.Version,
		Timers: []admin.Timer{}, Shard: found.shard,
	}
	if owner := v.Assignment(found.space, found.shard).Owner; !found.space.Shape.IsLocal() && v.Members[owner].Live() {
		e.Owner = owner
	}
	if err := describeTables(&e, extra, v.Catalog[target.Type]); err != nil {
		return admin.Entity{}, c.readFailed(ctx, err)
	}
	if extra.Expires != 0 {
		e.ExpiresAt = instant(extra.Expires)
	}
	for _, t := range extra.Timers {
		e.Timers = append(e.Timers, admin.Timer{
			Name: t.Name, Method: t.Method, Input: t.Input, DueAt: instant(t.Due),
			EveryMillis: t.Every.Milliseconds(), Cron: t.Cron, Failures: t.Failures,
		})
	}
	slices.SortFunc(e.Timers, func(a, b admin.Timer) int { return cmp.Or(a.DueAt.Compare(b.DueAt), cmp.Compare(a.Name, b.Name)) })
	return e, nil
}

// instant stops at the last year that RFC 3339 can spell.
func instant(unixMillis int64) time.Time {
	const endOf9999 = 253_402_300_799_999
	return time.UnixMilli(min(max(unixMillis, 0), endOf9999)).UTC()
}

// Remove deletes an entity or a singleton's state through its owner, whether or not its type allows callers to.
func (c *Client) Remove(ctx context.Context, target admin.Target) *call.Error {
	return c.Call(ctx, &call.Request{
		Type: target.Type, ID: target.ID, Singleton: target.Singleton, Kind: call.Remove, Method: call.Remove.Method(),
	}).Err
}

// DeleteType removes a type with no live host. confirm must repeat its name.
func (c *Client) DeleteType(ctx context.Context, typ, confirm string) *call.Error {
	if confirm != typ {
		return call.Errorf(call.CodeInvalidRequest, "this removes all of the type's data for good; to go ahead, give its name again as ?confirm=")
	}
	if _, refusal := c.view(); refusal != nil {
		return refusal
	}
	err := membership.DeleteType(ctx, c.watcher, typ)
	if hosted, ok := errors.AsType[*membership.HostedError](err); ok {
		return call.Errorf(call.CodeConflict, "type %q cannot be deleted while %v; stop its hosts first, and mark any dead ones down", typ, hosted)
	}
	switch {
	case errors.Is(err, membership.ErrNoType):
		return unknownType(typ)
	case errors.Is(err, membership.ErrUnsettled):
		return call.Errorf(call.CodeConflict, "type %q cannot be deleted, as %v; run a worker of each type in them for a moment, and stop it in good order", typ, err)
	case err != nil:
		c.log.WarnContext(ctx, "deleting a type failed", "type", typ, "error", err)
		return call.Errorf(call.CodeOutcomeUnknown, "Redis did not confirm the whole deletion; repeat the request to finish it")
	}
	c.log.InfoContext(ctx, "deleted a type", "type", typ)
	return nil
}
