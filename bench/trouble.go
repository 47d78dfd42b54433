package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// troubleRun is a gateway and a worker, which reach a Redis of their own through a throttle.
type troubleRun struct {
	memoryRun
	link *redistest.Throttle
}

// trouble measures how a cluster fares on a Redis that is full, refuses writes, or is behind a slow link.
func trouble(ctx context.Context, args []string) (err error) {
	if len(args) > 0 {
		return errors.New("trouble takes no flags")
	}
	t := &troubleRun{}
	if t.rig, err = newRig(ctx); err != nil {
		return err
	}
	defer func() { err = t.close(err) }()
	t.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: stageCallers}, Timeout: patience}
	direct := strings.TrimPrefix(t.redisURL, "redis://")
	t.store = redis.NewClient(&redis.Options{Addr: direct})
	defer t.store.Close()
	if t.link, err = redistest.StartThrottle(ctx, direct); err != nil {
		return err
	}
	t.redisURL = "redis://" + t.link.Addr
	env := []string{"SHARDKEEL_MAX_BODY_BYTES=4MiB", "SHARDKEEL_ENTITY_MAX_IDLE=200ms", "SHARDKEEL_IDEMPOTENCY_TTL=10s"}
	if t.url, err = t.startClusterOf(ctx, proc.WorkerPackage, 1, env); err != nil {
		return err
	}
	for _, play := range []func(context.Context) error{t.filled, t.refusing, t.slowLink} {
		if err := play(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("%s\n\n%s", machine(), markdown([]string{"case", "calls", "answers"}, t.rows))
	return nil
}

// each makes one call for each of some ids, all at once, and adds a row.
func (t *troubleRun) each(ctx context.Context, title, what string, from, to int, method, path, body string) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	answers := statusTimes{}
	for id := from; id < to; id++ {
		calls.Go(func() {
			began := time.Now()
			status := t.call(ctx, method, fmt.Sprintf(path, id), body, "")
			mu.Lock()
			defer mu.Unlock()
			answers[status] = append(answers[status], time.Since(began))
		})
	}
	calls.Wait()
	t.add(title, what, answers.String())
}

const addOne = `{"by":1}`

func (t *troubleRun) awaitWrite(ctx context.Context, title, what string, since time.Time) error {
	for t.call(ctx, http.MethodPost, "counter/0/add", addOne, "") != http.StatusOK {
		if time.Since(since) > time.Minute || !pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("%s: no write is taken", title)
		}
	}
	t.add(title, what, fmt.Sprintf("after %.2f s", time.Since(since).Seconds()))
	return nil
}

// filled makes keyed calls until Redis refuses one, and then waits for the keys to expire.
func (t *troubleRun) filled(ctx context.Context) error {
	const title = "full of keys that last 10 s"
	t.each(ctx, title, "writes, beforehand", 0, 512, http.MethodPost, "counter/%d/add", addOne)
	if err := t.store.ConfigSet(ctx, "maxmemory", "16mb").Err(); err != nil {
		return err
	}
	began, status, document := time.Now(), http.StatusOK, oneString(8<<10)
	for key := 0; status == http.StatusOK; key++ {
		status = t.call(ctx, http.MethodPost, fmt.Sprintf("document/key%d/put", key%256), document, strconv.Itoa(key))
	}
	// The buffers of that call count too, so Redis is at its limit but not yet over it.
	if err := t.store.ConfigSet(ctx, "maxmemory", "15mb").Err(); err != nil {
		return err
	}
	t.add(title, "the first write that fails", strconv.Itoa(status))
	t.each(ctx, title, "writes", 0, 256, http.MethodPost, "counter/%d/add", addOne)
	t.each(ctx, title, "reads", 0, 256, http.MethodGet, "counter/%d", "")
	t.each(ctx, title, "deletes", 256, 512, http.MethodDelete, "counter/%d", "")
	return errors.Join(t.awaitWrite(ctx, title, "the next write, counted from the first key", began), t.store.ConfigSet(ctx, "maxmemory", "0").Err())
}

func (t *troubleRun) refusing(ctx context.Context) error {
	const title = "`min-replicas-to-write` unmet"
	if err := t.store.ConfigSet(ctx, "min-replicas-to-write", "1").Err(); err != nil {
		return err
	}
	t.each(ctx, title, "the first writes", 0, 256, http.MethodPost, "counter/%d/add", addOne)
	t.each(ctx, title, "later writes", 0, 256, http.MethodPost, "counter/%d/add", addOne)
	t.each(ctx, title, "reads", 0, 256, http.MethodGet, "counter/%d", "")
	if err := t.store.ConfigSet(ctx, "min-replicas-to-write", "0").Err(); err != nil {
		return err
	}
	return t.awaitWrite(ctx, title, "the next write, once it is met", time.Now())
}

func (t *troubleRun) slowLink(ctx context.Context) error {
	const title = "answers at 4 MiB/s"
	if err := t.seed(ctx, 8, oneString(3<<20)); err != nil {
		return err
	}
	t.link.Limit(4 << 20)
	sent := t.link.Sent.Load()
	var reads sync.WaitGroup
	large := &troubleRun{memoryRun: memoryRun{stage: t.stage, url: t.url}}
	reads.Go(func() { large.each(ctx, title, "cold reads of 3 MiB", 0, 8, http.MethodGet, "document/%d", "") })
	pause(ctx, time.Second)
	t.each(ctx, title, "writes to counters meanwhile", 0, 256, http.MethodPost, "counter/%d/add", addOne)
	reads.Wait()
	t.rows = append(t.rows, large.rows...)
	t.each(ctx, title, "writes to those documents afterwards", 0, 8, http.MethodPost, "document/%d/put", "{}")
	t.add(title, "all of these", fmt.Sprintf("Redis sends %d MiB", (t.link.Sent.Load()-sent)>>20))
	return nil
}
