package shardkeel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// IndexType finds the entities of a type by keys of type K, and has a V for each.
type IndexType[ID ~string, K, V any] struct {
	decl *indexDecl
	keys key.Codec[K]
}

// An indexDecl is an IndexType without its type parameters.
type indexDecl struct {
	call.Index
	faultList
	owner *typeDecl
	value *codec.Codec
	// entries appends those of a decoded state.
	entries func(to *[]index.Entry, as *call.Index, id string, state any) error
}

func (d *indexDecl) label() string { return fmt.Sprintf("the authorization of index %q", d.Name) }

// Entry is what an entity puts in an index. Use [None] for a Value that is not needed.
type Entry[K, V any] struct {
	Key   K
	Value V
}

// Index declares an index of e. K is as for a [Table]. The function gives an entity's entries, up to
// 256 in all its indexes, and must depend on nothing but the id and the state. They are stored by the
// commit that stores the state, so a query sees every write that was answered before it began.
//
// A new index is built in the background, and so is one whose K or V has changed. After any other
// change to what the function returns, raise its [IndexVersion].
func Index[ID ~string, S, K, V any](e *Type[ID, S], name string, entries func(id ID, state *S) []Entry[K, V], options ...IndexOption) *IndexType[ID, K, V] {
	keys, d := key.For[K](), &indexDecl{owner: e.decl, value: codec.For(reflect.TypeFor[V]())}
	d.Index = call.Index{Name: name, Version: 1, Key: keys.Shape, Form: record.IndexForm(keys.Shape, d.value.Outline())}
	d.entries = func(to *[]index.Entry, as *call.Index, id string, state any) error {
		for _, entry := range entries(ID(id), state.(*S)) {
			k, badKey := keys.Encode(&entry.Key)
			value, badValue := d.value.EncodeStored(&entry.Value)
			if err := errors.Join(badKey, badValue); err != nil {
				return fmt.Errorf("encode an entry: %w", err)
			}
			*to = append(*to, index.Entry{Index: as, Key: k, Value: value})
		}
		return nil
	}
	for _, option := range options {
		option.applyToIndex(d)
	}
	switch {
	case keys.Fault != nil:
		d.fault("%v", keys.Fault)
	case entries == nil:
		d.fault("it has no function")
	case d.ByCaller && (!d.Public || keys.Shape[0].Kind != key.String):
		d.fault("ByCaller is for a Public index whose key begins with a string")
	}
	e.decl.mu.Lock()
	defer e.decl.mu.Unlock()
	e.decl.indexes = append(e.decl.indexes, d)
	return &IndexType[ID, K, V]{d, keys}
}

// An IndexOption adjusts the declaration of an index. [Public] is one.
type IndexOption interface{ applyToIndex(*indexDecl) }

type indexOption func(*indexDecl)

func (o indexOption) applyToIndex(d *indexDecl) { o(d) }

func (p public) applyToIndex(d *indexDecl) { d.Public = bool(p) }

// ByCaller makes the first part of a [Public] index's key the name of whoever queries it through the REST
// API, as [Turn.Caller] gives it. Any scope that reads some of the type will then do.
func ByCaller() IndexOption { return indexOption(func(d *indexDecl) { d.ByCaller = true }) }

// IndexVersion numbers an index's function, which is version 1 without this option. A new version is built
// beside the old. If the type still declares that too, it answers the queries that fit it until the new one is whole.
func IndexVersion(version int) IndexOption {
	return indexOption(func(d *indexDecl) {
		if d.Version = version; version < 1 {
			d.fault("IndexVersion is %d; make it positive or leave it out", version)
		}
	})
}

// Name returns the index's name.
func (x *IndexType[ID, K, V]) Name() string { return x.decl.Name }

// Authorize sets a check that runs on a worker before every query of a [Public] index from the REST API. Any
// scope that reads some of the type will then do. To refuse, return a [Reject] with status 403. The turn
// is no entity's, and tells the caller and its claims. The range has the query's Equal, Parts, From, To and Reverse.
func (x *IndexType[ID, K, V]) Authorize(app *App, check func(t *Turn, r Range[K]) error) {
	app.register(x.decl.owner, x.decl, func(t *entity.Turn, _ []byte) (_, _ []byte, err error) {
		var encoded key.Range
		if err := json.Unmarshal(t.Input, &encoded); err != nil {
			return nil, nil, err
		}
		r, err := decodeRange(x.keys, encoded)
		if err != nil {
			return nil, nil, call.Errorf(call.CodeInvalidInput, "%v", err)
		}
		return nil, nil, handlerError(check(&Turn{app: app, decl: x.decl.owner, inner: t}, r))
	})
}

// Page is a part of what a query of an index has found. It is no snapshot: each item was there at some moment during the query.
type Page[ID ~string, K, V any] struct {
	// Items are in the order of their keys, and then of their ids. A time in a key is in UTC.
	Items []Item[ID, K, V] `json:"items"`
	// Cursor is for the [Range] of the next page. It is empty on the last.
	Cursor string `json:"cursor,omitempty"`
}

// Item is an [Entry] with the id of its entity.
type Item[ID ~string, K, V any] struct {
	ID    ID `json:"id"`
	Key   K  `json:"key"`
	Value V  `json:"value"`
}

// ErrIndexBuilding matches, with [errors.Is], the error of a query whose index is not whole yet.
var ErrIndexBuilding = errors.New("shardkeel: the index is being built")

// Find returns a page of the entries in a range. It reads every shard of the type
// in Redis, and wakes no entity. An error is an [*Error]. See [ErrIndexBuilding].
func (x *IndexType[ID, K, V]) Find(ctx context.Context, c *Cluster, r Range[K]) (page Page[ID, K, V], _ error) {
	found, err := x.query(ctx, c, &r, call.IndexQuery{Limit: r.Limit, Cursor: r.Cursor})
	if err != nil {
		return page, err
	}
	items := make([]Item[ID, K, V], len(found.Items))
	for i, item := range found.Items {
		items[i].ID = ID(item.ID)
		if items[i].Key, err = x.keys.Decode(item.Key); err != nil {
			return page, invalidResult(call.Find, err)
		} else if items[i].Value, err = decodeResult[V](x.decl.value, call.Find, item.Value); err != nil {
			return page, err
		}
	}
	return Page[ID, K, V]{items, found.Cursor}, nil
}

// Count returns the number of entries in a range, whose Limit and Cursor it ignores. It does not read them.
func (x *IndexType[ID, K, V]) Count(ctx context.Context, c *Cluster, r Range[K]) (int, error) {
	found, err := x.query(ctx, c, &r, call.IndexQuery{Count: true})
	return int(found.Count), err
}

func (x *IndexType[ID, K, V]) query(ctx context.Context, c *Cluster, r *Range[K], q call.IndexQuery) (page call.IndexPage, err error) {
	q.Type, q.Index, q.Declared = x.decl.owner.name, x.decl.Name, x.decl.Index
	if q.Range, err = r.encode(x.keys); err != nil {
		return page, callError(call.Errorf(call.CodeInvalidInput, "%v", err), err)
	}
	reply := c.whenUp(ctx, func(ctx context.Context) (reply call.Reply) {
		page, reply.Err = c.client.Find(ctx, new(q))
		return reply
	})
	return page, replyError(ctx, reply.Err)
}

// addIndexes checks the type's, and gives them to t. The caller holds the type's lock.
func (h *hosting) addIndexes(t *entity.Type) {
	d, decls := h.decl, slices.Clone(h.decl.indexes)
	var hosted []*entity.Index
	for i, x := range decls {
		switch {
		case d.shape.IsLocal():
			h.fault("index %q does not apply, since a Local type has no fenced commit", x.Name)
		case !call.ValidName(x.Name):
			h.fault("the name of index %q must match %s", x.Name, call.NamePattern)
		case slices.ContainsFunc(decls[:i], func(other *indexDecl) bool { return other.Name == x.Name && other.Version == x.Version }):
			h.fault("index %q is declared twice; keep one, or give the new one a higher IndexVersion", x.Name)
		case h.handlers[x] != nil && !x.Public:
			h.fault("index %q has an authorization, and no route; make it Public", x.Name)
		}
		for _, fault := range x.faults {
			h.fault("index %q: %s", x.Name, fault)
		}
		for _, fault := range x.value.CheckState() {
			h.fault("a value of index %q would lose data: %s", x.Name, fault)
		}
		described := &entity.Index{Index: x.Index, Value: x.value.ResultSchema(), Authorize: h.handlers[x]}
		described.Authorizes = described.Authorize != nil
		hosted = append(hosted, described)
	}
	t.Indexes = hosted
	// The state is decoded anew, so that the entries are those which a build would make from what is stored.
	t.Entries = func(t *entity.Turn, stored []byte) (entries []index.Entry, _ error) {
		state := reflect.New(d.stateType).Interface()
		if err := d.decodeState(stored, state); err != nil {
			return nil, err
		}
		for i, x := range decls {
			as := &hosted[i].Index
			guard.Run(func() error { return x.entries(&entries, as, t.ID, state) }, func(err error) {
				if err != nil {
					entries = append(entries, index.Entry{Index: as, Err: err})
				}
			})
		}
		return entries, nil
	}
}
