package lifecycle

import (
	"context"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

var (
	outspoken = set("UNHEALTHY_REPORT_INTERVAL", "100ms")
	// mute keeps a process from reporting again after its start.
	mute = set("UNHEALTHY_REPORT_INTERVAL", "1h")
)

func TestAnUnreachableMemberIsRelievedAndTakenBack(t *testing.T) {
	t.Parallel()
	const lease, pingTimeout = 2 * time.Second, time.Second
	for name, reports := range map[string]struct{ gateway, workers string }{
		"reported by gateways": {outspoken, mute},
		"reported by workers":  {mute, outspoken},
	} {
		t.Run(name, func(t *testing.T) {
			c := emptyCluster(t, set("LEASE_TTL", lease), set("PING_TIMEOUT", pingTimeout), reports.workers)
			c.g = c.Gateway(reports.gateway)
			others := c.grow(2)
			w, link := c.joinBehindProxy()
			c.Settle()
			id, uid := c.idOn(w), w.UID()
			c.add(id, "", 1)

			began := time.Now()
			link.BlackHole()
			c.awaitUnreachable(uid)
			c.g.AwaitBalanced(others...)
			// A ping may have been on its way when the link was cut.
			if took := time.Since(began); took < lease+pingTimeout/2 {
				t.Errorf("it was relieved after %s, before it had been unreachable for its lease", took)
			}
			if p := c.add(id, "", 2); p.StoppedBy != w.Name {
				t.Errorf("got %+v, want an orderly hand-off by %s", p, w.Name)
			}

			link.Heal()
			c.awaitMember(uid, "back", func(m admin.Member) bool { return m.Reachable })
			c.Settle()
			if w.UID() != uid {
				t.Error("it was downed, though it renewed its lease throughout")
			}
			c.add(id, "", 3)
		})
	}
}

func TestAMinorityOfGatewaysMakesNobodyUnreachable(t *testing.T) {
	c := emptyCluster(t, mute)
	c.g = c.Gateway(outspoken, set("PING_TIMEOUT", "200ms"))
	c.Gateway()
	c.join()
	w, link := c.joinBehindProxy()
	c.Settle()

	link.BlackHole()
	c.wantReachable(w, 2*time.Second)
	// One more makes two of three.
	c.Gateway(outspoken, set("PING_TIMEOUT", "200ms"))
	c.awaitUnreachable(w.UID())
}

func (c *cluster) wantReachable(w *harness.Worker, d time.Duration) {
	c.t.Helper()
	uid := w.UID()
	throughout(c.t, d, func() error {
		m := c.member(uid)
		return expect(m.Reachable, "%+v, want it reachable", m)
	})
}

func TestNeverMoreThanHalfAreUnreachable(t *testing.T) {
	const size = 4
	c := newCluster(t, set("LEASE_TTL", "2s"), outspoken)
	var links []*redistest.Proxy
	for range size {
		_, link := c.joinBehindProxy()
		links = append(links, link)
	}
	c.Settle()

	for _, link := range links {
		link.BlackHole()
	}
	harness.Eventually(t, "half of the members to be relieved", func(context.Context) error {
		members, relieved := c.members(), 0
		for _, m := range members {
			if m.Status == "up" && !m.Reachable && m.Shards == 0 {
				relieved++
			}
		}
		return expect(relieved == size/2, "%+v", members)
	})
	c.wantStill(c.table(), stillness)

	// As reports are withdrawn, the choice of the half changes.
	for i, link := range links {
		link.Heal()
		c.awaitMember(c.Workers[i].UID(), "back", func(m admin.Member) bool { return m.Reachable })
	}
	c.Settle()

	// The manager's log has the moments that polling would miss.
	unreachable := 0
	for _, w := range c.Workers {
		for _, r := range w.Records("the shard manager changed the cluster") {
			switch r.Text("change") {
			case "a member is unreachable":
				unreachable++
			case "a member is reachable again":
				unreachable--
			}
			if unreachable > size/2 {
				t.Fatalf("%d of %d members were unreachable after %v", unreachable, size, r)
			}
		}
	}
}
