// Command beacon is a stock worker with one more singleton, which logs when it
// begins to work on this host. The recovery benchmark times those lines.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
)

type state struct {
	Value int64 `json:"value"`
	// Host is the process that added last.
	Host int `json:"host"`
}

var (
	beacon = sk.Singleton[state]("beacon")
	add    = sk.SingletonCommand[builtin.AddInput, state](beacon, "add", sk.Public)
	view   = sk.SingletonView[state](beacon)
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	app := sk.NewApp()
	builtin.Register(app)
	logger, pid := slog.New(slog.NewJSONHandler(os.Stderr, nil)), os.Getpid()
	add.Handle(app, func(_ *sk.Turn, s *state, _ builtin.AddInput) (state, error) {
		if s.Host != pid {
			logger.Info("beacon called")
		}
		s.Value, s.Host = s.Value+1, pid
		return *s, nil
	})
	view.Handle(app, func(_ *sk.Turn, s *state) (state, error) { return *s, nil })
	beacon.Background(app, func(b *sk.Background) error {
		logger.Info("beacon lit")
		<-b.Context().Done()
		return nil
	})
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return app.Run(ctx)
}
