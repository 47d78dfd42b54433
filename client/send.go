package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/shardkeel/shardkeel/client/internal/request"
	"github.com/shardkeel/shardkeel/client/internal/retry"
)

// go generate puts these in the place of what the generator writes.

func defaultClient(server string) *http.Client { return request.Client(server) }

func resolve(server *url.URL, relative string) (*url.URL, error) {
	return request.Resolve(server, relative)
}

func edit(ctx context.Context, c *Client, req *http.Request, editors []RequestEditorFn) error {
	plan := retry.NewPlan(c.Server, req)
	err := request.KeepID(req, func() error { return c.applyEditors(plan.In(ctx), req, editors) })
	*req = *req.WithContext(plan.In(req.Context())) // only now, since an editor may replace the context
	return err
}

func send(doer HttpRequestDoer, req *http.Request) (*http.Response, error) {
	return retry.Do(doer, req)
}
