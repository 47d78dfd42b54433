package sdk

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// A family is a singleton's children: a task, a pool and a local entity.
type family struct {
	office *office
	part   tally
	alive  atomic.Int32 // the task and the entity
}

func newFamily(cfg sk.Config) (*family, manager) {
	f := &family{office: newOffice("office")}
	app := f.office.app(cfg)
	f.part = hostTally(app, "part", sk.Local())
	count := func(by int32) tallyHook {
		return func(*sk.Turn, *tallyState) error {
			f.alive.Add(by)
			return nil
		}
	}
	f.part.OnStart(app, count(1))
	f.part.OnStop(app, count(-1))
	return f, hostManager(app, "manager")
}

func (f *family) start(parent sk.Parent) error {
	_, err := f.office.StartChildPool(parent, sk.PoolConfig{Size: 2}, f.office.counted)
	return errors.Join(err, f.part.Spawn(parent, "child"), sk.Go(parent, sk.JobsDispatcher, func(ctx context.Context) error {
		f.alive.Add(1)
		defer f.alive.Add(-1)
		<-ctx.Done()
		return nil
	}))
}

func (f *family) String() string {
	return fmt.Sprintf("%d alive, %d routees closed", f.alive.Load(), f.office.closed.Load())
}

const familyGone = "0 alive, 2 routees closed"

func TestChildrenStopWithTheirBackgroundRun(t *testing.T) {
	t.Parallel()
	f, m := newFamily(newConfig(t))
	parents, fail, atRestart := make(chan sk.Parent, 1), make(chan struct{}), make(chan string, 1)
	m.Background(m.app, func(b *sk.Background) error {
		select {
		case <-fail:
			atRestart <- f.String()
			return nil
		default:
		}
		if err := f.start(b); err != nil {
			t.Error(err)
		}
		parents <- b
		select {
		case <-fail:
		case <-b.Context().Done():
		}
		return errors.New("on purpose")
	})
	start(t, m.app)
	parent := receive(t, parents)
	pollUntil(t, "the children run", func() bool { return f.alive.Load() == 2 })
	f.office.ask(t, f.office.router(t, m.app.Cluster(), 2), 1)
	close(fail)
	wantNext(t, atRestart, familyGone)
	f.office.router(t, m.app.Cluster(), 0)

	_, err := f.office.StartChildPool(parent, sk.PoolConfig{Size: 1}, nil)
	for i, err := range []error{err, f.part.Spawn(parent, "late"), sk.Go(parent, sk.JobsDispatcher, func(context.Context) error { return nil })} {
		if err == nil {
			t.Errorf("a stopped parent started child %d", i)
		}
	}
}

func TestChildrenOfATurnStopWithTheSingleton(t *testing.T) {
	t.Parallel()
	f, m := newFamily(newConfig(t))
	begin := sk.SingletonCommand[sk.None, sk.None](m.SingletonType, "begin")
	begin.Handle(m.app, func(t *sk.Turn, _ *tallyState, _ sk.None) (sk.None, error) { return sk.None{}, f.start(t) })
	stop := start(t, m.app)
	_, err := begin.Call(t.Context(), m.app.Cluster(), sk.None{})
	mustSucceed(t, err)
	m.mustAdd(t, 1, 1)
	f.office.ask(t, f.office.router(t, m.app.Cluster(), 2), 1)
	pollUntil(t, "the children outlive the turn", func() bool { return f.alive.Load() == 2 })
	if stop(); f.String() != familyGone {
		t.Errorf("after the stop: %v", f)
	}
}

func TestEntityIsNoParent(t *testing.T) {
	t.Parallel()
	app := sk.NewApp(newConfig(t))
	y := hostTally(app, "tally")
	y.OnStart(app, func(turn *sk.Turn, _ *tallyState) error {
		wantMention(t, sk.Go(turn, sk.JobsDispatcher, func(context.Context) error { return nil }), "singleton")
		return nil
	})
	start(t, app)
	y.mustAdd(t, app.Cluster(), "a", 1, 1)
}

func TestChildrenOfAFailedStartHookStop(t *testing.T) {
	t.Parallel()
	m, tasks := hostManager(sk.NewApp(newConfig(t)), "manager"), make(chan context.Context, 16)
	var tries atomic.Int32
	m.OnStart(m.app, func(t *sk.Turn, _ *tallyState) error {
		if tries.Add(1) > 1 {
			return nil
		}
		running := make(chan struct{})
		if err := sk.Go(t, sk.JobsDispatcher, func(ctx context.Context) error {
			tasks <- ctx
			close(running)
			<-ctx.Done()
			return nil
		}); err != nil {
			return err
		}
		<-running
		return errors.New("on purpose")
	})
	start(t, m.app)
	receive(t, receive(t, tasks).Done())
	m.mustAdd(t, 1, 1)
}

func TestAStoppingWorkerWaitsForTheChildrenOfATurn(t *testing.T) {
	t.Parallel()
	m, running := hostManager(sk.NewApp(newConfig(t)), "manager"), make(chan struct{})
	var finished atomic.Bool
	m.OnStart(m.app, func(t *sk.Turn, _ *tallyState) error {
		return sk.Go(t, sk.JobsDispatcher, func(ctx context.Context) error {
			close(running)
			<-ctx.Done()
			time.Sleep(500 * time.Millisecond) // longer than the rest of a stop takes
			finished.Store(true)
			return nil
		})
	})
	stop := start(t, m.app)
	receive(t, running)
	if stop(); !finished.Load() {
		t.Error("Run returned before the child")
	}
}
