// Command pipeline is a worker that passes events from Redis streams through
// pools of routees, at least once and in order for each key.
//
//	pipeline                run a node
//	pipeline send KEY JSON  add an event
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9"

	sk "github.com/shardkeel/shardkeel"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		slog.Error("pipeline failed", "error", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	app := sk.NewApp()
	config, err := app.Config()
	if err != nil {
		return err
	}
	options, err := redis.ParseURL(config.RedisURL)
	if err != nil {
		// The parser's error can quote the password.
		return errors.New("SHARDKEEL_REDIS_URL must name a single redis:// or rediss:// server")
	}
	db := store{Client: redis.NewClient(options), node: config.NodeName}
	defer db.Close()

	switch {
	case len(args) == 3 && args[0] == "send":
		return db.send(ctx, args[1], args[2])
	case len(args) > 0:
		return fmt.Errorf("unknown arguments %q: give none, or send KEY JSON", args)
	}

	hostStages(app, db)
	for p := range partitions {
		app.Go(sk.BrokerDispatcher, func(ctx context.Context) error { return feedEvents(ctx, app.Cluster(), db, p) })
		app.Go(sk.BrokerDispatcher, func(ctx context.Context) error { return feedJobs(ctx, app.Cluster(), db, p) })
	}
	return app.Run(ctx)
}
