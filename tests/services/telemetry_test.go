package services

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/services/contract"
)

func TestAdminRoutesAndMetricsShowTheCounters(t *testing.T) {
	c := newCluster(t)
	w := c.probe("SHARDKEEL_ROLES=gpu")
	c.awaitListed(w)
	for _, route := range []string{"plain/who", "plain/who", "plain/who?strategy=random", "keyed/who?routing_key=k"} {
		c.post(route).Want(t, http.StatusOK)
	}
	c.post("plain/mark?strategy=broadcast").Want(t, http.StatusAccepted)
	c.post("plain/who?role=absent").Want(t, http.StatusServiceUnavailable)

	o := c.overview()
	if s := o.service("keyed"); s.Strategy != "rendezvous" || !s.Public || !slices.Equal(s.Methods, []string{"who"}) ||
		!slices.Equal(s.Routees[0].Roles, []string{"gpu"}) || o.service("hidden").Public {
		t.Errorf("the catalog is %+v", o.Services)
	}
	if len(o.Processes) != 2 || o.Processes[0].UID != "" || o.Processes[1].UID != w.UID() {
		t.Fatalf("got %+v, want the gateway and the worker", o.Processes)
	}
	if r := o.Processes[0].Routers; r.RoutedMessages < 4 || r.BroadcastDeliveries != contract.PoolSize || r.Unavailable != 1 ||
		r.Selections["round_robin"] != 2 || r.Selections["random"] != 1 || r.Selections["rendezvous"] != 1 || r.Selections["broadcast"] == 0 {
		t.Errorf("the gateway counted %+v", r)
	}
	if p := o.Processes[1]; p.Routers.Pools != 3 || p.Routers.PoolsCreated != 3 || p.Routers.Routees != 3*contract.PoolSize || len(p.Pools) != 3 {
		t.Errorf("the worker counted %+v", p)
	}

	const delivered = 4 + contract.PoolSize
	harness.Eventually(t, "the pools and dispatchers to count the messages", func(context.Context) error {
		var list struct{ Workers []admin.Process }
		c.get("/v1/cluster/dispatchers", &list)
		var inPools, inDispatchers int64
		for _, worker := range list.Workers {
			for _, p := range worker.Pools {
				inPools += p.Started
			}
			for _, d := range worker.Dispatchers {
				inDispatchers += d.Started
			}
		}
		return expect(len(list.Workers) == 1 && inPools == delivered && inDispatchers >= delivered, "%+v", list)
	})

	gateway, err := c.g.Metrics(t.Context())
	c.must(err)
	worker, err := w.Metrics(t.Context())
	c.must(err)
	for _, m := range []struct {
		text, name string
		labels     []string
		want       float64
	}{
		{gateway, "shardkeel_calls_total", []string{`type="plain"`, `method="who"`, `code="ok"`}, 3},
		{gateway, "shardkeel_router_selections_total", []string{`strategy="round_robin"`}, 2},
		{gateway, "shardkeel_router_broadcast_deliveries_total", nil, contract.PoolSize},
		{gateway, "shardkeel_router_unavailable_total", nil, 1},
		{worker, "shardkeel_router_pools", nil, 3},
		{worker, "shardkeel_pool_routees", []string{`service="plain"`}, contract.PoolSize},
		{worker, "shardkeel_pool_started_total", nil, delivered},
		{worker, "shardkeel_dispatcher_rejected_total", nil, 0},
	} {
		if got, found := harness.Sum(m.text, m.name, m.labels...); !found || got != m.want {
			t.Errorf("%s%v is %v (found: %t), want %v", m.name, m.labels, got, found, m.want)
		}
	}
}

func TestOneTraceSpansTheRouterHop(t *testing.T) {
	const traceID, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	collector := harness.NewCollector(t)
	c := newCluster(t, collector.Env()...)
	c.awaitListed(c.probe())
	c.post("plain/who", "Traceparent", "00-"+traceID+"-"+parent+"-01").Want(t, http.StatusOK)

	harness.Eventually(t, "the trace", func(context.Context) error {
		spans, above := collector.Trace(traceID), parent
		for _, want := range []harness.Span{
			{Name: "POST /v1/services/{service}/{method}", Service: "shardkeel-gateway"},
			{Name: "route", Service: "shardkeel-gateway"},
			{Name: "deliver", Service: "shardkeel-worker"},
		} {
			i := slices.IndexFunc(spans, func(s harness.Span) bool {
				return s.Name == want.Name && s.Service == want.Service && s.Parent == above
			})
			if i < 0 {
				return expect(false, "%+v, want %q of %s under %s", spans, want.Name, want.Service, above)
			}
			above = spans[i].ID
		}
		return nil
	})
}
