// Command worker is the stock worker, which hosts the built-in types and those of
// remote endpoints, and mirrors types into PostgreSQL.
package main

import (
	"context"
	"os"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/node/remote"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
	"github.com/shardkeel/shardkeel/postgres"
)

func main() {
	program.Main("worker", "A Shardkeel worker that hosts the built-in types and those of remote endpoints.", config.Help(config.StockWorker{}), run,
		program.Flag{Name: "openapi", Help: "prints the OpenAPI document of the built-in types that it would host, without Redis.", Run: printOpenAPI})
}

func run(ctx context.Context) error {
	worker, err := remote.NewWorker(func(app *sk.App) {
		builtin.Register(app)
		postgres.Register(app)
	})
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func printOpenAPI() error {
	app := sk.NewApp()
	if _, err := app.Config(); err != nil {
		return err
	}
	builtin.Register(app)
	document, err := app.OpenAPI()
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(document)
	return err
}
