package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Finder answers the queries of indexes. It checks the type, the index, the filter
// and the cursor, decides what a narrowed scope may see, and applies the deadline.
type Finder interface {
	Find(ctx context.Context, q *call.IndexQuery) (call.IndexPage, *call.Error)
}

type indexPage struct {
	Items  []indexItem `json:"items"`
	Cursor string      `json:"cursor,omitempty"`
}

type indexItem struct {
	ID    string          `json:"id"`
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

func queryIndex(x *exchange) *call.Error { return x.find(&call.IndexQuery{}) }

func countIndex(x *exchange) *call.Error { return x.find(&call.IndexQuery{Count: true}) }

func (x *exchange) find(q *call.IndexQuery) *call.Error {
	if err := x.prepareFind(q); err != nil {
		return err
	}
	ctx := x.r.Context()
	reply := x.answer.Fetch(ctx, &q.Request, 1, func() call.Reply {
		share, ok := x.places.Take(1, x.party)
		if !ok {
			return call.Reply{Err: x.places.refusal}
		}
		defer x.places.Return(share)
		page, refusal := x.opts.Finder.Find(ctx, q)
		if refusal != nil {
			return call.Reply{Err: refusal}
		}
		body, err := encodeFound(page, q.Count)
		if err != nil {
			x.opts.Log.LogAttrs(x.span.Into(ctx), slog.LevelError, "an index entry is damaged",
				slog.String("type", q.Type), slog.String("index", q.Index), slog.Any("error", err))
			return call.Reply{Err: call.Errorf(call.CodeHandlerFailed, "what Redis holds for this index is damaged; the gateway's log has the cause")}
		}
		return call.Reply{Body: body}
	})
	if reply.Err == call.ErrNarrow {
		x.lacks = config.ScopeRead
	}
	if reply.Err != nil {
		return reply.Err
	}
	x.w.Header()["Cache-Control"] = cacheControl[call.Query]
	x.write(http.StatusOK, jsonType, reply.Body)
	return nil
}

// prepareFind fills in q. The filter is left to the Finder, which knows the key.
func (x *exchange) prepareFind(q *call.IndexQuery) *call.Error {
	if err := x.prepare(call.Find, call.Find.Method()); err != nil {
		return err
	}
	if x.req.IfMatch != nil || x.req.IfNoneMatch != nil {
		return call.Errorf(call.CodeInvalidRequest, "an index takes no If-Match or If-None-Match, because it has no version; remove the header")
	}
	parameters, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return errMalformedQuery
	}
	q.Request, q.Index, q.Parameters, q.Cursor = x.req, x.index, parameters, parameters.Get("_cursor")
	q.Narrow = x.opts.authenticates() && !x.caller.Grants.Cover(config.ScopeRead, x.typ, "", "")
	var refusal *call.Error
	q.Limit, refusal = readLimit(parameters, "_limit", call.DefaultIndexPage, call.MaxIndexPage)
	return refusal
}

func encodeFound(page call.IndexPage, count bool) ([]byte, error) {
	if count {
		return json.Marshal(map[string]int64{"count": page.Count})
	}
	shown := indexPage{Items: make([]indexItem, len(page.Items)), Cursor: page.Cursor}
	for i, item := range page.Items {
		key, err := page.Key.JSON(item.Key)
		if err != nil {
			return nil, err
		}
		shown.Items[i] = indexItem{ID: item.ID, Key: key, Value: item.Value}
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // which could make a page six times what the limits on its entries allow
	err := encoder.Encode(shown)
	return body.Bytes(), err
}
