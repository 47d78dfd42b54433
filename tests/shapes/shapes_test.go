// Package shapes checks singletons and local types through a gateway.
package shapes

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const probePackage = "github.com/shardkeel/shardkeel/tests/shapes/probe"

func TestMain(m *testing.M) { harness.Main(m) }

func newCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	return harness.New(t, redistest.Start(t), harness.Quick()...)
}

func value(n int) string { return fmt.Sprintf(`{"value":%d}`, n) }

func next(g *harness.Gateway, headers ...string) *harness.Response {
	return g.SingletonCommand("sequence", "next", "", headers...)
}

// host returns the worker that owns the sequence, and the epoch of its lock.
func host(t *testing.T, c *harness.Cluster) (*harness.Worker, uint64) {
	t.Helper()
	c.Settle()
	s, err := c.Gateways[0].Singleton(t.Context(), "sequence")
	i := slices.IndexFunc(c.Workers, func(w *harness.Worker) bool { return w.UID() == s.Owner })
	if err != nil || i < 0 {
		t.Fatalf("got %+v, %v, want a worker as the owner", s, err)
	}
	return c.Workers[i], s.Epoch
}

func TestSingletonRoutes(t *testing.T) {
	t.Parallel()
	g := newCluster(t).Up(1, 1).Gateways[0]
	g.SingletonView("sequence").WantRefusal(t, http.StatusNotFound, "not_found")
	first := next(g, "If-None-Match", "*").WantBody(t, value(1)).ETag()
	g.SingletonView("sequence", "If-None-Match", first).Want(t, http.StatusNotModified)
	next(g, "If-Match", first).WantBody(t, value(2))
	next(g, "If-Match", first).WantRefusal(t, http.StatusPreconditionFailed, "precondition_failed")

	path := harness.SingletonPath("sequence")
	for _, c := range [][3]string{{http.MethodGet, path + "/next", "POST"}, {http.MethodDelete, path, "GET, HEAD"}} {
		r := g.Do(c[0], c[1], "").WantRefusal(t, http.StatusMethodNotAllowed, "method_not_allowed")
		if got := r.Header.Get("Allow"); got != c[2] {
			t.Errorf("%v allows %q, want %q", r, got, c[2])
		}
	}
	g.SingletonCommand("sequence", "nope", "").WantRefusal(t, http.StatusNotFound, "unknown_method")
	g.SingletonCommand("nope", "next", "").WantRefusal(t, http.StatusNotFound, "unknown_type")
	g.SingletonCommand("counter", "add", "").WantRefusal(t, http.StatusNotFound, "unknown_type")
	g.Command("sequence", "a", "next", "").WantRefusal(t, http.StatusNotFound, "unknown_type")
	g.SingletonView("sequence").WantBody(t, value(2))
}

func TestSequenceGoesOnAfterAHandOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Up(1, 4)
	g := c.Gateways[0]
	etag := next(g).WantBody(t, value(1)).ETag()
	for i, end := range []func(*harness.Worker){
		func(w *harness.Worker) { w.Term() },
		func(w *harness.Worker) { w.Kill() },
		func(w *harness.Worker) { w.Freeze(); g.Down(w.UID()) },
	} {
		old, before := host(t, c)
		end(old)
		// A read is resent, so it comes through whenever the gateway learns of the change.
		if got := g.SingletonView("sequence").WantBody(t, value(i+1)).ETag(); got != etag {
			t.Errorf("hand-over %d changed the version from %s to %s", i, etag, got)
		}
		etag = next(g, "If-Match", etag).WantBody(t, value(i+2)).ETag()
		if now, after := host(t, c); now == old || after <= before {
			t.Errorf("hand-over %d went from %s at epoch %d to %s at %d", i, old.Name, before, now.Name, after)
		}
	}
}

func TestLocalRoutes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	g := c.Gateway()
	c.WorkerFrom(probePackage)
	c.WorkerFrom(probePackage)
	c.Settle()
	for typ, afterPassivation := range map[string]int{"scratch": 0, "kept": 2} {
		// Enough ids to reach both workers, each of which must keep to its own.
		for n := range 16 {
			id := fmt.Sprint("a/", n)
			peek := harness.EntityPath(typ, id) + "/peek"
			g.View(typ, id).WantRefusal(t, http.StatusNotFound, "not_found")
			etag := g.Command(typ, id, "add", "").WantBody(t, value(1)).ETag()
			g.View(typ, id, "If-None-Match", etag).Want(t, http.StatusNotModified)
			g.Command(typ, id, "add", "", "If-Match", etag).WantBody(t, value(2))
			g.Command(typ, id, "add", "", "If-Match", etag).WantRefusal(t, http.StatusPreconditionFailed, "precondition_failed")
			g.Command(typ, id, "finish", "").WantBody(t, value(2))
			g.Do(http.MethodGet, peek, "").WantBody(t, value(afterPassivation))
			g.Command(typ, id, "add", "").WantBody(t, value(afterPassivation+1))
			g.Delete(typ, id).Want(t, http.StatusNoContent)
			g.Do(http.MethodGet, peek, "").WantBody(t, value(0))
		}
	}
}

func TestTheCatalogShowsShapes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.WorkerFrom(probePackage)
	g := c.Up(1, 1).Gateways[0]
	g.AdminAPI.Do(http.MethodGet, "/v1/cluster/singletons", "").Want(t, http.StatusOK)
	g.AdminAPI.Do(http.MethodGet, "/v1/cluster/types", "").Want(t, http.StatusOK)
	types, err := g.Types(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, typ := range types {
		got[typ.Name] = typ.Shape
		table, err := g.Shards(t.Context(), typ.Name)
		if err != nil || len(table) != typ.Shards || (typ.Shards > 0) != (typ.Shape == "sharded") {
			t.Errorf("%+v has the table %+v, %v", typ, table, err)
		}
	}
	want := map[string]string{
		"counter": "sharded", "document": "sharded", "lock": "sharded", "ratelimit": "sharded",
		"sequence": "singleton", "scratch": "local", "kept": "local_persistent",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAWorkerWithOnlyLocalRegionsIsNotReadyWhileTheyCannotCommit(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	w := harness.New(t, redis, harness.Quick()...).WorkerFrom(probePackage)
	harness.Eventually(t, "the worker to be ready", w.Ready)
	redis.MustDo("CONFIG", "SET", "maxmemory", 1)
	if err := w.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "Redis is full") {
		t.Errorf("on a full Redis /readyz gave %v", err)
	}
	redis.MustDo("CONFIG", "SET", "maxmemory", 0)
	harness.Eventually(t, "the worker to be ready again", w.Ready)
}
