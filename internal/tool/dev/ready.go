package dev

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// awaitServed waits until a call to a built-in type would be answered. It fails
// only when the cluster is stopping.
func (c *cluster) awaitServed(ctx context.Context) error {
	for _, app := range c.workers {
		if err := app.WaitUp(ctx); err != nil {
			return err
		}
	}
	// The gateway's view may be behind the workers', and then lacks their types.
	return poll(ctx, func() (bool, error) { return c.gatewaySeesWorkers() && c.gatewaySeesSequence(), nil })
}

// gatewaySeesSequence waits for a live owner, since a kept store may still name
// one of the last run.
func (c *cluster) gatewaySeesSequence() bool {
	name := builtin.Sequence.Name()
	if !c.hosts(name) {
		return true
	}
	members, err := c.gateway.Cluster().Members()
	if err != nil {
		return false
	}
	singletons, err := c.gateway.Cluster().Singletons()
	return err == nil && slices.ContainsFunc(singletons, func(s admin.Singleton) bool {
		return s.Name == name && slices.ContainsFunc(members, func(m admin.Member) bool { return m.UID == s.Owner && m.Status == "up" })
	})
}

func (c *cluster) gatewaySeesWorkers() bool {
	members, err := c.gateway.Cluster().Members()
	if err != nil {
		return false
	}
	for name := range c.workers {
		if !slices.ContainsFunc(members, func(m admin.Member) bool { return m.Name == name && c.serves(m) }) {
			return false
		}
	}
	return true
}

// serves asks for the member's routees too, since a router holds no call until they are listed.
func (c *cluster) serves(m admin.Member) bool {
	if up := m.Status == "up"; !up || !c.hosts(builtin.Echo.Name()) {
		return up
	}
	services, err := c.gateway.Routing().Services()
	return err == nil && slices.ContainsFunc(services, func(s admin.Service) bool {
		return s.Name == builtin.Echo.Name() && slices.ContainsFunc(s.Routees, func(r admin.Routee) bool { return r.Member == m.UID })
	})
}

func (c *cluster) hosts(name string) bool {
	hosted := c.settings.worker.Builtins
	return hosted[0] == "all" || slices.Contains(hosted, name)
}

func (c *cluster) banner() string {
	api, adminAPI := c.httpURL(c.gateway.HTTPAddr()), c.httpURL(c.gateway.AdminAddr())
	curl := "curl"
	if c.settings.gateway.HasCredentials() {
		curl += ` -H "Authorization: Bearer <secret>"`
	}
	try := fmt.Sprintf("%s %s/v1/cluster/members", curl, adminAPI)
	if c.hosts(builtin.Counter.Name()) {
		try = fmt.Sprintf(`%s -d '{"by":2}' %s/v1/entities/counter/a/add`, curl, api)
	}
	own, joiner := "", "Your own worker"
	if c.builder != nil {
		own = fmt.Sprintf("  Worker %s; a change to its source restarts it\n", c.builder.dir)
		try = fmt.Sprintf("%s %s/openapi.json", curl, api)
		joiner = "A further worker"
	}
	return fmt.Sprintf(`Shardkeel is ready, with a gateway and %d workers.

  API    %s
  Admin  %s
  Store  %s
%s
Try it:
  %s

%s joins with:
  %s

Press Ctrl-C to stop.
`, workerCount, api, adminAPI, c.store.notice, own, try, joiner, c.joinSettings())
}

func (c *cluster) joinSettings() string {
	var join []string
	if usual, err := config.LoadClient(nil); err != nil || c.settings.worker.ClusterName != usual.ClusterName {
		join = append(join, "SHARDKEEL_CLUSTER_NAME="+c.settings.worker.ClusterName)
	}
	if c.store.url == "" {
		return strings.Join(append(join, "the same SHARDKEEL_REDIS_URL"), " and ")
	}
	return strings.Join(append(join, "SHARDKEEL_REDIS_URL="+c.store.url), " ")
}

// httpURL is where this machine reaches a listener.
func (c *cluster) httpURL(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil && net.ParseIP(host).IsUnspecified() {
		addr = net.JoinHostPort(loopback, port)
	}
	if c.settings.gateway.TLSCertFile != "" {
		return "https://" + addr
	}
	return "http://" + addr
}
