// Package workflows tests them through the SDK, on the test kit's clock.
package workflows

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const day = 24 * time.Hour

type money struct {
	Cents int `json:"cents"`
}

type function = func(w *sk.Flow, in int) (int, error)

var (
	errFunds   = sk.Reject(409, "insufficient_funds", "too little")
	errRefused = sk.Reject(422, "refused", "no")
	errFlaky   = errors.New("the provider at 10.0.0.1 is away")
	errFailed  = &sk.Error{Status: 500, Code: "step_failed"}
)

// A world has wallets, the workflow "job", and its child "part". A test gives those two their functions.
type world struct {
	wallet *sk.Type[string, money]
	add    *sk.CommandMethod[string, money, money, money]
	view   *sk.ViewMethod[string, money, money]
	// broken makes add fail.
	broken atomic.Bool

	job, part *sk.WorkflowType[int, int]
	nudge     *sk.SignalType[int, int]
	stop      *sk.SignalType[int, int]
	partCode  function
	more      func(*sk.App)

	mu sync.Mutex
	// attempts has the name of each step that did has run, and keys the key of each.
	attempts, keys []string

	t *testing.T
	k *shardkeeltest.Kit
}

func newWorld(options ...sk.WorkflowOption) *world {
	x := &world{wallet: sk.Entity[string, money]("wallet"), part: sk.Workflow[int, int]("part"), more: func(*sk.App) {}}
	x.job = sk.Workflow[int, int]("job", options...)
	x.nudge, x.stop = sk.Signal[int](x.job, "nudge", sk.Public), sk.Signal[int](x.job, "stop")
	x.add = sk.DefineCommand(x.wallet, "add", func(_ *sk.Turn, w *money, in money) (money, error) {
		if x.broken.Load() {
			return money{}, sk.Final(errFlaky)
		} else if w.Cents += in.Cents; w.Cents < 0 {
			return money{}, errFunds
		}
		return *w, nil
	})
	x.view = sk.DefineView(x.wallet, func(_ *sk.Turn, w *money) (money, error) { return *w, nil })
	x.partCode = func(_ *sk.Flow, in int) (int, error) { return 2 * in, nil }
	return x
}

func (x *world) with(code function) func(*sk.App) {
	return func(app *sk.App) {
		app.Host(x.wallet)
		x.job.Handle(app, code)
		x.part.Handle(app, x.partCode)
		x.more(app)
	}
}

var quiet = sk.Config{Shards: 2, Logger: slog.New(slog.DiscardHandler)}

func (x *world) run(t *testing.T, code function, test func()) {
	t.Parallel()
	shardkeeltest.Run(t, x.with(code), x.inKit(test), quiet)
}

// crashEach is run with a crash at each step in turn.
func (x *world) crashEach(t *testing.T, code function, test func()) {
	t.Parallel()
	shardkeeltest.CrashEach(t, x.with(code), x.inKit(test), quiet)
}

func (x *world) inKit(test func()) func(*testing.T, *shardkeeltest.Kit) {
	return func(t *testing.T, k *shardkeeltest.Kit) {
		x.t, x.k, x.attempts, x.keys = t, k, nil, nil
		test()
	}
}

// attempt notes an attempt, and returns how many the step has had.
func (x *world) attempt(step string, a sk.Attempt) (n int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.attempts, x.keys = append(x.attempts, step), append(x.keys, a.Key())
	for _, other := range x.attempts {
		if other == step {
			n++
		}
	}
	return n
}

// did is a step that only notes that it has run.
func (x *world) did(w *sk.Flow, step string) error {
	_, err := sk.Run(w, step, func(_ context.Context, a sk.Attempt) (int, error) { return x.attempt(step, a), nil })
	return err
}

// slow is a step that takes some time, and returns its seconds.
func (x *world) slow(w *sk.Flow, step string, d time.Duration) *sk.Future[int] {
	return sk.GoRun(w, step, func(ctx context.Context, a sk.Attempt) (int, error) {
		x.attempt(step, a)
		select {
		case <-time.After(d):
			return int(d.Seconds()), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}, sk.Timeout(time.Hour))
}

// pay adds to ann's wallet, with an undo.
func (x *world) pay(w *sk.Flow, step string, cents int) error {
	_, err := x.add.Do(w, step, "ann", money{cents})
	w.Undo(step, func(w *sk.Flow) error {
		_, err := x.add.Do(w, "undo "+step, "ann", money{-cents})
		return err
	})
	return err
}

func (x *world) must(_ any, err error) {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
}

func (x *world) is(err, want error) {
	x.t.Helper()
	got, _ := errors.AsType[*sk.Error](err)
	if plain, isPlain := want.(*sk.Error); !errors.Is(err, want) && (!isPlain || got == nil || got.Code != plain.Code || got.Status != plain.Status) { //nolint:errorlint // it is the test's own
		x.t.Fatalf("got %v, want %v", err, want)
	}
}

func (x *world) equal(what string, got, want any) {
	x.t.Helper()
	if !reflect.DeepEqual(got, want) {
		x.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// These are about the run "r" of job. Those that change it settle.

func (x *world) start(in int) {
	x.t.Helper()
	x.must(x.job.Start(x.t.Context(), x.k.Cluster(), "r", in))
	x.k.Settle()
}

func (x *world) signal(value int, options ...sk.CallOption) error {
	defer x.k.Settle()
	return x.nudge.Call(x.t.Context(), x.k.Cluster(), "r", value, options...)
}

func (x *world) cancel() {
	x.t.Helper()
	x.must(nil, x.job.Cancel(x.t.Context(), x.k.Cluster(), "r"))
	x.k.Settle()
}

func (x *world) inspect() shardkeeltest.WorkflowRun { return x.k.Inspect(x.job, "r") }

func (x *world) status(want sk.Status) {
	x.t.Helper()
	if run := x.inspect(); run.Status != want {
		x.t.Fatalf("the run is %s, want %s: %s", run.Status, want, run.History)
	}
}

func (x *world) done(want int) {
	x.t.Helper()
	x.status(sk.StatusDone)
	got, err := x.job.Wait(x.t.Context(), x.k.Cluster(), "r")
	x.must(nil, err)
	x.equal("the result", got, want)
}

func (x *world) ends(status sk.Status, want error) error {
	x.t.Helper()
	x.status(status)
	_, err := x.job.Wait(x.t.Context(), x.k.Cluster(), "r")
	x.is(err, want)
	return err
}

func (x *world) parked(code, step, saying string) {
	x.t.Helper()
	x.status(sk.StatusParked)
	if p := x.inspect().Parked; p.Code != code || p.Step != step || !strings.Contains(p.Detail, saying) {
		x.t.Fatalf("the run is parked with %+v, want %s at %q, saying %q", p, code, step, saying)
	}
}

func (x *world) cents(want int) {
	x.t.Helper()
	x.equal("ann's cents", shardkeeltest.States(x.k, x.wallet)["ann"].Cents, want)
}

func (x *world) attempted(want ...string) {
	x.t.Helper()
	x.k.Settle()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.equal("the attempts", x.attempts, want)
}

// distinctKeys counts those of all attempts.
func (x *world) distinctKeys() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(slices.Compact(slices.Sorted(slices.Values(x.keys))))
}

// unanswered is a step whose first attempt fails, and whose next is an hour later.
func (x *world) unanswered(w *sk.Flow, step string) error {
	_, err := sk.Run(w, step, func(_ context.Context, a sk.Attempt) (int, error) {
		if x.attempt(step, a) == 1 {
			return 0, errFlaky
		}
		return 0, nil
	}, sk.Retry{First: time.Hour})
	return err
}
