// Package sdk tests the Go SDK from outside, with workers in this process on a real Redis.
package sdk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const patience = 30 * time.Second

// newConfig starts a Redis, and returns the settings of a small cluster on it.
func newConfig(t *testing.T) sk.Config {
	t.Helper()
	_, cfg := newRedis(t)
	return cfg
}

// newRedis is newConfig for a test that needs the Redis too.
func newRedis(t *testing.T) (*redistest.Server, sk.Config) {
	t.Helper()
	redis := redistest.Start(t)
	return redis, sk.Config{
		RedisURL: redis.URL,
		Shards:   4,
		Logger:   slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

// start runs app until stop is called or the test ends, and waits until it is up.
func start(t *testing.T, app *sk.App) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- app.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	if err := app.WaitUp(within(t, patience)); err != nil {
		t.Fatalf("WaitUp: %v", err)
	}
	return stop
}

func connect(t *testing.T, cfg sk.Config) *sk.Cluster {
	t.Helper()
	c, err := sk.Connect(within(t, patience), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return c
}

// raw makes a call as a gateway, an operator or another worker's shard would. The SDK has
// no such call, so this makes another, whose origin swaps the request as it leaves.
func raw(t *testing.T, c *sk.Cluster, r call.Request) call.Reply {
	s := &swap{request: r, reply: call.Reply{Err: call.Errorf(call.CodeUnavailable, "the call did not leave")}}
	_, _ = carrier.Call(call.WithOrigin(t.Context(), s), c, "any", sk.None{}) // s has the reply
	return s.reply
}

var carrier = sk.Query[sk.None, sk.None](sk.Entity[string, sk.None]("carrier"), "carry")

type swap struct {
	request call.Request
	reply   call.Reply
}

func (s *swap) Depart(_ context.Context, req *call.Request) *call.Error {
	s.request.Deadline = cmp.Or(s.request.Deadline, req.Deadline)
	*req = s.request
	return nil
}

func (s *swap) Returned(_ *call.Request, reply call.Reply) { s.reply = reply }

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func wantError(t *testing.T, err error, status int, code string) (detail string) {
	t.Helper()
	e, ok := errors.AsType[*sk.Error](err)
	if !ok || e.Status != status || e.Code != code || e.Outcome != sk.NotApplied {
		t.Fatalf("got %v, want %d %s, not applied", err, status, code)
	}
	return e.Detail
}

type tallyState struct {
	N int64 `json:"n"`
}

// A tally is a type that adds numbers. Tests declare further methods on it.
type tally struct {
	*sk.Type[string, tallyState]
	add  *sk.CommandMethod[string, tallyState, int64, int64]
	view *sk.ViewMethod[string, tallyState, int64]
}

func hostTally(app *sk.App, name string, options ...sk.TypeOption) tally {
	e := sk.Entity[string, tallyState](name, append([]sk.TypeOption{sk.Domain("tallies")}, options...)...)
	y := tally{e, sk.Command[int64, int64](e, "add"), sk.View[int64](e)}
	y.add.Handle(app, addTo)
	y.view.Handle(app, func(_ *sk.Turn, s *tallyState) (int64, error) { return s.N, nil })
	return y
}

func (y tally) mustAdd(t *testing.T, c *sk.Cluster, id string, by, want int64) {
	t.Helper()
	if got, err := y.add.Call(t.Context(), c, id, by); err != nil || got != want {
		t.Fatalf("add %d to %q: got %d, %v; want %d", by, id, got, err, want)
	}
}

func (y tally) mustBeAbsent(t *testing.T, c *sk.Cluster, id string) {
	t.Helper()
	_, err := y.view.Get(t.Context(), c, id)
	wantError(t, err, 404, "not_found")
}
