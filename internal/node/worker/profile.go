package worker

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// profile is what the worker publishes when it joins.
func (w *Worker) profile(at link.Endpoint) record.Profile {
	p := record.Profile{
		Name: w.cfg.NodeName, Address: at.Address, LinkTLS: string(at.Mode), Roles: w.cfg.Roles, Version: w.cfg.WorkerVersion,
		Heartbeat: w.cfg.HeartbeatInterval, Lease: w.cfg.LeaseTTL, ReportsLoad: w.loadSettings().Every > 0,
	}
	for _, c := range w.spec.Consumers {
		p.Consumers = append(p.Consumers, c.Declaration)
	}
	for _, t := range w.types {
		published := record.Type{Name: t.Name, Prefix: t.Prefix, Role: t.Role, StateVersion: t.StateVersion, Shape: t.Shape, Authorizes: t.Authorize != nil, Presence: t.Presence}
		if interval := w.retryInterval(t); interval > record.UsualRetryInterval {
			published.RetryInterval = interval
		}
		published.API, _ = DescribeType(t) // The SDK has refused one that is too large.
		for _, name := range slices.Sorted(maps.Keys(t.Methods)) {
			m := t.Methods[name]
			published.Methods = append(published.Methods, call.Method{Name: name, Kind: m.Kind, Public: m.Public, Timeout: m.Timeout, NullsAreData: m.NullsAreData})
		}
		published.Tables = slices.Sorted(maps.Keys(t.Tables))
		for _, x := range t.Indexes {
			published.Indexes = append(published.Indexes, x.Index)
		}
		p.Types, p.HandOff = append(p.Types, published), max(p.HandOff, shard.HandOffTimeout(t))
	}
	return p
}

// retryInterval is the first pause that would double to the longest of a type's.
func (w *Worker) retryInterval(t *entity.Type) time.Duration {
	interval := w.cfg.DeliveryRetryInterval
	for _, m := range t.Methods {
		if m.Retry != (call.Retrying{}) {
			interval = max(interval, m.Retry.Or(call.Retrying{First: w.cfg.DeliveryRetryInterval}).LongestPause()>>call.RetryDoublings+1)
		}
	}
	return interval
}

// DescribeType returns what a worker publishes of a type's public methods and indexes.
func DescribeType(t *entity.Type) (record.API, error) {
	d := openapi.Description{Family: openapi.Entity, Local: t.Shape.IsLocal(), Methods: map[string]openapi.Method{}}
	if _, is := flow.Name(t.Name); is {
		d.Family = openapi.Workflow
	} else if t.Shape == record.Singleton {
		d.Family = openapi.Singleton
	}
	for name, m := range t.Methods {
		if m.Public && call.ValidName(name) {
			rejections := m.Rejections
			if refusal := m.Needs.Refusal(); refusal != nil {
				rejections = append(slices.Clip(rejections), *refusal.Cause())
			}
			d.Methods[name] = openapi.NewMethod(m.Kind, m.Input, m.Output, rejections...)
		}
	}
	for _, x := range t.Indexes {
		if x.Public {
			d.AddIndex(x.Name, openapi.Index{Version: x.Version, Key: x.Key, ByCaller: x.ByCaller, Value: x.Value})
		}
	}
	text, err := d.Encode()
	if err != nil && d.Family != openapi.Workflow { // a workflow that is too large is left to the untyped routes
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
		d.Methods[name] = openapi.NewMethod(call.Ask, h.Input, h.Output, h.Rejections...)
	}
	text, err := d.Encode()
	if err != nil {
		return record.API{}, fmt.Errorf("service %q: %w", s.Name, err)
	}
	return record.NewAPI(text), nil
}
