//go:build unix

// Command singletonworker hosts the built-in types and, if CLERK_DIR is set, a
// singleton whose background function leaves evidence of its runs there.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
)

// linger is far longer than a hand-over, so a successor that did not wait would
// be caught, and well within the fifth of a lease that a function has to return.
const linger = 150 * time.Millisecond

var clerk = sk.Singleton[sk.None]("clerk")

func main() {
	program.Main("singletonworker", "The singleton fault tests' worker.", config.Help(config.Worker{}), func(ctx context.Context) error {
		app := sk.NewApp()
		builtin.Register(app)
		if dir := os.Getenv("CLERK_DIR"); dir != "" {
			clerk.Background(app, func(b *sk.Background) error { return occupy(b, dir) })
		}
		return app.Run(ctx)
	})
}

// occupy holds an exclusive flock for as long as it runs. So the kernel is the
// judge of an overlap, and frees the lock of a process that is killed.
func occupy(b *sk.Background, dir string) error {
	journal, err := os.OpenFile(filepath.Join(dir, "journal"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer journal.Close()
	err = syscall.Flock(int(journal.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	overlaps := errors.Is(err, syscall.EWOULDBLOCK)
	if err != nil && !overlaps {
		return err
	}
	if _, err := fmt.Fprintln(journal, os.Getenv("SHARDKEEL_NODE_NAME"), b.Token(), overlaps); err != nil {
		return err
	}
	<-b.Context().Done()
	if os.Getenv("CLERK_OVERSTAYS") != "" {
		select {}
	}
	time.Sleep(linger)
	return b.Context().Err()
}
