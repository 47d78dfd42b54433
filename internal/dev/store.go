package dev

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/alicebob/miniredis/v2"
	"github.com/cespare/xxhash/v2"
)

// dataDir holds redis-server's files, below the working directory.
const dataDir = ".shardkeel"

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

// startStore runs redis-server where it is installed, else the embedded store.
func startStore(ctx context.Context) (*store, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w", err)
	}
	if binary, err := exec.LookPath("redis-server"); err == nil {
		return startRedis(ctx, binary, dir)
	}
	return startEmbedded(dir)
}

func startEmbedded(dir string) (*store, error) {
	port, err := pickPort(dir)
	if err != nil {
		return nil, err
	}
	server := miniredis.NewMiniRedis()
	if err := server.StartAddr(net.JoinHostPort(loopback, port)); err != nil {
		return nil, fmt.Errorf("start the embedded store: %w", err)
	}
	return &store{
		url:    redisURL(port),
		notice: "embedded; data is kept in memory only (install redis-server to keep it across restarts)",
		stop:   func() error { server.Close(); return nil },
	}, nil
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
		if l, err = net.Listen("tcp", net.JoinHostPort(loopback, port)); err == nil {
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
