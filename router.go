package shardkeel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Strategy is how a router picks routees. It is an option of a service and of a router.
type Strategy string

const (
	// RoundRobin takes the routees in turn.
	RoundRobin Strategy = "round_robin"
	// Random takes any one, each as likely as another.
	Random Strategy = "random"
	// Rendezvous sends all messages with one routing key to one routee. When a
	// routee comes or goes, only its own keys move. It needs [KeyBy].
	Rendezvous Strategy = "rendezvous"
	// Broadcast tells every routee. It cannot ask.
	Broadcast Strategy = "broadcast"
)

func (s Strategy) valid() bool                   { return slices.Contains(call.Strategies[:], call.Strategy(s)) }
func (s Strategy) applyToService(d *serviceDecl) { d.strategy = s }
func (s Strategy) applyToRouter(r *routing)      { r.Strategy = call.Strategy(s) }

// A RouterOption adjusts a router.
type RouterOption interface{ applyToRouter(*routing) }

type routerOption func(*routing)

func (o routerOption) applyToRouter(r *routing) { o(r) }

// PreferLocal keeps a router to the routees of its own worker, while that has one.
const PreferLocal = preferLocal(true)

type preferLocal bool

func (p preferLocal) applyToRouter(r *routing) { r.PreferLocal = bool(p) }

// OnRole keeps a router to the routees of workers that have the role.
func OnRole(role string) RouterOption { return routerOption(func(r *routing) { r.Role = role }) }

// KeyBy gives the routing key of a message. A [Rendezvous] router needs one for
// each message of its service, and no other router takes any.
func KeyBy[S, In, Out any](m *MessageMethod[S, In, Out], key func(In) string) RouterOption {
	return routerOption(func(r *routing) {
		if key != nil {
			r.keys[m.decl] = key
		}
	})
}

// routing is a router's options.
type routing struct {
	router.Route
	keys map[*messageDecl]any // each a func(In) string
}

func (d *serviceDecl) routing(options []RouterOption) (routing, error) {
	r := routing{Route: router.Route{Strategy: call.Strategy(d.strategy)}, keys: map[*messageDecl]any{}}
	for _, option := range options {
		option.applyToRouter(&r)
	}
	var f faultList
	keyed := r.Strategy == call.Rendezvous
	switch {
	case !Strategy(r.Strategy).valid():
		f.fault("%q is not a strategy", r.Strategy)
	case d.strategy == Rendezvous && !keyed:
		f.fault("it declares Rendezvous, so it cannot be routed by %s", r.Strategy)
	case d.strategy == Rendezvous && r.PreferLocal:
		f.fault("it declares Rendezvous, and PreferLocal would give each key a routee on every worker")
	case !keyed && len(r.keys) > 0:
		f.fault("only Rendezvous takes KeyBy, and the strategy is %s", r.Strategy)
	}
	if r.Role != "" && !call.ValidName(r.Role) {
		f.fault("the role %q must match %s", r.Role, call.NamePattern)
	}
	for m := range r.keys {
		if m.owner != d {
			f.fault("KeyBy names message %q of service %q", m.name, m.owner.name)
		}
	}
	for _, m := range d.declared() {
		if keyed && r.keys[m] == nil {
			f.fault("Rendezvous needs KeyBy for message %q", m.name)
		}
	}
	var faults []error
	for _, fault := range f.faults {
		faults = append(faults, fmt.Errorf("a router of service %q: %s", d.name, fault))
	}
	return r, errors.Join(faults...)
}

// Router sends messages to a service's routees anywhere in the cluster. It picks
// from the process's own copy of the listing, and never buffers or repeats a
// message: with no routee a send fails at once, with the code "unavailable".
// It is safe for concurrent use.
type Router[S any] struct {
	decl    *serviceDecl
	client  *client.Client
	group   *router.Group
	routing routing
}

// Router returns a router over the service's routees, which must be closed. It
// waits, until ctx ends, for c to have a view of the cluster.
func (s *ServiceType[S]) Router(ctx context.Context, c *Cluster, options ...RouterOption) (*Router[S], error) {
	r, err := s.decl.routing(options)
	if err != nil {
		return nil, err
	}
	if err := c.watching(ctx); err != nil {
		return nil, err
	}
	group, refusal := c.client.Receptionist().NewGroup(s.decl.name, r.Route)
	if refusal != nil {
		return nil, callError(refusal, nil)
	}
	return &Router[S]{s.decl, c.client, group, r}, nil
}

// Len returns the number of routees that the router now picks from.
func (r *Router[S]) Len() int { return len(r.group.Refs()) }

// Paths returns their paths, in order.
func (r *Router[S]) Paths() []string {
	var paths []string
	for _, ref := range r.group.Refs() {
		paths = append(paths, ref.Path)
	}
	return paths
}

// Close ends the router. It may be called again. A later send fails with the
// code "stopped", as does one after the router's connection has ended.
func (r *Router[S]) Close() { r.group.Close() }

// Ask sends the message to one routee and waits for its result. An error is an
// [*Error]; one that timed out has the outcome [Unknown].
func (m *MessageMethod[S, In, Out]) Ask(ctx context.Context, r *Router[S], in In) (out Out, err error) {
	reply, err := m.send(ctx, r, call.Ask, in)
	if err != nil {
		return out, err
	}
	return decodeResult[Out](m.decl.out, call.Ask, reply.Body)
}

// Tell sends the message, at most once, and waits only until it is in a mailbox.
// So one goroutine's messages to one routee keep their order. An error is an
// [*Error], or a [*BroadcastError] where some routees of a broadcast refused.
func (m *MessageMethod[S, In, Out]) Tell(ctx context.Context, r *Router[S], in In) error {
	reply, err := m.send(ctx, r, call.Tell, in)
	if err == nil && reply.Failed > 0 {
		return &BroadcastError{reply.Delivered, reply.Failed, replyError(ctx, reply.Cause)}
	}
	return err
}

func (m *MessageMethod[S, In, Out]) send(ctx context.Context, r *Router[S], kind call.Kind, in In) (reply call.RoutedReply, err error) {
	if m.decl.owner != r.decl {
		return reply, callError(call.Errorf(call.CodeInvalidRequest, "message %q is of service %q, and the router of %q", m.decl.name, m.decl.owner.name, r.decl.name), nil)
	}
	request := &call.Request{Type: r.decl.name, Method: m.decl.name, Kind: kind}
	if request.Input, err = encodeInput(m.decl.in, &in); err != nil {
		return reply, err
	}
	var key string
	if keyOf, keyed := r.routing.keys[m.decl].(func(In) string); keyed {
		key = keyOf(in)
	} else if r.routing.Strategy == call.Rendezvous {
		return reply, callError(call.Errorf(call.CodeInvalidRequest, "message %q was declared after its router was built, which so has no KeyBy for it", m.decl.name), nil)
	}
	reply = r.client.Send(ctx, r.group, request, key)
	return reply, replyError(ctx, reply.Err)
}

// BroadcastError says that a broadcast did not reach every routee. It wraps the
// [*Error] of one that failed, whose outcome is that of that routee alone.
type BroadcastError struct {
	Delivered, Failed int

	cause error
}

func (e *BroadcastError) Error() string {
	return fmt.Sprintf("a broadcast reached %d routees and failed for %d: %v", e.Delivered, e.Failed, e.cause)
}

// Unwrap returns the error of one routee.
func (e *BroadcastError) Unwrap() error { return e.cause }

// Routee is an entry of a listing.
type Routee struct {
	// Path reads UID@address/service/name.
	Path string
	// Member is the UID of its worker, and Roles are that worker's.
	Member string
	Roles  []string
}

func routees(l *router.Listing) []Routee {
	listed := make([]Routee, len(l.Refs))
	for i, ref := range l.Refs {
		listed[i] = Routee{ref.Path, ref.Member.UID, slices.Clone(ref.Member.Roles)}
	}
	return listed
}

// Find returns the service's listing, by path: its routees whose workers are up
// and reachable. It waits, until ctx ends, for c to have a view of the cluster.
func (s *ServiceType[S]) Find(ctx context.Context, c *Cluster) ([]Routee, error) {
	if err := c.watching(ctx); err != nil {
		return nil, err
	}
	return routees(c.client.Receptionist().Find(s.decl.name)), nil
}

// Subscribe returns a channel that has the service's listing, now and after each
// change. A slow reader gets only the latest. The channel is closed when ctx,
// which owns the subscription, or the connection ends.
func (s *ServiceType[S]) Subscribe(ctx context.Context, c *Cluster) (<-chan []Routee, error) {
	if err := c.watching(ctx); err != nil {
		return nil, err
	}
	listings := make(chan []Routee, 1)
	refusal := c.client.Receptionist().Subscribe(ctx, s.decl.name, func(l *router.Listing) {
		select {
		case <-listings:
		default:
		}
		listings <- routees(l)
	}, func() { close(listings) })
	if refusal != nil {
		return nil, callError(refusal, nil)
	}
	return listings, nil
}
