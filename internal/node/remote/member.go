package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage"
)

// member is a running App that hosts one manifest of each endpoint.
type member struct {
	manifests []*manifest
	app       *sk.App
	worker    *worker.Worker
	cancel    context.CancelFunc
	done      chan struct{}
	err       error // set before done is closed
}

// assembly is an option that gives the SDK an Assembly.
type assembly struct {
	sk.Config
	worker.Assembly
}

// notOpened is a failure that says nothing against the manifests, such as a secret's file that is being rewritten.
type notOpened struct{ error }

func (e notOpened) Unwrap() error { return e.error }

// join starts a member that ends with ctx, and returns it once it is up. It
// returns nil if the member ends first. The predecessor may be nil.
func (w *Worker) join(ctx context.Context, manifests []*manifest, predecessor *member) (*member, error) {
	prepared := make(chan *worker.Worker, 1)
	app := w.newApp(assembly{Assembly: worker.Assembly{Worker: func(ctx context.Context, spec worker.Spec) (*worker.Worker, error) {
		if err := w.addManifests(&spec, manifests); err != nil {
			return nil, err
		}
		spec.Throttle = w.throttle
		opened, err := worker.OpenOn(ctx, spec, w.door.open())
		if err != nil {
			return nil, notOpened{err}
		}
		if predecessor != nil {
			opened.Succeed(predecessor.worker)
		}
		prepared <- opened
		return opened, nil
	}}})

	m := &member{manifests: manifests, app: app, done: make(chan struct{})}
	ctx, m.cancel = context.WithCancel(ctx)
	go func() {
		defer close(m.done)
		defer m.cancel()
		m.err = app.Run(ctx)
	}()
	for m.worker == nil || !m.worker.IsUp() {
		select {
		case m.worker = <-prepared:
			w.current.CompareAndSwap(nil, m.worker)
		case <-m.done:
			return nil, m.err
		case <-time.After(10 * time.Millisecond):
		}
	}
	w.current.Store(m.worker)
	return m, nil
}

// addManifests adds the types, the workflows, the consumers and the pools of one manifest of each endpoint.
func (w *Worker) addManifests(spec *worker.Spec, manifests []*manifest) (err error) {
	for i, s := range w.sources {
		for _, declared := range manifests[i].Types {
			t := s.entityType(declared)
			if _, err := worker.DescribeType(t); err != nil {
				return err
			}
			spec.Types = append(spec.Types, t)
		}
		for _, declared := range manifests[i].Workflows {
			spec.Workflows = append(spec.Workflows, s.workflow(declared, manifests[i].Services))
		}
		for _, declared := range manifests[i].Services {
			pool := s.pool(declared)
			if pool.Service.API, err = worker.DescribeService(pool.Service); err != nil {
				return err
			}
			spec.Services = append(spec.Services, pool.Service.Service)
			spec.Pools = append(spec.Pools, func(g *router.Registry) error {
				if _, err := g.NewPool(pool); err != nil {
					return fmt.Errorf("register routees of service %q: %w", pool.Service.Name, err)
				}
				return nil
			})
		}
		for _, declared := range manifests[i].Consumers {
			spec.Consumers = append(spec.Consumers, s.consumer(declared))
		}
		for _, declared := range manifests[i].Webhooks {
			pool := s.webhookPool(declared)
			spec.Pools = append(spec.Pools, func(g *router.Registry) error { return g.StartWebhook(pool) })
		}
	}
	return nil
}

func (m *member) leave() error {
	m.cancel()
	<-m.done
	return m.err
}

// currentPermits counts through the member that serves now.
type currentPermits struct{ w *Worker }

func (c currentPermits) StepPermits(ctx context.Context, steps []storage.PermitStep) ([]int, error) {
	current := c.w.current.Load()
	if current == nil {
		return nil, errors.New("the worker has no member yet")
	}
	return current.Permits().StepPermits(ctx, steps)
}

// checkNotLowered refuses a manifest that an old copy of an endpoint has served. Its types could not read their states or their rows.
func checkNotLowered(last, next *manifest) error {
	for _, was := range last.Types {
		for _, t := range next.Types {
			if t.Name != was.Name {
				continue
			} else if t.stateVersion() < was.stateVersion() {
				return fmt.Errorf("type %q goes back from state version %d, which cannot be lowered", t.Name, was.stateVersion())
			}
			for name, old := range was.tables {
				if tb := t.tables[name]; tb != nil && tb.Version < old.Version {
					return fmt.Errorf("table %q of type %q goes back from row version %d, which cannot be lowered", name, t.Name, old.Version)
				}
			}
		}
	}
	return nil
}
