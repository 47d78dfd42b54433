package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// RunCommand runs any command, as a call from inside the cluster: no Authorize judges it, and it has no caller.
func (c *Client) RunCommand(ctx context.Context, a admin.Act) call.Reply {
	return c.act(ctx, a, call.Request{Kind: call.Command, Method: a.Name, Input: a.Input})
}

// FireTimer runs the next tick of a timer now.
func (c *Client) FireTimer(ctx context.Context, a admin.Act) call.Reply {
	// The name is the input too, so that one key is not taken for two timers.
	return c.act(ctx, a, call.Request{Kind: call.Fire, Method: call.Fire.Method(), Target: a.Name, Input: record.Line(a.Name)})
}

// Repair replaces a stored state.
func (c *Client) Repair(ctx context.Context, a admin.Act) call.Reply {
	if a.StateVersion == 0 {
		// If it has been written since, the condition fails.
		found, err := c.inspect(ctx, a.Target)
		if err != nil {
			return call.Reply{Err: err}
		}
		a.StateVersion = found.StateVersion
	}
	return c.act(ctx, a, call.Request{Kind: call.Repair, Method: call.Repair.Method(), Input: a.Input, Target: strconv.Itoa(a.StateVersion)})
}

func (c *Client) act(ctx context.Context, a admin.Act, req call.Request) call.Reply {
	if _, isRun := flow.Name(a.Type); isRun {
		return call.Reply{Err: call.Errorf(call.CodeInvalidRequest, "%q has the runs of a workflow, which only their own steps may change; cancel, kill, resume or retry the run", a.Type)}
	}
	req.Type, req.ID, req.Singleton, req.IfMatch = a.Type, a.ID, a.Singleton, a.IfMatch
	if a.Key != "" {
		// No key of the public API has a tab at this place.
		req.Key = call.Key{Value: "\tadmin\t" + a.Key, Scope: a.By}
	}
	reply := c.Call(ctx, &req)
	if reply.Err != nil && reply.Err.Fault != nil {
		shown := *reply.Err
		shown.Detail = req.Method + " failed: " + shown.Why()
		reply.Err = &shown
	}
	return reply
}

// Erase removes all of an entity's data. If ctx ends first, the erasure goes on by itself.
func (c *Client) Erase(ctx context.Context, target admin.Target, force bool) (admin.Erased, *call.Error) {
	erased := admin.Erased{Dropped: []admin.Dropped{}}
	_, space, err := c.storedSpace(target.Type, target.Singleton)
	if err != nil {
		return erased, err
	} else if space.Shape.IsLocal() { // it stores nothing but its states
		return erased, c.Remove(ctx, target)
	}
	req := call.Request{
		Type: target.Type, ID: target.ID, Singleton: target.Singleton, Kind: call.Erase, Method: call.Erase.Method(), Deadline: time.Now().Add(c.cfg.CallTimeout),
	}
	end := req
	if force {
		req.Target = call.Forced
	}
	reply := c.Call(ctx, &req)
	if reply.Err != nil {
		return erased, reply.Err
	}
	var begun call.Erasure
	_ = json.Unmarshal(reply.Body, &begun) // plain data
	for _, u := range begun.Dropped {
		to := record.Address{Type: u.Type, ID: u.ID, Service: u.Service, Singleton: u.ID == "" && !u.Service}
		erased.Dropped = append(erased.Dropped, admin.Dropped{MessageID: u.MessageID, To: showAddress(to), Method: u.Method})
	}
	erased.Total = begun.Total

	end.Kind, end.Deadline = call.AwaitErasure, time.Time{}
	if err := c.Call(ctx, &end).Err; err != nil {
		var drops string
		if begun.Total > 0 {
			drops = fmt.Sprintf(" It drops %s; the worker's log lists each.", begun)
		}
		return erased, call.Errorf(call.CodeOutcomeUnknown, "the erasure has begun, and goes on by itself; repeat the request to wait for its end.%s Its last word: %s", drops, err.Detail)
	}
	return erased, nil
}

// SetPaused pauses or resumes the timers, sends and runs of a type or a workflow, or with no name of every type.
func (c *Client) SetPaused(ctx context.Context, typ string, paused bool, by string) *call.Error {
	if v, refusal := c.view(); refusal != nil {
		return refusal
	} else if v.Catalog[typ] == nil && v.Catalog[flow.Type(typ)] != nil {
		typ = flow.Type(typ)
	}
	err := c.watcher.Update(ctx, func(v *membership.View, change *record.ViewChange) error {
		if entry := v.Catalog[typ]; typ != "" && entry == nil {
			return unknownType(typ)
		} else if typ != "" && paused && entry.Space.Shape.IsLocal() {
			return call.Errorf(call.CodeInvalidRequest, "type %q is a local region, which has no timers or sends to pause", typ)
		}
		for _, entry := range sendersByPrefix(v, typ) {
			change.SetPaused(v.View, entry.Space, paused && !entry.Space.Shape.IsLocal(), by, time.Now())
		}
		return nil
	})
	if refusal, is := errors.AsType[*call.Error](err); is || err == nil {
		return refusal
	}
	c.log.WarnContext(ctx, "pausing or resuming failed", "type", typ, "error", err)
	return call.Errorf(call.CodeOutcomeUnknown, "Redis did not confirm the change; it is safe to repeat")
}
