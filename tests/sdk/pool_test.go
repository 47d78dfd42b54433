package sdk

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	sk "github.com/shardkeel/shardkeel"
)

func TestPoolLimitsAndRollback(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app, _ := o.run(t, newConfig(t), sk.Config{DispatcherBudget: 1200, DispatcherSizes: map[string]int{"default": 4, "ingest": 4, "cpu": 4}})
	refuse := func(config sk.PoolConfig, factory func(int) (*desk, error), closed int64, want string) {
		t.Helper()
		_, err := o.StartPool(within(t, patience), app, config, factory)
		wantMention(t, err, want)
		if n := o.closed.Swap(0); n != closed {
			t.Errorf("%s: %d states were closed, want %d", want, n, closed)
		}
	}
	refuse(sk.PoolConfig{}, o.counted, 0, "1 to 1024")
	refuse(sk.PoolConfig{Size: 1025}, o.counted, 0, "1 to 1024")
	refuse(sk.PoolConfig{Size: 1, Name: strings.Repeat("p", 129)}, o.counted, 0, "at most 128")
	refuse(sk.PoolConfig{Size: 1, MailboxSize: -1}, o.counted, 0, "negative")
	refuse(sk.PoolConfig{Size: 1, Dispatcher: sk.NewDispatcher("control", 1, 1)}, o.counted, 0, "reserved")
	for _, fail := range []func() error{func() error { return errors.New("on purpose") }, func() error { panic("on purpose") }} {
		refuse(sk.PoolConfig{Size: 8, Dispatcher: sk.PinnedDispatcher}, func(i int) (*desk, error) {
			if i == 3 {
				return nil, fail()
			}
			return o.counted(i)
		}, 3, "on purpose")
	}
	o.wantListed(t, app.Cluster(), 0)
	if s := app.Cluster().Stats(); s.Groups != 0 || s.Routees != 0 || s.PoolsCreated != 0 {
		t.Errorf("the failures left %+v", s)
	}

	prefix := strings.Repeat("p", 128)
	largest := o.pool(t, app, sk.PoolConfig{Size: 1024, Name: prefix})
	refuse(sk.PoolConfig{Size: 2, Name: prefix}, o.counted, 2, "already")
	refuse(sk.PoolConfig{Size: 77}, o.counted, 0, "76 is left: 1200 - 100 standard - 0 custom - 0 pinned - 1024 routees")
	o.wantListed(t, app.Cluster(), 1024)
	largest.Close()
	o.pool(t, app, sk.PoolConfig{Size: 77})
}

// The race detector would see two handlers in one desk at once.
func TestRouteesKeepTheirStateAndKeyOrder(t *testing.T) {
	t.Parallel()
	const senders, each = 8, 50
	cfg, o := newConfig(t), newOffice("office", sk.Rendezvous)
	app, _ := o.run(t, cfg)
	bySender := sk.KeyBy(o.note, func(n int) string { return strconv.Itoa(n / each) })
	desks := make([]desk, 4)
	p, err := o.StartPool(t.Context(), app, sk.PoolConfig{Size: len(desks), MailboxSize: senders * each, Router: []sk.RouterOption{bySender}},
		func(i int) (*desk, error) { return &desks[i], nil })
	mustSucceed(t, err)
	routers := []*sk.Router[desk]{p.Router(), o.router(t, connect(t, cfg), len(desks), bySender)}
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range each {
				if err := o.note.Tell(within(t, patience), routers[sender%2], sender*each+i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sending.Wait()
	p.Close()

	total := 0
	for i, d := range desks {
		total += len(d.seen)
		for sender := range senders {
			own := slices.DeleteFunc(slices.Clone(d.seen), func(n int) bool { return n/each != sender })
			if len(own) != 0 && len(own) != each || !slices.IsSorted(own) {
				t.Errorf("routee %d has %v of sender %d", i, own, sender)
			}
		}
	}
	if total != senders*each {
		t.Errorf("%d messages were handled, want %d", total, senders*each)
	}
}

func TestRouteeThatStopsIsDeregistered(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app, _ := o.run(t, newConfig(t))
	p := o.pool(t, app, sk.PoolConfig{Size: 2})
	gone := o.ask(t, p.Router(), noteStop)
	pollUntil(t, "the routee has stopped", func() bool { return o.closed.Load() == 1 && p.Router().Len() == 1 })
	if left := p.Paths(); len(left) != 1 || left[0] == gone || o.ask(t, p.Router(), 1) != left[0] {
		t.Errorf("%s stopped, and %v is left", gone, left)
	}
	if p.Close(); o.closed.Load() != 2 {
		t.Errorf("%d closes of 2 states", o.closed.Load())
	}
}

func TestPoolCloseHandlesAcceptedTells(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app, _ := o.run(t, newConfig(t))
	last := make(chan []int, 2)
	p, err := o.StartPool(t.Context(), app, sk.PoolConfig{Size: 1}, func(int) (*desk, error) {
		return &desk{onClose: func(d *desk) { last <- d.seen }}, nil
	})
	mustSucceed(t, err)
	sent := []int{noteHold, 1, notePanic, 2}
	for _, n := range sent {
		mustSucceed(t, o.note.Tell(t.Context(), p.Router(), n))
	}
	var closing sync.WaitGroup
	closing.Go(p.Close)
	pollUntil(t, "the routee is stopping", func() bool { return len(p.Paths()) == 0 })
	close(o.release)
	p.Close()
	if len(last) != 1 || !slices.Equal(<-last, sent) {
		t.Error("Close returned before the state had every message and one close")
	}
	closing.Wait()
	wantCode(t, o.note.Tell(t.Context(), p.Router(), 1), "stopped", sk.NotApplied)
}

func TestAskCutShortByAStopIsUnknown(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app, _ := o.run(t, newConfig(t), sk.Config{EntityTerminationTimeout: 50 * time.Millisecond})
	p := o.pool(t, app, sk.PoolConfig{Size: 1})
	ask := func(n int) <-chan error {
		result := make(chan error, 1)
		go func() {
			_, err := o.note.Ask(within(t, patience), p.Router(), n)
			result <- err
		}()
		return result
	}
	running := ask(noteHold)
	receive(t, o.held)
	queued := ask(1)
	pollUntil(t, "the second ask is queued", func() bool { return app.Cluster().Stats().Pools[0].Queued == 1 })
	p.Close()
	wantCode(t, receive(t, running), "outcome_unknown", sk.Unknown)
	wantCode(t, receive(t, queued), "unavailable", sk.NotApplied)
}

func TestPoolsRacingWithShutdownLeaveNothing(t *testing.T) {
	cfg, o := newConfig(t), newOffice("office")
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	app, stop := o.run(t, cfg)
	listings, err := o.Subscribe(t.Context(), app.Cluster())
	mustSucceed(t, err)
	var racing sync.WaitGroup
	racing.Go(func() {
		for listed := range listings {
			if len(listed)%3 != 0 {
				t.Errorf("part of a pool is listed: %v", listed)
			}
		}
	})
	var made, names atomic.Int64
	create := func(midway func()) error {
		config := sk.PoolConfig{Size: 3, Name: "p" + strconv.FormatInt(names.Add(1), 10), Dispatcher: sk.PinnedDispatcher}
		p, err := o.StartPool(t.Context(), app, config, func(i int) (*desk, error) {
			if made.Add(1); i == 1 {
				midway()
			}
			return o.counted(i)
		})
		if err == nil {
			_ = o.note.Tell(t.Context(), p.Router(), 1) // only to start a thread
		}
		return err
	}
	for range 4 {
		racing.Go(func() {
			for err := error(nil); err == nil; {
				err = create(func() {})
			}
		})
	}
	pollUntil(t, "some pools are made", func() bool { return names.Load() > 8 })
	err = create(stop)
	racing.Wait()
	wantCode(t, err, "stopped", sk.NotApplied)
	if made.Load() != o.closed.Load() {
		t.Errorf("%d states were made and %d closed", made.Load(), o.closed.Load())
	}
}

func TestStartPoolEndsWithAWorkerThatNeverSawRedis(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	mustSucceed(t, err)
	defer func() { _ = silent.Close() }()
	o := newOffice("office")
	app := o.app(sk.Config{RedisURL: "redis://" + silent.Addr().String()})
	life, stop := context.WithCancel(t.Context())
	defer stop()
	ran, started := make(chan error, 1), make(chan error, 1)
	go func() { ran <- app.Run(life) }()
	go func() {
		_, err := o.StartPool(t.Context(), app, sk.PoolConfig{Size: 2}, o.counted)
		started <- err
	}()
	pollUntil(t, "the pool is made", func() bool { return app.Cluster().Stats().Routees == 2 })
	stop()
	wantCode(t, receive(t, started), "stopped", sk.NotApplied)
	mustSucceed(t, receive(t, ran))
}

func TestHandlerThatAsksGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	o, front := newOffice("office"), newOffice("front")
	app := o.app(newConfig(t))
	var back atomic.Pointer[sk.Router[desk]]
	front.note.Handle(app, func(d *sk.Delivery, _ *desk, n int) (string, error) { return o.note.Ask(d.Context(), back.Load(), n) })
	start(t, app)
	for _, d := range []sk.Dispatcher{sk.NewDispatcher("one", 1, 16), sk.PinnedDispatcher} {
		inner, outer := o.pool(t, app, sk.PoolConfig{Size: 1, Dispatcher: d}), front.pool(t, app, sk.PoolConfig{Size: 2, Dispatcher: d})
		back.Store(inner.Router())
		var asking sync.WaitGroup
		for n := range 8 {
			asking.Go(func() {
				if _, err := front.note.Ask(within(t, patience), outer.Router(), n); err != nil {
					t.Error(err)
				}
			})
		}
		asking.Wait()
		outer.Close()
		inner.Close()
	}
}

// A call that outlives its handler has given that handler's slot away, so the
// routee's next message must take one of its own.
func TestNextMessageDoesNotInheritALentSlot(t *testing.T) {
	t.Parallel()
	o, front := newOffice("office"), newOffice("front")
	app := o.app(newConfig(t))
	var back atomic.Pointer[sk.Router[desk]]
	queued, running := make(chan struct{}), make(chan int64, 1)
	front.note.Handle(app, func(d *sk.Delivery, _ *desk, n int) (string, error) {
		if n == noteHold {
			ctx := context.WithoutCancel(d.Context())
			go func() { _, _ = o.note.Ask(ctx, back.Load(), noteHold) }()
			<-o.held
			<-queued
			return "", nil
		}
		all := app.Cluster().Stats().Dispatchers
		running <- all[slices.IndexFunc(all, func(d sk.DispatcherStats) bool { return d.Name == "one" })].Running
		return "", nil
	})
	start(t, app)
	defer close(o.release)
	back.Store(o.pool(t, app, sk.PoolConfig{Size: 1}).Router())
	r := front.pool(t, app, sk.PoolConfig{Size: 1, Dispatcher: sk.NewDispatcher("one", 1, 4)}).Router()
	mustSucceed(t, front.note.Tell(t.Context(), r, noteHold))
	mustSucceed(t, front.note.Tell(t.Context(), r, 1))
	close(queued)
	if n := receive(t, running); n != 1 {
		t.Errorf("the dispatcher counted %d running handlers while one ran", n)
	}
}
