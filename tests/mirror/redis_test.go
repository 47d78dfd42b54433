package mirror

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestWritersGetWhatAFullRedisKeepsForAConsumerThatIsAway(t *testing.T) {
	t.Parallel()
	server, redis := pgtest.Real(t), redistest.Real(t, redistest.NoAppendOnly())
	m := newMarket(newDatabase(t, server, ""), redis, "shop", "SHARDKEEL_SHARDS=4", "SHARDKEEL_DURABILITY=none")
	m.gateway.AwaitOwned(m.WorkerFrom(marketPackage))
	m.startMirror()
	m.under()
	m.awaitEqual("the start")
	server.Crash()

	place := func(n int) *harness.Response {
		return m.gateway.Command("order", "large", "place", `{"customer":"`+random(900)+`","cents":`+strconv.Itoa(n+1)+`}`)
	}
	for n := range 1500 {
		place(n).Want(t, 200)
	}
	awaitStatus(t, m.gateway, "failing", "connect")
	overfill(t, redis, 600<<10)
	harness.Eventually(t, "a write", func(context.Context) error {
		if r := place(0); r.Status != 200 {
			return fmt.Errorf("it gets %v", r)
		}
		return nil
	})
	awaitStatus(t, m.gateway, "lapsed", "")

	redis.MustDo("CONFIG", "SET", "maxmemory", 0)
	must(t, server.Start(t.Context()))
	m.awaitEqual("Redis was full")
}

func TestARedisClusterIsMirrored(t *testing.T) {
	t.Parallel()
	m := newMarket(newDatabase(t, pgtest.Real(t), ""), redistest.Masters(t).Server(), "shop", "SHARDKEEL_SHARDS=6")
	m.gateway.AwaitOwned(m.WorkerFrom(marketPackage))
	m.under(func() { m.startMirror().UID() })
	m.awaitEqual("a snapshot under load")
}

// The entities take 100 KiB together. The consumer takes 5 s for each batch, and never fails.
func TestASlowConsumerDoesNotKeepWritersOutOfAFullRedis(t *testing.T) {
	t.Parallel()
	over := make(chan struct{})
	defer close(over)
	var given atomic.Int64
	app, _ := startApp(t, redistest.Real(t, redistest.NoAppendOnly(), redistest.Args("--maxmemory", "12mb")), func(app *sk.App) {
		app.Host(cells)
		sk.Consumer(app, "search", sk.FromNow(), cells.OnChanges(func(b *sk.Batch[string, cell]) error {
			for range b.Changes() {
				given.Add(1)
			}
			select {
			case <-time.After(5 * time.Second):
			case <-over:
			}
			return nil
		}))
	})
	// Each write has a deadline of its own, since a busy machine takes longer than one for them all.
	const writes, fit = 400, 120
	pad := strings.Repeat("x", 100<<10)
	for n := range writes {
		harness.Eventually(t, "write "+strconv.Itoa(n), func(ctx context.Context) error {
			_, err := setCell.Call(ctx, app.Cluster(), "ann", cell{N: n, Pad: pad})
			return err
		})
	}
	// Writers that had gone at its pace would have waited until it had all but those that fit in Redis.
	if given.Load() >= writes-fit {
		t.Errorf("the writers have waited for the consumer to take %d of %d changes", given.Load(), writes)
	}
}

// A paused consumer has 10 MiB kept of a type that is now idle. Another worker's type, with no consumer, meets a full Redis.
func TestAnotherWorkersWritersGetWhatAFullRedisKeeps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ over, pad int }{
		"beyond its limit": {over: 3 << 20},
		// Redis counts a write twice as it arrives. So it refuses this one, and takes any small one.
		"with room only for small writes": {over: -3 << 19, pad: 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Real(t, redistest.NoAppendOnly())
			app, _ := startApp(t, redis, func(app *sk.App) {
				app.Host(cells)
				sk.Consumer(app, "search", cells.OnChanges(func(*sk.Batch[string, cell]) error { return nil }))
			})
			startApp(t, redis, func(app *sk.App) { app.Host(others) })
			g := harness.New(t, redis).Gateway()
			awaitStatus(t, g, "live", "")
			g.AdminAPI.Do("POST", "/v1/cluster/consumers/search/pause", "").Want(t, 202)
			for n := range 100 {
				set(t, app, "ann", cell{N: n, Pad: strings.Repeat("x", 100<<10)})
			}
			overfill(t, redis, c.over)
			if c.over > 0 {
				awaitStatus(t, g, "paused", "has lapsed")
			}
			// Redis's own buffers come and go, so it may take the first of these.
			for _, id := range []otherID{"bob", "cy", "di"} {
				harness.Eventually(t, "a write", func(ctx context.Context) error {
					_, err := setOther.Call(ctx, app.Cluster(), id, cell{N: 1, Pad: strings.Repeat("x", c.pad)})
					return err
				})
			}
			awaitStatus(t, g, "paused", "has lapsed")
		})
	}
}

// overfill gives Redis so many bytes less than it uses.
func overfill(t *testing.T, redis *redistest.Server, by int) {
	used, err := strconv.Atoi(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(redis.MustDo("INFO", "memory").(string))[1])
	must(t, err)
	redis.MustDo("CONFIG", "SET", "maxmemory", used-by)
}
