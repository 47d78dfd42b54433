// Command tickets is a worker that hosts the shows of package boxoffice.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/tickets/boxoffice"
)

func main() {
	if err := run(); err != nil {
		slog.Error("tickets failed", "error", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	app := sk.NewApp()
	boxoffice.Register(app)
	return app.Run(ctx)
}
