package shardkeel

import (
	"context"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// SingletonType is the one instance in the cluster of a state S. It runs on one
// of the workers that have its handlers and its [Role], from when that is up.
type SingletonType[S any] struct{ decl *typeDecl }

// Singleton declares a singleton. It takes the options of an [Entity] that make
// sense with no id. Its [Prefix] is its whole persistence id.
func Singleton[S any](name string, options ...TypeOption) *SingletonType[S] {
	return &SingletonType[S]{declareType[S](name, record.Singleton, nil, options)}
}

// Name returns the singleton's name.
func (s *SingletonType[S]) Name() string { return s.decl.name }

// OnStart sets a hook that runs whenever a worker takes the singleton on, with no
// message to wait for. It is otherwise as [Type.OnStart].
func (s *SingletonType[S]) OnStart(app *App, hook func(t *Turn, state *S) error) {
	app.register(s.decl, startHook, hookHandler(app, s.decl, hook))
}

// OnStop sets a hook that runs before the singleton is handed over. It is
// otherwise as [Type.OnStop].
func (s *SingletonType[S]) OnStop(app *App, hook func(t *Turn, state *S) error) {
	app.register(s.decl, stopHook, hookHandler(app, s.decl, hook))
}

// Background sets a function that runs beside the singleton once that has
// started. It reaches the state by calls, as others do. An error, a panic or a
// [runtime.Goexit] starts it again after a pause; after nil it next runs on the next host.
//
// It must return promptly when its context ends. Then no two run at once, unless
// a process is paused or Redis goes back in time: see [Background.Token].
func (s *SingletonType[S]) Background(app *App, run func(b *Background) error) {
	defer app.beforeRun(fmt.Sprintf("singleton %q got its background function", s.decl.name))()
	h := app.hosting(s.decl)
	if h.background != nil {
		h.fault("it has two background functions; keep one")
	}
	h.background = func(ctx context.Context, token uint64) error {
		ctx, cancel := context.WithCancel(ctx)
		b := &Background{token: token, family: family{app: app, life: ctx, starting: ctx, children: new(children)}}
		// The timed lock covers the children too, so it is held until they have stopped.
		defer b.children.wait()
		defer cancel()
		return run(b)
	}
}

// Background is one run of a singleton's background function.
type Background struct {
	family
	token uint64
}

// Context ends when the singleton leaves this worker, and before the run's timed
// lock can lapse.
func (b *Background) Context() context.Context { return b.life }

// Token grows each time the singleton changes host. A store that refuses writes
// with a lower token than it has seen is safe even from a paused process.
func (b *Background) Token() uint64 { return b.token }

// Cluster returns the worker's connection.
func (b *Background) Cluster() *Cluster { return b.app.cluster }

// SingletonMethod is a command or a query of a singleton.
type SingletonMethod[S, In, Out any] struct{ decl *methodDecl }

// SingletonCommand is [Command] for a singleton.
func SingletonCommand[In, Out, S any](s *SingletonType[S], name string, options ...MethodOption) *SingletonMethod[S, In, Out] {
	return &SingletonMethod[S, In, Out]{declare[In, Out](s.decl, name, call.Command, options...)}
}

// SingletonQuery is [Query] for a singleton.
func SingletonQuery[In, Out, S any](s *SingletonType[S], name string, options ...MethodOption) *SingletonMethod[S, In, Out] {
	return &SingletonMethod[S, In, Out]{declare[In, Out](s.decl, name, call.Query, options...)}
}

// Handle sets the method's handler, and makes app a host of its singleton.
func (m *SingletonMethod[S, In, Out]) Handle(app *App, handler func(t *Turn, state *S, in In) (Out, error)) {
	app.register(m.decl.owner, m.decl, methodHandler(app, m.decl, handler))
}

// Call runs the method, and is held while the singleton changes host. An error is an [*Error].
func (m *SingletonMethod[S, In, Out]) Call(ctx context.Context, c *Cluster, in In, options ...CallOption) (Out, error) {
	return invoke[Out](ctx, c, m.decl, "", &in, options...)
}

// Ask is Call from inside a handler: see [CommandMethod.Ask].
func (m *SingletonMethod[S, In, Out]) Ask(t *Turn, in In) (Out, error) {
	return m.Call(t.Context(), t.Cluster(), in)
}

// SingletonViewMethod is the part of a singleton's state that is shown to the outside.
type SingletonViewMethod[S, Out any] struct{ decl *methodDecl }

// SingletonView is [View] for a singleton, at GET /v1/singletons/{name}.
func SingletonView[Out, S any](s *SingletonType[S]) *SingletonViewMethod[S, Out] {
	return &SingletonViewMethod[S, Out]{declare[None, Out](s.decl, call.ViewMethod, call.View, Public)}
}

// Handle sets the view's handler: see [ViewMethod.Handle].
func (m *SingletonViewMethod[S, Out]) Handle(app *App, handler func(t *Turn, state *S) (Out, error)) {
	app.register(m.decl.owner, m.decl, methodHandler(app, m.decl, NoInput(handler)))
}

// Get returns the view, or an [*Error], whose code is "not_found" until a command has stored a state.
func (m *SingletonViewMethod[S, Out]) Get(ctx context.Context, c *Cluster) (Out, error) {
	return invoke[Out](ctx, c, m.decl, "", nil)
}
