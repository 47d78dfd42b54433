// Package worker assembles a member of a cluster, and orders its start and stop. New is the
// one way to make one: Open gives it Redis and TCP, and tests give it their like in memory.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/shardkeel/shardkeel/internal/changefeed"
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/local"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/internal/workflow"
)

// Worker is a Client that also hosts entities, as one member after another: if
// it finds itself down, it drops everything and joins anew.
type Worker struct {
	*client.Client
	spec  Spec
	deps  Deps
	cfg   config.Worker
	log   *slog.Logger
	types []*entity.Type // those that it hosts
	// releases are called when Run returns.
	releases []func()

	watcher     *membership.Watcher
	server      *link.Server
	committer   *commit.Committer
	runtime     *entity.Runtime
	feeds       *changefeed.Feeds
	suspects    *suspect.Watch
	dispatchers *dispatch.Set
	registry    *router.Registry
	tasks       *tasks
	heat        *heat
	failures    *telemetry.Failures
	regions     map[string]*local.Region // by prefix

	// shards is the count for each prefix: as set at first, and then as joined
	// with, so that not even a Redis that has lost the catalog can change it.
	shards map[string]int
	member atomic.Pointer[string] // its UID, or nil unless it is a member and not leaving
	up     chan struct{}
	// lastHost is that of the latest incarnation, or nil.
	lastHost atomic.Pointer[shard.Host]
	// tries lets any number of probes at once share one write.
	tries singleflight.Group

	// What one incarnation leaves to the next.
	predecessor string
	drained     bool
}

// New prepares a Worker without waiting for the storage. Only Run releases what it holds, so it must be run.
func New(spec Spec, deps Deps) (*Worker, error) {
	cfg, log, budgets := spec.Settings, spec.Log, spec.budgets(deps.Memory)
	dispatchers, err := dispatch.NewSet(dispatch.Options{Budget: cfg.DispatcherBudget, Waiters: cfg.DispatcherWaiters, Sizes: cfg.DispatcherSizes, Log: log, FakeClock: deps.FakeClock})
	if err != nil {
		return nil, err
	}
	w := &Worker{
		spec: spec, deps: deps, cfg: cfg, log: log, releases: []func(){dispatchers.Close},
		server: link.NewServer(), dispatchers: dispatchers, shards: map[string]int{}, up: make(chan struct{}), heat: newHeat(),
		failures: telemetry.NewFailures(cfg.NodeName),
	}
	w.server.LimitUnread(budgets.Replies)
	types, flows := slices.Clone(spec.Types), new(workflow.Env)
	for _, declared := range spec.Workflows {
		types = append(types, declared.Types(flows)...)
	}
	if err := w.takeOn(types); err != nil {
		dispatchers.Close()
		return nil, err
	}
	w.Client = client.New(spec.client(), client.Deps{Storage: deps.Storage, Network: deps.Network, Telemetry: deps.Telemetry, PingEvery: deps.Cadence.Ping})
	tel := w.Telemetry()
	w.watcher = w.Watcher()
	w.watcher.Upgrade = deps.Upgrade
	w.suspects = suspect.New(deps.Storage, 2*cfg.CallTimeout)
	w.committer = commit.New(deps.Storage, tel, log)
	w.committer.LimitBytes(int(budgets.Commits))
	limits := entity.Limits{
		Entities: budgets.Entities, Bytes: budgets.States, StateBytes: int(cfg.MaxStateBytes),
		InputBytes: budgets.Inputs, LoadedBytes: budgets.Loaded, TurnBytes: budgets.Turns,
		KeyTTL: cfg.IdempotencyTTL, ResultBytes: int64(cfg.MaxKeptResultBytes),
		CallTimeout: cfg.CallTimeout, RetryInterval: cfg.DeliveryRetryInterval, Attempts: cfg.DeliveryAttempts,
		Backlog: cfg.MaxBacklog, Window: spec.Window,
	}
	w.feeds = w.newFeeds(budgets)
	w.runtime = entity.NewRuntime(limits, entity.Deps{
		Courier: w.Deliver, Suspects: w.suspects, Store: deps.Storage, Feeds: w.feeds, Telemetry: tel, Log: log, Names: w.Names,
		Failures: w.failures, Forget: w.ForgetFailures, Paused: w.pausedTypes,
		Seed: deps.Rand, ClockCheck: deps.Cadence.ClockCheck, Broken: deps.Broken,
	})
	tel.ObserveRegions(w.regionStats)
	gate := spec.Throttle
	if gate == nil {
		gate = throttle.New(deps.Storage)
		w.releases = append(w.releases, gate.Close)
	}
	*flows = workflow.Env{
		Throttle: gate, Suspects: w.suspects, Telemetry: tel, Log: log, Names: w.Names, Broken: deps.Broken, Crash: deps.Crash,
		Timeout: cfg.CallTimeout, StopTimeout: cfg.EntityTerminationTimeout, Retry: limits.ServiceRetry(),
	}
	w.registry = router.NewRegistry(router.RegistryOptions{
		Watcher: w.watcher, Receptionist: w.Receptionist(), Dispatchers: dispatchers, Telemetry: tel, Log: log, Suspects: w.suspects,
		CallTimeout: cfg.CallTimeout, MailboxSize: cfg.MailboxSize, StopTimeout: cfg.EntityTerminationTimeout, Linger: deps.Cadence.Linger,
		InputBytes: budgets.Routees, Throttle: gate, Retry: limits.ServiceRetry(), Courier: w.Deliver, Failures: w.failures,
	})
	if cfg.SimulateRemote {
		w.Caller().SimulateRemote()
	} else {
		w.BeforeCalls(w.countOwn)
	}
	w.openLocalRegions()
	w.AddStats(func(s *admin.Stats) {
		w.registry.AddStats(s)
		s.Dispatchers = dispatchers.Stats()
		if err := w.trouble(); err != nil {
			s.Trouble = err.Error()
		}
	})
	return w, nil
}

// takeOn keeps the types whose role the worker has, and fills in their settings.
func (w *Worker) takeOn(types []*entity.Type) (err error) {
	cfg := w.cfg
	for _, declared := range types {
		if declared.Role != "" && !slices.Contains(cfg.Roles, declared.Role) {
			w.log.Info("not hosting a type, for want of its role in SHARDKEEL_ROLES", "type", declared.Name, "role", declared.Role)
			continue
		}
		t := *declared
		t.MailboxSize = cmp.Or(t.MailboxSize, cfg.MailboxSize)
		t.MaxIdle = cmp.Or(t.MaxIdle, cfg.EntityMaxIdle)
		t.StopTimeout = cmp.Or(t.StopTimeout, cfg.EntityTerminationTimeout)
		if t.Shape == record.Singleton {
			t.Shards = 1
		}
		if t.Background != nil {
			t.Background = w.unlessPaused(t.Prefix, t.Background)
		}
		// The dispatcher is the type's until the set closes.
		if t.Dispatcher, _, err = w.dispatchers.Acquire(t.Dispatch, "type "+t.Name); err != nil {
			return fmt.Errorf("type %q: %w", t.Name, err)
		}
		w.types, w.shards[t.Prefix] = append(w.types, &t), cmp.Or(t.Shards, cfg.Shards)
	}
	return nil
}

// Permits is where the worker counts the calls of services that have limits.
func (w *Worker) Permits() storage.Permits { return w.deps.Storage }

// Registry holds the worker's routees.
func (w *Worker) Registry() *router.Registry { return w.registry }

// Up is closed once the worker is up, its routees and consumers are listed, and every shard of
// its types has an owner.
func (w *Worker) Up() <-chan struct{} { return w.up }

// Run hosts entities until ctx ends, and then drains.
func (w *Worker) Run(ctx context.Context) error {
	for _, release := range w.releases {
		defer release()
	}
	return w.Serve(ctx, func(ctx, background context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// A worker that is a member closes its pools as it leaves.
		defer w.registry.Close(background)
		for _, start := range w.spec.Pools {
			if err := start(w.registry); err != nil {
				return err
			}
		}
		for _, c := range w.spec.Consumers {
			if err := w.registry.StartConsumer(c); err != nil {
				return err
			}
		}
		w.tasks = w.startTasks(ctx, stop)
		return errors.Join(w.serve(ctx, background), w.tasks.err())
	})
}

func (w *Worker) serve(ctx, background context.Context) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	background, stop := context.WithCancelCause(background)
	defer stop(nil)
	w.dispatchers.Control(&loops, func() { stop(w.deps.Network.Serve(background, w.server)) })
	w.dispatchers.Control(&loops, func() { w.committer.Run(background) })
	w.dispatchers.Control(&loops, func() { w.runtime.Run(background) })
	w.dispatchers.Control(&loops, func() { w.suspects.Run(background) })
	w.dispatchers.Control(&loops, func() { w.feeds.Run(background) })
	w.dispatchers.Control(&loops, func() { w.followView(background) })
	for _, r := range w.regions {
		w.dispatchers.Control(&loops, func() { r.Run(background) })
	}
	w.dispatchers.Control(&loops, func() {
		if w.watcher.Await(background, w.served) != nil {
			w.feeds.Follow() // so a consumer that starts from now misses no later write of this worker's
			close(w.up)
		}
	})
	// A commit that waits for an absent Redis must not hold up the exit.
	defer w.deps.Storage.Close()

	// The address that routes to Redis can be found only once Redis can.
	if w.watcher.Await(ctx, func(*membership.View) bool { return true }) == nil {
		return nil
	}
	if err := w.checkStorage(ctx, background, &loops); err != nil {
		return err
	}
	for ctx.Err() == nil {
		err := w.incarnate(ctx, background)
		if !errors.Is(err, membership.ErrDown) {
			return err
		}
	}
	return nil
}

// checkStorage has the steward pass the storage, and stop the worker should it become unfit later.
func (w *Worker) checkStorage(ctx, background context.Context, loops *sync.WaitGroup) error {
	steward := w.deps.Steward
	if steward == nil {
		return nil
	}
	if unfit := steward.Check(ctx); unfit != nil || ctx.Err() != nil {
		return unfit
	}
	// A worker that fails to join returns with ctx still live, and waits for this loop.
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(background, cancel)
	loops.Go(func() {
		if unfit := steward.Run(ctx); unfit != nil {
			w.log.Error("Redis is unfit to hold the data, so this worker stops", "error", unfit)
			w.tasks.stop(unfit)
		}
	})
	return nil
}

// IsUp reports whether the worker is a member that is up.
func (w *Worker) IsUp() bool { return w.isUp(w.watcher.View()) }

// Succeed has a worker that has not joined yet take on an operator's drain of another.
func (w *Worker) Succeed(other *Worker) {
	if uid := other.member.Load(); uid != nil {
		w.predecessor = *uid
	}
}

// isUp reports whether v lists the worker as up.
func (w *Worker) isUp(v *membership.View) bool {
	uid := w.member.Load()
	return uid != nil && v != nil && v.Members[*uid].Is(record.Up)
}

func (w *Worker) served(v *membership.View) bool {
	return w.isUp(v) && w.subscribed(v) && !slices.ContainsFunc(w.types, func(t *entity.Type) bool {
		space := v.Spaces[t.Prefix]
		for i := 0; space != nil && !t.Shape.IsLocal() && i < len(space.Shards); i++ {
			if !v.Members[v.Assignment(space, i).Owner].Live() {
				return true
			}
		}
		return space == nil
	})
}

func (w *Worker) regionStats() []telemetry.RegionStats {
	byType := w.runtime.Stats()
	stats := make([]telemetry.RegionStats, len(w.types))
	for i, t := range w.types {
		stats[i] = byType[t.Name]
		stats[i].Type = t.Name
		if t.Shape != record.Sharded {
			stats[i].Shards = 0
		}
	}
	return stats
}
