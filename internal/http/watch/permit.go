package watch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// permitLife is how long an entity's consent lasts, counted from before it was
// asked. It leaves a second of the 5 s after which a refused caller gets nothing.
const permitLife = 4 * time.Second

// A holder is all that Authorize can see of a caller. Two tokens of one subject
// may have different claims, and consent to one is no consent to the other.
type holder struct{ caller, claims string }

func holderOf(req call.Request) holder { return holder{req.Caller, req.Claims} }

// A permit is an entity's consent to one holder, which all that holder's viewers
// share. Only a viewer with something to write renews it, so a quiet stream costs nothing.
type permit struct {
	topic   *topic
	viewers int // guarded by topic.mu

	life context.Context // ends when the holder's last viewer leaves
	end  context.CancelFunc

	// begun counts the calls.
	begun atomic.Uint64

	mu    sync.Mutex
	until time.Time
	// latest is the number of the last call that was consented to, and absent says that the entity did not exist then.
	// Whoever creates it may not share it, so such consent is only to the events that had come before that call.
	latest  uint64
	absent  bool
	renewal *renewal // nil unless one is under way
}

type renewal struct {
	done    chan struct{}
	refusal *call.Error // is set before done is closed
}

// permitFor returns the holder's permit. returnPermit must follow.
func (t *topic) permitFor(h holder) *permit {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.permits[h]
	if p == nil {
		p = &permit{topic: t}
		p.life, p.end = context.WithCancel(t.life)
		t.permits[h] = p
	}
	p.viewers++
	return p
}

func (t *topic) returnPermit(h holder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.permits[h]
	p.viewers--
	if p.viewers == 0 {
		p.end()
		delete(t.permits, h)
	}
}

// watch makes a call in the caller's name, and has hold reserve room for the answer.
func (p *permit) watch(ctx context.Context, req call.Request, hold *budget.Hold) call.Reply {
	return hold.Fetch(ctx, &req, feedCopies, func() call.Reply { return p.call(ctx, req) })
}

// call makes one call, with a copy of the request, since the Caller may keep and change it.
// The type's Authorize judges each such call, so an answer extends the permit.
func (p *permit) call(ctx context.Context, req call.Request) call.Reply {
	t := p.topic
	select {
	case t.asking <- struct{}{}:
		defer func() { <-t.asking }()
	case <-ctx.Done():
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "the entity did not get to this viewer in time; try again shortly")}
	}
	until, number := time.Now().Add(permitLife), p.begun.Add(1)
	reply := t.hub.caller.Call(ctx, &req)
	p.mu.Lock()
	defer p.mu.Unlock()
	if reply.Err == nil && number > p.latest {
		p.until, p.latest, p.absent = until, number, reply.Version == ""
	}
	return reply
}

// await returns nil while the permit holds for events that had come when so many calls had begun.
// Otherwise it returns the renewal to wait for, which it starts with req if none is under way.
func (p *permit) await(req *call.Request, begun uint64) *renewal {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Before(p.until) && (!p.absent || p.latest > begun) {
		return nil
	}
	if !p.topic.hub.authorizes(req.Type) {
		p.until, p.absent = now.Add(permitLife), false // a deploy may give the type an Authorize
		return nil
	}
	if p.renewal == nil {
		r, own := &renewal{done: make(chan struct{})}, new(*req)
		p.renewal = r
		p.topic.loops.Go(func() { p.renew(r, *own) })
	}
	return p.renewal
}

// renew asks until the entity consents or refuses, and so outlasts a failover.
func (p *permit) renew(r *renewal, req call.Request) {
	err := p.call(p.life, req).Err
	backoff := newBackoff()
	for err != nil && err.Passing() && pause.For(p.life, backoff.NextBackOff()) {
		err = p.call(p.life, req).Err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.refusal, p.renewal = err, nil
	close(r.done)
}
