package dev

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
)

const (
	pollInterval = 20 * time.Millisecond
	// lockTimeout covers a redis-server that is still flushing its file after
	// the cluster above it was killed.
	lockTimeout = time.Second
	// flushTimeout is how long redis-server has to exit before it is killed.
	flushTimeout = 10 * time.Second
)

// redisServer is a child process. It is watched through its log and stopped by a
// signal, never through its port, where another program's Redis might answer.
type redisServer struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	lost    chan error
}

func startRedis(ctx context.Context, binary, dir string, lock *os.File) (*store, error) {
	port, err := pickPort(dir)
	if err != nil {
		return nil, err
	}
	r := &redisServer{
		cmd: exec.Command(binary, "--bind", loopback, "--port", port,
			"--appendonly", "yes", "--appendfsync", "always", "--save", ""),
		logPath: filepath.Join(dir, "redis.log"),
		exited:  make(chan struct{}),
		lost:    make(chan error, 1),
	}
	r.cmd.Dir = dir
	if err := r.start(lock); err != nil {
		return nil, fmt.Errorf("start %s: %w", binary, err)
	}
	if err := r.awaitReady(ctx); err != nil {
		_ = r.stop()
		return nil, err
	}
	return &store{
		url:    redisURL(port),
		notice: "redis-server; data is kept in ./" + dataDir + "/",
		lost:   r.lost,
		stop:   r.stop,
	}, nil
}

// claim creates dir and locks it until the returned file is closed, because two
// stores on one file would corrupt it.
func claim(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	// The folder appears inside the user's project, whose commits it must stay out of.
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return nil, fmt.Errorf("write to the data folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	giveUp := time.Now().Add(lockTimeout)
	err = poll(ctx, func() (bool, error) {
		locked, err := tryLock(lock)
		if err != nil {
			return false, fmt.Errorf("lock %s: %w", dir, err)
		}
		if !locked && time.Now().After(giveUp) {
			return false, fmt.Errorf("another \"shardkeel dev\" is already running on %s; stop it, or start this one in another folder", dir)
		}
		return locked, nil
	})
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

func (r *redisServer) start(lock *os.File) error {
	log, err := os.Create(r.logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	r.cmd.Stdout, r.cmd.Stderr = log, log

	// Redis is given the time to flush its file even when this process is killed.
	return runChild(r.cmd, ties{lock: lock, orphaned: syscall.SIGTERM}, func() {
		r.lost <- fmt.Errorf("redis-server stopped (%s); %s ends:\n%s", r.cmd.ProcessState, r.logPath, r.logTail())
		close(r.exited)
	})
}

// awaitReady sets no deadline, since a large append-only file takes long to load.
func (r *redisServer) awaitReady(ctx context.Context) error {
	return poll(ctx, func() (bool, error) {
		select {
		case err := <-r.lost:
			return false, err
		default:
			log, err := os.ReadFile(r.logPath)
			return bytes.Contains(bytes.ToLower(log), []byte("ready to accept connections")), err
		}
	})
}

func (r *redisServer) stop() error {
	select {
	case <-r.exited:
		return nil
	default:
	}
	_ = terminate(r.cmd.Process) // if this fails, the timeout takes over
	select {
	case <-r.exited:
		return nil
	case <-time.After(flushTimeout):
		_ = r.cmd.Process.Kill()
		<-r.exited
		return fmt.Errorf("redis-server did not stop within %s and was killed; see %s", flushTimeout, r.logPath)
	}
}

func (r *redisServer) logTail() string {
	log, err := os.ReadFile(r.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return "  " + strings.Join(lines[max(0, len(lines)-5):], "\n  ")
}

// poll calls try until it is done or fails, or ctx ends.
func poll(ctx context.Context, try func() (done bool, err error)) error {
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		if !pause.For(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}
