package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	roomPackage  = "github.com/shardkeel/shardkeel/bench/roomworker"
	stageCallers = 64
)

// stage is one scenario of the effects, sockets, tables, transactions, workflows or feed benchmark, on a Redis of its own.
type stage struct {
	*rig
	name    string
	options effectsOptions
	figures []figure

	store   *redis.Client
	http    *http.Client
	specs   []proc.Spec // of the gateway and the worker, once they are built
	gateway *proc.Gateway
	worker  *proc.Worker
}

func (s *stage) play(ctx context.Context, scenario func(*stage, context.Context) error) (err error) {
	if s.rig, err = newRig(ctx, "wrk"); err != nil {
		return err
	}
	defer func() { err = s.close(err) }()
	options, err := redis.ParseURL(s.redisURL)
	if err != nil {
		return err
	}
	s.store = redis.NewClient(options)
	defer s.store.Close()
	s.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: stageCallers}, Timeout: patience}
	defer s.http.CloseIdleConnections()
	return scenario(s, ctx)
}

func (s *stage) note(what, measured, target string, met bool) {
	progress("%s: %s: %s", s.name, what, measured)
	s.figures = append(s.figures, figure{event: s.name, what: what, measured: measured, target: target, met: met})
}

// tell records a figure that has no target.
func (s *stage) tell(what, measured string) { s.note(what, measured, "", true) }

// openRooms starts a gateway and a worker of rooms on an empty Redis, in place of any before.
func (s *stage) openRooms(ctx context.Context, workerEnv ...string) (err error) {
	if s.specs == nil {
		s.specs = make([]proc.Spec, 2)
		if s.specs[0], err = s.build(ctx, "the gateway", proc.GatewayPackage); err != nil {
			return err
		}
		if s.specs[1], err = s.build(ctx, "the worker", roomPackage); err != nil {
			return err
		}
	} else {
		s.gateway.Kill()
		s.worker.Kill()
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := s.store.FlushAll(ctx).Err(); err != nil {
		return err
	}
	if s.gateway, err = proc.StartGateway(ctx, s.specs[0]); err != nil {
		return err
	}
	s.processes = append(s.processes, s.gateway.Process)
	spec := s.specs[1]
	spec.Env = slices.Concat(spec.Env, workerEnv)
	if s.worker, err = proc.StartWorker(ctx, spec); err != nil {
		return err
	}
	s.processes = append(s.processes, s.worker.Process)
	uid, err := s.worker.UID(ctx)
	if err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error { return s.gateway.Owned(ctx, uid) })
}

func (s *stage) roomURL(room int) string {
	return fmt.Sprint(s.gateway.URL, "/v1/entities/room/", room)
}

// command runs a method on the first n rooms, each with its own body.
func (s *stage) command(ctx context.Context, n int, method string, body func(room int) string) error {
	return each(ctx, n, func(ctx context.Context, room int) error {
		return s.call(ctx, http.MethodPost, s.roomURL(room)+"/"+method, body(room), &struct{}{})
	})
}

// fill stores n rooms, each with that many timers which are due in an hour or two.
func (s *stage) fill(ctx context.Context, n, timers int) error {
	progress("storing %d entities with %d timers each", n, timers)
	return s.command(ctx, n, "fill", func(int) string { return fmt.Sprintf(`{"timers":%d}`, timers) })
}

func (s *stage) call(ctx context.Context, method, url, body string, into any) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	return s.do(req, into)
}

func (s *stage) do(req *http.Request, into any) error {
	text, err := s.fetch(req)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (s *stage) fetch(req *http.Request) ([]byte, error) {
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s: %s", req.Method, req.URL, resp.Status, text)
	}
	return text, nil
}

// info returns a number from Redis's INFO, less some others.
func (s *stage) info(ctx context.Context, name string, less ...string) (int64, error) {
	text, err := s.store.Info(ctx).Bytes()
	if err != nil {
		return 0, err
	}
	var result int64
	for i, field := range append([]string{name}, less...) {
		n, err := strconv.ParseInt(find(`(?m)^`+field+`:(\d+)`, text), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("read %s from INFO: %w", field, err)
		}
		if i > 0 {
			n = -n
		}
		result += n
	}
	return result, nil
}

// dataBytes is Redis's memory without its buffers.
func (s *stage) dataBytes(ctx context.Context) (int64, error) {
	return s.info(ctx, "used_memory", "mem_not_counted_for_evict", "mem_clients_normal")
}

// each runs the jobs 0 to n-1 side by side, until the first error.
func each(ctx context.Context, n int, job func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var wg sync.WaitGroup
	for range stageCallers {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := job(ctx, i); err != nil {
					fail(err)
				}
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

// percentiles sorts the times, and returns their p99 and a summary.
func percentiles(times []time.Duration) (p99 time.Duration, summary string) {
	slices.Sort(times)
	p99 = times[len(times)*99/100]
	return p99, fmt.Sprintf("p50 %s, p99 %s, worst %s", millis(times[len(times)/2]), millis(p99), millis(times[len(times)-1]))
}
