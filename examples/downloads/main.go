// Command downloads fetches files in parts, with a type of each hosting shape.
//
//	downloads           run a node, which serves DOWNLOADS_FROM and saves to DOWNLOADS_TO
//	downloads get NAME  download a file, and wait for it
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		slog.Error("downloads failed", "error", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) == 0:
		return runNode(ctx, os.Getenv("DOWNLOADS_FROM"), os.Getenv("DOWNLOADS_TO"))
	case len(args) == 2 && args[0] == "get":
		return get(ctx, FileName(args[1]))
	}
	return fmt.Errorf("unknown arguments %q: give none, or get NAME", args)
}

func runNode(ctx context.Context, from, to string) error {
	if from == "" || to == "" {
		return errors.New("DOWNLOADS_FROM and DOWNLOADS_TO must each name a directory")
	}
	app := sk.NewApp()
	config, err := app.Config()
	if err != nil {
		return err
	}
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()
	server, err := startFileServer(from)
	if err != nil {
		return err
	}
	defer server.Close()

	hostManager(app, config.NodeName)
	hostDownloads(app, server)
	hostParts(app, server, target)
	return app.Run(ctx)
}

func get(ctx context.Context, name FileName) error {
	cluster, err := sk.Connect(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := request(ctx, cluster, name); err != nil {
		return err
	}
	for pause(ctx, 500*time.Millisecond) {
		progress, err := Watch.Get(ctx, cluster, name)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %d of %d bytes\n", name, progress.Saved, progress.Size)
		if progress.done() {
			return nil
		}
	}
	return ctx.Err()
}

// request makes two commits. Each is safe to repeat, so after a failure call it again.
func request(ctx context.Context, cluster *sk.Cluster, name FileName) error {
	if _, err := Start.Call(ctx, cluster, name, sk.None{}); err != nil {
		return err
	}
	_, err := Enqueue.Call(ctx, cluster, Job{Name: name})
	return err
}

// pause waits, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
