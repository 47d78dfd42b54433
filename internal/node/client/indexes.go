package client

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

var errForeignCursor = call.Errorf(call.CodeInvalidRequest,
	"the cursor is not one that this query gave, or the index has changed since; pass it on unchanged with the same filter, or leave it out to start over")

// Find answers a query of an index. It reads Redis, and calls a worker only for an index's hook.
func (c *Client) Find(ctx context.Context, q *call.IndexQuery) (page call.IndexPage, err *call.Error) {
	q.Kind, q.Method = call.Find, call.Find.Method()
	if c.amendRequest != nil {
		c.amendRequest(&q.Request)
	}
	began := time.Now()
	if refusal := c.Admit(ctx, began, &q.Request, func() {
		span := c.tel.StartSpan(q.Trace, "find", trace.SpanKindClient)
		if span.Recording() {
			q.Trace = span.Context()
			span.SetAttributes(attribute.String("shardkeel.type", q.Type), attribute.String("shardkeel.index", q.Index))
		}
		ctx, cancel := context.WithDeadline(ctx, q.Deadline)
		defer cancel()
		page, err = c.find(ctx, q)
		span.End(err)
	}); refusal != nil {
		err = refusal
	}
	typ, method := c.caller.Labels(&q.Request)
	c.tel.Call(typ, method, call.Reply{Err: err}.Code(), time.Since(began))
	return page, err
}

// find takes the latest version of the index that fits the query and is whole.
func (c *Client) find(ctx context.Context, q *call.IndexQuery) (page call.IndexPage, _ *call.Error) {
	v := c.watcher.Await(ctx, func(v *membership.View) bool { return !v.Lost[q.Type] })
	switch {
	case v == nil:
		return page, errNoView
	case v.Catalog[q.Type] == nil:
		return page, call.Errorf(call.CodeUnknownType, "the cluster has no type %.80q", q.Type)
	case q.Limit < 0 || q.Limit > call.MaxIndexPage:
		return page, call.Errorf(call.CodeInvalidRequest, "a page has 1 to %d entries, not %d", call.MaxIndexPage, q.Limit)
	}
	var first *call.Error
	var meant key.Part      // what the query bounds in a version that is being built
	var byCaller, hook bool // what guards a version that is whole
	versions := versionsFor(q, v.Catalog[q.Type].Indexes())
	for i, x := range versions {
		if byCaller && !x.ByCaller || hook && !x.Authorizes {
			continue // or an old cursor or parameter would be a way round the guard
		}
		s := search{Client: c, view: v, query: q, index: x}
		err := s.prepare()
		switch {
		case err == nil && meant != (key.Part{}) && meant != s.bounded():
			continue
		case err == nil:
			page, err = s.run(ctx)
			if err == nil || err.Code != call.CodeIndexBuilding {
				return page, err
			}
			meant = s.bounded()
		case q.External && (x.ByCaller || x.Authorizes) && i+1 < len(versions) && !s.building(ctx):
			byCaller, hook = x.ByCaller, x.Authorizes
			if err != errForeignCursor {
				break
			}
			// The cursor may be an older version's, which takes no query that this one would refuse.
			if refusal := s.judge(ctx); refusal != nil {
				return page, refusal
			}
		}
		if first == nil || err.Code == call.CodeIndexBuilding {
			first = err
		}
	}
	if first == nil {
		first = call.Errorf(call.CodeUnknownIndex, "type %q has no index %.80q that this query can use", q.Type, q.Index)
	}
	return page, first
}

// versionsFor returns the versions that may answer a query, the preferred one first.
func versionsFor(q *call.IndexQuery, all []call.Index) []call.Index {
	want := q.Declared
	exact := slices.IndexFunc(all, want.Same)
	var versions []call.Index
	if exact >= 0 && (all[exact].Public || !q.External) {
		versions = append(versions, all[exact])
	}
	for i, x := range all {
		switch {
		case i == exact || x.Name != q.Index || q.External && !x.Public:
		case want.Name == "", x.Form == want.Form:
			versions = append(versions, x)
		case exact < 0 && x.Version >= want.Version && slices.Equal(x.Key, want.Key):
			// The caller was built before the value changed, and reads it as it would a changed result.
			versions = append(versions, x)
		}
	}
	return versions
}

// search is a query of one version of an index.
type search struct {
	*Client
	view  *membership.View
	query *call.IndexQuery
	index call.Index

	keys key.Range
	// after is the place of the last page's last entry, or empty.
	after string
}

// prepare returns why this version cannot answer the query.
func (s *search) prepare() *call.Error {
	q, x := s.query, s.index
	if q.Narrow && !x.ByCaller && !x.Authorizes {
		return call.ErrNarrow
	}
	if err := s.filter(); err != nil {
		return err
	}
	if q.Cursor == "" || q.Count {
		return nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(q.Cursor) // damage shows in the comparison
	s.after = record.IndexStart(x.ID()) + string(sealed[min(macBytes, len(sealed)):])
	if !hmac.Equal([]byte(q.Cursor), []byte(s.cursor(s.after))) {
		return errForeignCursor
	}
	return nil
}

// filter works out the keys that the query asks for. The first part is the caller's name, where the index goes by that.
func (s *search) filter() *call.Error {
	q, first, byCaller := s.query, s.index.Key[0].Parameter(), s.index.ByCaller && s.query.External
	parameters := q.Parameters
	if byCaller && q.Caller == "" {
		return call.Errorf(call.CodeForbidden, "this index lists a caller's own entries, and the gateway does not know who is calling; send credentials")
	} else if byCaller && !parameters.Has(first) {
		parameters = url.Values{first: {q.Caller}}
		maps.Copy(parameters, q.Parameters)
	}
	// The test kit's callers from outside have a Range, and one that selects everything is as no parameters.
	if s.keys = q.Range; q.Declared.Name == "" || q.Range == (key.Range{Reverse: q.Range.Reverse}) {
		var err error
		if s.keys, err = s.index.Key.FromQuery(parameters); err != nil {
			return call.Errorf(call.CodeInvalidInput, "%v", err)
		}
		s.keys.Reverse = s.keys.Reverse || q.Range.Reverse
	}
	if own, err := key.Text(q.Caller); byCaller && (err != nil || !strings.HasPrefix(s.keys.Equal, own)) {
		return call.Errorf(call.CodeForbidden, "this index lists only a caller's own entries; leave out %q, or give the caller's name", first)
	}
	return nil
}

// bounded returns the part of the key that the query bounds, or the zero Part.
func (s *search) bounded() key.Part {
	given, _ := key.Values(s.keys.Equal) // it has just been encoded
	if s.keys.From+s.keys.To == "" || len(given) >= len(s.index.Key) {
		return key.Part{}
	}
	return s.index.Key[len(given)]
}

const macBytes = 16

// cursor names an entry's place, and so needs no shard's owner and no gateway's memory.
// Its signature ties it to the cluster, the index and the filter.
func (s *search) cursor(place string) string {
	mac := hmac.New(sha256.New, []byte("index cursor "+s.view.Secret))
	mac.Write(record.Line([]any{s.view.Catalog[s.query.Type].Space.Prefix, s.keys, []byte(place)}))
	return base64.RawURLEncoding.EncodeToString(append(mac.Sum(nil)[:macBytes], strings.TrimPrefix(place, record.IndexStart(s.index.ID()))...))
}

func (s *search) run(ctx context.Context) (page call.IndexPage, _ *call.Error) {
	if err := s.judge(ctx); err != nil && err.Code == call.CodeUnavailable && s.building(ctx) {
		return page, s.errBuilding() // a deploy may not have given any shard to a worker with the hook yet
	} else if err != nil {
		return page, err
	}
	// Redis may be failing over, or moving a slot.
	for wait := pause.Doubling(5*time.Millisecond, 200*time.Millisecond); ; {
		page, err := s.read(ctx)
		switch {
		case err == nil:
			return page, nil
		case errors.Is(err, storage.ErrBuilding):
			return page, s.errBuilding()
		case errors.Is(err, storage.ErrDamaged) || !pause.For(ctx, wait.NextBackOff()):
			return page, s.readFailed(ctx, err)
		}
	}
}

func (s *search) errBuilding() *call.Error {
	return call.Errorf(call.CodeIndexBuilding, "the index %q of %q is being built; `shardkeel indexes` shows how far that is, or why it cannot end", s.index.Name, s.query.Type)
}

// building reports whether the version is known not to be whole. It reads no entry.
func (s *search) building(ctx context.Context) bool {
	_, err := s.entries(key.Range{To: key.Least}).Count(ctx)
	return errors.Is(err, storage.ErrBuilding)
}

// judge has any of the type's workers run the index's hook.
func (s *search) judge(ctx context.Context) *call.Error {
	if !s.query.External || !s.index.Authorizes {
		return nil
	}
	req := s.query.Request
	req.ID, req.Target, req.Input, req.External = s.placeToJudge(), s.index.ID(), record.Line(s.keys), false
	return s.caller.Call(ctx, &req).Err
}

// placeToJudge returns an id that no entity has. In a deploy only some
// workers have the hook, so it looks for one whose shard's owner does.
func (s *search) placeToJudge() (id string) {
	const draws = 256
	space := s.view.Catalog[s.query.Type].Space
	judges := func(x call.Index) bool { return x.Same(s.index) && x.Authorizes }
	for range draws {
		id = record.NewID()
		owner := s.view.Members[s.view.Assignment(space, record.ShardOf(id, len(space.Shards))).Owner]
		if !owner.Live() {
			continue
		} else if t := owner.Hosted(space.Prefix); t != nil && slices.ContainsFunc(t.Indexes, judges) {
			break
		}
	}
	return id
}

func (s *search) entries(keys key.Range) *storage.IndexRange {
	space := s.view.Catalog[s.query.Type].Space
	return &storage.IndexRange{Browser: s.store, Space: space, Shards: s.shardKeys(space), Index: s.index.ID(), Range: keys}
}

func (s *search) read(ctx context.Context) (page call.IndexPage, err error) {
	entries := s.entries(s.keys)
	if s.query.Count {
		page.Count, err = entries.Count(ctx)
		return page, err
	}
	limit := cmp.Or(s.query.Limit, call.DefaultIndexPage)
	found, err := entries.First(ctx, s.after, limit+1)
	if len(found) > limit {
		found, page.Cursor = found[:limit], s.cursor(storage.PlaceBetween(found[limit-1], found[limit]))
	}
	page.Key, page.Items = s.index.Key, make([]call.IndexItem, len(found))
	for i, entry := range found {
		_, k, id, value, damage := entry.Split()
		if damage != nil {
			return call.IndexPage{}, errors.Join(storage.ErrDamaged, damage)
		}
		page.Items[i] = call.IndexItem{ID: id, Key: k, Value: []byte(value)}
	}
	return page, err
}

func (c *Client) shardKeys(space *record.Space) []record.ShardKey {
	keys := make([]record.ShardKey, len(space.Shards))
	for n := range keys {
		keys[n] = c.store.ShardKey(space.Prefix, n)
	}
	return keys
}
