package remote

import (
	"cmp"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// pool describes the routees that stand for a manifest's service on this worker.
func (e *endpoint) pool(spec *serviceSpec) router.PoolSpec {
	s := &router.Service{
		Service:  record.Service{Name: spec.Name, Strategy: cmp.Or(spec.Strategy, call.RoundRobin), Public: spec.Public},
		Handlers: map[string]router.Handler{}, Limits: throttle.Limits(spec.Limits),
	}
	for name, m := range spec.Methods {
		s.Handlers[name] = e.message(spec, name, m)
	}
	s.NoteHandlers()
	return router.PoolSpec{
		Service: s, Size: cmp.Or(spec.Routees, defaultRoutees), Prefix: spec.Name, Dispatch: e.dispatch,
		Route: router.Route{Strategy: s.Strategy}, Factory: func(int) (any, error) { return struct{}{}, nil },
	}
}

func (e *endpoint) message(spec *serviceSpec, name string, m *messageSpec) router.Handler {
	occupies := spec.Limits.AtOnce > 0 || spec.Limits.AtOnceByKey > 0 && m.LimitKey != nil
	h := router.Handler{
		Input: compact(m.Input), Output: compact(m.Output), Timeout: m.allowance(0), Retry: m.retry, Rejections: m.Rejections,
		Check: func(input []byte) error {
			if refusal := m.schema.check(input); refusal != nil {
				return refusal
			}
			return nil
		},
		Run: func(d *router.Delivery, _ any) ([]byte, error) {
			durable := d.MessageID() != ""
			input, refusal := e.readInput(d.Context(), m.schema, d.Input, durable)
			if refusal != nil {
				return nil, refusal
			}
			r, err := e.post(d.Context(), turn{
				Kind: kindMessage, Type: spec.Name, Method: name, Input: input, Time: stamp(time.Now()),
				Caller: d.Caller(), Claims: claims(d.Claims()), MessageID: d.MessageID(),
			}, terms{timeout: m.timeout, durable: durable, occupies: occupies})
			if err != nil {
				return nil, err
			}
			if given(r.State) || r.hasEffects() {
				return nil, errors.New("a service has no commit, so its reply cannot have a state, writes, timers, sends, events, an expiry or a delete")
			}
			return compact(r.Result), nil
		},
	}
	if m.LimitKey != nil {
		h.LimitKey = func(d *router.Delivery) (string, error) { return limitKey(d.Input, *m.LimitKey), nil }
	}
	return h
}
