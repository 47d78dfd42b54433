// Command typesworker hosts as many types of counter as its argument says, for the growth benchmark.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
)

type tally struct {
	Value int64 `json:"value"`
}

type step struct {
	By int64 `json:"by"`
}

func main() {
	types, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		log.Fatal("usage: typesworker COUNT")
	}
	app := sk.NewApp()
	for n := range types {
		add := sk.Command[step, tally](sk.Entity[string, tally](fmt.Sprint("tally", n), sk.Domain("tally")), "add", sk.Public)
		add.Handle(app, func(_ *sk.Turn, t *tally, in step) (tally, error) {
			t.Value += in.By
			return *t, nil
		})
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err = app.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
