package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// memoryRun is a gateway and a worker with a memory limit, on a Redis of their own.
type memoryRun struct {
	stage
	url  string
	rows [][]string
}

// memory measures what large documents cost a worker and Redis.
func memory(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("memory", flag.ExitOnError)
	cold := flags.Int("cold", 200, "how many cold documents of 4 MiB are read at once")
	worker := flags.String("worker", "", "a worker program to measure in place of the checkout's")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	builder, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = builder.close(err) }()
	if *worker != "" {
		builder.programs = map[string]string{proc.WorkerPackage: *worker}
	}
	m := &memoryRun{}
	m.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: stageCallers}, Timeout: patience}
	for _, part := range []struct {
		clustered bool
		play      func(context.Context) error
	}{
		{false, func(ctx context.Context) error { return m.merges(ctx, "48 merges, 48 ids", 48) }},
		{false, func(ctx context.Context) error { return m.merges(ctx, "48 merges, one id", 1) }},
		{true, func(ctx context.Context) error { return m.merges(ctx, "48 merges, 48 ids, Redis Cluster", 48) }},
		{false, func(ctx context.Context) error { return m.coldReads(ctx, *cold) }},
		{false, m.keyedMerges},
	} {
		if err := m.with(ctx, builder, part.clustered, part.play); err != nil {
			return err
		}
	}
	fmt.Printf("%s; GOMEMLIMIT=512MiB\n\n%s", machine(), markdown([]string{"case", "answers", "memory", "a counter beside them"}, m.rows))
	return nil
}

func (m *memoryRun) with(ctx context.Context, builder *rig, clustered bool, play func(context.Context) error) (err error) {
	if m.rig, err = newRig(ctx); err != nil {
		return err
	}
	defer func() { err = m.close(err) }()
	m.builder = builder
	m.store = redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(m.redisURL, "redis://")})
	defer m.store.Close()
	if clustered {
		master, replica, err := redisCluster(true)(ctx, m.rig)
		if err != nil {
			return err
		}
		defer master.client.Close()
		defer replica.client.Close()
	}
	// Idle entities leave at once, so that each case begins cold.
	env := []string{"GOMEMLIMIT=512MiB", "SHARDKEEL_MAX_BODY_BYTES=4MiB", "SHARDKEEL_ENTITY_MAX_IDLE=200ms"}
	if m.url, err = m.startClusterOf(ctx, proc.WorkerPackage, 1, env); err != nil {
		return err
	}
	return play(ctx)
}

// call returns the status, or zero for none.
func (m *memoryRun) call(ctx context.Context, method, path, body, key string) int {
	req, err := http.NewRequestWithContext(ctx, method, m.url+"/v1/entities/"+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	req.Header.Set("Content-Type", "application/json")
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	return statusOf(m.http, req)
}

func (m *memoryRun) seed(ctx context.Context, ids int, document string) error {
	var puts errgroup.Group
	puts.SetLimit(2)
	for id := range ids {
		puts.Go(func() error {
			if status := m.call(ctx, http.MethodPost, fmt.Sprintf("document/%d/put", id), document, ""); status != http.StatusOK {
				return fmt.Errorf("a put got %d", status)
			}
			return nil
		})
	}
	defer pause(ctx, 400*time.Millisecond)
	return puts.Wait()
}

func oneString(bytes int) string { return `{"text":"` + strings.Repeat("a", bytes-16) + `"}` }

func (m *memoryRun) merges(ctx context.Context, title string, ids int) error {
	var document strings.Builder
	for i := 0; document.Len() < 2<<20; i++ {
		fmt.Fprintf(&document, `,"%x":1`, i)
	}
	if err := m.seed(ctx, ids, "{"+document.String()[1:]+"}"); err != nil {
		return err
	}
	return m.burst(ctx, title, 48, func(i int) int {
		return m.call(ctx, http.MethodPost, fmt.Sprintf("document/%d/merge", i%ids), fmt.Sprintf(`{"new":%d}`, i), "")
	})
}

func (m *memoryRun) coldReads(ctx context.Context, ids int) error {
	if err := m.seed(ctx, ids, oneString(4<<20)); err != nil {
		return err
	}
	return m.burst(ctx, fmt.Sprintf("%d cold documents of 4 MiB read at once", ids), ids, func(i int) int {
		return m.call(ctx, http.MethodGet, fmt.Sprint("document/", i), "", "")
	})
}

// statusTimes has how long each call took, by its status.
type statusTimes map[int][]time.Duration

func (t statusTimes) String() string {
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%d × %d within %.2f s", len(t[status]), status, slices.Max(t[status]).Seconds()))
	}
	return strings.Join(parts, ", ")
}

// burst makes n calls at once. Meanwhile it watches the worker's memory, and adds to a counter.
func (m *memoryRun) burst(ctx context.Context, title string, n int, call func(i int) int) (err error) {
	var mu sync.Mutex
	timed := func(into statusTimes, call func() int) {
		began := time.Now()
		status := call()
		mu.Lock()
		defer mu.Unlock()
		into[status] = append(into[status], time.Since(began))
	}
	large, small, worker := statusTimes{}, statusTimes{}, m.processes[len(m.processes)-1]
	var calls, beside sync.WaitGroup
	var peak int64
	watching, stop := context.WithCancel(ctx)
	beside.Go(func() {
		for err == nil && pause(watching, 10*time.Millisecond) {
			var now int64
			now, err = worker.ResidentBytes()
			peak = max(peak, now)
		}
	})
	beside.Go(func() {
		for pause(watching, 20*time.Millisecond) {
			timed(small, func() int { return m.call(ctx, http.MethodPost, "counter/small/add", `{"by":1}`, "") })
		}
	})
	for i := range n {
		calls.Go(func() { timed(large, func() int { return call(i) }) })
	}
	calls.Wait()
	stop()
	beside.Wait()
	m.add(title, large.String(), fmt.Sprintf("the worker peaks at %d MiB", peak>>20), small.String())
	return err
}

func (m *memoryRun) add(row ...string) {
	progress("%s", strings.Join(row, "; "))
	m.rows = append(m.rows, row)
}

// keyedMerges weighs what the answers to calls with keys leave in Redis.
func (m *memoryRun) keyedMerges(ctx context.Context) error {
	client, err := sk.Connect(ctx, sk.Config{RedisURL: m.redisURL, LogLevel: "error"})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	series := func(title string, merge func(patch string) int) error {
		before, err := m.dataBytes(ctx)
		answers := statusTimes{}
		for i := range 100 {
			began := time.Now()
			status := merge(fmt.Sprintf(`{"n":%d}`, i))
			answers[status] = append(answers[status], time.Since(began))
		}
		after, again := m.dataBytes(ctx)
		m.add(title, answers.String(), fmt.Sprintf("Redis grows by %d MiB", max(after-before, 0)>>20), "")
		return errors.Join(err, again)
	}
	return errors.Join(m.seed(ctx, 1, oneString(2<<20)),
		series("100 keyed merges on 2 MiB", func(patch string) int { return m.call(ctx, http.MethodPost, "document/0/merge", patch, patch) }),
		series("100 merges on it from a Go client", func(patch string) int {
			if _, err := builtin.DocumentMerge.Call(ctx, client, "0", json.RawMessage(patch)); err != nil {
				return 0
			}
			return http.StatusOK
		}))
}
