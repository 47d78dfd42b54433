package shardkeel

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// ServiceType is a declared service, under which interchangeable routees are
// registered and found. Each has an S of its own, which lives only in memory.
type ServiceType[S any] struct{ decl *serviceDecl }

type serviceDecl struct {
	name      string
	stateType reflect.Type
	strategy  Strategy
	public    bool
	limits    throttle.Limits

	mu       sync.Mutex
	messages []*messageDecl
}

// A ServiceOption adjusts the declaration of a service: it is [Public], a [Strategy] or a [Throttle].
type ServiceOption interface{ applyToService(*serviceDecl) }

func (p public) applyToService(d *serviceDecl) { d.public = bool(p) }

// Service declares a service. The name matches [a-z][a-z0-9_-]{0,63}. Its
// strategy, [RoundRobin] unless one is given, is the default of every router and
// REST call. A service that declares [Rendezvous] can be routed in no other way.
func Service[S any](name string, options ...ServiceOption) *ServiceType[S] {
	d := &serviceDecl{name: name, stateType: reflect.TypeFor[S](), strategy: RoundRobin}
	for _, option := range options {
		option.applyToService(d)
	}
	return &ServiceType[S]{d}
}

// Name returns the service's name.
func (s *ServiceType[S]) Name() string { return s.decl.name }

func (d *serviceDecl) declared() []*messageDecl {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.messages)
}

// MessageMethod is a message that a service's routees handle.
type MessageMethod[S, In, Out any] struct{ decl *messageDecl }

type messageDecl struct {
	owner   *serviceDecl
	name    string
	inType  reflect.Type
	in, out *codec.Codec
	policy
	limitKey any // nil, or a func(In) string
	// defined makes the handler that it was declared with, if any.
	defined func() router.Handler
}

// Message declares a message of a service. Its input is read as a command's is.
func Message[In, Out, S any](s *ServiceType[S], name string, options ...MessageOption) *MessageMethod[S, In, Out] {
	m := &messageDecl{owner: s.decl, name: name, inType: reflect.TypeFor[In](), in: codec.For(reflect.TypeFor[In]()), out: codec.For(reflect.TypeFor[Out]())}
	for _, option := range options {
		option.applyToMessage(m)
	}
	s.decl.mu.Lock()
	defer s.decl.mu.Unlock()
	s.decl.messages = append(s.decl.messages, m)
	return &MessageMethod[S, In, Out]{m}
}

// Delivery is one message to a routee. It is valid until the handler returns.
type Delivery struct{ inner *router.Delivery }

// Context ends at an ask's deadline or the message's [Timeout], when a stopping routee's time is up, or with
// the handler. It carries the message's span and the caller's baggage.
func (d *Delivery) Context() context.Context { return d.inner.Context() }

// MessageID names the intent of a [MessageMethod.Send], not one delivery of it, which
// makes it the idempotency key for an outside system. It stays the same through a
// dead letter's retry and, for a send made by a timer or by another send, through
// the restore of a backup. It is empty for a tell or an ask.
func (d *Delivery) MessageID() string { return d.inner.MessageID() }

// Caller is as [Turn.Caller].
func (d *Delivery) Caller() string { return d.inner.Caller() }

// Logger returns the worker's logger, with the service, the routee, the method, the message's id and the trace.
func (d *Delivery) Logger() *slog.Logger { return d.inner.Logger() }

// Path returns the routee's path.
func (d *Delivery) Path() string { return d.inner.Routee().Path() }

// Stop deregisters the routee once the handler has returned. It handles the
// messages that it has accepted, and then stops.
func (d *Delivery) Stop() { d.inner.Stop() }

// Handle sets the message's handler for app's routees. A routee handles one
// message at a time. Its state is not rolled back after an error or a panic.
func (m *MessageMethod[S, In, Out]) Handle(app *App, handler func(d *Delivery, state *S, in In) (Out, error)) {
	defer app.beforeRun(fmt.Sprintf("message %q of service %q got its handler", m.decl.name, m.decl.owner.name))()
	o := app.offer(m.decl.owner)
	if _, taken := o.handlers[m.decl.name]; taken {
		o.fault("message %q has two handlers; keep one", m.decl.name)
	}
	o.handlers[m.decl.name] = messageHandler(m.decl, handler)
}

// messageHandler turns a typed handler into one on bytes. For nil, that has no Run.
func messageHandler[S, In, Out any](m *messageDecl, handler func(*Delivery, *S, In) (Out, error)) router.Handler {
	decode := func(input []byte, stored bool) (in In, err error) {
		if stored {
			err = m.in.DecodeStored(input, &in)
		} else {
			err = m.in.DecodeInput(input, &in)
		}
		if err != nil {
			return in, call.Errorf(call.CodeInvalidInput, "%v", err)
		}
		return in, nil
	}
	h := router.Handler{Timeout: m.timeout, Retry: m.retry, Rejections: m.rejections, Check: func(input []byte) error {
		_, err := decode(input, false)
		return err
	}}
	if m.owner.public {
		h.Input, h.Output = m.in.InputSchema(), m.out.ResultSchema()
	}
	if key, keyed := m.limitKey.(func(In) string); keyed {
		h.LimitKey = func(d *router.Delivery) (string, error) {
			in, err := decode(d.Input, d.MessageID() != "")
			if err != nil {
				return "", err
			}
			return key(in), nil
		}
	}
	if handler != nil {
		h.Run = func(d *router.Delivery, state any) ([]byte, error) {
			in, err := decode(d.Input, d.MessageID() != "")
			if err != nil {
				return nil, err
			}
			out, err := handler(&Delivery{d}, state.(*S), in)
			if err != nil {
				return nil, m.judge(err)
			}
			return m.out.Encode(&out)
		}
	}
	return h
}
