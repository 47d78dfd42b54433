package sdk

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// A desk is the state of a test's routee.
type desk struct {
	seen    []int
	onClose func(*desk)
}

func (d *desk) Close() error {
	if d.onClose != nil {
		d.onClose(d)
	}
	return nil
}

// An office is a service of desks. Its one message notes a number and answers
// with the routee's path; some numbers do more.
type office struct {
	*sk.ServiceType[desk]
	note    *sk.MessageMethod[desk, int, string]
	held    chan struct{} // gets a value when a handler begins to hold
	release chan struct{}
	closed  atomic.Int64
}

const (
	noteHold = -1 - iota // until release closes or the context ends
	noteStop
	notePanic
	noteReject
)

func newOffice(name string, options ...sk.ServiceOption) *office {
	k := sk.Service[desk](name, options...)
	return &office{ServiceType: k, note: sk.Message[int, string](k, "note"), held: make(chan struct{}, 16), release: make(chan struct{})}
}

// app returns a worker with the office's handler.
func (o *office) app(options ...sk.Option) *sk.App {
	app := sk.NewApp(options...)
	o.note.Handle(app, func(d *sk.Delivery, s *desk, n int) (string, error) {
		s.seen = append(s.seen, n)
		switch n {
		case noteHold:
			o.held <- struct{}{}
			select {
			case <-o.release:
			case <-d.Context().Done():
				return "", d.Context().Err()
			}
		case noteStop:
			d.Stop()
		case notePanic:
			panic("on purpose")
		case noteReject:
			return "", sk.Reject(409, "no", "on purpose")
		}
		return d.Path(), nil
	})
	return app
}

func (o *office) run(t *testing.T, options ...sk.Option) (app *sk.App, stop func()) {
	t.Helper()
	app = o.app(options...)
	return app, start(t, app)
}

func (o *office) counted(int) (*desk, error) {
	return &desk{onClose: func(*desk) { o.closed.Add(1) }}, nil
}

func (o *office) pool(t *testing.T, app *sk.App, config sk.PoolConfig) *sk.Pool[desk] {
	t.Helper()
	p, err := o.StartPool(within(t, patience), app, config, o.counted)
	mustSucceed(t, err)
	return p
}

// router waits until it has n routees.
func (o *office) router(t *testing.T, c *sk.Cluster, n int, options ...sk.RouterOption) *sk.Router[desk] {
	t.Helper()
	r, err := o.Router(within(t, patience), c, options...)
	mustSucceed(t, err)
	t.Cleanup(r.Close)
	pollUntil(t, "the router has its routees", func() bool { return r.Len() == n })
	return r
}

func (o *office) ask(t *testing.T, r *sk.Router[desk], n int) (path string) {
	t.Helper()
	path, err := o.note.Ask(within(t, patience), r, n)
	mustSucceed(t, err)
	return path
}

func (o *office) wantListed(t *testing.T, c *sk.Cluster, n int) {
	t.Helper()
	if listed, err := o.Find(t.Context(), c); err != nil || len(listed) != n {
		t.Fatalf("listed %v, %v; want %d routees", listed, err, n)
	}
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantMention(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func wantCode(t *testing.T, err error, code string, outcome sk.Outcome) {
	t.Helper()
	if e, ok := errors.AsType[*sk.Error](err); !ok || e.Code != code || e.Outcome != outcome {
		t.Fatalf("got %v, want %s, %s", err, code, outcome)
	}
}

func pollUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestRegisterFindSubscribe(t *testing.T) {
	t.Parallel()
	cfg, o := newConfig(t), newOffice("office")
	app, _ := o.run(t, cfg, sk.Config{Roles: []string{"front"}})
	client := connect(t, cfg)
	owner, end := context.WithCancel(t.Context())
	defer end()
	owned, err := o.Subscribe(owner, client)
	mustSucceed(t, err)
	lasting, err := o.Subscribe(t.Context(), client)
	mustSucceed(t, err)
	listingOf := func(n int) []sk.Routee {
		for {
			if listed := receive(t, owned); len(listed) == n {
				return listed
			}
		}
	}
	listingOf(0)

	state, _ := o.counted(0)
	b, err := o.Register(t.Context(), app, "b", sk.DefaultDispatcher, state)
	mustSucceed(t, err)
	_, err = o.Register(t.Context(), app, "a", sk.DefaultDispatcher, nil)
	mustSucceed(t, err)
	o.wantListed(t, app.Cluster(), 2)
	if l := listingOf(2); !strings.HasSuffix(l[0].Path, "/office/a") || !strings.HasPrefix(l[0].Path, l[0].Member+"@") || !slices.Equal(l[0].Roles, []string{"front"}) {
		t.Errorf("listed %v", l)
	}
	for name, want := range map[string]string{"a": "already", "": "cannot name", "x/y": "cannot name"} {
		_, err = o.Register(t.Context(), app, name, sk.DefaultDispatcher, nil)
		wantMention(t, err, want)
	}

	b.Deregister()
	b.Deregister()
	if listingOf(1); o.closed.Load() != 1 {
		t.Errorf("the state was closed %d times", o.closed.Load())
	}
	_, err = o.Register(t.Context(), app, "b", sk.DefaultDispatcher, nil)
	mustSucceed(t, err)

	// A listing is never nil, so nil is the channel's close.
	end()
	pollUntil(t, "the subscription ends with its owner", func() bool { return receive(t, owned) == nil })
	mustSucceed(t, client.Close())
	pollUntil(t, "the subscription ends with its connection", func() bool { return receive(t, lasting) == nil })
}

func TestServiceFaultsStopStartUp(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	o := newOffice("Bad Name", sk.Strategy("nearest"))
	sk.Message[int, int](o.ServiceType, "orphan")
	sk.Message[int, int](o.ServiceType, "orphan")
	sk.Message[int, int](o.ServiceType, "Loud")
	app := o.app(cfg)
	nothing := func(*sk.Delivery, *desk, int) (string, error) { return "", nil }
	o.note.Handle(app, nothing)
	newOffice("twin").note.Handle(app, nothing)
	newOffice("twin").note.Handle(app, nothing)
	wantMention(t, app.Run(within(t, patience)), `service "Bad Name"`, "not a strategy", "two handlers",
		`"orphan" is declared twice`, `message "orphan" has no handler`, `name of message "Loud"`, "two services")

	o = newOffice("office")
	for want, declare := range map[string]func(*sk.App){
		"no handlers": func(app *sk.App) { newOffice("other").Pool(app, sk.PoolConfig{Size: 1}, nil) },
		"size is 0":   func(app *sk.App) { o.Pool(app, sk.PoolConfig{}, nil) },
		"needs KeyBy": func(app *sk.App) { o.Pool(app, sk.PoolConfig{Size: 1, Router: []sk.RouterOption{sk.Rendezvous}}, nil) },
		"on purpose": func(app *sk.App) {
			o.Pool(app, sk.PoolConfig{Size: 1}, func(int) (*desk, error) { panic("on purpose") })
		},
	} {
		app := o.app(cfg)
		o.Pool(app, sk.PoolConfig{Size: 2, Name: "sound"}, o.counted)
		declare(app)
		wantMention(t, app.Run(within(t, patience)), want)
		if n := o.closed.Swap(0); n != 2 {
			t.Errorf("%s: %d states of the sound pool were closed, want 2", want, n)
		}
	}
}

func TestTasks(t *testing.T) {
	t.Parallel()
	cfg, o := newConfig(t), newOffice("office")
	app, asked, ended := o.app(cfg), make(chan error, 1), make(chan struct{}, 1)
	// The task and the routee share one slot.
	one := sk.NewDispatcher("one", 1, 4)
	o.Pool(app, sk.PoolConfig{Size: 1, Dispatcher: one}, nil)
	app.Go(one, func(ctx context.Context) error {
		r, err := o.Router(ctx, app.Cluster())
		if err == nil {
			defer r.Close()
			_, err = o.note.Ask(ctx, r, 1)
		}
		asked <- err
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	})
	stop := start(t, app)
	mustSucceed(t, receive(t, asked))
	if stop(); len(ended) == 0 {
		t.Error("Run returned before its task")
	}

	for _, task := range []func(context.Context) error{
		func(context.Context) error { return errors.New("on purpose") },
		func(context.Context) error { panic("on purpose") },
	} {
		app := sk.NewApp(cfg)
		app.Go(sk.BrokerDispatcher, task)
		wantMention(t, app.Run(within(t, patience)), "a task failed", "on purpose")
	}
}
