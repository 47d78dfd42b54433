package router

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// Service is a service as a worker offers it.
type Service struct {
	record.Service
	Handlers map[string]Handler
	Limits   throttle.Limits
}

// NoteHandlers fills in what the cluster is told of the handlers.
func (s *Service) NoteHandlers() {
	s.Methods, s.Timeouts = slices.Sorted(maps.Keys(s.Handlers)), map[string]time.Duration{}
	for name, h := range s.Handlers {
		if h.Timeout > 0 {
			s.Timeouts[name] = h.Timeout
		}
	}
}

// Handler is one method of a service. An error that is a *call.Error reaches the
// caller; any other failure is logged and hidden from it.
type Handler struct {
	// Check decodes an input and does nothing else.
	Check func(input []byte) error
	Run   func(d *Delivery, state any) (result []byte, err error)
	// LimitKey, if set, gives a message's key for the service's limits.
	LimitKey func(d *Delivery) (string, error)
	// Timeout and Retry are zero where the settings hold.
	Timeout time.Duration
	Retry   call.Retrying
	// Rejections are those that it declares.
	Rejections []call.Cause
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
	// acted says that the handler has made a call which may have had an effect.
	acted   atomic.Bool
	lasting lasting
	// permit is nil unless the service's limits apply.
	permit atomic.Pointer[throttle.Permit]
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

// Logger returns the worker's, with what tells this message from others.
func (d *Delivery) Logger() *slog.Logger {
	p := d.routee.pool
	return telemetry.InSpan(p.g.Log, d.span.Context()).With("service", p.service.Name, "routee", d.routee.name, "method", d.env.Method, "message_id", d.MessageID())
}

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
	if !req.Kind.Reads() {
		d.acted.Store(true)
	}
	if d.isLasting(req) {
		d.keepKey(req)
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
	attrs := []any{"service", p.service.Name, "routee", d.routee.name, "method", d.env.Method, "error", err}
	if d.durable() {
		attrs = append(attrs, "message_id", d.MessageID(), "sender", d.env.Delivery.Sender)
	} else if d.Caller() != "" {
		attrs = append(attrs, "caller", d.Caller())
	}
	p.g.Log.ErrorContext(d.span.Into(context.Background()), "a handler failed", attrs...)
	return call.Hiding(err, "%s of %s failed; an operator finds the cause among the recent failures, and in the worker's log", d.env.Method, p.service.Name)
}

// noteFailure lists a run that has failed. A consumer's status has its own.
func (d *Delivery) noteFailure(r call.Reply) {
	p, sent := d.routee.pool, d.env.Delivery
	if r.Receipt.Failures == 0 || r.Err.Code == call.CodeInvalidInput && !d.durable() || feed.IsService(p.service.Name) {
		return
	}
	p.g.Failures.Note(admin.Failure{
		To: admin.Address{Kind: "service", Type: p.service.Name}, Method: d.env.Method,
		Attempt: sent.Failures + 1, MessageID: sent.Intent, Sender: sent.Sender, Caller: d.Caller(),
	}, r.Err, d.span)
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
	if d.answered.Swap(true) {
		return
	}
	if r.Err != nil {
		d.noteFailure(r)
	}
	if r.Err != nil && d.durable() && (r.Err.Rejected || r.Receipt.Failures > 0) {
		r.Err = d.routee.pool.g.Failures.Place(r.Err, d.span) // for its dead letter
	}
	if d.reply != nil {
		d.reply(r)
	}
}
