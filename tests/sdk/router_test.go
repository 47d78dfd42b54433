package sdk

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestRouterConfigurationErrors(t *testing.T) {
	t.Parallel()
	plain, keyed := newOffice("plain"), newOffice("keyed", sk.Rendezvous)
	key, foreign := sk.KeyBy(plain.note, strconv.Itoa), sk.KeyBy(keyed.note, strconv.Itoa)
	never := sk.NewApp().Cluster() // A mistake is reported with no cluster.
	check := func(o *office, want string, options ...sk.RouterOption) {
		t.Helper()
		_, err := o.Router(within(t, patience), never, options...)
		wantMention(t, err, want)
	}
	check(plain, "needs KeyBy", sk.Rendezvous)
	check(plain, "needs KeyBy", sk.Rendezvous, sk.KeyBy(plain.note, nil))
	check(keyed, "needs KeyBy")
	for _, s := range []sk.Strategy{sk.RoundRobin, sk.Random, sk.Broadcast} {
		check(plain, "only Rendezvous takes", s, key)
		check(keyed, "cannot be routed by", s)
	}
	check(plain, "not a strategy", sk.Strategy("nearest"))
	check(plain, "the role", sk.OnRole("Bad Role"))
	check(plain, `of service "keyed"`, sk.Rendezvous, key, foreign)
}

func TestRoleFilterAndPreferLocal(t *testing.T) {
	t.Parallel()
	cfg, o := newConfig(t), newOffice("office")
	here, _ := o.run(t, cfg)
	there, stopThere := o.run(t, cfg, sk.Config{Roles: []string{"gpu"}})
	near, far := o.pool(t, here, sk.PoolConfig{Size: 1}), o.pool(t, there, sk.PoolConfig{Size: 2})
	reaches := func(r *sk.Router[desk], want []string) {
		t.Helper()
		var got []string
		for range want {
			got = append(got, o.ask(t, r, 1))
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || !slices.Equal(r.Paths(), want) {
			t.Errorf("reached %v of %v, want %v", got, r.Paths(), want)
		}
	}
	c := here.Cluster()
	reaches(o.router(t, c, 3), slices.Concat(near.Paths(), far.Paths()))
	reaches(near.Router(), slices.Concat(near.Paths(), far.Paths()))
	reaches(o.router(t, c, 2, sk.OnRole("gpu"), sk.PreferLocal), far.Paths())
	local := o.router(t, c, 1, sk.PreferLocal)
	reaches(local, near.Paths())
	near.Close()
	pollUntil(t, "no routee is local", func() bool { return local.Len() == 2 })
	reaches(local, far.Paths())
	wantCode(t, o.note.Tell(t.Context(), o.router(t, c, 0, sk.OnRole("other")), 1), "unavailable", sk.NotApplied)

	stopThere()
	pollUntil(t, "the listing is empty", func() bool { return local.Len() == 0 })
	ctx := within(t, patience)
	_, err := o.note.Ask(ctx, local, 1)
	wantCode(t, err, "unavailable", sk.NotApplied)
	mustSucceed(t, ctx.Err())
}

func TestBroadcastPassesARefusal(t *testing.T) {
	t.Parallel()
	cfg, o := newConfig(t), newOffice("office")
	app, _ := o.run(t, cfg)
	// The first in the listing is held, and its mailbox is full.
	full := o.pool(t, app, sk.PoolConfig{Size: 1, Name: "a", MailboxSize: 1})
	defer close(o.release)
	mustSucceed(t, o.note.Tell(t.Context(), full.Router(), noteHold))
	receive(t, o.held)
	mustSucceed(t, o.note.Tell(t.Context(), full.Router(), 1))
	o.pool(t, app, sk.PoolConfig{Size: 2, Name: "b"})

	client := connect(t, cfg)
	r := o.router(t, client, 3, sk.Broadcast)
	err := o.note.Tell(within(t, patience), r, noteHold)
	if e, ok := errors.AsType[*sk.BroadcastError](err); !ok || e.Delivered != 2 || e.Failed != 1 {
		t.Fatalf("got %v, want 2 delivered and 1 failed", err)
	}
	wantCode(t, err, "busy", sk.NotApplied)
	receive(t, o.held)
	receive(t, o.held)
	_, err = o.note.Ask(t.Context(), r, 1)
	wantCode(t, err, "invalid_request", sk.NotApplied)

	if s := client.Stats(); s.RoutedMessages != 1 || s.BroadcastDeliveries != 2 || s.Selections[sk.Broadcast] != 1 {
		t.Errorf("the client has %+v", s)
	}
	if p := app.Cluster().Stats().Pools[0]; p.Health != sk.Overloaded || p.Running != 1 || p.Queued != 1 || p.Rejected != 1 {
		t.Errorf("the full pool has %+v", p)
	}
}

func TestFailedSends(t *testing.T) {
	t.Parallel()
	cfg, o := newConfig(t), newOffice("office")
	app, stop := o.run(t, cfg)
	o.pool(t, app, sk.PoolConfig{Size: 1})
	local, remote := o.router(t, app.Cluster(), 1), o.router(t, connect(t, cfg), 1)
	for _, r := range []*sk.Router[desk]{local, remote} {
		_, err := o.note.Ask(within(t, patience), r, notePanic)
		wantCode(t, err, "handler_failed", sk.NotApplied)
		_, err = o.note.Ask(within(t, patience), r, noteReject)
		wantError(t, err, 409, "no")
		_, err = o.note.Ask(within(t, 300*time.Millisecond), r, noteHold)
		wantCode(t, err, "outcome_unknown", sk.Unknown)
		o.ask(t, r, 1)
	}
	wantCode(t, o.note.Tell(within(t, 0), local, 1), "unavailable", sk.NotApplied)
	wantCode(t, newOffice("other").note.Tell(t.Context(), local, 1), "invalid_request", sk.NotApplied)
	keyed := o.router(t, app.Cluster(), 1, sk.Rendezvous, sk.KeyBy(o.note, strconv.Itoa))
	wantCode(t, sk.Message[int, int](o.ServiceType, "late").Tell(t.Context(), keyed, 1), "invalid_request", sk.NotApplied)

	remote.Close()
	remote.Close()
	wantCode(t, o.note.Tell(t.Context(), remote, 1), "stopped", sk.NotApplied)
	stop()
	_, err := o.note.Ask(t.Context(), local, 1)
	wantCode(t, err, "stopped", sk.NotApplied)
}

func TestRoutingStats(t *testing.T) {
	t.Parallel()
	o := newOffice("office")
	app := o.app(newConfig(t))
	c := app.Cluster()
	if s := c.Stats(); s.Dispatchers != nil {
		t.Errorf("before Run: %+v", s)
	}
	start(t, app)
	random := o.router(t, c, 0, sk.Random)
	wantCode(t, o.note.Tell(t.Context(), random, 1), "unavailable", sk.NotApplied)
	p := o.pool(t, app, sk.PoolConfig{Size: 3, Dispatcher: sk.NewDispatcher("mine", 2, 8)})
	o.ask(t, random, 1)
	o.ask(t, p.Router(), 1)

	s := c.Stats()
	if s.Groups != 2 || s.Routees != 3 || s.RoutedMessages != 2 || s.UnavailableSelections != 1 || s.ListingUpdates == 0 ||
		s.Selections[sk.Random] != 1 || s.Selections[sk.RoundRobin] != 1 ||
		len(s.Pools) != 1 || s.Pools[0].Started != 2 || s.Pools[0].Dispatcher != "mine" || s.Pools[0].Health != sk.Healthy ||
		!slices.ContainsFunc(s.Dispatchers, func(d sk.DispatcherStats) bool { return d.Name == "mine" && d.Concurrency == 2 && d.Started == 2 }) {
		t.Errorf("got %+v", s)
	}
	for range 2 {
		p.Close()
		random.Close()
	}
	if s := c.Stats(); s.Groups != 0 || s.Routees != 0 || len(s.Pools) != 0 || s.GroupsCreated != 2 || s.PoolsCreated != 1 {
		t.Errorf("after Close: %+v", s)
	}
}
