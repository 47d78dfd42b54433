// Command probe is a worker that hosts one tally in both local shapes.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
)

type (
	scratchID string
	keptID    string
	tally     struct {
		Value int `json:"value"`
	}
)

func main() {
	app := sk.NewApp()
	host(app, sk.Entity[scratchID, tally]("scratch", sk.Local(), sk.Deletable()))
	host(app, sk.Entity[keptID, tally]("kept", sk.Local(), sk.Persistent(), sk.Deletable()))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		slog.Error("the probe failed", "error", err)
		os.Exit(1)
	}
}

func host[ID ~string](app *sk.App, typ *sk.Type[ID, tally]) {
	sk.Command[sk.None, tally](typ, "add", sk.Public).Handle(app, func(_ *sk.Turn, s *tally, _ sk.None) (tally, error) {
		s.Value++
		return *s, nil
	})
	sk.Command[sk.None, tally](typ, "finish", sk.Public).Handle(app, func(t *sk.Turn, s *tally, _ sk.None) (tally, error) {
		t.Passivate()
		return *s, nil
	})
	sk.Query[sk.None, tally](typ, "peek", sk.Public).Handle(app, func(_ *sk.Turn, s *tally, _ sk.None) (tally, error) {
		return *s, nil
	})
	sk.View[tally](typ).Handle(app, func(_ *sk.Turn, s *tally) (tally, error) { return *s, nil })
}
