// Package tests checks the whole system: real programs, in processes of their
// own, seen only through their settings, their HTTP APIs and Redis.
package tests

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newCluster returns a cluster with no process yet, on a Redis of its own.
func newCluster(t *testing.T, env ...string) *harness.Cluster {
	t.Helper()
	return harness.New(t, redistest.Start(t), harness.Quick(env...)...)
}

// add adds one to a counter.
func add(g *harness.Gateway, id string, headers ...string) *harness.Response {
	return g.Command("counter", id, "add", "", headers...)
}

// value is the body in which a counter gives n.
func value(n int) string { return fmt.Sprintf(`{"value":%d}`, n) }

func numberedIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint("id-", i)
	}
	return ids
}

// countersOn returns ids of counters that w owns, each in another shard.
func countersOn(t *testing.T, g *harness.Gateway, w *harness.Worker) []string {
	t.Helper()
	return slices.Sorted(maps.Values(g.IDsOn(w, "counter")))
}

// background runs a request that will have to wait for the test to go on.
func background(t *testing.T, request func() *harness.Response) (wait func() *harness.Response) {
	var r *harness.Response
	done := make(chan struct{})
	go func() {
		defer close(done)
		r = request()
	}()
	wait = func() *harness.Response {
		<-done
		return r
	}
	t.Cleanup(func() { wait() })
	return wait
}

// storedEntities reads every entity straight from Redis, by key and field.
func storedEntities(t *testing.T, redis *redistest.Server) map[string]string {
	t.Helper()
	entities := map[string]string{}
	for _, key := range redis.MustDo("KEYS", "shardkeel:{*:*}").([]any) {
		for pair := range slices.Chunk(redis.MustDo("HGETALL", key).([]any), 2) {
			if id, ok := strings.CutPrefix(pair[0].(string), "e:"); ok {
				entities[fmt.Sprint(key, " ", id)] = pair[1].(string)
			}
		}
	}
	return entities
}

func wantMentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not mentioned in:\n%s", word, text)
		}
	}
}
