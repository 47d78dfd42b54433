package proc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// Admin reads a program's admin address. A worker's has no view of the cluster.
type Admin struct{ AdminURL string }

// Healthy returns nil if /healthz says so.
func (a Admin) Healthy(ctx context.Context) error {
	_, err := a.get(ctx, "/healthz")
	return err
}

// Ready returns nil if /readyz says so.
func (a Admin) Ready(ctx context.Context) error {
	_, err := a.get(ctx, "/readyz")
	return err
}

// Metrics returns the text of /metrics.
func (a Admin) Metrics(ctx context.Context) (string, error) {
	body, err := a.get(ctx, "/metrics")
	return string(body), err
}

// Members returns the members in the gateway's view.
func (a Admin) Members(ctx context.Context) ([]admin.Member, error) {
	var list struct{ Members []admin.Member }
	err := a.getJSON(ctx, "/v1/cluster/members", &list)
	return list.Members, err
}

// Types returns the catalog in the gateway's view.
func (a Admin) Types(ctx context.Context) ([]admin.Type, error) {
	var list struct{ Types []admin.Type }
	err := a.getJSON(ctx, "/v1/cluster/types", &list)
	return list.Types, err
}

// Shards returns a type's shard table in the gateway's view.
func (a Admin) Shards(ctx context.Context, typ string) ([]admin.Shard, error) {
	var list struct{ Shards []admin.Shard }
	err := a.getJSON(ctx, "/v1/cluster/types/"+typ+"/shards", &list)
	return list.Shards, err
}

// Singletons returns the singletons in the gateway's view.
func (a Admin) Singletons(ctx context.Context) ([]admin.Singleton, error) {
	var list struct{ Singletons []admin.Singleton }
	err := a.getJSON(ctx, "/v1/cluster/singletons", &list)
	return list.Singletons, err
}

// Singleton returns one of Singletons.
func (a Admin) Singleton(ctx context.Context, name string) (admin.Singleton, error) {
	all, err := a.Singletons(ctx)
	if err != nil {
		return admin.Singleton{}, err
	}
	i := slices.IndexFunc(all, func(s admin.Singleton) bool { return s.Name == name })
	if i < 0 {
		return admin.Singleton{}, fmt.Errorf("%s is not among the singletons %+v", name, all)
	}
	return all[i], nil
}

// Owned returns nil if, in the gateway's view, the members with these UIDs are
// up and own every shard of every sharded type, and every singleton that one of
// them hosts.
func (a Admin) Owned(ctx context.Context, uids ...string) error {
	_, err := a.holdings(ctx, uids)
	return err
}

// Balanced is Owned, and also asks that each sharded type be within one shard of
// even among those members, so that the shard manager has nothing left to move.
func (a Admin) Balanced(ctx context.Context, uids ...string) error {
	holdings, err := a.holdings(ctx, uids)
	if err != nil {
		return err
	}
	for typ, held := range holdings {
		if counts := slices.Collect(maps.Values(held)); slices.Max(counts)-slices.Min(counts) > 1 {
			return fmt.Errorf("the shards of %s are uneven: %v", typ, held)
		}
	}
	return nil
}

// holdings counts shards by sharded type and by those of uids that host the type.
func (a Admin) holdings(ctx context.Context, uids []string) (map[string]map[string]int, error) {
	members, err := a.Members(ctx)
	if err != nil {
		return nil, err
	}
	for _, uid := range uids {
		if !slices.ContainsFunc(members, func(m admin.Member) bool { return m.UID == uid && m.Status == "up" }) {
			return nil, fmt.Errorf("member %s is not up: %+v", uid, members)
		}
	}
	types, err := a.Types(ctx)
	if err != nil {
		return nil, err
	}
	if len(types) == 0 {
		return nil, errors.New("the catalog is empty")
	}
	holdings := map[string]map[string]int{}
	for _, typ := range types {
		switch typ.Shape {
		case "singleton":
			err = a.held(ctx, typ, uids)
		case "local", "local_persistent":
			// Nobody owns these.
		default:
			holdings[typ.Name], err = a.holders(ctx, typ, uids)
		}
		if err != nil {
			return nil, err
		}
	}
	return holdings, nil
}

func (a Admin) held(ctx context.Context, typ admin.Type, uids []string) error {
	if !slices.ContainsFunc(typ.Hosts, func(uid string) bool { return slices.Contains(uids, uid) }) {
		return nil
	}
	s, err := a.Singleton(ctx, typ.Name)
	if err == nil && !slices.Contains(uids, s.Owner) {
		err = fmt.Errorf("the singleton %s has the owner %q, not one of %v", s.Name, s.Owner, uids)
	}
	return err
}

func (a Admin) holders(ctx context.Context, typ admin.Type, uids []string) (map[string]int, error) {
	shards, err := a.Shards(ctx, typ.Name)
	if err != nil {
		return nil, err
	}
	if len(shards) == 0 || len(shards) != typ.Shards {
		return nil, fmt.Errorf("the table of %s lists %d of %d shards", typ.Name, len(shards), typ.Shards)
	}
	held := map[string]int{}
	for _, uid := range typ.Hosts {
		if slices.Contains(uids, uid) {
			held[uid] = 0
		}
	}
	for _, s := range shards {
		if _, ok := held[s.Owner]; !ok {
			return nil, fmt.Errorf("shard %d of %s has the owner %q, not one of %v", s.Shard, typ.Name, s.Owner, uids)
		}
		held[s.Owner]++
	}
	return held, nil
}

func (a Admin) getJSON(ctx context.Context, path string, into any) error {
	body, err := a.get(ctx, path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("GET %s: %w", path, err)
	}
	return nil
}

func (a Admin) get(ctx context.Context, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.AdminURL+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", path, err)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", path, resp.Status, body)
	}
	return body, nil
}
