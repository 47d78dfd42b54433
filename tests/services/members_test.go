package services

import (
	"context"
	"net/http"
	"slices"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/services/contract"
)

func TestUnreachableAndBack(t *testing.T) {
	c := newCluster(t, "SHARDKEEL_UNHEALTHY_REPORT_INTERVAL=100ms")
	a := c.probe()
	c.awaitListed(a)
	link := redistest.NewTCPProxy(t, "")
	b := c.probe("SHARDKEEL_ADVERTISE_ADDR="+link.Addr, "SHARDKEEL_ROLES=far")
	link.Retarget(b.LinkAddr)
	harness.Eventually(t, "the link through the proxy", func(context.Context) error {
		r := c.post("plain/who?role=far")
		return expect(r.Status == http.StatusOK, "%v", r)
	})
	before, far := c.awaitListed(a, b), c.router(sk.OnRole("far"))

	link.BlackHole()
	c.awaitServing(a)
	c.wantUnavailable("plain/who?role=far", far)
	for _, p := range c.overview().Processes {
		if p.Answered == (p.UID == b.UID()) {
			t.Errorf("got %+v, want only %s to give no answer", p, b.Name)
		}
	}

	link.Heal()
	if after := c.awaitListed(a, b); !slices.Equal(after, before) {
		t.Errorf("the routees came back as %v, want %v", after, before)
	}
	// The client has no say in who is reachable, so its own link may lag.
	harness.Eventually(t, "the client's link", func(ctx context.Context) error {
		_, err := contract.Who.Ask(ctx, far, contract.Question{})
		return err
	})
	c.awaitServing(a, b)
}

func TestGracefulLeave(t *testing.T) {
	c := newCluster(t)
	a, b := c.probe(), c.probe()
	c.awaitServing(a, b)
	if code := b.Term(); code != 0 {
		t.Fatalf("%s exited with %d", b.Name, code)
	}
	c.awaitServing(a)

	a.Term()
	c.awaitListed()
	c.wantUnavailable("plain/who", c.plain)
}

func TestAbruptLoss(t *testing.T) {
	c := newCluster(t)
	a, b := c.probe(), c.probe("SHARDKEEL_ROLES=doomed")
	c.awaitServing(a, b)

	answer := make(chan *harness.Response, 1)
	go func() { answer <- c.post("plain/hang?role=doomed") }()
	b.AwaitRecord("hanging")
	b.Kill()
	if r := (<-answer).Want(t, http.StatusGatewayTimeout); !r.Unknown() {
		t.Errorf("got %v, want an unknown outcome", r)
	}
	c.awaitServing(a)
}

func TestARestartOnTheSameAddressInheritsNothing(t *testing.T) {
	c := newCluster(t)
	a, old := c.probe(), c.probe("SHARDKEEL_ROLES=old")
	c.awaitServing(a, old)
	onOld, onNew := c.router(sk.OnRole("old")), c.router(sk.OnRole("new"))
	oldPaths := onOld.Paths()

	// A killed process deregisters nothing.
	old.Kill()
	reborn := c.probe("SHARDKEEL_LINK_ADDR="+old.LinkAddr, "SHARDKEEL_ROLES=new")
	for _, path := range c.awaitServing(a, reborn) {
		if slices.Contains(oldPaths, path) {
			t.Errorf("%s outlived its process", path)
		}
	}
	c.wantUnavailable("plain/who?role=old", onOld)
	c.awaitCount(onNew, contract.PoolSize)
	c.wantRounds(c.byGo(onNew), reborn)
	c.wantRounds(c.byREST("plain/who?role=new"), reborn)
}

func TestADownedWorkerRegistersUnderItsNewUID(t *testing.T) {
	c := newCluster(t)
	a, b := c.probe(), c.probe("SHARDKEEL_ROLES=gpu")
	c.awaitServing(a, b)

	uid := b.UID()
	c.g.Down(uid)
	harness.Eventually(t, "a new UID", func(context.Context) error { return expect(b.UID() != uid, "%s still", uid) })
	c.awaitServing(a, b)
	c.wantRounds(c.byREST("plain/who?role=gpu"), b)
}

func TestARouteeThatStopsIsDeregistered(t *testing.T) {
	c := newCluster(t)
	listed := c.awaitListed(c.probe())
	gone := c.byREST("plain/quit")().Path
	want := slices.DeleteFunc(listed, func(path string) bool { return path == gone })
	harness.Eventually(t, "the routee to go", func(context.Context) error {
		gateway, client := paths(c.overview().service("plain")), c.plain.Paths()
		return expect(slices.Equal(gateway, want) && slices.Equal(client, want), "%v and %v, want %v", gateway, client, want)
	})
}
