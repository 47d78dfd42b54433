package httpapi

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/idpath"
)

const (
	defaultPageLimit = 100
	maxPageLimit     = 1000
)

var errMalformedQuery = call.Errorf(call.CodeInvalidRequest, "the query string is malformed; percent-encode its values")

// Stored shows and removes what a cluster keeps in Redis.
type Stored interface {
	Entities(ctx context.Context, typ, prefix string, page admin.Page) (admin.EntityList, *call.Error)
	Inspect(ctx context.Context, target admin.Target) (admin.Entity, *call.Error)
	Rows(ctx context.Context, q admin.RowQuery) (admin.RowList, *call.Error)
	Indexes(ctx context.Context, typ string) ([]admin.Index, *call.Error)
	Held(ctx context.Context, typ string, limit int) (admin.HeldList, *call.Error)
	Memory(ctx context.Context, limit int) (admin.Memory, *call.Error)
	Remove(ctx context.Context, target admin.Target) *call.Error
	DeleteType(ctx context.Context, typ, confirm string) *call.Error

	Messages(ctx context.Context, filter admin.MessageFilter, page admin.Page) (admin.MessageList, *call.Error)
	GiveUpMessage(ctx context.Context, id string) *call.Error
}

func listEntities(x *exchange) *call.Error {
	q, page, err := x.listing("prefix")
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (admin.EntityList, *call.Error) {
		return x.opts.Cluster.Entities(ctx, x.typ, q.Get("prefix"), page)
	})
}

func (x *exchange) target() admin.Target {
	return admin.Target{Type: x.typ, ID: x.id, Singleton: x.singleton}
}

func inspectStored(x *exchange) *call.Error {
	if _, err := x.adminQuery(); err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (admin.Entity, *call.Error) {
		return x.opts.Cluster.Inspect(ctx, x.target())
	})
}

func listRows(x *exchange) *call.Error {
	q, page, err := x.listing("order")
	if err != nil {
		return err
	}
	reverse, err := readOrder(q)
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (admin.RowList, *call.Error) {
		return x.opts.Cluster.Rows(ctx, admin.RowQuery{Target: x.target(), Table: x.table, Reverse: reverse, Page: page})
	})
}

func readOrder(q url.Values) (reverse bool, _ *call.Error) {
	order := q.Get("order")
	if order != "" && order != "asc" && order != "desc" {
		return false, call.Errorf(call.CodeInvalidRequest, "order is %.20q; use asc or desc", order)
	}
	return order == "desc", nil
}

func listIndexes(x *exchange) *call.Error {
	q, err := x.adminQuery("type")
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (map[string]any, *call.Error) {
		indexes, err := x.opts.Cluster.Indexes(ctx, q.Get("type"))
		return map[string]any{"indexes": list(indexes)}, err
	})
}

func listHeld(x *exchange) *call.Error { return showOfType(x, x.opts.Cluster.Held) }

func removeStored(x *exchange) *call.Error {
	return x.operate(http.StatusNoContent, func(ctx context.Context, _ url.Values) *call.Error {
		return x.opts.Cluster.Remove(ctx, x.target())
	})
}

func deleteType(x *exchange) *call.Error {
	return x.operate(http.StatusNoContent, func(ctx context.Context, q url.Values) *call.Error {
		return x.opts.Cluster.DeleteType(ctx, x.typ, q.Get("confirm"))
	}, "confirm")
}

func show[T any](x *exchange, read func(context.Context) (T, *call.Error)) *call.Error {
	if err := x.reserve(storedBytes); err != nil {
		return err
	}
	ctx, cancel := x.adminContext()
	defer cancel()
	value, err := read(ctx)
	if err == nil {
		x.writeValue(http.StatusOK, jsonType, value)
	}
	return err
}

// operate runs an action that takes the named parameters, and answers with no body.
func (x *exchange) operate(status int, action func(context.Context, url.Values) *call.Error, names ...string) *call.Error {
	q, err := x.actionQuery(names...)
	if err != nil {
		return err
	}
	ctx, cancel := x.adminContext()
	defer cancel()
	x.acted = true
	err = action(ctx, q)
	if err == nil {
		x.writeStatus(status)
	}
	return err
}

// actionQuery is adminQuery for an action that no version concerns.
func (x *exchange) actionQuery(names ...string) (url.Values, *call.Error) {
	if x.r.Header["If-Match"] != nil || x.r.Header["If-None-Match"] != nil {
		return nil, call.Errorf(call.CodeInvalidRequest, "an operator's action takes no condition, and would go ahead whatever the version; remove the header")
	}
	return x.adminQuery(names...)
}

func (x *exchange) adminContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(x.span.Into(x.r.Context()), x.opts.CallTimeout)
}

// adminQuery refuses any parameter but the named ones: a misspelt filter would
// list everything, and a stray ? in an id would delete another entity.
func (x *exchange) adminQuery(names ...string) (url.Values, *call.Error) {
	q, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return nil, errMalformedQuery
	}
	if x.idInQuery {
		q.Del(idpath.Parameter)
	}
	for name, values := range q {
		if !slices.Contains(names, name) {
			return nil, call.Errorf(call.CodeInvalidRequest, "%.40q is not among this route's parameters, %q; a ? in an id is written %%3F", name, names)
		}
		if len(values) > 1 {
			return nil, call.Errorf(call.CodeInvalidRequest, "the parameter %s is repeated; give it once", name)
		}
	}
	return q, nil
}

// listing reads the parameters of a listing that has the named filters.
func (x *exchange) listing(filters ...string) (url.Values, admin.Page, *call.Error) {
	q, refusal := x.adminQuery(append([]string{"cursor", "limit"}, filters...)...)
	if refusal != nil {
		return nil, admin.Page{}, refusal
	}
	limit, refusal := readLimit(q, "limit", defaultPageLimit, maxPageLimit)
	return q, admin.Page{Cursor: q.Get("cursor"), Limit: limit}, refusal
}

// readLimit reads the size of a page from the named parameter.
func readLimit(q url.Values, name string, usual, most int) (int, *call.Error) {
	if !q.Has(name) {
		return usual, nil
	}
	limit, err := strconv.Atoi(q.Get(name))
	if err != nil || limit < 1 || limit > most {
		return 0, call.Errorf(call.CodeInvalidRequest, "%s is %.20q; use a whole number from 1 to %d", name, q.Get(name), most)
	}
	return limit, nil
}
