package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
)

// Go runs task on a dispatcher, and calls done however it ends.
func (w *Worker) Go(ctx context.Context, spec dispatch.Spec, task func(context.Context) error, done func(error)) error {
	d, release, err := w.dispatchers.Acquire(spec, "a task")
	if err != nil {
		return err
	}
	late := time.AfterFunc(time.Second, func() {
		w.log.Warn("a task has not started, as its dispatcher is full; each task holds a slot while it runs, so widen it", "dispatcher", d.Name())
	})
	err = d.Submit(dispatch.Func(func(slot *dispatch.Slot) {
		late.Stop()
		guard.Run(func() error {
			if ctx.Err() != nil {
				return nil
			}
			return task(dispatch.Into(ctx, slot))
		}, func(err error) {
			release()
			done(err)
		})
	}))
	if err != nil {
		late.Stop()
		release()
		return fmt.Errorf("start a task on the dispatcher %q: %w", d.Name(), err)
	}
	return nil
}

// Task is work that runs for as long as its worker is serving.
type Task struct {
	Dispatch dispatch.Spec
	Run      func(context.Context) error
}

// tasks runs a worker's Tasks. The first failure stops the worker.
type tasks struct {
	stopWorker context.CancelFunc
	ended      chan struct{}

	mu      sync.Mutex
	failure error
}

// startTasks starts the tasks once the worker is up. Their context is ctx.
func (w *Worker) startTasks(ctx context.Context, stopWorker context.CancelFunc) *tasks {
	t := &tasks{stopWorker: stopWorker, ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		select {
		case <-w.up:
		case <-ctx.Done():
			return
		}
		var running sync.WaitGroup
		done := func(err error) {
			defer running.Done()
			if err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
				t.fail(ctx, w, err)
			}
		}
		for _, task := range w.spec.Tasks {
			running.Add(1)
			if err := w.Go(ctx, task.Dispatch, task.Run, done); err != nil {
				done(err)
			}
		}
		running.Wait()
	}()
	return t
}

func (t *tasks) fail(ctx context.Context, w *Worker, err error) {
	if ctx.Err() != nil {
		w.log.Warn("a task failed while the worker was stopping", "error", err)
		return
	}
	t.stop(fmt.Errorf("a task failed: %w", err))
}

// stop has the worker drain, and its Run return the cause.
func (t *tasks) stop(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = errors.Join(t.failure, cause)
	t.stopWorker()
}

// wait waits for the tasks to return, or for ctx to end.
func (t *tasks) wait(ctx context.Context) {
	select {
	case <-t.ended:
	case <-ctx.Done():
	}
}

func (t *tasks) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}
