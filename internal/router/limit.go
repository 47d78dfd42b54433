package router

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A send whose key is at its limit waits at the routee for up to keyPatience, and then at its sender for at least keyPause.
const (
	keyPatience = 200 * time.Millisecond
	keyPause    = 50 * time.Millisecond
)

var (
	errAtLimit    = call.Errorf(call.CodeBusy, "the service is at its limit of calls; slow down and try again")
	errKeyAtLimit = call.Errorf(call.CodeBusy, "the service is at its limit of calls for this key; slow down and try again")
	errUncounted  = call.Errorf(call.CodeUnavailable, "the service has a limit, and Redis did not count this call; try again")
)

// awaitPermit waits for the service's limits, if it has any, without the dispatcher's slot. A send waits
// briefly, an ask for half of its time, and a tell, which has been accepted, for as long as its routee runs.
func (d *Delivery) awaitPermit(slot *dispatch.Slot) call.Reply {
	r, p := d.routee, d.routee.pool
	req := throttle.Request{Service: p.service.Name, Limits: p.service.Limits, Time: d.allowed()}
	if d.handler.LimitKey != nil && req.Limits.Keyed() {
		if err := d.failure(guard.Call(func() (err error) {
			req.Key, err = d.handler.LimitKey(d)
			return err
		})); err != nil {
			return d.failed(call.Reply{Err: err})
		}
	}
	if !req.Limits.Applies(req.Key) {
		return call.Reply{}
	}
	told, began := d.env.Kind == call.Tell, time.Now()
	// One key must not keep the routee from the others. Nor must it keep the places of its senders' outbox, whose queue no routee sees.
	req.Yields = func() bool { return !told && r.hasMail() || d.durable() && time.Since(began) >= keyPatience }
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	if d.durable() {
		defer time.AfterFunc(startSoon, cancel).Stop()
	} else if !told {
		defer time.AfterFunc(time.Until(d.env.Deadline)/2, cancel).Stop()
	}

	req.Idle = func(wait func()) {
		if dispatch.Wait(dispatch.Into(r.ctx, slot), wait) != nil {
			wait() // too many wait already, so it keeps its slot
		}
	}
	permit, err := p.g.Throttle.Enter(ctx, req)
	for err != nil && told && ctx.Err() == nil {
		req.Idle(func() { pause.For(ctx, startSoon) })
		permit, err = p.g.Throttle.Enter(ctx, req)
	}
	d.permit.Store(permit)
	p.g.Telemetry.ThrottleWait(p.service.Name, time.Since(began))
	switch {
	case err == nil:
		return call.Reply{}
	case r.ctx.Err() != nil:
		return call.Reply{Err: errNoRoutee}
	case errors.Is(err, throttle.ErrKeyFull):
		return call.Reply{Err: errKeyAtLimit, Receipt: call.Receipt{Pause: keyPause}}
	case errors.Is(err, throttle.ErrFull):
		return call.Reply{Err: errAtLimit}
	}
	return call.Reply{Err: errUncounted}
}

func (r *Routee) hasMail() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.mailbox) > 0
}
