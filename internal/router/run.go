package router

import (
	"cmp"
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// run handles the message. The handler may end the goroutine, and the message is concluded even so.
func (d *Delivery) run(slot *dispatch.Slot) {
	r, p := d.routee, d.routee.pool
	cleared, refusal := d.clear(slot)
	if refusal.Err != nil {
		d.finish(refusal)
		return
	}
	now := time.Now()
	p.started.Add(1)
	p.waited.Add(int64(now.Sub(d.arrived)))
	d.slot = slot
	ctx, deadline := call.WithOrigin(d.span.Into(telemetry.WithBaggage(r.ctx, d.env.Baggage)), d), d.env.Deadline
	if d.durable() || now.Add(d.allowed()).Before(deadline) && d.handler.Timeout > 0 {
		deadline = now.Add(d.allowed()) // its time begins when it starts
	}
	var cancel context.CancelFunc
	var overrun *time.Timer
	switch {
	case d.env.Kind == call.Ask:
		d.ctx, cancel = context.WithDeadline(ctx, deadline)
		overrun = time.AfterFunc(deadline.Sub(now), func() { d.overrun(now) })
	case d.handler.Timeout > 0:
		d.ctx, cancel = context.WithTimeout(ctx, d.handler.Timeout)
	default:
		d.ctx, cancel = context.WithCancel(ctx)
	}
	var result []byte
	p.running.Add(1)
	guard.Run(func() (err error) {
		result, err = d.handler.Run(d, d.state)
		return err
	}, func(err error) {
		if overrun != nil {
			overrun.Stop()
		}
		p.running.Add(-1)
		cancel()
		cleared(true)
		d.permit.Load().End()
		d.conclude(call.Reply{Body: result, Err: d.failure(err)}, deadline)
	})
}

// allowed is the time that the handler has, if no caller's deadline comes first.
func (d *Delivery) allowed() time.Duration {
	if d.durable() {
		return cmp.Or(d.handler.Timeout, d.env.Delivery.Allowed)
	}
	return cmp.Or(d.handler.Timeout, d.routee.pool.g.CallTimeout)
}

func (d *Delivery) retry() call.Retrying { return d.handler.Retry.Or(d.routee.pool.g.Retry) }

// clear returns why the handler must not run, or else what to call once it has.
func (d *Delivery) clear(slot *dispatch.Slot) (cleared func(ran bool), refusal call.Reply) {
	for {
		if d.env.Kind == call.Ask && !time.Now().Before(d.env.Deadline) {
			// Its caller has given up, and was told that the outcome is unknown.
			return nil, call.Reply{Err: errNoAnswer}
		}
		cleared, refusal = func(bool) {}, d.awaitPermit(slot)
		if refusal.Err == nil && d.env.Delivery.Suspect {
			cleared, refusal = d.routee.pool.g.Suspects.Enter(d.routee.ctx, d.env.Delivery.ID, d.handler.Timeout)
		}
		if refusal.Err == nil && d.permit.Load().Begin() {
			return cleared, refusal
		}
		d.permit.Load().End()
		if refusal.Err != nil {
			return nil, refusal
		}
		// The permit has gone stale, as while Redis was late.
		cleared(false)
		if d.env.Kind != call.Tell {
			return nil, call.Reply{Err: errNotSoon}
		}
	}
}

// failed counts a run that began and failed. A policy of the handler's own then says what follows.
func (d *Delivery) failed(reply call.Reply) call.Reply {
	reply.Receipt = call.Receipt{Failures: 1, Final: reply.Err.Final}
	if sent := d.env.Delivery; d.durable() && d.handler.Retry != (call.Retrying{}) {
		retry := d.retry()
		reply.Receipt.Final = reply.Receipt.Final || retry.Ends(sent.Failures+1, sent.FailingFor)
		reply.Receipt.Pause = retry.Pause(sent.ID, sent.Failures+1)
	}
	return reply
}

func (d *Delivery) conclude(reply call.Reply, deadline time.Time) {
	r, p, asked := d.routee, d.routee.pool, d.env.Kind == call.Ask
	d.lend.Do(func() { d.lending = d.ctx }) // too late to get at the slot
	switch err := reply.Err; {
	case err == nil:
	case !asked && err.Code != call.CodeHandlerFailed:
		p.g.Log.WarnContext(d.ctx, "a routee refused a tell, whose sender cannot hear of it",
			"service", p.service.Name, "method", d.env.Method, "error", err)
	case asked && r.ctx.Err() != nil:
		// A routee's work is not rolled back, so one that was cut short may have done some. A stop is not its fault.
		reply.Err = errNoAnswer
	case asked && !time.Now().Before(deadline):
		reply = d.overran()
	case err.IsFailure() || err.Outcome() == call.Unknown:
		reply = d.failed(reply)
	}
	putOff := reply.Err != nil && reply.Err.After > 0
	reply.Err = d.renewKeys(reply.Err)
	if putOff && d.acted.Load() {
		reply.Err = new(*reply.Err)
		reply.Err.Acted = true
	}
	d.finish(reply)
	d.over.Store(true)
	if d.stop.Load() {
		go r.retire()
	}
}
