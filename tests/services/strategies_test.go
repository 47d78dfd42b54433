package services

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/services/contract"
)

func TestRoundRobinAndRoles(t *testing.T) {
	c := newCluster(t)
	c.post("plain/who").WantRefusal(t, http.StatusNotFound, "unknown_type")
	a, b := c.probe("SHARDKEEL_ROLES=gpu,edge"), c.probe("SHARDKEEL_ROLES=edge")
	c.awaitServing(a, b)

	c.wantRounds(c.byREST("plain/who?role=gpu"), a)
	c.wantRounds(c.byREST("plain/who?role=edge&strategy=round_robin"), a, b)
	c.wantRounds(c.byGo(c.router(sk.OnRole("gpu"))), a)
	c.wantUnavailable("plain/who?role=absent", c.router(sk.OnRole("absent")))

	// A worker keeps its calls, and a client, having no routees, uses all.
	c.wantRounds(c.byGo(c.router(sk.PreferLocal)), a, b)
	for range 2 * contract.PoolSize {
		if r := c.byREST("plain/relay?role=gpu")(); r.Node != a.Name {
			t.Errorf("%s passed over its own routees for %+v", a.Name, r)
		}
	}

	c.post("hidden/who").WantRefusal(t, http.StatusNotFound, "unknown_type")
	c.post("plain/absent").WantRefusal(t, http.StatusNotFound, "unknown_method")
	c.g.Do(http.MethodPost, "/v1/services/plain/who", `{"key":1}`).WantRefusal(t, http.StatusBadRequest, "invalid_input")
	for _, route := range []string{
		"plain/who?strategy=fastest", "plain/who?strategy=rendezvous", "plain/who?routing_key=k", "plain/who?role=No+Role",
		"keyed/who", "keyed/who?strategy=random", "keyed/who?strategy=round_robin&routing_key=k", "keyed/who?strategy=broadcast",
	} {
		c.post(route).WantRefusal(t, http.StatusBadRequest, "invalid_request")
	}
}

func TestRandomAndBroadcast(t *testing.T) {
	c := newCluster(t)
	listed := c.awaitListed(c.probe("SHARDKEEL_ROLES=gpu"), c.probe())

	// The chance that one of four routees is missed is below 1e-11.
	for _, ask := range []asker{c.byREST("plain/who?strategy=random"), c.byGo(c.router(sk.Random))} {
		var reached []string
		for range 100 {
			reached = append(reached, ask().Path)
		}
		if slices.Sort(reached); !slices.Equal(slices.Compact(reached), listed) {
			t.Errorf("random calls reached %v, want %v", reached, listed)
		}
	}

	for query, delivered := range map[string]int{"": len(listed), "&role=gpu": contract.PoolSize} {
		r := c.post("plain/mark?strategy=broadcast"+query).Want(t, http.StatusAccepted)
		if r.Body != fmt.Sprintf(`{"delivered":%d,"failed":0}`, delivered) {
			t.Errorf("got %v, want %d delivered", r, delivered)
		}
	}
	all := c.router(sk.Broadcast)
	c.must(contract.Mark.Tell(t.Context(), all, sk.None{}))
	if _, err := contract.Who.Ask(t.Context(), all, contract.Question{}); err == nil {
		t.Error("a broadcast took an ask")
	}
	want := map[string]int{c.Workers[0].Name: 3, c.Workers[1].Name: 2}
	harness.Eventually(t, "every routee to have its marks", func(context.Context) error {
		for range listed {
			if r := c.byGo(c.plain)(); r.Marks != want[r.Node] {
				return fmt.Errorf("got %+v, want %d marks", r, want[r.Node])
			}
		}
		return nil
	})
}

func TestRendezvous(t *testing.T) {
	c := newCluster(t)
	a, b := c.probe(), c.probe()
	c.awaitListed(a, b)
	keyed, err := contract.Keyed.Router(t.Context(), c.client, sk.Rendezvous,
		sk.KeyBy(contract.KeyedWho, func(q contract.Question) string { return q.Key }))
	c.must(err)

	place := func(routees int) []contract.Routee {
		c.awaitCount(keyed, routees)
		homes := make([]contract.Routee, 64)
		for i := range homes {
			key := fmt.Sprint("key-", i)
			homes[i], err = contract.KeyedWho.Ask(t.Context(), keyed, contract.Question{Key: key})
			c.must(err)
			if r := c.byREST("keyed/who?routing_key=" + key)(); r != homes[i] {
				t.Fatalf("%s went to %+v from the gateway, and to %+v from the client", key, r, homes[i])
			}
		}
		return homes
	}
	before := place(2 * contract.PoolSize)
	for _, w := range c.Workers {
		if !slices.ContainsFunc(before, func(r contract.Routee) bool { return r.Node == w.Name }) {
			t.Errorf("%s got no key", w.Name)
		}
	}
	ask := c.byREST("plain/who?strategy=rendezvous&routing_key=k")
	if first, second := ask(), ask(); first != second {
		t.Errorf("one key went to %+v and %+v", first, second)
	}

	b.Term()
	c.awaitListed(a)
	for i, now := range place(contract.PoolSize) {
		if before[i].Node == a.Name && now != before[i] {
			t.Errorf("key-%d moved from %+v, which stayed, to %+v", i, before[i], now)
		}
	}
}

func TestEchoOnStockWorkers(t *testing.T) {
	c := newCluster(t)
	w := c.Worker("SHARDKEEL_BUILTINS=echo")
	harness.Eventually(t, "echo", func(context.Context) error {
		r := c.post("echo/say")
		return expect(r.Status == http.StatusOK, "%v", r)
	})
	for _, input := range []string{`{"n":9007199254740993,"a":[1.10]}`, `"é"`, `null`} {
		c.g.Do(http.MethodPost, "/v1/services/echo/say", input).WantBody(t, fmt.Sprintf(`{"node":%q,"input":%s}`, w.Name, input))
	}
	c.post("echo/say").WantBody(t, fmt.Sprintf(`{"node":%q,"input":null}`, w.Name))
	c.post("echo/say", "Idempotency-Key", "k").WantRefusal(t, http.StatusBadRequest, "invalid_request")
}
