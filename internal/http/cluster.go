package httpapi

import (
	"context"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func listMembers(x *exchange) *call.Error {
	members, err := x.opts.Cluster.Members()
	if err != nil {
		return err
	}
	shown := make([]admin.Member, len(members))
	for i, m := range members {
		m.Roles = list(m.Roles)
		shown[i] = m
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"members": shown})
	return nil
}

func listTypes(x *exchange) *call.Error {
	types, err := x.opts.Cluster.Types()
	if err != nil {
		return err
	}
	shown := make([]admin.Type, len(types))
	for i, t := range types {
		t.Hosts, t.Methods = list(t.Hosts), list(t.Methods)
		shown[i] = t
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"types": shown})
	return nil
}

func listShards(x *exchange) *call.Error {
	shards, err := x.opts.Cluster.Shards(x.typ)
	if err != nil {
		return err
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"shards": list(shards)})
	return nil
}

func listSingletons(x *exchange) *call.Error {
	singletons, err := x.opts.Cluster.Singletons()
	if err != nil {
		return err
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"singletons": list(singletons)})
	return nil
}

// list makes an empty list encode as [], which a script can loop over, not as null.
func list[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}

// memberAction serves an action on one member. It answers 202, since the shards move afterwards.
func memberAction(action func(Cluster, context.Context, string) *call.Error) handler {
	return func(x *exchange) *call.Error {
		ctx, cancel := x.adminContext()
		defer cancel()
		x.acted = true
		if err := action(x.opts.Cluster, ctx, x.uid); err != nil {
			return err
		}
		x.writeStatus(http.StatusAccepted)
		return nil
	}
}
