package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// Beyond this many reads on their way, a connection's sender waits.
const maxDelayedChunks = 1024

// startRelay returns an address that leads to another until ctx ends, and that
// holds up the requests. It stands in for netem, which not every kernel has.
func startRelay(ctx context.Context, to string, delay time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relayDelayed(client, to, delay)
		}
	}()
	return listener.Addr().String(), nil
}

// relayDelayed ends when either side closes.
func relayDelayed(client net.Conn, to string, delay time.Duration) {
	server, err := net.Dial("tcp", to)
	if err != nil {
		_ = client.Close()
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	type chunk struct {
		data []byte
		due  time.Time
	}
	// Reading goes on meanwhile, so that the delays of a pipeline do not add up.
	chunks := make(chan chunk, maxDelayedChunks)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 64<<10); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		_, _ = server.Write(c.data) // A broken server ends the copy above, and so this loop.
	}
}

// medianPing is in milliseconds.
func medianPing(ctx context.Context, addr string) (float64, error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { _ = client.Close() }()
	took := make([]float64, 51)
	for i := range took {
		began := time.Now()
		if err := client.Ping(ctx).Err(); err != nil {
			return 0, err
		}
		took[i] = time.Since(began).Seconds() * 1000
	}
	return median(took), nil
}
