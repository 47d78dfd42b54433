package sdk

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestABadDispatcherStopsTheStart(t *testing.T) {
	for want, d := range map[string]sk.Dispatcher{
		"reserved for the runtime":            sk.NewDispatcher("control", 1, 1),
		"is a standard one":                   sk.NewDispatcher("cpu", 0, 0),
		"must match":                          sk.NewDispatcher("", 0, 0),
		"concurrency of 0":                    sk.NewDispatcher("mail", 0, 1),
		"needs 9000 of the dispatcher budget": sk.NewDispatcher("mail", 9000, 1),
	} {
		app := sk.NewApp(sk.Config{RedisURL: "redis://127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
		sk.Entity[string, int]("order", d).OnStart(app, func(*sk.Turn, *int) error { return nil })
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		if err := app.Run(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		cancel()
	}
}
