package shardkeel

import (
	"context"
	"os"
	"path/filepath"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
)

// Main is the whole of a worker's main function. It has register give a new [App] its handlers,
// and runs that until SIGINT or SIGTERM, with the garbage collector tuned as the stock worker's is.
// A second signal, or an error, exits with 1. It answers --help, --version, --healthcheck and --openapi.
func Main(register func(*App), options ...Option) {
	newApp := func() *App {
		app := NewApp(options...)
		register(app)
		return app
	}
	printOpenAPI := func() error {
		document, err := newApp().OpenAPI()
		if err == nil {
			_, err = os.Stdout.Write(document)
		}
		return err
	}
	program.Main(filepath.Base(os.Args[0]), "A Shardkeel worker.", config.Help(config.Worker{}),
		func(ctx context.Context) error { return newApp().Run(ctx) },
		program.Flag{Name: "openapi", Help: "prints the OpenAPI document of what it would host, without Redis.", Run: printOpenAPI})
}
