package dev

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/admin"
	"github.com/shardkeel/shardkeel/internal/config"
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
	return poll(ctx, func() (bool, error) { return c.gatewaySeesWorkers(ctx), nil })
}

func (c *cluster) gatewaySeesWorkers(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, httpURL(c.gateway.AdminAddr())+"/v1/cluster/members", nil)
	if err != nil {
		return false
	}
	// This transport heeds no proxy setting, and keeps no connection for the drain to wait on.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	defer func() { _ = resp.Body.Close() }()
	var view struct{ Members []admin.Member }
	if json.NewDecoder(resp.Body).Decode(&view) != nil {
		return false
	}
	for name := range c.workers {
		if !slices.ContainsFunc(view.Members, func(m admin.Member) bool { return m.Name == name && m.Status == "up" }) {
			return false
		}
	}
	return true
}

func (c *cluster) banner() string {
	api, adminAPI := httpURL(c.gateway.HTTPAddr()), httpURL(c.gateway.AdminAddr())
	try := fmt.Sprintf("curl %s/v1/cluster/members", adminAPI)
	if hosted := c.settings.worker.Builtins; hosted[0] == "all" || slices.Contains(hosted, builtin.Counter.Name()) {
		try = fmt.Sprintf(`curl -d '{"by":2}' %s/v1/entities/counter/a/add`, api)
	}
	return fmt.Sprintf(`Shardkeel is ready, with a gateway and %d workers.

  API    %s
  Admin  %s
  Store  %s

Try it:
  %s

Your own worker joins with:
  %s

Press Ctrl-C to stop.
`, workerCount, api, adminAPI, c.store.notice, try, c.joinSettings())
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
func httpURL(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil && net.ParseIP(host).IsUnspecified() {
		addr = net.JoinHostPort(loopback, port)
	}
	return "http://" + addr
}
