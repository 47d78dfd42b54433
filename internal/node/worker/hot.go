package worker

import (
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A call reaches a worker's entity in one of three ways, and is counted on its way: over
// a link in incarnation.Serve, to a shard of this process in countOwn, and to a local region in counted.

// callsIn says how many calls a request is to its entity. The runtime's upkeep and the reads that stand and wait are none.
func callsIn(req *call.Request) int {
	switch kind := req.Kind; {
	case req.Wait, len(req.ID) > call.MaxIDBytes:
	case req.Delivery.ID != "" && req.Target != "": // an async command, which was counted when it was accepted
	case kind == call.Command, kind == call.Query, kind == call.View, kind == call.Delete:
		return 1
	case kind == call.Transact, kind == call.Survey, kind == call.Prepare:
		if t := req.Transaction; t != nil && len(t.Parts) > 0 {
			return len(t.Own().Steps)
		}
	}
	return 0
}

func (h *heat) countRequest(prefix string, req *call.Request) {
	if calls := callsIn(req); calls > 0 {
		h.count(prefix, req.ID, calls)
	}
}

// countOwn counts a request that this process makes, if one of its own shards is about to get it.
func (w *Worker) countOwn(req *call.Request) {
	v, uid := w.watcher.View(), w.member.Load()
	if v == nil || uid == nil {
		return
	}
	entry := v.Catalog[req.Type]
	if req.ByPrefix {
		entry = v.InSpace(req.Type)
	}
	if entry == nil || entry.Space.Shape.IsLocal() {
		return
	}
	if space := entry.Space; v.Assignment(space, record.ShardOf(req.ID, len(space.Shards))).Owner == *uid {
		w.heat.countRequest(space.Prefix, req)
	}
}

// counted is a local region as this process calls it.
type counted struct {
	heat   *heat
	prefix string
	region call.Server
}

func (c counted) Serve(env *call.Envelope, reply func(call.Reply)) {
	c.heat.countRequest(c.prefix, &env.Request)
	c.region.Serve(env, reply)
}
