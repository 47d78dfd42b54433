package node

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// DescribeType returns what a worker publishes of a type's public methods.
func DescribeType(t *entity.Type) (record.API, error) {
	d := openapi.Description{Family: openapi.Entity, Local: t.Shape.IsLocal(), Methods: map[string]openapi.Method{}}
	if t.Shape == record.Singleton {
		d.Family = openapi.Singleton
	}
	for name, m := range t.Methods {
		if m.Public {
			d.Methods[name] = openapi.NewMethod(m.Kind, m.Input, m.Output)
		}
	}
	text, err := d.Encode()
	if err != nil {
		return record.API{}, fmt.Errorf("type %q: %w", t.Name, err)
	}
	return record.NewAPI(text), nil
}

// DescribeService is DescribeType for a service.
func DescribeService(s *router.Service) (record.API, error) {
	if !s.Public {
		return record.API{}, nil
	}
	d := openapi.Description{Family: openapi.Service, Keyed: s.Strategy == call.Rendezvous, Methods: map[string]openapi.Method{}}
	for name, h := range s.Handlers {
		d.Methods[name] = openapi.NewMethod(call.Ask, h.Input, h.Output)
	}
	text, err := d.Encode()
	if err != nil {
		return record.API{}, fmt.Errorf("service %q: %w", s.Name, err)
	}
	return record.NewAPI(text), nil
}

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
