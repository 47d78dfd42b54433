package dev

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// pipeTimeout is how long a child's own children may hold its output open after it has exited.
const pipeTimeout = time.Second

// ties are what binds a child to this process on Unix.
type ties struct {
	// lock, if any, is shared with the child, and then lasts until its last write.
	lock *os.File
	// orphaned is what the child gets when this process dies.
	orphaned syscall.Signal
}

// runChild starts a child that ends with this process. If that succeeds, it
// calls exited on another goroutine once the child has ended.
func runChild(cmd *exec.Cmd, t ties, exited func()) error {
	cmd.WaitDelay = pipeTimeout
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so this
		// thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := startChild(cmd, t)
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // the exit status is in ProcessState
		release()
		exited()
	}()
	return <-started
}

// tempDir makes a folder that goes when remove is called, or else when this process dies.
func tempDir() (dir string, remove func() error, err error) {
	// GOTMPDIR is how a user says that programs cannot run from the usual place.
	parent, err := filepath.Abs(cmp.Or(os.Getenv("GOTMPDIR"), os.TempDir()))
	if err == nil {
		dir, err = os.MkdirTemp(parent, "shardkeel-dev-")
	}
	if err != nil {
		return "", nil, fmt.Errorf("create a folder for the worker's builds: %w", err)
	}
	// Only this process holds the pipe open, so its death ends the sweeper's input.
	sweep := sweeper(dir)
	if _, err = sweep.StdinPipe(); err == nil {
		err = sweep.Start()
	}
	if err != nil {
		_ = os.Remove(dir)
		return "", nil, fmt.Errorf("start the shell that removes the worker's builds: %w", err)
	}
	return dir, func() error {
		_ = sweep.Process.Kill()
		_ = sweep.Wait()
		return os.RemoveAll(dir)
	}, nil
}
