package client

import (
	"context"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// OpenAPI returns a function that gives the cluster's typed document, which must
// not be changed. That builds it anew only when a description has changed, and
// waits for the first view until its context ends.
func (c *Client) OpenAPI() func(context.Context) ([]byte, *call.Error) {
	var (
		mu       sync.Mutex
		from     []openapi.Published
		document []byte
	)
	return func(ctx context.Context) ([]byte, *call.Error) {
		if c.watcher.Await(ctx, func(*membership.View) bool { return true }) == nil {
			return nil, errNoView
		}
		mu.Lock()
		defer mu.Unlock()
		all := slices.Concat(c.watcher.View().Published())
		if document == nil || !slices.EqualFunc(all, from, func(a, b openapi.Published) bool {
			return a.Name == b.Name && a.Service == b.Service && slices.Equal(a.Texts, b.Texts)
		}) {
			var err error
			if document, err = openapi.Build(all); err != nil {
				c.log.Warn("some methods have no typed path in /openapi.json", "error", err)
			}
			from = all
		}
		return document, nil
	}
}
