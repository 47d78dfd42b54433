package node

import (
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// profile is what the worker publishes when it joins.
func (w *Worker) profile(address string, mode link.Mode) record.Profile {
	p := record.Profile{
		Name: w.cfg.NodeName, Address: address, LinkTLS: string(mode), Roles: w.cfg.Roles, Version: w.cfg.WorkerVersion,
		Heartbeat: w.cfg.HeartbeatInterval, Lease: w.cfg.LeaseTTL,
	}
	for _, t := range w.types {
		published := record.Type{Name: t.Name, Prefix: t.Prefix, Role: t.Role, StateVersion: t.StateVersion, Shape: t.Shape, Authorizes: t.Authorize != nil}
		published.API, _ = DescribeType(t) // The SDK has refused one that is too large.
		for _, name := range slices.Sorted(maps.Keys(t.Methods)) {
			published.Methods = append(published.Methods, call.Method{Name: name, Kind: t.Methods[name].Kind, Public: t.Methods[name].Public})
		}
		p.Types, p.HandOff = append(p.Types, published), max(p.HandOff, shard.HandOffTimeout(t))
	}
	return p
}
