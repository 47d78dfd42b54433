package remote

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// entityType describes a manifest's type to the runtime.
func (e *endpoint) entityType(spec *typeSpec) *entity.Type {
	t := &entity.Type{
		Name: spec.Name, Prefix: spec.Name, Shape: record.Sharded, Shards: spec.Shards, StateVersion: spec.stateVersion(), Dispatch: e.dispatch,
		TTL: millis(spec.TTL), Methods: map[string]entity.Method{}, Tables: spec.tables,
		Emits: len(spec.Events) > 0, EventHistory: cmp.Or(spec.EventHistory, defaultEventHistory), Presence: spec.Presence,
	}
	if spec.Singleton {
		t.Shape = record.Singleton
	}
	if spec.Authorize {
		t.Authorize = e.authorizer(spec)
	}
	if spec.OnStart {
		t.OnStart = e.hook(spec, kindStart)
	}
	if spec.OnStop {
		t.OnStop = e.hook(spec, kindStop)
	}
	if t.StateVersion > 1 {
		t.Migrate = e.migration(spec)
	}
	e.addIndexes(t, spec)
	// These run on the clock of the method that follows them.
	preceded := e.timeout * time.Duration(count(t.Migrate != nil, spec.OnStart, spec.Authorize))
	for name, m := range spec.Methods {
		method := entity.Method{
			Kind: call.Command, Public: m.Public, Run: e.method(spec, name, m), Check: m.schema.check,
			Input: compact(m.Input), Output: compact(m.Output), Timeout: m.allowance(preceded), Retry: m.retry, Rejections: m.Rejections,
		}
		if m.Kind == kindQuery {
			method.Kind = call.Query
		}
		if m.MustExist {
			method.Needs = entity.Present
		} else if m.MustNotExist {
			method.Needs = entity.Absent
		}
		t.Methods[name] = method
	}
	if spec.View != nil {
		view := e.method(spec, call.ViewMethod, &methodSpec{Kind: kindView})
		mayVary := spec.View.Varies || len(spec.Tables) > 0 // a row can expire under one version
		t.Methods[call.ViewMethod] = entity.Method{Kind: call.View, Public: true, Run: view, MayVary: mayVary, Output: compact(spec.View.Output)}
	}
	if spec.View != nil || t.Emits || t.Presence {
		t.Methods[call.EventsMethod] = entity.Method{Kind: call.Watch, Public: true}
	}
	if spec.Deletable {
		t.Methods[call.DeleteMethod] = entity.Method{Kind: call.Delete, Public: true}
	}
	return t
}

// turnOf has what every kind of an entity's turn is told.
func turnOf(t *entity.Turn, kind string, spec *typeSpec, state []byte) turn {
	posted := turn{
		Kind: kind, Type: spec.Name, ID: t.ID, State: state, Exists: new(t.Exists()), StateVersion: spec.stateVersion(),
		Caller: t.Caller(), Claims: claims(t.Claims()), Time: stamp(t.Now()), MessageID: t.MessageID(),
	}
	if name, due := t.Tick(); name != "" {
		posted.Timer = &tick{Name: name, Due: stamp(due)}
	}
	return posted
}

func claims(text string) jsontext.Value {
	if text == "" {
		return nil
	}
	return jsontext.Value(text)
}

// finish gives a turn the effects of its last reply, and returns the state that follows.
func (r *reply) finish(t *entity.Turn, spec *typeSpec, before []byte, terms terms) ([]byte, error) {
	after := r.stateAfter(t, before)
	if len(spec.Indexes) > 0 {
		memo := indexMemo{durable: terms.durable}
		if given(r.State) {
			memo.state, memo.indexes = after, r.Indexes
		}
		t.Memo = memo
	}
	return after, r.apply(t, spec, t.ID)
}

// stateAfter returns the state that a reply leaves, or nil if a stored one stays. An absent entity gets
// one in any case, as in Go, so that its timers and events have an owner. Its start hook may have given it one.
func (r *reply) stateAfter(t *entity.Turn, before []byte) []byte {
	switch {
	case given(r.State):
		return compact(r.State)
	case before == nil:
		return []byte("null")
	case !t.Exists():
		return before
	}
	return nil
}

func (e *endpoint) method(spec *typeSpec, name string, m *methodSpec) entity.Handler {
	return func(t *entity.Turn, state []byte) (newState, result []byte, err error) {
		ctx := t.SteadyContext() // only a view may be revalidated, and its manifest says whether it varies
		input, refusal := t.Input, (*call.Error)(nil)
		if m.Kind == kindView {
			input = nil
		} else if t.FromURL {
			input, refusal = m.schema.fromQuery(input)
		}
		if refusal == nil {
			input, refusal = e.readInput(ctx, m.schema, input, t.Stored)
		}
		if refusal != nil {
			return nil, nil, refusal
		}
		posted := turnOf(t, m.Kind, spec, state)
		posted.Method, posted.Input = name, input
		if m.Kind == kindView && spec.View.Varies {
			t.Vary()
		} else if m.Kind == kindView {
			posted.Claims = nil // a 304 would go on showing what a lost claim had allowed
		}
		terms := terms{timeout: m.timeout, durable: t.Durable()}
		r, err := e.run(ctx, t, spec, posted, terms)
		if err != nil {
			return nil, nil, err
		}
		newState, err = r.finish(t, spec, state, terms)
		return newState, compact(r.Result), err
	}
}

func (e *endpoint) authorizer(spec *typeSpec) entity.Handler {
	return func(t *entity.Turn, state []byte) (_, _ []byte, err error) {
		posted := turnOf(t, kindAuthorize, spec, state)
		posted.Method = t.Method()
		return nil, nil, verdict(e.run(t.Context(), t, spec, posted, terms{durable: t.Durable()}))
	}
}

// verdict lets a call in only for an explicit yes, and not for some handler's result that was meant for a command.
func verdict(r *reply, err error) error {
	if err == nil && (r.Result.Kind() != 't' || r.hasEffects()) {
		return errors.New("the reply to an authorization is the result true with no effects, or a rejection")
	}
	return err
}

// hook is never durable, and nor is a migration: the message that waits behind
// one has not run, so an endpoint that is too slow must not use up its attempts.
func (e *endpoint) hook(spec *typeSpec, kind string) entity.Handler {
	return func(t *entity.Turn, state []byte) (newState, _ []byte, err error) {
		r, err := e.run(t.Context(), t, spec, turnOf(t, kind, spec, state), terms{})
		if err == nil {
			newState, err = r.finish(t, spec, state, terms{})
		}
		return newState, nil, err
	}
}

func (e *endpoint) migration(spec *typeSpec) func(*entity.Turn, int, []byte) ([]byte, error) {
	return func(t *entity.Turn, from int, state []byte) ([]byte, error) {
		if !given(state) {
			return state, nil // no command has returned one, and null is the same in every version
		}
		posted := turnOf(t, kindMigrate, spec, state)
		posted.FromVersion = from
		r, err := e.post(t.Context(), posted, terms{})
		if err != nil {
			return nil, noRejection("a migration", err)
		}
		if !given(r.State) || r.hasEffects() {
			return nil, errors.New("the reply to a migration has the new state, and no effects")
		}
		return compact(r.State), nil
	}
}

// noRejection makes a failure of a rejection that would pass for the answer of the message that waits.
func noRejection(what string, err error) error {
	if refusal, ok := errors.AsType[*call.Error](err); ok && refusal.Rejected {
		return fmt.Errorf("%s cannot reject, and this one gave %s: %s", what, refusal.Code, refusal.Detail)
	}
	return err
}
