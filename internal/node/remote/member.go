package remote

import (
	"context"
	"fmt"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/hosthook"
	"github.com/shardkeel/shardkeel/internal/node"
	"github.com/shardkeel/shardkeel/internal/router"
)

// member is a running App that hosts one manifest of each endpoint.
type member struct {
	manifests []*manifest
	app       *sk.App
	worker    *node.Worker
	cancel    context.CancelFunc
	done      chan struct{}
	err       error // set before done is closed
}

// join starts a member that ends with ctx, and returns it once it is up. It
// returns nil if the member ends first. The predecessor may be nil.
func (w *Worker) join(ctx context.Context, manifests []*manifest, predecessor *member) (*member, error) {
	app := w.newApp()
	var types []*entity.Type
	var pools []router.PoolSpec
	for i, s := range w.sources {
		for _, spec := range manifests[i].Types {
			types = append(types, s.entityType(spec))
		}
		for _, spec := range manifests[i].Services {
			pools = append(pools, s.pool(spec))
		}
	}
	prepared := make(chan *node.Worker, 1)
	hosthook.Host(app, types, func(worker *node.Worker) error {
		if worker.Listen = w.door.open; predecessor != nil {
			worker.Succeed(predecessor.worker)
		}
		for _, spec := range pools {
			var err error
			if spec.Service.API, err = node.DescribeService(spec.Service); err != nil {
				return err
			}
			worker.Services = append(worker.Services, spec.Service.Service)
			if _, err := worker.Registry().NewPool(spec); err != nil {
				return fmt.Errorf("register routees of service %q: %w", spec.Service.Name, err)
			}
		}
		prepared <- worker
		return nil
	})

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

func (m *member) leave() error {
	m.cancel()
	<-m.done
	return m.err
}
