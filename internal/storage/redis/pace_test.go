package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestOnlyAnswersLengthenATimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pace
		// ask returns how long its caller waited for a server that takes so long.
		ask := func(late time.Duration) (time.Duration, error) {
			began := time.Now()
			_, err := paced(t.Context(), &p, limit{usual: time.Second}, func(ctx context.Context) (any, error) {
				select {
				case <-time.After(late):
					return nil, nil
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			})
			return time.Since(began), err
		}
		silent := func() {
			for range 2 * maxPatience / time.Second {
				if waited, err := ask(time.Hour); err == nil || waited != time.Second {
					t.Fatalf("a silent server was left after %s: %v", waited, err)
				}
			}
			time.Sleep(maxPatience)
		}
		silent()
		for _, late := range []time.Duration{1200 * time.Millisecond, 9500 * time.Millisecond, 0} {
			for began := time.Now(); time.Since(began) < 2*late; {
				_, _ = ask(late)
			}
			// A new connection takes more round trips.
			if _, err := ask(3 * late); err != nil {
				t.Errorf("late by %s: %v", late, err)
			}
			_, _ = ask(0)
		}
		silent()
	})
}

func TestEveryStepOfAFailoverPassesOnALateRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	relay, err := redistest.StartLate(t.Context(), server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	f, ctx := open(t, server, relay.URL), t.Context()
	f.FollowReplicas(slog.New(slog.DiscardHandler))
	f.Join("a")
	v := f.View()
	steps := map[string]func() error{
		"a heartbeat": func() error { _, err := f.Beat(ctx, "a", time.Hour); return err },
		"a report":    func() error { return f.Report(ctx, storage.Report{Observer: "a"}, time.Hour) },
		"a lock": func() error {
			_, err := f.Timed(ctx, storage.Renew, storage.TimedClaim{Name: "l", Run: "r"})
			return err
		},
		"a change":   func() error { _, _, err := f.Apply(ctx, new(record.ViewChange)); return err },
		"the stream": func() error { _, err := f.Follow(ctx, v); return err },
		"run marks":  func() error { _, err := f.MarkRuns(ctx, "p", nil); return err },
		"a claim":    func() error { return f.Claim(0, 1).Err },
	}
	for _, step := range steps {
		f.OK(step()) // loads its script
	}
	relay.Set(2100 * time.Millisecond)
	var all sync.WaitGroup
	defer all.Wait()
	for name, step := range steps {
		all.Go(func() {
			for began := time.Now(); step() != nil; {
				if time.Since(began) > time.Minute {
					t.Errorf("%s never passed", name)
					return
				}
			}
		})
	}
}

func TestTheStreamIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := open(t, server, server.URL)
	v := f.View()
	for n := range 12 {
		f.Change(func(_ *record.View, c *record.ViewChange) { c.Set("api/x", fmt.Sprint(n, strings.Repeat("x", 1<<20))) })
	}
	f.Equal("entries of 1 MiB", f.do("XLEN", f.keys.log()), int64(3))
	f.Followed(v)
}

func TestATLSHandshakeHasItsCommandsTime(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	conn, err := tlsDialer(new(tls.Config), nil)(t.Context(), "tcp", silent.Addr().String())
	if err != nil {
		t.Fatalf("the dial waited for the handshake: %v", err)
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := conn.Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the first write ended with %v, want its deadline", err)
	}
}
