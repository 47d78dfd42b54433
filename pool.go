package shardkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// PoolConfig describes a pool.
type PoolConfig struct {
	// Size is the number of routees, from 1 to 1,024.
	Size int
	// Name begins each routee's name, and has at most 128 bytes. The default is
	// the service's name, so two pools of one service in a worker need their own.
	Name       string
	Dispatcher Dispatcher
	// MailboxSize is how many messages may wait for one routee, in place of [Config.MailboxSize].
	MailboxSize int
	// Router has the options of the router that a pool from StartPool has.
	Router []RouterOption
}

// Pool is routees of one service on this worker.
type Pool[S any] struct {
	inner  *router.Pool
	router *Router[S]
}

// Pool declares a pool that lasts as long as app. Run makes it before it joins
// the cluster, and fails if that does. See [ServiceType.StartPool] for the factory.
func (s *ServiceType[S]) Pool(app *App, config PoolConfig, factory func(index int) (*S, error)) {
	defer app.beforeRun(fmt.Sprintf("a pool of service %q was declared", s.decl.name))()
	if slices.ContainsFunc(s.decl.declared(), func(m *messageDecl) bool { return m.defined != nil }) {
		app.offer(s.decl)
	}
	app.pools = append(app.pools, func(g *router.Registry) error {
		spec, err := s.spec(app, config, factory)
		if err == nil && len(config.Router) > 0 {
			_, err = s.decl.routing(config.Router)
		}
		if err == nil {
			// Nobody can use its router, so that needs no keys.
			spec.Route.Strategy = call.Strategy(s.decl.strategy)
			_, err = g.NewPool(spec)
		}
		return s.poolError(err)
	})
}

// StartPool makes a pool on a running worker, and returns once its routees are
// listed. The factory makes each one's state, and nil stands for zero states. A
// state that is an [io.Closer] is closed after its routee's last message.
//
// If any step fails or panics, ctx ends or the worker stops meanwhile, the routees
// made so far are deregistered and stopped. Later, ctx no longer matters.
func (s *ServiceType[S]) StartPool(ctx context.Context, app *App, config PoolConfig, factory func(index int) (*S, error)) (*Pool[S], error) {
	r, err := s.decl.routing(config.Router)
	if err != nil {
		return nil, err
	}
	inner, err := s.start(ctx, app, config, factory, func(spec *router.PoolSpec) { spec.Route = r.Route })
	if err != nil {
		return nil, err
	}
	return &Pool[S]{inner, &Router[S]{s.decl, app.worker.Client, inner.Group(), r}}, nil
}

// Paths returns the paths of the pool's own routees that have not stopped.
func (p *Pool[S]) Paths() []string {
	var paths []string
	for _, r := range p.inner.Routees() {
		paths = append(paths, r.Path())
	}
	return paths
}

// Router returns a router over the service's routees in the whole cluster. It closes with the pool.
func (p *Pool[S]) Router() *Router[S] { return p.router }

// Close deregisters the routees, gives them [Config.EntityTerminationTimeout] to
// handle what they have accepted, stops them and closes the router. It may be
// called again. A worker closes its pools when it stops.
//
// It waits for the pool's handlers, so one of them should use [Delivery.Stop], or
// call Close on another goroutine.
func (p *Pool[S]) Close() { p.inner.Close(context.Background()) }

// Registration is one routee outside any pool.
type Registration struct{ inner *router.Pool }

// Register makes one routee with the given name and state on a running worker,
// and returns once it is listed. It fails as [ServiceType.StartPool] does.
func (s *ServiceType[S]) Register(ctx context.Context, app *App, name string, d Dispatcher, state *S) (*Registration, error) {
	inner, err := s.start(ctx, app, PoolConfig{Size: 1, Dispatcher: d}, func(int) (*S, error) { return state, nil },
		func(spec *router.PoolSpec) { spec.Single, spec.Prefix = true, name })
	if err != nil {
		return nil, err
	}
	return &Registration{inner}, nil
}

// Deregister takes the routee out of the listing and stops it, as [Pool.Close] does.
func (r *Registration) Deregister() { r.inner.Close(context.Background()) }

func (s *ServiceType[S]) start(ctx context.Context, app *App, config PoolConfig, factory func(int) (*S, error), adjust func(*router.PoolSpec)) (*router.Pool, error) {
	if err := app.cluster.await(ctx, app.cluster.started); err != nil {
		return nil, s.poolError(err)
	}
	spec, err := s.spec(app, config, factory)
	if err != nil {
		return nil, s.poolError(err)
	}
	adjust(&spec)
	inner, err := app.worker.Registry().NewPool(spec)
	if err == nil {
		err = inner.Await(ctx)
	}
	return inner, s.poolError(err)
}

func (s *ServiceType[S]) spec(app *App, config PoolConfig, factory func(int) (*S, error)) (router.PoolSpec, error) {
	o := app.offering(s.decl)
	if o == nil {
		return router.PoolSpec{}, errors.New("its messages have no handlers; call their Handle, or App.Host, before Run")
	}
	return router.PoolSpec{
		Service: o.service(), Size: config.Size, Prefix: cmp.Or(config.Name, s.decl.name),
		Dispatch: config.Dispatcher.spec, MailboxSize: config.MailboxSize,
		Factory: func(index int) (_ any, err error) {
			var state *S
			if factory != nil {
				state, err = factory(index)
			}
			return cmp.Or(state, new(S)), err
		},
	}, nil
}

func (s *ServiceType[S]) poolError(err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*call.Error](err); ok {
		err = callError(refusal, nil)
	}
	return fmt.Errorf("register routees of service %q: %w", s.decl.name, err)
}
