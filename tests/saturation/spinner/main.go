// Command spinner is a worker with one entity type on each of three standard
// dispatchers, whose handlers compute between two given times.
package main

import (
	"context"
	"log"
	"os/signal"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type spinInput struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

func main() {
	app := sk.NewApp()
	for name, dispatcher := range map[string]sk.Dispatcher{
		"default": sk.DefaultDispatcher, "storage": sk.StorageDispatcher, "cpu": sk.CPUDispatcher,
	} {
		spin := sk.Command[spinInput, sk.None](sk.Entity[string, int](name, dispatcher, sk.Domain("spinners")), "spin", sk.Public)
		spin.Handle(app, func(_ *sk.Turn, turns *int, in spinInput) (sk.None, error) {
			time.Sleep(time.Until(in.From))
			for time.Now().Before(in.Until) {
				continue
			}
			*turns++
			return sk.None{}, nil
		})
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
