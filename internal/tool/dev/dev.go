// Package dev runs a whole cluster for development: a gateway and three workers
// in this process, a store under them, and the user's worker, which it builds
// again whenever its source changes.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/node/gateway"
	"github.com/shardkeel/shardkeel/internal/node/remote"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/postgres"
)

const workerCount = 3

// Run serves until ctx ends or a part fails. It tells the user on out how to
// reach the cluster, and logs to standard error. pkg is the folder or import
// path of the user's worker, or empty for none.
func Run(ctx context.Context, pkg string, out io.Writer) (err error) {
	// The SDK reads the environment itself, and an option cannot unset a variable.
	if err := os.Unsetenv(config.Prefix + advertiseAddr); err != nil {
		return err
	}
	s, err := loadSettings(config.Environ())
	if err != nil {
		return err
	}
	var b *builder
	if pkg != "" {
		if b, err = newBuilder(ctx, pkg, out); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.close()) }()
	}
	store := usersStore()
	if !s.usersRedis {
		store, err = startStore(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		s.gateway.RedisURL = store.url
	}
	defer func() { err = errors.Join(err, store.stop()) }()

	c, err := newCluster(s, store)
	if err != nil {
		return err
	}
	c.builder = b
	return c.run(ctx, out)
}

type cluster struct {
	settings settings
	store    *store
	gateway  *gateway.Gateway
	workers  map[string]*remote.Worker // by name
	builder  *builder                  // nil without a worker of the user's
	served   atomic.Bool
}

func newCluster(s settings, store *store) (_ *cluster, err error) {
	log := newLogger(s.gateway.Common)
	telemetry.AdoptSDKLog(log)
	redis.AdoptClientLog(log)
	c := &cluster{settings: s, store: store, workers: map[string]*remote.Worker{}}
	for i := range workerCount {
		name := fmt.Sprintf("%s-%d", s.worker.NodeName, i+1)
		c.workers[name], err = remote.NewWorker(hostStock, sk.Config{
			Logger:    log.With(slog.String("part", name)),
			RedisURL:  store.url, // if empty, the worker reads the user's setting, and its file, itself
			NodeName:  name,
			LinkAddr:  s.worker.LinkAddr,
			AdminAddr: "none",
		})
		if err != nil {
			return nil, err
		}
	}
	// The gateway comes last, because once it listens it must be run.
	c.gateway, err = gateway.Listen(s.gateway, log.With(slog.String("part", "gateway")))
	if err != nil {
		if errors.Is(err, errAddressInUse) {
			err = fmt.Errorf("%w\nStop the program that listens there, or set that variable to another address", err)
		}
		return nil, err
	}
	c.gateway.AlsoReady = c.served.Load
	return c, nil
}

// run stops in this order: the gateway finishes its requests while the workers
// still serve, and the workers commit and leave while the store still runs.
func (c *cluster) run(ctx context.Context, out io.Writer) error {
	running, halt := context.WithCancel(ctx)
	defer halt()
	var workers []func(context.Context) error
	for _, app := range c.workers {
		workers = append(workers, app.Run)
	}
	stopWorkers := start(c.gateway.Telemetry().ShareMetrics(ctx), halt, workers...)
	stopGateway := start(ctx, halt, c.gateway.Run)
	stopWatching := start(ctx, halt, c.store.watch)

	announce := sync.OnceFunc(func() {
		c.served.Store(true)
		_, _ = io.WriteString(out, c.banner())
	})
	stopOwn := func() error { return nil }
	switch {
	case c.awaitServed(running) != nil:
	case c.builder == nil:
		announce()
	default:
		builds := make(chan build)
		s := &supervisor{cluster: c, out: out, announce: announce}
		stopOwn = start(ctx, halt,
			func(ctx context.Context) error { c.builder.run(ctx, builds); return nil },
			func(ctx context.Context) error { s.run(ctx, builds); return nil })
	}
	<-running.Done()
	_, _ = io.WriteString(out, "\nStopping; a second Ctrl-C exits at once.\n")
	return errors.Join(stopGateway(), stopOwn(), stopWorkers(), stopWatching())
}

// start runs the parts until stop is called, whatever becomes of ctx, and calls
// halt when any ends. Stop returns only the first error, since parts that are
// alike fail alike.
func start(ctx context.Context, halt func(), parts ...func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	var once sync.Once
	var first error
	for _, run := range parts {
		wg.Go(func() {
			defer halt()
			if err := run(ctx); err != nil {
				once.Do(func() { first = err })
			}
		})
	}
	return func() error {
		cancel()
		wg.Wait()
		return first
	}
}

// hostStock gives an App what the stock worker has.
func hostStock(app *sk.App) {
	builtin.Register(app)
	postgres.Register(app)
}
