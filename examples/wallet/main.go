// Command wallet is a worker that hosts the wallets of package bank.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/wallet/bank"
)

func main() {
	if err := run(); err != nil {
		slog.Error("wallet failed", "error", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	app := sk.NewApp()
	bank.Register(app)
	return app.Run(ctx)
}
