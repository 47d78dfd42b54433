package httpapi

import (
	"context"
	"net/http"
	"net/url"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Trouble shows what has gone wrong, and deals with dead letters.
type Trouble interface {
	Attention(ctx context.Context) (admin.Attention, *call.Error)
	Failures(ctx context.Context, name string, limit int) (admin.FailureList, *call.Error)

	DeadLetters(ctx context.Context, filter admin.LetterFilter, page admin.Page) (admin.DeadLetterList, *call.Error)
	RetryDeadLetter(ctx context.Context, id string) *call.Error
	DiscardDeadLetter(ctx context.Context, id string) *call.Error
	SettleDeadLetters(ctx context.Context, s admin.Settling) (admin.Settled, *call.Error)
}

func troubleRoutes() []route {
	return []route{
		{pattern: "/v1/cluster/attention", get: needs(config.ScopeAdmin, showAttention)},
		{pattern: "/v1/cluster/failures", get: needs(config.ScopeAdmin, listFailures)},
		{pattern: "/v1/cluster/dead-letters", get: needs(config.ScopeAdmin, listDeadLetters)},
		{pattern: "/v1/cluster/dead-letters/discard", post: needs(config.ScopeAdmin, settleDeadLetters(false))},
		{pattern: "/v1/cluster/dead-letters/retry", post: needs(config.ScopeAdmin, settleDeadLetters(true))},
		{pattern: "/v1/cluster/dead-letters/{id}/discard", post: needs(config.ScopeAdmin, discardDeadLetter)},
		{pattern: "/v1/cluster/dead-letters/{id}/retry", post: needs(config.ScopeAdmin, retryDeadLetter)},
	}
}

func showAttention(x *exchange) *call.Error {
	if _, err := x.adminQuery(); err != nil {
		return err
	}
	return show(x, x.opts.Cluster.Attention)
}

func listFailures(x *exchange) *call.Error { return showOfType(x, x.opts.Cluster.Failures) }

// showOfType shows a list that has no pages, of one type or of all.
func showOfType[T any](x *exchange, read func(ctx context.Context, typ string, limit int) (T, *call.Error)) *call.Error {
	q, err := x.adminQuery("limit", "type")
	if err != nil {
		return err
	}
	limit, err := readLimit(q, "limit", defaultPageLimit, maxPageLimit)
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (T, *call.Error) { return read(ctx, q.Get("type"), limit) })
}

var letterFilters = []string{"id", "method", "to", "to_id", "type"}

func readLetterFilter(q url.Values) admin.LetterFilter {
	return admin.LetterFilter{Type: q.Get("type"), ID: q.Get("id"), To: q.Get("to"), ToID: q.Get("to_id"), Method: q.Get("method")}
}

func listDeadLetters(x *exchange) *call.Error {
	q, page, err := x.listing(letterFilters...)
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (admin.DeadLetterList, *call.Error) {
		return x.opts.Cluster.DeadLetters(ctx, readLetterFilter(q), page)
	})
}

func retryDeadLetter(x *exchange) *call.Error {
	return x.operate(http.StatusAccepted, func(ctx context.Context, _ url.Values) *call.Error {
		return x.opts.Cluster.RetryDeadLetter(ctx, x.id)
	})
}

func discardDeadLetter(x *exchange) *call.Error {
	return x.operate(http.StatusNoContent, func(ctx context.Context, _ url.Values) *call.Error {
		return x.opts.Cluster.DiscardDeadLetter(ctx, x.id)
	})
}

func settleDeadLetters(retry bool) handler {
	return func(x *exchange) *call.Error {
		s, err := x.readSettling()
		if err != nil {
			return err
		}
		s.Retry = retry
		ctx, cancel := x.longActContext()
		defer cancel()
		done, err := x.opts.Cluster.SettleDeadLetters(ctx, s)
		if err == nil {
			x.writeValue(http.StatusOK, jsonType, done)
		}
		return err
	}
}

// readSettling refuses whatever would reach more letters than its sender has meant.
func (x *exchange) readSettling() (s admin.Settling, _ *call.Error) {
	q, err := x.actionQuery(append([]string{"all", "before"}, letterFilters...)...)
	if err != nil {
		return s, err
	} else if x.hasBody() {
		return s, call.Errorf(call.CodeInvalidRequest, "the filter goes in the query string, as in ?type=cart&method=charge; send no body")
	}
	for _, name := range letterFilters {
		if q.Has(name) && q.Get(name) == "" { // most likely a script's unset variable
			return s, call.Errorf(call.CodeInvalidRequest, "%s is empty; give it a value, or leave it out", name)
		}
	}
	s.LetterFilter = readLetterFilter(q)
	all, err := readFlag(q, "all")
	if err != nil {
		return s, err
	} else if all == (s.LetterFilter != admin.LetterFilter{}) {
		return s, call.Errorf(call.CodeInvalidRequest, "choose the letters with some of %q, or else give all=true", letterFilters)
	}
	s.Before, err = readTime(q, "before")
	return s, err
}
