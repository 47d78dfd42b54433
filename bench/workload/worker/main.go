// Command worker hosts the workload of the dispatchers benchmark.
package main

import (
	"context"
	"log"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/bench/workload"
)

func main() {
	app := sk.NewApp()
	workload.Register(app)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
