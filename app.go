package shardkeel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/router"
)

// App is a worker. It hosts each type for which it has been given a handler, and
// must be given all of that type's handlers before Run.
type App struct {
	settings settings
	cluster  *Cluster
	worker   *worker.Worker // set before the cluster starts
	log      *slog.Logger   // likewise

	children children // those that singletons' turns have started

	mu        sync.Mutex
	hosted    []*hosting
	offered   []*offering
	workflows []*hostedWorkflow
	webhooks  []*webhookDecl
	consumers []*consumerDecl
	pools     []func(*router.Registry) error
	tasks     []worker.Task
	ran       bool
}

// NewApp returns a worker with the settings of the environment and the options.
// Run reports those that are not valid.
func NewApp(options ...Option) *App {
	a := &App{settings: gather(options)}
	// With bad settings Run fails at once, and that ends the waiting calls.
	cfg, _ := config.LoadClient(a.settings.env)
	a.cluster = newCluster(cfg.CallTimeout)
	return a
}

// Config returns the settings in force, from options, environment and defaults,
// or an error that names each bad one.
func (a *App) Config() (Config, error) {
	cfg, err := config.LoadWorker(a.settings.env)
	if err != nil {
		return Config{}, err
	}
	c := publicConfig(cfg)
	c.Logger = a.settings.log(cfg.Common)
	return c, nil
}

// Cluster returns the worker's own connection to the cluster. Calls on it wait
// for Run to start, and fail once Run has returned.
func (a *App) Cluster() *Cluster { return a.cluster }

// beforeRun locks the App for a declaration, and returns the way to unlock it.
func (a *App) beforeRun(what string) (unlock func()) {
	a.mu.Lock()
	if a.ran {
		a.mu.Unlock()
		panic("shardkeel: " + what + " after Run; do that first")
	}
	return a.mu.Unlock
}

// Go declares a task, such as a consumer of a message broker, that runs on a
// dispatcher from when the worker is up. Its context ends when the worker begins
// to stop. If it fails, panics or ends its goroutine before that, the worker drains
// and Run returns the error.
//
// A task holds one of the dispatcher's slots for as long as it runs, so one too
// many waits, with a warning. Call Go before Run.
func (a *App) Go(d Dispatcher, task func(ctx context.Context) error) {
	defer a.beforeRun("a task was declared")()
	a.tasks = append(a.tasks, worker.Task{Dispatch: d.spec, Run: task})
}

func (a *App) register(d *typeDecl, s slot, handler entity.Handler) {
	defer a.beforeRun(fmt.Sprintf("%s of type %q got its handler", s.label(), d.name))()
	a.hosting(d).set(s, handler)
}

// hosting makes the App a host of a type. The caller holds the lock.
func (a *App) hosting(d *typeDecl) *hosting {
	i := slices.IndexFunc(a.hosted, func(h *hosting) bool { return h.decl == d })
	if i < 0 {
		i = len(a.hosted)
		a.hosted = append(a.hosted, &hosting{app: a, decl: d, handlers: map[slot]entity.Handler{}})
	}
	return a.hosted[i]
}

// Run joins the cluster, waiting for Redis if need be, and serves until ctx ends.
// Then it hands its shards to other workers, leaves and returns nil. An App runs
// once.
//
// Before it connects, Run checks settings, declarations and handlers, and returns
// an error that names every fault.
func (a *App) Run(ctx context.Context) error {
	a.mu.Lock()
	again := a.ran
	a.ran = true
	a.mu.Unlock()
	if again {
		return errors.New("shardkeel: an App runs only once; make another with NewApp")
	}
	return a.cluster.end(a.run(ctx))
}

func (a *App) run(ctx context.Context) error {
	cfg, settingsErr := config.LoadWorker(a.settings.env)
	types, typesErr := assemble(a.hosted)
	workflows, workflowsErr := assembleWorkflows(a.workflows)
	consumers, teardown, consumersErr := assembleConsumers(a.consumers)
	defer teardown()
	if err := errors.Join(settingsErr, typesErr, workflowsErr, consumersErr, checkOfferings(a.offered), checkWebhooks(a.webhooks)); err != nil {
		return err
	}
	services, err := checkAPI(withRuns(types, workflows), a.offered)
	if err != nil {
		return err
	}
	log := a.settings.log(cfg.Common)
	a.settings.env.WarnUnknown(log)
	w, err := a.settings.openWorker(ctx, worker.Spec{
		Settings: cfg, Log: log, Types: types, Workflows: workflows, Consumers: consumers, Services: services,
		Pools: a.pools, Tasks: a.tasks, AwaitChildren: a.children.wait,
	})
	if err != nil {
		return err
	}
	a.worker, a.log = w, log
	a.cluster.start(w.Client, w.Up())
	return w.Run(ctx)
}

// WaitUp waits until the worker is a member of the cluster, the pools and consumers declared
// with it are listed, and every shard of its types has an owner. It returns an error if Run returns or ctx ends first.
func (a *App) WaitUp(ctx context.Context) error {
	if err := a.cluster.await(ctx, a.cluster.started); err != nil {
		return err
	}
	return a.cluster.await(ctx, a.cluster.ready)
}
