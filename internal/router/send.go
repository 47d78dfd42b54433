package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

var (
	errExpired  = call.Errorf(call.CodeUnavailable, "the call's deadline passed, or it was cancelled, before it was sent")
	errNoLink   = call.Errorf(call.CodeUnavailable, "the chosen routee's worker cannot be reached; try again")
	errNoAnswer = call.Errorf(call.CodeOutcomeUnknown, "the message was sent and no answer came back in time; it may have been handled, or may yet be")
)

func refused(err *call.Error) call.RoutedReply { return call.RoutedReply{Reply: call.Reply{Err: err}} }

// route picks from a listing and sends, once.
func (r *Receptionist) route(ctx context.Context, l *Listing, route Route, turn *atomic.Uint64, req *call.Request, key string) (reply call.RoutedReply) {
	env := call.Envelope{Request: *req, Prefix: req.Type}
	span := r.tel.StartSpan(req.Trace, "route", trace.SpanKindClient)
	defer func() { span.End(reply.Err) }()
	if env.Trace = span.Context(); span.Recording() {
		span.SetAttributes(attribute.String("shardkeel.service", req.Type), attribute.String("shardkeel.strategy", string(route.Strategy)))
	}

	// The cluster's declaration counts, since the caller's may be out of date.
	if l.Service.Strategy == call.Rendezvous && route.Strategy != call.Rendezvous {
		return refused(call.Errorf(call.CodeInvalidRequest, "service %q keeps state by key, and can be routed only by rendezvous", req.Type))
	}
	refs := l.candidates(route.Role, route.PreferLocal)
	if len(refs) == 0 {
		r.unavailable.Add(1)
		if route.Role != "" {
			return refused(call.Errorf(call.CodeUnavailable, "service %q has no routee on a worker with the role %q; start one, and try again", req.Type, route.Role))
		}
		return refused(call.Errorf(call.CodeUnavailable, "service %q has no routee; start a worker that offers it, and try again", req.Type))
	}
	r.selections[slices.Index(call.Strategies[:], route.Strategy)].Add(1)
	r.routed.Add(1)
	if route.Strategy == call.Broadcast {
		return r.broadcast(ctx, refs, env)
	}
	env.AnyRoutee = env.Kind == call.Ask && route.Strategy != call.Rendezvous
	return call.RoutedReply{Reply: r.send(ctx, pick(route.Strategy, refs, turn, key), env)}
}

// broadcast tells every routee. Members are told side by side, so that a slow
// one keeps the message from no other.
func (r *Receptionist) broadcast(ctx context.Context, refs []Ref, env call.Envelope) call.RoutedReply {
	result := call.RoutedReply{Broadcast: true}
	var mu sync.Mutex
	var members sync.WaitGroup
	for len(refs) > 0 {
		// Paths begin with the UID, so a member's routees stand together.
		n := slices.IndexFunc(refs, func(ref Ref) bool { return ref.Member.UID != refs[0].Member.UID })
		if n < 0 {
			n = len(refs)
		}
		own := refs[:n]
		refs = refs[n:]
		members.Go(func() {
			for i := range own {
				err := r.send(ctx, &own[i], env).Err
				mu.Lock()
				if err == nil {
					result.Delivered++
				} else if result.Failed++; result.Cause == nil || err.Outcome() == call.Unknown {
					result.Cause = err
				}
				mu.Unlock()
			}
		})
	}
	members.Wait()
	r.deliveries.Add(int64(result.Delivered))
	if result.Delivered == 0 && result.Cause.Code == call.CodeInvalidInput {
		return refused(result.Cause)
	}
	return result
}

func (r *Receptionist) send(ctx context.Context, to *Ref, env call.Envelope) call.Reply {
	env.ID = to.Name
	return r.CallMember(ctx, to.Member.UID, &env)
}

// Failing lists the members that this process has lately not reached.
func (r *Receptionist) Failing() []string { return r.links.Failing() }

// CallMember sends one envelope to one member, at most once.
func (r *Receptionist) CallMember(ctx context.Context, uid string, env *call.Envelope) call.Reply {
	self := r.self.Load()
	local := self.uid == uid && self.server != nil
	if !local {
		r.links.AwaitFirst(ctx, uid)
	}
	if time.Until(env.Deadline) <= 0 || ctx.Err() != nil {
		return call.Reply{Err: errExpired}
	}

	var reply call.Reply
	var err error
	if local {
		reply, err = link.CallLocal(ctx, self.server, env, env.Deadline)
	} else {
		reply, err = r.links.Call(ctx, uid, env, env.Deadline)
	}
	if errors.Is(err, link.ErrLost) {
		reply.Err = errNoAnswer
	} else if err != nil {
		reply.Err = errNoLink
	}
	return reply
}
