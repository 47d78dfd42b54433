package shardkeel

import (
	"context"
	"errors"
	"sync"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A Parent starts children that stop with it. It is a [*Background], whose
// children stop with that run, or the [*Turn] of a singleton, whose children stop
// when the singleton leaves this worker.
type Parent interface{ parent() (family, error) }

// family is what a child needs of its parent.
type family struct {
	app *App
	// life is the children's, and starting that of the wait for one to start.
	life, starting context.Context
	children       *children
}

func (f family) parent() (family, error) {
	if f.life.Err() != nil {
		return f, errors.New("shardkeel: the parent has stopped")
	}
	return f, nil
}

func (t *Turn) parent() (family, error) {
	if t.decl.shape != record.Singleton {
		return family{}, errors.New("shardkeel: only a singleton has children, and this is the turn of an entity")
	}
	return family{app: t.app, life: t.inner.Tenure(), starting: t.Context(), children: &t.app.children}.parent()
}

// children counts those that have not stopped. Unlike a bare WaitGroup, it lets
// one be added during the wait.
type children struct {
	mu      sync.Mutex
	running sync.WaitGroup
	closed  bool
}

// add returns the function to call when the child has stopped.
func (c *children) add() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return func() {}
	}
	c.running.Add(1)
	return c.running.Done
}

func (c *children) wait() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
}

// Go starts a task on a dispatcher as a child of p. Its context ends when p
// stops. An error, a panic or a [runtime.Goexit] is logged.
func Go(p Parent, d Dispatcher, task func(ctx context.Context) error) error {
	f, err := p.parent()
	if err != nil {
		return err
	}
	stopped := f.children.add()
	err = f.app.worker.Go(f.life, d.spec, task, func(err error) {
		defer stopped()
		if err != nil && f.life.Err() == nil {
			f.app.log.Error("a singleton's task failed", "error", err)
		}
	})
	if err != nil {
		stopped()
	}
	return err
}

// StartChildPool is [ServiceType.StartPool] for a pool that closes when p stops.
func (s *ServiceType[S]) StartChildPool(p Parent, config PoolConfig, factory func(index int) (*S, error)) (*Pool[S], error) {
	f, err := p.parent()
	if err != nil {
		return nil, err
	}
	stopped := f.children.add()
	pool, err := s.StartPool(f.starting, f.app, config, factory)
	if err != nil {
		stopped()
		return nil, err
	}
	go func() {
		defer stopped()
		select {
		case <-f.life.Done():
			pool.Close()
		case <-pool.inner.Closed():
		}
	}()
	return pool, nil
}

// Spawn starts an entity of a [Local] type on this worker, as a child of p: it is
// passivated when p stops, if it has not been by then. It returns once the start
// hook has run.
func (e *Type[ID, S]) Spawn(p Parent, id ID) error {
	f, err := p.parent()
	if err != nil {
		return err
	}
	stopped := sync.OnceFunc(f.children.add())
	refusal := f.app.worker.Spawn(f.starting, &call.Parent{Life: f.life, Gone: stopped}, e.decl.prefix, string(id))
	if refusal != nil {
		stopped()
	}
	return replyError(f.starting, refusal)
}
