package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/local"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// Worker is a Client that also hosts entities, as one member after another: if
// it finds itself down, it drops everything and joins anew.
type Worker struct {
	*Client
	// Prepare and Tasks may be set before Run. Prepare runs before the worker first joins.
	Prepare func() error
	Tasks   []Task
	// AwaitChildren, likewise, waits for what the singletons' turns have started.
	AwaitChildren func()
	// Services, likewise, are those that it may offer, whose names are checked when it joins.
	Services []record.Service
	// Listen, which Prepare may set, gives the link's listener in a process that
	// keeps its ports, and serves its health, for one Worker after another.
	Listen func() net.Listener

	cfg   config.Worker
	types []*entity.Type

	server      *link.Server
	committer   *commit.Committer
	runtime     *entity.Runtime
	suspects    *suspect.Watch
	dispatchers *dispatch.Set
	registry    *router.Registry
	tasks       *tasks
	regions     map[string]*local.Region // by prefix

	// shards is the count for each prefix: as set at first, and then as joined
	// with, so that not even a Redis that has lost the catalog can change it.
	shards map[string]int
	member atomic.Pointer[string] // its UID, or nil unless it is a member and not leaving
	up     chan struct{}

	// What one incarnation leaves to the next.
	predecessor string
	drained     bool
}

// OpenWorker prepares a Worker for those of the types whose role it has,
// without waiting for Redis. Only Run releases what it holds, so it must be run.
func OpenWorker(ctx context.Context, cfg config.Worker, types []*entity.Type, log *slog.Logger) (*Worker, error) {
	return openWorker(cfg, types, log, func(id Identity) (*Client, error) { return OpenClient(ctx, cfg.Client, id, log) })
}

func openWorker(cfg config.Worker, types []*entity.Type, log *slog.Logger, open func(Identity) (*Client, error)) (*Worker, error) {
	dispatchers, err := dispatch.NewSet(dispatch.Options{Budget: cfg.DispatcherBudget, Waiters: cfg.DispatcherWaiters, Sizes: cfg.DispatcherSizes, Log: log})
	if err != nil {
		return nil, err
	}
	w := &Worker{cfg: cfg, server: link.NewServer(), dispatchers: dispatchers, shards: map[string]int{}, up: make(chan struct{})}
	if err = w.takeOn(types, log); err == nil {
		w.Client, err = open(Identity{"shardkeel-worker", cfg.WorkerVersion, cfg.NodeName})
	}
	if err != nil {
		dispatchers.Close()
		return nil, err
	}
	w.setDurability()
	w.suspects = suspect.New(w.store, 2*cfg.CallTimeout)
	clockCheck := time.Minute
	if w.alone {
		clockCheck = 0
	}
	w.committer = commit.New(w.store, w.tel, log)
	w.runtime = entity.NewRuntime(entity.Limits{
		Entities: int64(cfg.MaxActiveEntities), Bytes: int64(cfg.MaxActiveBytes), StateBytes: int(cfg.MaxStateBytes),
		KeyTTL: cfg.IdempotencyTTL, CallTimeout: cfg.CallTimeout, RetryInterval: cfg.DeliveryRetryInterval, Attempts: cfg.DeliveryAttempts, Backlog: cfg.MaxBacklog,
	}, entity.Deps{Courier: w.deliver, Suspects: w.suspects, Telemetry: w.tel, Log: log, ClockCheck: clockCheck})
	w.tel.ObserveRegions(w.regionStats)
	w.registry = router.NewRegistry(router.RegistryOptions{
		Watcher: w.watcher, Receptionist: w.receptionist, Dispatchers: dispatchers, Telemetry: w.tel, Log: log,
		Suspects: w.suspects, CallTimeout: cfg.CallTimeout, MailboxSize: cfg.MailboxSize, StopTimeout: cfg.EntityTerminationTimeout, Alone: w.alone,
	})
	if cfg.SimulateRemote {
		w.caller.SimulateRemote()
	}
	w.openLocalRegions()
	w.workerStats.Store(new(func(s *admin.Stats) {
		w.registry.AddStats(s)
		s.Dispatchers = dispatchers.Stats()
	}))
	return w, nil
}

// takeOn keeps the types whose role the worker has, and fills in their settings.
func (w *Worker) takeOn(types []*entity.Type, log *slog.Logger) (err error) {
	cfg := w.cfg
	for _, declared := range types {
		if declared.Role != "" && !slices.Contains(cfg.Roles, declared.Role) {
			log.Info("not hosting a type, for want of its role in SHARDKEEL_ROLES", "type", declared.Name, "role", declared.Role)
			continue
		}
		t := *declared
		t.MailboxSize = cmp.Or(t.MailboxSize, cfg.MailboxSize)
		t.MaxIdle = cmp.Or(t.MaxIdle, cfg.EntityMaxIdle)
		t.StopTimeout = cmp.Or(t.StopTimeout, cfg.EntityTerminationTimeout)
		if t.Shape == record.Singleton {
			t.Shards = 1
		}
		// The dispatcher is the type's until the set closes.
		if t.Dispatcher, _, err = w.dispatchers.Acquire(t.Dispatch, "type "+t.Name); err != nil {
			return fmt.Errorf("type %q: %w", t.Name, err)
		}
		w.types, w.shards[t.Prefix] = append(w.types, &t), cmp.Or(t.Shards, cfg.Shards)
	}
	return nil
}

// Registry holds the worker's routees.
func (w *Worker) Registry() *router.Registry { return w.registry }

// Up is closed once the worker is up, its routees are listed, and every shard of
// its types has an owner.
func (w *Worker) Up() <-chan struct{} { return w.up }

// Run hosts entities until ctx ends, and then drains.
func (w *Worker) Run(ctx context.Context) error {
	defer w.dispatchers.Close()
	return w.Serve(ctx, func(ctx, background context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// A worker that is a member closes its pools as it leaves.
		defer w.registry.Close(background)
		if w.Prepare != nil {
			if err := w.Prepare(); err != nil {
				return err
			}
		}
		w.tasks = w.startTasks(ctx, stop)
		return errors.Join(w.serve(ctx, background), w.tasks.err())
	})
}

func (w *Worker) serve(ctx, background context.Context) error {
	if w.alone {
		return w.serveOn(ctx, background, nil)
	}
	if w.Listen != nil {
		return w.serveOn(ctx, background, w.Listen())
	}
	linkListener, err := net.Listen("tcp", w.cfg.LinkAddr)
	if err != nil {
		return fmt.Errorf("listen on SHARDKEEL_LINK_ADDR: %w", err)
	}
	adminAddr, stopAdmin, err := ServeAdmin(w.cfg, w.log, func() *Worker { return w })
	if err != nil {
		return errors.Join(err, linkListener.Close())
	}
	defer stopAdmin()
	w.log.Info("worker listening", "link", linkListener.Addr().String(), "admin", adminAddr)
	return w.serveOn(ctx, background, linkListener)
}

// serveOn has no listener where the worker is alone.
func (w *Worker) serveOn(ctx, background context.Context, linkListener net.Listener) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	background, stop := context.WithCancelCause(background)
	defer stop(nil)
	var listening net.Addr
	if !w.alone {
		listening = linkListener.Addr()
		w.dispatchers.Control(&loops, func() { stop(w.server.Run(background, linkListener, w.security)) })
	}
	w.dispatchers.Control(&loops, func() { w.committer.Run(background) })
	w.dispatchers.Control(&loops, func() { w.runtime.Run(background) })
	w.dispatchers.Control(&loops, func() { w.suspects.Run(background) })
	for _, r := range w.regions {
		w.dispatchers.Control(&loops, func() { r.Run(background) })
	}
	w.dispatchers.Control(&loops, func() {
		if w.watcher.Await(background, w.served) != nil {
			close(w.up)
		}
	})
	// A commit that waits for an absent Redis must not hold up the exit.
	defer w.store.Close()

	// The address that routes to Redis can be found only once Redis can.
	if w.watcher.Await(ctx, func(*membership.View) bool { return true }) == nil {
		return nil
	}
	if err := w.checkRedis(ctx, background, &loops); err != nil {
		return err
	}
	w.warnOfLoopback(ctx, listening)
	for ctx.Err() == nil {
		err := w.incarnate(ctx, background, listening)
		if !errors.Is(err, membership.ErrDown) {
			return err
		}
	}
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
	return w.isUp(v) && !slices.ContainsFunc(w.types, func(t *entity.Type) bool {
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
		if stats[i].Type = t.Name; t.Shape != record.Sharded {
			stats[i].Shards = 0
		}
	}
	return stats
}
