package router

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Service is a service as a worker offers it.
type Service struct {
	record.Service
	Handlers map[string]Handler
}

// Handler is one method of a service. An error that is a *call.Error reaches the
// caller; any other failure is logged and hidden from it.
type Handler struct {
	// Check decodes an input and does nothing else.
	Check func(input []byte) error
	Run   func(d *Delivery, state any) (result []byte, err error)
	// Input and Output are self-contained JSON Schemas. Nil means any JSON.
	Input, Output json.RawMessage
}

// Delivery is one message to a routee. Any goroutine may call its methods.
type Delivery struct {
	Input []byte

	routee  *Routee
	env     *call.Envelope
	claim   claim
	handler Handler
	reply   func(call.Reply) // nil for a tell that was accepted
	span    telemetry.Span
	arrived time.Time
	ctx     context.Context

	// state is the routee's, as it was when the handler began.
	state any
	// patience, if set, takes a send out of the mailbox that has waited too long.
	patience *time.Timer
	answered atomic.Bool
	// Whoever sets the second of these retires the routee.
	stop, over atomic.Bool

	// The slot goes into lending only if the handler asks for its context, since
	// that spends the slot and the next message must then queue for another.
	slot    *dispatch.Slot
	lend    sync.Once
	lending context.Context
}

// Context ends at an ask's deadline, when a stopping routee's time is up, or
// with the handler.
func (d *Delivery) Context() context.Context {
	d.lend.Do(func() { d.lending = dispatch.Into(d.ctx, d.slot) })
	return d.lending
}

// MessageID is that of a durable message, and otherwise empty.
func (d *Delivery) MessageID() string { return d.env.Delivery.Intent }

// Caller is who made the call through the REST API, if anyone is known.
func (d *Delivery) Caller() string { return d.env.Caller }

// Claims are those of that caller's JWT, as a JSON object, or empty.
func (d *Delivery) Claims() string { return d.env.Claims }

// Routee is the receiver.
func (d *Delivery) Routee() *Routee { return d.routee }

// Stop makes the routee stop once the handler has returned.
func (d *Delivery) Stop() {
	d.stop.Store(true)
	if d.over.Load() {
		go d.routee.retire()
	}
}

// chainName is the routee's name in a call.Chain.
func (d *Delivery) chainName() string {
	p := d.routee.pool
	return p.service.Name + "/" + d.routee.name + "\x00" + p.g.id
}

// Depart notes that the routee is waiting for a call that its handler makes.
func (d *Delivery) Depart(_ context.Context, req *call.Request) *call.Error {
	if req.Kind != call.Tell && d.ctx.Err() == nil {
		req.Chain = d.env.Chain.With(d.chainName())
	}
	return nil
}

// admit finds the handler. Nobody hears how a tell ends, so one from outside is
// checked now, while its sender can still learn of a mistake.
func (d *Delivery) admit() *call.Error {
	s, env := d.routee.pool.service, d.env
	var known bool
	if d.handler, known = s.Handlers[env.Method]; !known || env.External && !s.Public {
		env.Method = call.UnknownLabel
		return call.Errorf(call.CodeUnavailable, "the chosen routee's worker runs a version without this method; try again when the deploy is over")
	}
	if len(env.Chain) > 0 {
		return env.Chain.Check(d.chainName())
	}
	if env.Kind == call.Tell && env.External {
		// This goroutine serves the link, and an input's own decoder must not end it.
		return d.failure(guard.Call(func() error { return d.handler.Check(d.Input) }))
	}
	return nil
}

// durable reports whether the message is a send, which its sender tries again.
func (d *Delivery) durable() bool { return d.env.Delivery.ID != "" }

// run handles the message. The handler may end the goroutine, and the message is concluded even so.
func (d *Delivery) run(slot *dispatch.Slot) {
	r, p := d.routee, d.routee.pool
	cleared, refusal := d.clear()
	if refusal.Err != nil {
		d.finish(refusal)
		return
	}
	now := time.Now()
	p.started.Add(1)
	p.waited.Add(int64(now.Sub(d.arrived)))
	d.slot = slot
	ctx, deadline := call.WithOrigin(d.span.Into(telemetry.WithBaggage(r.ctx, d.env.Baggage)), d), d.env.Deadline
	if d.durable() {
		deadline = now.Add(d.allowance()) // its time begins when it starts
	}
	var cancel context.CancelFunc
	if d.env.Kind == call.Ask {
		d.ctx, cancel = context.WithDeadline(ctx, deadline)
		defer time.AfterFunc(deadline.Sub(now), func() { d.overrun(now) }).Stop()
	} else {
		d.ctx, cancel = context.WithCancel(ctx)
	}
	var result []byte
	p.running.Add(1)
	guard.Run(func() (err error) {
		result, err = d.handler.Run(d, d.state)
		return err
	}, func(err error) {
		p.running.Add(-1)
		cancel()
		cleared(true)
		d.conclude(call.Reply{Body: result, Err: d.failure(err)}, deadline)
	})
}

// clear returns why the handler must not run, or else what to call once it has.
func (d *Delivery) clear() (cleared func(ran bool), refusal call.Reply) {
	switch {
	case d.env.Kind == call.Ask && !time.Now().Before(d.env.Deadline):
		// Its caller has given up, and was told that the outcome is unknown.
		return nil, call.Reply{Err: errNoAnswer}
	case d.env.Delivery.Suspect:
		return d.routee.pool.g.Suspects.Enter(d.routee.ctx, d.env.Delivery.ID)
	}
	return func(bool) {}, refusal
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
		reply = overran
	case err.IsFailure() || err.Outcome() == call.Unknown:
		reply.Receipt.Failures = 1
	}
	d.finish(reply)
	d.over.Store(true)
	if d.stop.Load() {
		go r.retire()
	}
}

// failure turns a handler's error into what its caller may see.
func (d *Delivery) failure(err error) *call.Error {
	if err == nil {
		return nil
	}
	// An error that merely wraps one is about some other call.
	if shown, ok := err.(*call.Error); ok { //nolint:errorlint // see above
		return shown
	}
	p := d.routee.pool
	p.g.Log.ErrorContext(d.span.Into(context.Background()), "a handler failed",
		"service", p.service.Name, "routee", d.routee.name, "method", d.env.Method, "error", err)
	return call.Errorf(call.CodeHandlerFailed, "%s of %s failed; the worker's log has the cause under this trace id", d.env.Method, p.service.Name)
}

func (d *Delivery) finish(r call.Reply) {
	p := d.routee.pool
	p.g.load.leave(d.claim)
	p.g.Telemetry.Turn(p.service.Name, d.env.Method, r.Code(), time.Since(d.arrived))
	if d.span.Recording() {
		d.span.SetAttributes(attribute.String("shardkeel.service", p.service.Name),
			attribute.String("shardkeel.method", d.env.Method), attribute.String("shardkeel.routee", d.routee.name))
	}
	d.span.End(r.Err)
	d.answer(r)
}

func (d *Delivery) answer(r call.Reply) {
	if d.reply != nil && !d.answered.Swap(true) {
		d.reply(r)
	}
}
