// Package services checks routers with real processes, through a gateway and a
// Go client, as workers come, go and lose touch.
package services

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/services/contract"
)

const probePackage = "github.com/shardkeel/shardkeel/tests/services/probe"

func TestMain(m *testing.M) { harness.Main(m) }

type router = *sk.Router[contract.Routee]

// cluster is a gateway, a Go client and any number of probe workers.
type cluster struct {
	*harness.Cluster
	t      *testing.T
	g      *harness.Gateway
	client *sk.Cluster
	// plain is the client's router over all of Plain. It is made before any
	// worker starts, so that it has to follow every change.
	plain router
}

// newCluster makes the test parallel.
func newCluster(t *testing.T, env ...string) *cluster {
	t.Helper()
	t.Parallel()
	harness.Build(t, probePackage)
	c := &cluster{Cluster: harness.New(t, redistest.Start(t), harness.Quick(env...)...), t: t}
	c.g = c.Gateway()
	harness.Eventually(t, "the gateway", c.g.Ready)

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var err error
	c.client, err = sk.Connect(ctx, sk.Config{RedisURL: c.Redis.URL, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	c.must(err)
	t.Cleanup(func() { c.must(c.client.Close()) })
	c.plain = c.router()
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) probe(env ...string) *harness.Worker {
	c.t.Helper()
	return c.WorkerFrom(probePackage, env...)
}

// router returns a router over Plain, which the client's Close ends.
func (c *cluster) router(options ...sk.RouterOption) router {
	c.t.Helper()
	r, err := contract.Plain.Router(c.t.Context(), c.client, options...)
	c.must(err)
	return r
}

// post calls a service through the gateway.
func (c *cluster) post(route string, headers ...string) *harness.Response {
	return c.g.Do(http.MethodPost, "/v1/services/"+route, "", headers...)
}

// An asker makes one call that must succeed, and gives the routee that answered.
type asker func() contract.Routee

func (c *cluster) byREST(route string) asker {
	return func() (r contract.Routee) {
		c.t.Helper()
		c.must(json.Unmarshal([]byte(c.post(route).Want(c.t, http.StatusOK).Body), &r))
		return r
	}
}

func (c *cluster) byGo(through router) asker {
	return func() contract.Routee {
		c.t.Helper()
		r, err := contract.Who.Ask(c.t.Context(), through, contract.Question{})
		c.must(err)
		return r
	}
}

// wantRounds checks that two rounds of calls reach each routee of the workers
// twice, and so no other.
func (c *cluster) wantRounds(ask asker, workers ...*harness.Worker) {
	c.t.Helper()
	const rounds = 2
	calls := map[string]int{}
	for range rounds * contract.PoolSize * len(workers) {
		r := ask()
		if !slices.ContainsFunc(workers, func(w *harness.Worker) bool { return w.Name == r.Node }) {
			c.t.Fatalf("%+v answered, and should not be listed", r)
		}
		calls[r.Path]++
	}
	if counts := slices.Collect(maps.Values(calls)); slices.Min(counts) != rounds || slices.Max(counts) != rounds {
		c.t.Fatalf("the calls went to %v, want %d for each", calls, rounds)
	}
}

// overview is the answer to GET /v1/cluster/services.
type overview struct {
	Services  []admin.Service
	Processes []admin.Process
}

func (c *cluster) get(path string, into any) {
	c.t.Helper()
	c.must(json.Unmarshal([]byte(c.g.AdminAPI.Do(http.MethodGet, path, "").Want(c.t, http.StatusOK).Body), into))
}

func (c *cluster) overview() (o overview) {
	c.t.Helper()
	c.get("/v1/cluster/services", &o)
	return o
}

func (o overview) service(name string) admin.Service {
	for _, s := range o.Services {
		if s.Name == name {
			return s
		}
	}
	return admin.Service{}
}

func paths(s admin.Service) []string {
	var all []string
	for _, r := range s.Routees {
		all = append(all, r.Path)
	}
	return all
}

// awaitListed waits until every service has the routees of just these workers,
// under their latest UIDs, and the client agrees with the gateway. It returns
// the paths of Plain.
func (c *cluster) awaitListed(workers ...*harness.Worker) (listed []string) {
	c.t.Helper()
	harness.Eventually(c.t, "the listings", func(context.Context) error {
		want := map[string]int{}
		for _, w := range workers {
			want[w.UID()] = contract.PoolSize
		}
		o := c.overview()
		for _, name := range []string{"plain", "keyed", "hidden"} {
			got := map[string]int{}
			for _, r := range o.service(name).Routees {
				got[r.Member]++
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("%s has routees on %v, want %v", name, got, want)
			}
		}
		listed = paths(o.service("plain"))
		return expect(slices.Equal(c.plain.Paths(), listed), "%v in the client and %v in the gateway", c.plain.Paths(), listed)
	})
	return listed
}

// awaitServing is awaitListed, and then shows that both callers reach those routees.
func (c *cluster) awaitServing(workers ...*harness.Worker) []string {
	c.t.Helper()
	listed := c.awaitListed(workers...)
	c.wantRounds(c.byREST("plain/who"), workers...)
	c.wantRounds(c.byGo(c.plain), workers...)
	return listed
}

func (c *cluster) awaitCount(r router, n int) {
	c.t.Helper()
	harness.Eventually(c.t, "a router's listing", func(context.Context) error {
		return expect(len(r.Paths()) == n, "%v, want %d routees", r.Paths(), n)
	})
}

// wantUnavailable checks that neither the route nor the router has a routee.
func (c *cluster) wantUnavailable(route string, r router) {
	c.t.Helper()
	c.post(route).WantRefusal(c.t, http.StatusServiceUnavailable, "unavailable")
	c.awaitCount(r, 0)
	_, err := contract.Who.Ask(c.t.Context(), r, contract.Question{})
	if e, ok := errors.AsType[*sk.Error](err); !ok || e.Code != "unavailable" {
		c.t.Fatalf("got %v, want unavailable", err)
	}
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return errors.New("got " + fmt.Sprintf(format, args...))
}
