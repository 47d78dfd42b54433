package tests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func awaitUnready(t *testing.T, w *harness.Worker, cause string) {
	t.Helper()
	harness.Eventually(t, "/readyz to say "+cause, func(ctx context.Context) error {
		if err := w.Ready(ctx); err == nil || !strings.Contains(err.Error(), cause) {
			return errors.Join(errors.New("it does not"), err)
		}
		return nil
	})
}

// awaitAdd returns the first answer to an add that is applied. Every other must be not_applied.
func awaitAdd(t *testing.T, g *harness.Gateway, id string) (r *harness.Response) {
	t.Helper()
	harness.Eventually(t, "a write to be taken", func(context.Context) error {
		r = g.Command("counter", id, "add", `{"by":1}`)
		if r.Unknown() {
			t.Errorf("got %v, want a known outcome", r)
		}
		if r.Status != http.StatusOK {
			return errors.New(r.String())
		}
		return nil
	})
	return r
}

func usedMemory(t *testing.T, redis *redistest.Server) int {
	t.Helper()
	_, rest, _ := strings.Cut(redis.MustDo("INFO", "memory").(string), "used_memory:")
	used, err := strconv.Atoi(strings.Fields(rest)[0])
	if err != nil {
		t.Fatal(err)
	}
	return used
}

func TestAFullRedisServesReadsAndDeletes(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	c := harness.New(t, redis, harness.Quick()...).Up(1, 1)
	g, w := c.Gateways[0], c.Workers[0]
	const ids = 48
	for id := range ids {
		g.Command("counter", fmt.Sprint(id), "add", `{"by":1}`, "Idempotency-Key", "first").Want(t, 200)
	}
	redis.MustDo("CONFIG", "SET", "maxmemory", 1)
	awaitUnready(t, w, "Redis is full")

	// At once, so that reads and deletes share commits with the writes that meet the refusal.
	var calls sync.WaitGroup
	answers := make([]*harness.Response, ids)
	for id := range ids {
		calls.Go(func() {
			switch name := fmt.Sprint(id); id % 3 {
			case 0:
				answers[id] = g.Command("counter", name, "add", `{"by":1}`)
			case 1:
				answers[id] = g.View("counter", name)
			default:
				answers[id] = g.Delete("counter", name, "Idempotency-Key", "delete")
			}
		})
	}
	calls.Wait()
	for id, r := range answers {
		r.Want(t, [...]int{503, 200, 204}[id%3])
		g.View("counter", fmt.Sprint(id)).Want(t, [...]int{200, 200, 404}[id%3])
	}
	if r := g.Command("counter", "0", "add", `{"by":1}`).WantRefusal(t, 503, "unavailable"); !strings.Contains(r.Problem.Detail, "Redis is full") {
		t.Errorf("%v does not name the cause", r)
	}
	g.Command("counter", "0", "add", `{"by":1}`, "Idempotency-Key", "first").WantBody(t, `{"value":1}`)
	g.Delete("counter", "absent", "Idempotency-Key", "only grows").WantRefusal(t, 503, "unavailable")
	wantFindings(t, c, 1, "fail writes", "fail commits")

	redis.MustDo("CONFIG", "SET", "maxmemory", 0)
	awaitAdd(t, g, "0").WantBody(t, `{"value":2}`)
	harness.Eventually(t, "the worker to be ready", w.Ready)
	wantFindings(t, c, 0, "ok writes", "ok commits")
}

func TestARedisFullOfKeysRecoversWhenTheyExpire(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	g := harness.New(t, redis, harness.Quick("SHARDKEEL_IDEMPOTENCY_TTL=1s", "SHARDKEEL_CALL_TIMEOUT=3s")...).Up(1, 1).Gateways[0]
	document := `"` + strings.Repeat("a", 60<<10) + `"`
	for i := range 64 {
		g.Command("document", "d", "put", document, "Idempotency-Key", fmt.Sprint(i)).Want(t, 200)
	}
	redis.MustDo("CONFIG", "SET", "maxmemory", usedMemory(t, redis)-2<<20)
	g.Command("counter", "c", "add", `{"by":1}`).WantRefusal(t, 503, "unavailable")
	g.View("document", "d").WantBody(t, document)
	awaitAdd(t, g, "c").WantBody(t, `{"value":1}`)
}

func TestReadsGoOnWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ begin, end []any }{
		"NOREPLICAS": {[]any{"CONFIG", "SET", "min-replicas-to-write", 1}, []any{"CONFIG", "SET", "min-replicas-to-write", 0}},
		"ACL":        {[]any{"ACL", "SETUSER", "default", "-@write"}, []any{"ACL", "SETUSER", "default", "+@write"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Real(t)
			c := harness.New(t, redis, harness.Quick()...).Up(1, 1)
			g, w := c.Gateways[0], c.Workers[0]
			g.Command("counter", "c", "add", `{"by":1}`).Want(t, 200)
			redis.MustDo(tc.begin...)
			awaitUnready(t, w, "Redis refuses writes")

			// No commit can void the first write, so a copy of it could still land.
			g.Command("counter", "c", "add", `{"by":10}`).Want(t, 504)
			g.View("counter", "c").WantBody(t, `{"value":1}`)
			g.Command("counter", "c", "add", `{"by":100}`).WantRefusal(t, 503, "unavailable")
			g.Delete("counter", "c").WantRefusal(t, 503, "unavailable")
			wantFindings(t, c, 1, "fail writes", "fail commits")

			redis.MustDo(tc.end...)
			awaitAdd(t, g, "c").WantBody(t, `{"value":2}`)
			harness.Eventually(t, "the worker to be ready", w.Ready)
		})
	}
}

func TestReadsOnAMasterThatRefusesWritesStillNeedItsReplica(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	replica := redis.AddReplica()
	g := harness.New(t, redis, harness.Quick("SHARDKEEL_DURABILITY=replica", "SHARDKEEL_CALL_TIMEOUT=5s")...).Up(1, 1).Gateways[0]
	g.Command("counter", "c", "add", `{"by":1}`).Want(t, 200)
	redis.MustDo("CONFIG", "SET", "min-replicas-to-write", 2)
	g.Command("counter", "c", "add", `{"by":10}`).Want(t, 504)
	g.View("counter", "c").WantBody(t, `{"value":1}`)
	g.Command("counter", "c", "add", `{"by":100}`).WantRefusal(t, 503, "unavailable")

	// The master lists it as online still, with the offset of the last read.
	replica.Freeze()
	g.View("counter", "c").WantRefusal(t, 503, "unavailable")
	replica.Thaw()
	redis.MustDo("CONFIG", "SET", "min-replicas-to-write", 0)
	awaitAdd(t, g, "c").WantBody(t, `{"value":2}`)
}
