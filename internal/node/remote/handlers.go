package remote

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// entityType describes a manifest's type to the runtime.
func (e *endpoint) entityType(spec *typeSpec) *entity.Type {
	t := &entity.Type{
		Name: spec.Name, Prefix: spec.Name, Shape: record.Sharded, Shards: spec.Shards, StateVersion: 1, Dispatch: e.dispatch,
		TTL: time.Duration(spec.TTL) * time.Millisecond, Methods: map[string]entity.Method{},
		Emits: len(spec.Events) > 0, EventHistory: cmp.Or(spec.EventHistory, defaultEventHistory),
	}
	if spec.Singleton {
		t.Shape = record.Singleton
	}
	for name, m := range spec.Methods {
		kind := call.Command
		if m.Kind == kindQuery {
			kind = call.Query
		}
		t.Methods[name] = entity.Method{
			Kind: kind, Public: m.Public, Run: e.method(spec, name, m), Check: m.schema.check,
			Input: compact(m.Input), Output: compact(m.Output),
		}
	}
	if spec.View != nil {
		view := e.method(spec, call.ViewMethod, &methodSpec{Kind: kindView})
		t.Methods[call.ViewMethod] = entity.Method{Kind: call.View, Public: true, Run: view, Output: compact(spec.View.Output)}
	}
	if spec.View != nil || t.Emits {
		t.Methods[call.EventsMethod] = entity.Method{Kind: call.Watch, Public: true}
	}
	if spec.Deletable {
		t.Methods[call.DeleteMethod] = entity.Method{Kind: call.Delete, Public: true}
	}
	if spec.Authorize {
		t.Authorize = e.authorizer(spec)
	}
	return t
}

func (e *endpoint) postTurn(t *entity.Turn, kind, typ, method string, input, state []byte) (*reply, error) {
	return e.post(t.Context(), turn{
		Kind: kind, Type: typ, ID: t.ID, Method: method, Input: input, State: state, Caller: t.Caller(), MessageID: t.MessageID(),
	}, t.Now(), t.Durable())
}

func (e *endpoint) method(spec *typeSpec, name string, m *methodSpec) entity.Handler {
	return func(t *entity.Turn, state []byte) (newState, result []byte, err error) {
		input, refusal := t.Input, (*call.Error)(nil)
		if m.Kind == kindView {
			input = nil
		} else if t.FromURL {
			input, refusal = m.schema.fromQuery(input)
		}
		if refusal == nil {
			input, refusal = e.readInput(t.Context(), m.schema, input, t.Stored)
		}
		if refusal != nil {
			return nil, nil, refusal
		}
		r, err := e.postTurn(t, m.Kind, spec.Name, name, input, state)
		if err == nil {
			err = r.apply(t, spec)
		}
		if err != nil {
			return nil, nil, err
		}
		if given(r.State) {
			newState = compact(r.State)
		} else if state == nil {
			// A command creates its entity, as in Go, so that its timers and events have an owner.
			newState = []byte("null")
		}
		return newState, compact(r.Result), nil
	}
}

func (e *endpoint) authorizer(spec *typeSpec) entity.Handler {
	return func(t *entity.Turn, state []byte) (_, _ []byte, err error) {
		r, err := e.postTurn(t, kindAuthorize, spec.Name, t.Method(), nil, state)
		// Only an explicit yes lets a call in, not some handler's result that was meant for a command.
		if err == nil && (r.Result.Kind() != 't' || r.hasEffects()) {
			err = errors.New("the reply to an authorization is the result true with no effects, or a rejection")
		}
		return nil, nil, err
	}
}

// pool describes the routees that stand for a manifest's service on this worker.
func (e *endpoint) pool(spec *serviceSpec) router.PoolSpec {
	s := &router.Service{
		Service: record.Service{
			Name: spec.Name, Strategy: cmp.Or(spec.Strategy, call.RoundRobin), Public: spec.Public,
			Methods: slices.Sorted(maps.Keys(spec.Methods)),
		},
		Handlers: map[string]router.Handler{},
	}
	for name, m := range spec.Methods {
		s.Handlers[name] = e.message(spec.Name, name, m)
	}
	return router.PoolSpec{
		Service: s, Size: cmp.Or(spec.Routees, defaultRoutees), Prefix: spec.Name, Dispatch: e.dispatch,
		Route: router.Route{Strategy: s.Strategy}, Factory: func(int) (any, error) { return struct{}{}, nil },
	}
}

func (e *endpoint) message(service, name string, m *messageSpec) router.Handler {
	return router.Handler{
		Input: compact(m.Input), Output: compact(m.Output),
		Check: func(input []byte) error {
			if refusal := m.schema.check(input); refusal != nil {
				return refusal
			}
			return nil
		},
		Run: func(d *router.Delivery, _ any) ([]byte, error) {
			input, refusal := e.readInput(d.Context(), m.schema, d.Input, d.MessageID() != "")
			if refusal != nil {
				return nil, refusal
			}
			r, err := e.post(d.Context(), turn{
				Kind: kindMessage, Type: service, Method: name, Input: input, Caller: d.Caller(), MessageID: d.MessageID(),
			}, time.Now(), d.MessageID() != "")
			if err != nil {
				return nil, err
			}
			if given(r.State) || r.hasEffects() {
				return nil, errors.New("a service has no commit, so its reply cannot have a state, timers, sends, events or an expiry")
			}
			return compact(r.Result), nil
		},
	}
}
