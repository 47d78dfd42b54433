// Package progress tests that messages arrive whatever the load, and that what is stuck spares its neighbours.
package progress

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// A job tells a node's handler what to do, so that one type serves every test.
type job struct {
	Do string `json:"do"`
	N  int    `json:"n,omitempty"`
}

type (
	nodeType = sk.Type[string, int]
	command  = sk.CommandMethod[string, int, job, sk.None]
)

// app is a type of one shard, whose state counts the jobs that took effect, and a pool.
type app struct {
	*testing.T
	*shardkeeltest.Kit
	node *nodeType
	work *command
	// own is work with the options of a test, which serve has too.
	own     *command
	count   *sk.QueryMethod[string, int, sk.None, int]
	replied *sk.CommandMethod[string, int, sk.Reply[job, sk.None], sk.None]
	service *sk.ServiceType[routee]
	serve   *sk.MessageMethod[routee, job, sk.None]

	// jobs has what each job does in a node, and served in a routee. A job with no entry only counts.
	jobs    map[string]func(t *sk.Turn, n int) error
	served  func(d *sk.Delivery, j job) error
	onReply error
	mu      sync.Mutex
	replies []sk.Reply[job, sk.None]
	routees int
	// never is closed when the test ends.
	never chan struct{}
}

type routee struct{}

var errBroken = errors.New("broken")

func newApp(options ...sk.TypeOption) *app {
	a := &app{node: sk.Entity[string, int]("node", append(options, sk.Shards(1))...), jobs: map[string]func(*sk.Turn, int) error{}, routees: 4}
	a.work, a.count = sk.Command[job, sk.None](a.node, "work"), sk.Query[sk.None, int](a.node, "count")
	a.replied = sk.Command[sk.Reply[job, sk.None], sk.None](a.node, "replied")
	a.service = sk.Service[routee]("provider")
	a.serve = sk.Message[job, sk.None](a.service, "serve")
	return a
}

// with declares own, and the service anew, with some options.
func (a *app) with(options ...sk.HandlerOption) *app {
	var ofMethod []sk.MethodOption
	var ofMessage []sk.MessageOption
	for _, o := range options {
		ofMethod, ofMessage = append(ofMethod, o), append(ofMessage, o)
	}
	a.own = sk.Command[job, sk.None](a.node, "own", ofMethod...)
	a.service = sk.Service[routee]("provider")
	a.serve = sk.Message[job, sk.None](a.service, "serve", ofMessage...)
	return a
}

func (a *app) router() *sk.Router[routee] {
	router, err := a.service.Router(a.Context(), a.Cluster())
	if err != nil {
		a.Fatal(err)
	}
	return router
}

func (a *app) register(app *sk.App) {
	work := func(t *sk.Turn, n *int, j job) (_ sk.None, err error) {
		*n++
		if do := a.jobs[j.Do]; do != nil {
			err = do(t, j.N)
		}
		return sk.None{}, err
	}
	a.work.Handle(app, work)
	if a.own != nil {
		a.own.Handle(app, work)
	}
	a.count.Handle(app, func(_ *sk.Turn, n *int, _ sk.None) (int, error) { return *n, nil })
	a.replied.Handle(app, sk.NoResult(func(_ *sk.Turn, _ *int, r sk.Reply[job, sk.None]) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.replies = append(a.replies, r)
		return a.onReply
	}))
	a.serve.Handle(app, func(d *sk.Delivery, _ *routee, j job) (sk.None, error) { return sk.None{}, a.served(d, j) })
	a.service.Pool(app, sk.PoolConfig{Size: a.routees}, nil)
}

func (a *app) run(t *testing.T, cfg sk.Config, test func()) {
	t.Parallel()
	a.runAlone(t, cfg, test)
}

func (a *app) runAlone(t *testing.T, cfg sk.Config, test func()) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	shardkeeltest.Run(t, a.register, func(t *testing.T, k *shardkeeltest.Kit) {
		a.T, a.Kit, a.never = t, k, make(chan struct{})
		defer close(a.never)
		test()
	}, cfg)
}

func (a *app) try(id, do string, n int) error {
	_, err := a.work.Call(a.Context(), a.Cluster(), id, job{do, n})
	return err
}

func (a *app) do(id, do string, n int) {
	a.Helper()
	if err := a.try(id, do, n); err != nil {
		a.Fatal(err)
	}
}

// want settles, and checks how many jobs have taken effect in a node.
func (a *app) want(id string, jobs int) {
	a.Helper()
	a.Settle()
	if got, err := a.count.Call(a.Context(), a.Cluster(), id, sk.None{}); got != jobs || err != nil {
		a.Fatalf("%s has done %d jobs, want %d; error %v, and %d dead letters", id, got, jobs, err, len(a.DeadLetters()))
	}
}

func (a *app) wantLetters(n int, code string) {
	a.Helper()
	letters := a.DeadLetters()
	if len(letters) != n || slices.ContainsFunc(letters, func(d shardkeeltest.DeadLetter) bool { return d.Cause.Code != code }) {
		a.Fatalf("got %d dead letters, want %d with %q; the first: %+v", len(letters), n, code, letters[:min(1, len(letters))])
	}
}

// sends makes a job that sends its number of jobs to some nodes.
func (a *app) sends(name string, to func(from string, i int) string, next job, options ...sk.SendOption) {
	a.jobs[name] = func(t *sk.Turn, n int) error {
		for i := range n {
			a.work.Send(t, to(a.node.ID(t), i), next, options...)
		}
		return nil
	}
}

func to(id string) func(string, int) string { return func(string, int) string { return id } }

func children(from string, i int) string { return fmt.Sprint(from, "-", i) }

func isBusy(err error) bool {
	e, ok := errors.AsType[*sk.Error](err)
	return ok && e.Code == "busy"
}
