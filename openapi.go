package shardkeel

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
	"github.com/shardkeel/shardkeel/internal/workflow"
)

// OpenAPI returns the document that a gateway would serve at /openapi.json if the
// App, with every role and a pool of each service, were the cluster's only worker.
// It needs no Redis, so a build step can generate a client from it. The error
// names every fault that Run would find in the declarations.
func (a *App) OpenAPI() ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The checks note their faults in what they check, and Run must not find them twice.
	var hosted []*hosting
	var offered []*offering
	for _, h := range a.hosted {
		own := *h
		own.faults = slices.Clone(h.faults)
		hosted = append(hosted, &own)
	}
	for _, o := range a.offered {
		own := *o
		own.faults = slices.Clone(o.faults)
		offered = append(offered, &own)
	}
	types, err := assemble(hosted)
	workflows, workflowsErr := assembleWorkflows(a.workflows)
	if err := errors.Join(err, workflowsErr, checkOfferings(offered), checkWebhooks(a.webhooks)); err != nil {
		return nil, err
	}
	own, _, err := describe(withRuns(types, workflows), offered)
	for _, d := range a.webhooks {
		own = append(own, openapi.Published{Name: webhook.Service(d.name), Service: true})
	}
	document, collisions := openapi.Build(own)
	if err := errors.Join(err, collisions); err != nil {
		return nil, err
	}
	return document, nil
}

// withRuns returns some types, and those of some workflows as far as it takes to describe them.
func withRuns(types []*entity.Type, workflows []*workflow.Spec) []*entity.Type {
	types = slices.Clip(types)
	for _, w := range workflows {
		types = append(types, w.Types(nil)...)
	}
	return types
}

// checkAPI refuses descriptions that are too large or whose names collide, and
// returns the services as they will be published.
func checkAPI(types []*entity.Type, offered []*offering) ([]record.Service, error) {
	own, services, err := describe(types, offered)
	return services, errors.Join(err, openapi.Check(own, nil))
}

func describe(types []*entity.Type, offered []*offering) (_ []openapi.Published, services []record.Service, _ error) {
	var described []record.Type
	var faults []error
	for _, t := range types {
		api, err := worker.DescribeType(t)
		described, faults = append(described, record.Type{Name: t.Name, API: api}), append(faults, err)
	}
	for _, o := range offered {
		s := o.service()
		_, err := worker.DescribeService(s)
		services, faults = append(services, s.Service), append(faults, err)
	}
	return membership.Own(described, services), services, errors.Join(faults...)
}

// schemas returns those of a public method's input and result.
func (m *methodDecl) schemas() (input, output json.RawMessage) {
	switch {
	case !m.public:
		return nil, nil
	case m.kind == call.View:
		return nil, m.out.ResultSchema()
	case m.kind == call.Query:
		return m.in.QuerySchema(), m.out.ResultSchema()
	}
	return m.in.InputSchema(), m.out.ResultSchema()
}

// eventsSchema has a property for each event. The caller holds the lock.
func (d *typeDecl) eventsSchema() json.RawMessage {
	if len(d.events) == 0 {
		return nil
	}
	named := map[string]*codec.Codec{}
	for _, e := range d.events {
		named[e.name] = e.data
	}
	return codec.ResultsSchema(named)
}
