package client

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Plan readies a request that has a transaction's steps, as shard.Caller.Plan says. Call does that by itself.
func (c *Client) Plan(req *call.Request) *call.Error {
	began := time.Now()
	err := c.caller.Plan(req)
	if err != nil {
		c.tel.Call(call.UnknownLabel, call.Transact.Method(), err.Code, time.Since(began))
	}
	return err
}

// deliverToSpace takes a request from one entity of a transaction to another.
//
// A type with an intent or a decision can be neither deleted nor made a local region. So where that has happened, an attempt
// that it was to decide is aborted, and an intent that it had is applied. Only a view that is read now proves it, since this process's may be behind.
func (c *Client) deliverToSpace(ctx context.Context, req *call.Request) call.Reply {
	if req.Kind.Settles() && c.watcher.View().Unfenced(req.Type) {
		reading, cancel := context.WithDeadline(ctx, req.Deadline)
		defer cancel()
		if v, err := c.store.Snapshot(reading); err == nil && v.Unfenced(req.Type) {
			return call.Reply{Verdict: call.Aborted}
		}
	}
	return c.callOwner(ctx, req)
}
