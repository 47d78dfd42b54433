package router

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// lastWords is how long a stop waits for a handler whose context it has ended.
const lastWords = 250 * time.Millisecond

var (
	errMailboxFull = call.Errorf(call.CodeBusy, "the chosen routee's mailbox is full; slow down and try again")
	errQueueFull   = call.Errorf(call.CodeBusy, "the chosen routee's dispatcher is full; slow down and try again")
)

// Routee has a state and a mailbox, and handles one message at a time.
type Routee struct {
	pool       *Pool
	name       string
	index      int
	unlisted   bool // for good; guarded by the registry's lock
	dispatcher *dispatch.Dispatcher
	release    func()
	ctx        context.Context // ends when the routee has no time left
	cancel     context.CancelFunc
	stopping   atomic.Bool
	ending     sync.Once
	ended      chan struct{} // closed once its state is
	held       holding

	mu         sync.Mutex
	state      any
	mailbox    []*Delivery
	current    *Delivery // the one being handled
	hung       bool
	leftBehind int  // handlers that it has gone on without, and that have not returned
	busy       bool // it has a task on its dispatcher
	closed     bool
	// owesSend says that a send has waited first in line in vain, and none has run since.
	owesSend bool
}

func newRoutee(p *Pool, name string, d *dispatch.Dispatcher, release func()) *Routee {
	r := &Routee{pool: p, name: name, dispatcher: d, release: release, ended: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Path returns the routee's path under the worker's present UID.
func (r *Routee) Path() string {
	g := r.pool.g
	g.mu.RLock()
	defer g.mu.RUnlock()
	return Path(g.uid, g.address, r.pool.service.Name, r.name)
}

func (r *Routee) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.mailbox) >= r.pool.mailboxSize
}

func (r *Routee) serve(env *call.Envelope, service *holding, reply func(call.Reply)) {
	g := r.pool.g
	d := &Delivery{Input: env.Input, routee: r, env: env, claim: claim{service, &r.held, int64(len(env.Input) + len(env.Baggage) + len(env.Claims))}, arrived: time.Now()}
	d.span = g.Telemetry.StartSpan(env.Trace, "deliver", trace.SpanKindServer)
	if env.Kind == call.Ask {
		d.reply = reply
	}
	err := g.load.enter(d.claim)
	if err == nil {
		err = d.admit()
	}
	if err == nil {
		err = r.enqueue(d)
	}
	if err != nil {
		if err.Code == call.CodeBusy {
			r.pool.rejected.Add(1)
		}
		d.reply = reply
		d.finish(call.Reply{Err: err})
	} else if env.Kind == call.Tell {
		reply(call.Reply{})
	}
}

func (r *Routee) enqueue(d *Delivery) *call.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed || r.hung:
		return errNoRoutee
	case len(r.mailbox) >= r.pool.mailboxSize:
		return errMailboxFull
	case !r.busy && r.dispatcher.Submit(r) != nil:
		return errQueueFull
	case d.durable():
		// An idle routee has none waiting, so this never refuses after a task was submitted.
		if err := r.admitSend(d); err != nil {
			return err
		}
	}
	at := len(r.mailbox)
	if r.owesSend && d.durable() && (at == 0 || !r.mailbox[0].durable()) {
		at = 0
	}
	r.busy, r.mailbox = true, slices.Insert(r.mailbox, at, d)
	r.pool.queued.Add(1)
	return nil
}

// Run is the routee's task: it empties the mailbox, and yields where others
// wait or where the last handler may have given the slot away.
func (r *Routee) Run(slot *dispatch.Slot) {
	var handling *Delivery
	defer func() {
		if handling != nil && r.handled(handling) { // the handler has ended this goroutine, so another must go on
			r.dispatcher.Resubmit(r)
		}
	}()
	for first := true; ; first = false {
		r.mu.Lock()
		if len(r.mailbox) == 0 {
			r.mailbox, r.busy = nil, false
			closed := r.closed
			r.mu.Unlock()
			if closed {
				r.end()
			}
			return
		}
		if !first && (slot.Spent() || r.dispatcher.Contended()) {
			r.mu.Unlock()
			r.dispatcher.Resubmit(r)
			return
		}
		d := r.mailbox[0]
		r.mailbox[0], r.mailbox = nil, r.mailbox[1:]
		r.current, d.state = d, r.state
		if d.patience != nil {
			d.patience.Stop()
			r.owesSend = false
		}
		r.mu.Unlock()

		r.pool.queued.Add(-1)
		handling = d
		d.run(slot)
		handling = nil
		if !r.handled(d) {
			return
		}
	}
}

// stop refuses new messages, and gives those that were accepted the stop
// timeout, or until ctx ends. It returns whether or not the last handler has.
func (r *Routee) stop(ctx context.Context) {
	g := r.pool.g
	defer g.forget(r)
	r.stopping.Store(true)
	r.mu.Lock()
	r.closed = true
	idle := !r.busy
	r.mu.Unlock()
	if idle {
		go r.end()
	}

	ctx, cancel := context.WithTimeout(ctx, g.StopTimeout)
	defer cancel()
	select {
	case <-r.ended:
		return
	case <-ctx.Done():
	}

	left := r.refuse(errNoRoutee, func(*Delivery) bool { return true })
	r.cancel()
	if left > 0 {
		g.Log.Warn("a routee stopped before it had handled its mailbox", "service", r.pool.service.Name, "routee", r.name, "messages", left)
	}
	select {
	case <-r.ended:
	case <-time.After(lastWords):
	}
}

// end closes the state, once no handler can be using it.
func (r *Routee) end() {
	r.ending.Do(func() {
		defer close(r.ended)
		defer r.release()
		r.cancel()
		r.mu.Lock()
		state := r.state
		r.mu.Unlock()
		r.closeState(state)
	})
}

func (r *Routee) makeState() (state any, err error) {
	err = guard.Call(func() (err error) {
		state, err = r.pool.factory(r.index)
		return err
	})
	return state, err
}

func (r *Routee) closeState(state any) {
	if closer, ok := state.(io.Closer); ok {
		guard.Run(closer.Close, func(err error) {
			if err != nil {
				r.pool.g.Log.Warn("closing a routee's state failed", "service", r.pool.service.Name, "routee", r.name, "error", err)
			}
		})
	}
}

// refuse takes some messages out of the mailbox, and returns how many.
func (r *Routee) refuse(err *call.Error, which func(*Delivery) bool) int {
	var refused []*Delivery
	r.mu.Lock()
	r.mailbox = slices.DeleteFunc(r.mailbox, func(d *Delivery) bool {
		taken := which(d)
		if taken {
			refused = append(refused, d)
		}
		return taken
	})
	r.mu.Unlock()
	r.pool.queued.Add(-int64(len(refused)))
	r.pool.rejected.Add(int64(len(refused)))
	for _, d := range refused {
		d.finish(call.Reply{Err: err})
	}
	return len(refused)
}

// retire deregisters and stops a routee whose handler has asked for that.
func (r *Routee) retire() {
	if p := r.pool; p.single {
		p.Close(context.Background())
	} else if !r.stopping.Swap(true) {
		p.g.unlist(context.Background(), p.service.Name, []*Routee{r})
		r.stop(context.Background())
	}
}
