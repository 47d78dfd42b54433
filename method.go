package shardkeel

import (
	"context"
	"net/http"
	"reflect"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// None is the input or the result of a method that has none. Its JSON is {}.
type None struct{}

// A MethodOption adjusts the declaration of a command or a query.
type MethodOption interface{ applyToMethod(*methodDecl) }

// Public gives a method, an index, a workflow, a signal, or every message of a service, a route in the REST API.
// Without it, only Go programs inside the cluster can call.
const Public = public(true)

type public bool

func (p public) applyToMethod(m *methodDecl) { m.public = bool(p) }

// A CallOption adjusts one call of a command.
type CallOption interface {
	StartOption
	applyToCall(*call.Request) *call.Error
}

// IdempotencyKey makes every call of an entity with this key, which has 1 to 255
// bytes, return the first one's result or rejection, for [Config.IdempotencyTTL].
// Use one to repeat a call whose outcome is [Unknown].
func IdempotencyKey(key string) CallOption { return idempotencyKey(key) }

type idempotencyKey string

func (k idempotencyKey) applyToCall(r *call.Request) *call.Error {
	if k == "" || len(k) > 255 {
		return call.Errorf(call.CodeInvalidRequest, "the idempotency key has %d bytes; use 1 to 255", len(k))
	}
	r.Key.Value = string(k)
	return nil
}

// A methodDecl is a command, a query or a view without its type parameters.
type methodDecl struct {
	owner   *typeDecl
	name    string
	kind    call.Kind
	public  bool
	inType  reflect.Type
	outType reflect.Type
	in, out *codec.Codec
	needs   entity.Existence
	policy
	// defined makes the handler that it was declared with, if any.
	defined func(*App) entity.Handler
}

func declare[In, Out any](d *typeDecl, name string, kind call.Kind, options ...MethodOption) *methodDecl {
	m := &methodDecl{
		owner: d, name: name, kind: kind, inType: reflect.TypeFor[In](), outType: reflect.TypeFor[Out](),
		in: codec.For(reflect.TypeFor[In]()).Beside(d.state), out: codec.For(reflect.TypeFor[Out]()).Beside(d.state),
	}
	for _, option := range options {
		option.applyToMethod(m)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.methods = append(d.methods, m)
	return m
}

// CommandMethod is a method that may change an entity's state.
type CommandMethod[ID ~string, S, In, Out any] struct{ decl *methodDecl }

// Command declares a method of e that may change the state. A field of In is
// required unless it is a pointer or is tagged omitempty or omitzero.
func Command[In, Out any, ID ~string, S any](e *Type[ID, S], name string, options ...MethodOption) *CommandMethod[ID, S, In, Out] {
	return &CommandMethod[ID, S, In, Out]{declare[In, Out](e.decl, name, call.Command, options...)}
}

// Handle sets the command's handler, and makes app a host of its type. If the
// handler returns no error the state is stored, which creates an absent entity.
func (m *CommandMethod[ID, S, In, Out]) Handle(app *App, handler func(t *Turn, state *S, in In) (Out, error)) {
	app.register(m.decl.owner, m.decl, methodHandler(app, m.decl, handler))
}

// Call runs the command on an entity, and returns once its effect is durable.
// An error is an [*Error]. Without a deadline in ctx, [Config.CallTimeout] holds, plus any [Timeout].
// Until then the call is carried through any failover, and takes effect once.
func (m *CommandMethod[ID, S, In, Out]) Call(ctx context.Context, c *Cluster, id ID, in In, options ...CallOption) (Out, error) {
	return invoke[Out](ctx, c, m.decl, string(id), &in, options...)
}

// Ask is Call from inside a handler, whose entity takes no other message meanwhile.
// The call leaves once that entity's earlier commits are durable. It is not part
// of the turn's commit: its effect stays even if the turn then fails, though a
// turn that runs again for the same message does not repeat it. That run must give
// one method of one entity the same inputs in the same order, or it fails. A call that
// would come back to an entity that is waiting for it fails at once, with the code
// "call_cycle".
func (m *CommandMethod[ID, S, In, Out]) Ask(t *Turn, id ID, in In) (Out, error) {
	return m.Call(t.Context(), t.Cluster(), id, in)
}

// Route is Call with the id taken from the input, by the type's [IDFrom].
func (m *CommandMethod[ID, S, In, Out]) Route(ctx context.Context, c *Cluster, in In) (Out, error) {
	return route[Out](ctx, c, m.decl, in)
}

// QueryMethod is a method that reads an entity's state.
type QueryMethod[ID ~string, S, In, Out any] struct{ decl *methodDecl }

// Query declares a method of e that reads the state. The input of a [Public]
// query comes from a query string, so it is a struct of scalars and slices of them.
func Query[In, Out any, ID ~string, S any](e *Type[ID, S], name string, options ...MethodOption) *QueryMethod[ID, S, In, Out] {
	return &QueryMethod[ID, S, In, Out]{declare[In, Out](e.decl, name, call.Query, options...)}
}

// Handle sets the query's handler, and makes app a host of its type. Changes to
// the state are discarded. An absent entity has the zero state, and stays absent.
func (m *QueryMethod[ID, S, In, Out]) Handle(app *App, handler func(t *Turn, state *S, in In) (Out, error)) {
	app.register(m.decl.owner, m.decl, methodHandler(app, m.decl, handler))
}

// Call runs the query on an entity. It sees every command that was answered
// before it began. An error is an [*Error].
func (m *QueryMethod[ID, S, In, Out]) Call(ctx context.Context, c *Cluster, id ID, in In) (Out, error) {
	return invoke[Out](ctx, c, m.decl, string(id), &in)
}

// Ask is Call from inside a handler: see [CommandMethod.Ask].
func (m *QueryMethod[ID, S, In, Out]) Ask(t *Turn, id ID, in In) (Out, error) {
	return m.Call(t.Context(), t.Cluster(), id, in)
}

// Route is Call with the id taken from the input, by the type's [IDFrom].
func (m *QueryMethod[ID, S, In, Out]) Route(ctx context.Context, c *Cluster, in In) (Out, error) {
	return route[Out](ctx, c, m.decl, in)
}

// ViewMethod is what an entity type shows of its state.
type ViewMethod[ID ~string, S, Out any] struct{ decl *methodDecl }

// View declares e's public view, which a GET of the entity itself returns. A
// type has at most one, and without one its state is private.
func View[Out any, ID ~string, S any](e *Type[ID, S]) *ViewMethod[ID, S, Out] {
	return &ViewMethod[ID, S, Out]{declare[None, Out](e.decl, call.ViewMethod, call.View, Public)}
}

// Handle sets the view's handler, and makes app a host of its type. It runs only
// for a stored entity. The state's version is its ETag, so a view that reads
// [Turn.Now], [Turn.Caller] or another entity is never answered with 304.
func (m *ViewMethod[ID, S, Out]) Handle(app *App, handler func(t *Turn, state *S) (Out, error)) {
	app.register(m.decl.owner, m.decl, methodHandler(app, m.decl, NoInput(handler)))
}

// Get returns an entity's view, or an [*Error], whose code is "not_found" if
// nothing is stored.
func (m *ViewMethod[ID, S, Out]) Get(ctx context.Context, c *Cluster, id ID) (Out, error) {
	return invoke[Out](ctx, c, m.decl, string(id), nil)
}

// invoke makes a call. The input is given by a pointer, or is nil for none.
func invoke[Out any](ctx context.Context, c *Cluster, m *methodDecl, id string, in any, options ...CallOption) (out Out, err error) {
	request := &call.Request{Type: m.owner.name, ID: id, Method: m.name, Kind: m.kind, Singleton: m.owner.shape == record.Singleton}
	for _, option := range options {
		if err := option.applyToCall(request); err != nil {
			return out, callError(err, nil)
		}
	}
	if in != nil {
		if request.Input, err = encodeInput(m.in, in); err != nil {
			return out, err
		}
	}
	body, err := c.call(ctx, request)
	if err != nil {
		return out, err
	}
	return decodeResult[Out](m.out, m.kind, body)
}

func encodeInput(c *codec.Codec, in any) ([]byte, error) {
	input, err := c.Encode(in)
	if err != nil {
		return nil, callError(call.Errorf(call.CodeInvalidInput, "the input cannot be written as JSON: %v", err), err)
	}
	return input, nil
}

func decodeResult[Out any](c *codec.Codec, kind call.Kind, body []byte) (Out, error) {
	var out, zero Out
	if err := c.Decode(body, &out); err != nil {
		return zero, invalidResult(kind, err)
	}
	return out, nil
}

func invalidResult(kind call.Kind, err error) *Error {
	// The call did succeed, so a command must not be reported as not applied.
	outcome := Unknown
	if kind.Reads() {
		outcome = NotApplied
	}
	return &Error{
		Status: http.StatusBadGateway, Code: "invalid_result", Outcome: outcome, cause: err,
		Detail: "the call succeeded, but its result does not fit this program's declaration: " + err.Error(),
	}
}
