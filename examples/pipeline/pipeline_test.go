package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startStore(t *testing.T) (*redistest.Server, store) {
	server := redistest.Real(t)
	options, err := redis.ParseURL(server.URL)
	must(t, err)
	db := store{Client: redis.NewClient(options), node: "test"}
	t.Cleanup(func() { _ = db.Close() })
	return server, db
}

func awaitAcknowledged(t *testing.T, db store) {
	t.Helper()
	harness.Eventually(t, "every entry to be acknowledged", func(ctx context.Context) error {
		for p := range partitions {
			for _, stream := range []string{eventsKey(p), jobsKey(p)} {
				if n, err := db.XLen(ctx, stream).Result(); err != nil || n > 0 {
					return fmt.Errorf("%s has %d (%w)", stream, n, err)
				}
			}
		}
		return nil
	})
}

func TestPipelineSurvivesAKill(t *testing.T) {
	t.Parallel()
	const keys, steps = 12, 40
	ctx := t.Context()
	server, db := startStore(t)
	cluster := harness.New(t, server)
	nodes := map[string]*harness.Worker{}
	for range 2 {
		w := cluster.WorkerFrom("github.com/shardkeel/shardkeel/examples/pipeline")
		w.UID()
		nodes[w.Name] = w
	}
	var want []string
	sendRound := func() {
		for k := range keys {
			must(t, db.send(ctx, fmt.Sprint("key-", k), fmt.Sprintf(`{"text":" Event  %d"}`, len(want))))
		}
		want = append(want, fmt.Sprint("event ", len(want)))
	}

	bad := []string{`not json`, `{"text":" "}`, `{"text":"x","steps":-1}`, strings.Repeat("x", maxEntryBytes)}
	for _, body := range bad {
		must(t, db.send(ctx, "key-0", body))
	}
	harness.Eventually(t, "both nodes to work", func(ctx context.Context) error {
		sendRound()
		awaitAcknowledged(t, db)
		if handled := db.HGetAll(ctx, handledKey).Val(); len(handled) != 2 {
			return fmt.Errorf("handled: %v", handled)
		}
		return nil
	})

	must(t, db.send(ctx, "report", fmt.Sprintf(`{"text":"build","steps":%d}`, steps)))
	var job, first string
	harness.Eventually(t, "a checkpoint", func(ctx context.Context) (err error) {
		found := db.Keys(ctx, stepsKey("report", "*")).Val()
		if len(found) != 1 {
			return fmt.Errorf("jobs: %v", found)
		}
		job = found[0]
		first, err = db.HGet(ctx, job, "3").Result()
		return err
	})
	for range 10 {
		sendRound()
	}
	nodes[first].Kill()
	for range 10 {
		sendRound()
	}
	awaitAcknowledged(t, db)

	if by := db.HGetAll(ctx, job).Val(); len(by) != steps || by[fmt.Sprint(steps-1)] == first {
		t.Errorf("the job was not finished by the survivor of %s: %v", first, by)
	} else if by["3"] != first {
		t.Errorf("the job began again, and not from its checkpoint: %v", by)
	}
	for k := range keys {
		key := fmt.Sprint("key-", k)
		for _, list := range []string{historyKey(key), targetKey(key)} {
			if got := db.LRange(ctx, list, 0, -1).Val(); !slices.Equal(got, want) {
				t.Errorf("%s lacks each event once and in order: got %q, want %q", list, got, want)
			}
		}
	}
	if got := db.SMembers(ctx, wordKey("event")).Val(); len(got) != keys {
		t.Errorf("search finds %v, want %d keys", got, keys)
	}
	if got := db.HKeys(ctx, rejectedKey).Val(); len(got) != len(bad) {
		t.Errorf("set aside %v, want %d entries", got, len(bad))
	}
}

// A kill only sometimes leaves an entry pending or half done, so this test makes both.
func TestAbandonedEntryGoesFirstAndAppliesOnce(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server, db := startStore(t)
	stream := eventsKey(partitionOf("a"))
	must(t, db.send(ctx, "a", `{"text":"one"}`))
	must(t, db.send(ctx, "a", `{"text":"two"}`))
	must(t, db.XGroupCreate(ctx, stream, group, "0").Err())
	read, err := db.XReadGroup(ctx, &redis.XReadGroupArgs{Streams: []string{stream, ">"}, Group: group, Consumer: "dead", Count: 1}).Result()
	must(t, err)
	one := Event{ID: read[0].Messages[0].ID, Key: "a", Text: "one"}
	must(t, db.persist(ctx, one))

	harness.New(t, server).WorkerFrom("github.com/shardkeel/shardkeel/examples/pipeline")
	awaitAcknowledged(t, db)
	must(t, db.persist(ctx, one)) // An ask that timed out arrives after all.

	for _, list := range []string{historyKey("a"), targetKey("a")} {
		if got := db.LRange(ctx, list, 0, -1).Val(); !slices.Equal(got, []string{"one", "two"}) {
			t.Errorf("%s is %q, want one and two", list, got)
		}
	}
}
