package dev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

const (
	// dataDir holds the store's files, below the working directory.
	dataDir = ".shardkeel"
	// journalFile holds the embedded store's data.
	journalFile = "embedded.journal"
)

// redisFiles are where redis-server keeps its data, since 7.0 and before.
var redisFiles = []string{"appendonlydir", "appendonly.aof"}

const loopback = "127.0.0.1"

// store is the Redis under a development cluster.
type store struct {
	// url is empty for a Redis that the user named, whose URL may hold a password.
	url string
	// notice tells the user where the data is.
	notice string
	// lost yields an error if the store ends by itself. It may be nil.
	lost <-chan error
	stop func() error
}

func usersStore() *store {
	return &store{
		notice: "the Redis that SHARDKEEL_REDIS_URL names",
		stop:   func() error { return nil },
	}
}

// startStore runs the store that wrote the folder's data, since neither reads the
// other's files. For a new folder that is redis-server where it is installed.
func startStore(ctx context.Context) (s *store, err error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w", err)
	}
	lock, err := claim(ctx, dir)
	if err != nil {
		return nil, err
	}
	binary, missing := exec.LookPath("redis-server")
	switch ofRedis, ofEmbedded := holds(dir, redisFiles...), holds(dir, journalFile); {
	case ofRedis && ofEmbedded:
		err = fmt.Errorf("%s holds data of both redis-server and the embedded store; remove %s or %s", dir, redisFiles[0], journalFile)
	case ofRedis && missing != nil:
		err = fmt.Errorf("%s holds data that only redis-server can read (%w); install it again, or remove that folder to start with no data", dir, missing)
	case ofEmbedded || missing != nil:
		s, err = startEmbedded(dir)
	default:
		s, err = startRedis(ctx, binary, dir, lock)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	stop := s.stop
	s.stop = func() error {
		defer func() { _ = lock.Close() }()
		return stop()
	}
	return s, nil
}

// holds reports whether dir may have any of the names.
func holds(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

func startEmbedded(dir string) (*store, error) {
	port, err := pickPort(dir)
	if err != nil {
		return nil, err
	}
	e, err := openEmbedded(filepath.Join(dir, journalFile), net.JoinHostPort(loopback, port))
	if err != nil {
		return nil, fmt.Errorf("start the embedded store: %w", err)
	}
	return &store{url: redisURL(port), notice: "embedded; data is kept in ./" + dataDir + "/", lost: e.lost, stop: e.close}, nil
}

// pickPort returns the first free port of a sequence that depends only on dir.
// So the setting with which a worker joins stays true from one start to the next,
// and clusters in two folders stay apart. The ports lie below the ranges from
// which systems number outgoing connections.
func pickPort(dir string) (string, error) {
	const first, count, tries = 20000, 10000, 100
	start := xxhash.Sum64String(dir) % count
	var err error
	for i := range uint64(tries) {
		port := strconv.FormatUint(first+(start+i)%count, 10)
		var l net.Listener
		l, err = net.Listen("tcp", net.JoinHostPort(loopback, port))
		if err == nil {
			return port, l.Close()
		}
	}
	return "", fmt.Errorf("find a free port for the store: %w", err)
}

func redisURL(port string) string { return "redis://" + net.JoinHostPort(loopback, port) }

// watch blocks until ctx ends, or the store does.
func (s *store) watch(ctx context.Context) error {
	select {
	case err := <-s.lost:
		return err
	case <-ctx.Done():
		return nil
	}
}
