package shardkeelcontainers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

const (
	pollInterval   = 100 * time.Millisecond
	requestTimeout = 5 * time.Second
	// shownLog is how many bytes of a container's log an error quotes.
	shownLog = 2000
)

// await waits until the workers are ready and each gateway can route to them.
func (c *Cluster) await(ctx context.Context, watched, gateways, workers []*Node) error {
	return poll(ctx, watched, func() error {
		for _, n := range slices.Concat(gateways, workers) {
			if err := c.get(ctx, n, "/readyz", nil); err != nil {
				return fmt.Errorf("%w; its log ends:\n%s", err, n.logTail(ctx))
			}
		}
		for _, g := range gateways {
			if err := c.serves(ctx, g, workers); err != nil {
				return err
			}
		}
		return nil
	})
}

// poll repeats check until it passes, ctx ends or a watched container exits.
func poll(ctx context.Context, watched []*Node, check func() error) error {
	var last error
	for {
		err := check()
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		for _, n := range watched {
			if state, err := n.Container.State(ctx); err == nil && !state.Running {
				return fmt.Errorf("%s exited with code %d; its log ends:\n%s", n.NodeName, state.ExitCode, n.logTail(ctx))
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		case <-time.After(pollInterval):
		}
	}
}

// serves returns nil if the gateway sees the workers up, and a live owner for
// every shard and singleton that they host.
func (c *Cluster) serves(ctx context.Context, g *Node, workers []*Node) error {
	var view struct {
		Members    []admin.Member
		Types      []admin.Type
		Singletons []admin.Singleton
	}
	for _, path := range []string{"/v1/cluster/members", "/v1/cluster/types", "/v1/cluster/singletons"} {
		if err := c.get(ctx, g, path, &view); err != nil {
			return err
		}
	}
	up, uids := map[string]bool{}, map[string]string{}
	for _, m := range view.Members {
		if m.Status == "up" && m.Reachable {
			up[m.UID], uids[m.Name] = true, m.UID
		}
	}
	for _, w := range workers {
		if uids[w.NodeName] == "" {
			return fmt.Errorf("%s does not see %s up", g.NodeName, w.NodeName)
		}
	}
	for _, typ := range view.Types {
		if !slices.ContainsFunc(workers, func(w *Node) bool { return slices.Contains(typ.Hosts, uids[w.NodeName]) }) {
			continue
		}
		if slices.ContainsFunc(view.Singletons, func(s admin.Singleton) bool { return s.Name == typ.Name && !up[s.Owner] }) {
			return fmt.Errorf("%s sees the singleton %s with no owner", g.NodeName, typ.Name)
		}
		if typ.Shape != "sharded" {
			continue
		}
		var table struct{ Shards []admin.Shard }
		if err := c.get(ctx, g, "/v1/cluster/types/"+typ.Name+"/shards", &table); err != nil {
			return err
		}
		if len(table.Shards) == 0 || slices.ContainsFunc(table.Shards, func(s admin.Shard) bool { return !up[s.Owner] }) {
			return fmt.Errorf("%s sees a shard of %s with no owner", g.NodeName, typ.Name)
		}
	}
	return nil
}

func (c *Cluster) get(ctx context.Context, n *Node, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.AdminURL+path, nil)
	if err != nil {
		return err
	}
	req.Close = true // An idle connection would show in a user's leak check.
	req.Header.Set("Authorization", "Bearer "+c.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return fmt.Errorf("ask %s: %w", n.NodeName, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s with %s", n.NodeName, path, resp.Status)
	}
	if into == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(into)
}

func (n *Node) logTail(ctx context.Context) string {
	logs, err := n.Container.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer logs.Close()
	text, _ := io.ReadAll(logs) // Part of a log is still worth showing.
	return string(text[max(0, len(text)-shownLog):])
}
