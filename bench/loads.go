package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
)

// addDirectly is a scenario's writes from a Go client.
func (t *target) addDirectly(ctx context.Context, client *sk.Cluster, s scenario, d time.Duration) (sample, error) {
	until := time.Now().Add(d)
	return t.drive(ctx, s.connections, func(ctx context.Context) (took []time.Duration, err error) {
		for began := time.Now(); began.Before(until) && err == nil; began = time.Now() {
			_, err = builtin.CounterAdd.Call(ctx, client, builtin.CounterID(strconv.Itoa(rand.IntN(s.ids))), builtin.AddInput{})
			took = append(took, time.Since(began))
		}
		return took, err
	})
}

// addAtRate is a scenario's writes in an open loop, which wrk cannot do. They are
// released however the answers go, and the wait for a connection counts.
func (t *target) addAtRate(ctx context.Context, s scenario, perSecond float64, d time.Duration) (sample, error) {
	total := max(1, int(perSecond*d.Seconds()))
	// It holds them all, so a slow server never holds up the schedule.
	released := make(chan time.Time, total)
	var connected sync.WaitGroup
	connected.Add(s.connections)
	go func() {
		defer close(released)
		connected.Wait()
		began := time.Now()
		for sent := 0; sent < total && pause(ctx, time.Millisecond); {
			for now := time.Now(); sent < min(total, int(now.Sub(began).Seconds()*perSecond)); sent++ {
				released <- now
			}
		}
	}()
	return t.drive(ctx, s.connections, func(ctx context.Context) (took []time.Duration, err error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(t.url, "http://"))
		connected.Done()
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(d + patience))
		answers := bufio.NewReader(conn)
		var request []byte
		for at := range released {
			request = fmt.Appendf(request[:0], "POST /v1/entities/%s/%d/add HTTP/1.1\r\nHost: localhost\r\n"+
				"Content-Type: application/json\r\nContent-Length: 8\r\n\r\n{\"by\":1}", cmp.Or(t.typ, "counter"), rand.IntN(s.ids))
			status, err := roundTrip(conn, answers, request)
			if err != nil {
				return nil, err
			}
			if status != http.StatusOK {
				return nil, fmt.Errorf("an add got the status %d", status)
			}
			took = append(took, time.Since(at))
		}
		return took, ctx.Err()
	})
}

// drive runs callers side by side. Each returns how long its adds took.
func (t *target) drive(ctx context.Context, callers int, caller func(context.Context) ([]time.Duration, error)) (sample, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	byCaller := make([][]time.Duration, callers)
	began := time.Now()
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			var err error
			if byCaller[i], err = caller(ctx); err != nil {
				fail(err)
			}
		})
	}
	wg.Wait()
	elapsed, took := time.Since(began), slices.Concat(byCaller...)
	if err := context.Cause(ctx); err != nil {
		return sample{}, fmt.Errorf("%s: %w", t.name, err)
	}
	if len(took) == 0 {
		return sample{}, fmt.Errorf("%s: no add was made", t.name)
	}
	slices.Sort(took)
	t.acknowledged += int64(len(took))
	return sample{
		Requests: int64(len(took)), DurationUS: elapsed.Microseconds(),
		P50US: took[len(took)/2].Microseconds(), P99US: took[len(took)*99/100].Microseconds(),
	}, nil
}
