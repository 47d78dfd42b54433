package entity

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/commit"
	"github.com/shardkeel/shardkeel/internal/dispatch"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// Journal makes turns durable, in order; commit.Journal says how. Only Close
// calls back before it returns.
type Journal interface {
	Admit() error
	Submit(write *store.Write, replyBytes int, w commit.Waiter) bool
	Load(id string, done func(store.Loaded))
	Close()
}

// Waiter is what every commit.Waiter that a Journal gets also is, for a journal
// that guards each entity by itself.
type Waiter interface {
	commit.Waiter
	// Basis returns the entity, and the version that its turn began from.
	Basis() (id, version string)
}

// Shard is the entities that share one journal, from an acquisition to its end.
type Shard struct {
	rt      *Runtime
	typ     *Type
	journal Journal
	token   string
	ctx     context.Context // ends when the shard closes
	cancel  context.CancelFunc

	dispatcher *dispatch.Dispatcher
	draining   chan struct{} // closed when draining begins

	mu       sync.Mutex
	entities map[string]*entity // nil once closed
	turns    uint64             // writes so far; with token it makes versions
	idle     idleList
	sweeper  *time.Timer // set while one is due for the oldest idle entity
	hooks    int         // stop hooks queued or running

	active, activeBytes int64

	// unsettled counts turns in the journal, those of dropped entities too.
	unsettled int

	calling int  // turns and hooks that have made a call, and are still running
	gaveUp  bool // a drain has stopped waiting for turns
	quiet   bool // only calls that a handler waits for are taken
	bonds   map[*entity]bond

	// drained is made when draining begins, and closed when no entity and no
	// unsettled turn is left.
	drained chan struct{}
}

// entity is one activation. It is a task of its dispatcher while it is busy.
type entity struct {
	shard *Shard
	id    string
	// Entity is the state after the last turn, which may not be durable yet. It
	// is changed by the entity's own task alone, under the shard's lock. An
	// absent entity has no Version, but has a State if its start hook gave it one.
	store.Entity

	mailbox []*message
	current *message

	prev, next *entity // in the idle list
	idleSince  time.Duration

	// unsettled counts turns in the journal. The entity stays resident until
	// they are durable, so a load never races with its own entity's write.
	unsettled int32

	loaded   bool
	busy     bool
	queued   bool // busy, and waiting for the dispatcher to run its turns
	started  bool // its start hook has run, and its stop hook has not
	retiring bool // to be passivated before its next message
	passive  bool // passivated: gone once nothing is left to wait for
}

// Open starts a shard that was acquired under token. The type's settings must
// all be set.
func (r *Runtime) Open(typ *Type, token string, journal Journal) *Shard {
	s := &Shard{rt: r, typ: typ, journal: journal, token: token, entities: map[string]*entity{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.dispatcher, s.draining = typ.Dispatcher, make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shards[s] = struct{}{}
	return s
}

// Serve puts a call in its entity's mailbox. It does not block.
func (s *Shard) Serve(env *call.Envelope, reply func(call.Reply)) {
	method, known := s.typ.Methods[env.Method]
	if env.Kind != call.Start && (!known || method.Kind != env.Kind || env.External && !method.Public) {
		// The caller found it in the catalog, so another version has it.
		reply(call.Reply{Err: call.Errorf(call.CodeUnavailable,
			"the worker that owns this id runs a version without the method %q; try again when the deploy is over", env.Method)})
		return
	}
	if len(env.Chain) > 0 {
		if err := env.Chain.Check(s.chainName(env.ID)); err != nil {
			reply(call.Reply{Err: err})
			return
		}
	}
	m := &message{shard: s, env: env, method: method, reply: reply, arrived: s.rt.now()}
	m.serve = s.rt.tel.StartSpan(env.Trace, "serve", trace.SpanKindServer)
	if m.serve.Recording() {
		m.serve.SetAttributes(attribute.String("shardkeel.type", s.typ.Name), attribute.String("shardkeel.method", env.Method))
	}
	m.step = s.startStep(m, "mailbox")

	err := errWorkerBusy
	if s.rt.load.Enter(env.Input) {
		err = s.enqueue(m)
	}
	if err != nil {
		m.answer(call.Reply{Err: err})
	}
}

func (s *Shard) startStep(m *message, name string) telemetry.Span {
	return s.rt.tel.StartSpan(m.serve.Context(), name, trace.SpanKindInternal)
}

func (s *Shard) enqueue(m *message) *call.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entities == nil || s.quiet && len(m.env.Chain) == 0 || s.drained != nil && !s.admitsDuringDrain(m) {
		return errMoved
	}
	e := s.entities[m.env.ID]
	switch {
	case e == nil:
		if err := refusal(s.journal.Admit()); err != nil {
			return err
		}
		if s.typ.Shape == store.Local && s.rt.over(0) {
			return errNoRoom
		}
		e = &entity{shard: s, id: m.env.ID, passive: true}
		s.entities[e.id] = e
		span := s.startStep(m, "load")
		s.journal.Load(e.id, func(l store.Loaded) {
			span.End(nil)
			s.finishLoad(e, l)
		})
	case len(e.mailbox) >= s.typ.MailboxSize:
		return call.Errorf(call.CodeBusy, "the entity already has %d calls waiting; slow down and try again", len(e.mailbox))
	case e.loaded && !e.busy:
		if err := s.schedule(e); err != nil {
			return err
		}
	}
	s.activate(e)
	m.entity = e
	e.mailbox = append(e.mailbox, m)
	m.expiry = time.AfterFunc(time.Until(m.env.Deadline), m.expire)
	return nil
}

func (s *Shard) finishLoad(e *entity, l store.Loaded) {
	s.mu.Lock()
	if s.entities[e.id] != e {
		s.mu.Unlock()
		return
	}
	if l.Err == nil {
		s.setState(e, l.Entity)
		e.loaded = true
		var refused []*message
		err := s.schedule(e)
		if err != nil {
			refused = s.drop(e)
		}
		s.mu.Unlock()
		refuseAll(refused, err)
		// Its turn may be long, so room is made now and not only when it rests.
		s.rt.checkCaps()
		return
	}
	refused := s.drop(e)
	s.mu.Unlock()
	s.rt.log.Error("a stored entity cannot be read", "type", s.typ.Name, "id", e.id, "error", l.Err)
	refuseAll(refused, call.Errorf(call.CodeUnavailable, "the entity's stored state is damaged or not this worker's to read; the worker's log has the cause"))
}

// settled notes that one of the entity's turns has left the journal.
func (s *Shard) settled(e *entity, o commit.Outcome) {
	var refused []*message
	s.mu.Lock()
	e.unsettled--
	s.unsettled--
	if o != commit.Applied && s.typ.Shape.IsLocal() && s.entities[e.id] == e {
		// No fence will close the shard, so this entity alone forgets what Redis lacks.
		refused = s.drop(e)
	}
	s.reap(e)
	s.noteDrained()
	s.mu.Unlock()
	refuseAll(refused, errMoved)
}

// Quiesce refuses, from now on, the calls that no handler is waiting for, and
// reports whether any entity is still busy. It lets shards that have no next
// owner finish their calls to each other before any of them drains.
func (s *Shard) Quiesce() (busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quiet = true
	for _, e := range s.entities {
		if e.busy {
			return true
		}
	}
	return false
}

// Drain ends the shard in good order, and closes it. It refuses the calls that
// have not started, lets the running turns finish, runs the stop hooks, and
// waits for their commits. A turn that takes longer than the type's stop
// timeout is given up, and so is everything else when ctx ends.
func (s *Shard) Drain(ctx context.Context) {
	defer s.Close()
	drained := make(chan struct{})
	var refused []*message
	s.mu.Lock()
	if s.drained == nil {
		close(s.draining)
	}
	s.drained = drained
	for _, e := range s.entities {
		refused = append(refused, e.takeMailbox()...)
		if !e.loaded {
			// Nobody wants its load now, and a closed journal never answers it.
			s.drop(e)
		} else if e.queued {
			// It has nothing to run now, and a slot may be long in coming.
			s.carryOn(e)
		} else if s.typ.Shape == store.Singleton && !e.busy && !e.passive {
			s.idle.push(e)
		}
	}
	s.sweep()
	s.noteDrained()
	s.mu.Unlock()
	refuseAll(refused, errMoved)

	defer time.AfterFunc(s.typ.StopTimeout, s.giveUpTurns).Stop()
	select {
	case <-drained:
	case <-s.ctx.Done():
	case <-ctx.Done():
		s.rt.log.Warn("a shard did not drain in time; dropping what is left", "type", s.typ.Name)
	}
}

// giveUpTurns keeps a handler that never returns from pinning the shard.
func (s *Shard) giveUpTurns() {
	var refused []*message
	s.mu.Lock()
	s.gaveUp = true
	for _, e := range s.entities {
		if m := e.current; m != nil && m.stage != committing {
			s.rt.log.Warn("a handler is holding up a hand-off; its turn is given up", "type", s.typ.Name, "id", e.id, "method", m.env.Method)
			refused = append(refused, s.drop(e)...)
		}
	}
	s.mu.Unlock()
	refuseAll(refused, errMoved)
}

// Close drops the shard's memory at once, and runs no hooks. That is safe at
// any moment, because no answer has left without passing the fence.
func (s *Shard) Close() {
	var refused []*message
	s.mu.Lock()
	for _, e := range s.entities {
		refused = append(refused, s.drop(e)...)
	}
	s.entities, s.idle = nil, idleList{}
	if s.sweeper != nil {
		s.sweeper.Stop()
	}
	s.mu.Unlock()

	s.cancel()
	s.journal.Close()
	refuseAll(refused, errMoved)
	s.rt.mu.Lock()
	defer s.rt.mu.Unlock()
	delete(s.rt.shards, s)
}

// drop forgets an entity whatever it is doing, and returns the messages that
// the caller must refuse, outside the lock.
func (s *Shard) drop(e *entity) []*message {
	refused := e.takeMailbox()
	if m := e.current; m != nil && m.stage == running {
		m.stage = answered
		m.slot.Abandon()
		refused = append(refused, m)
	}
	s.idle.remove(e)
	s.untie(e)()
	s.deactivate(e)
	delete(s.entities, e.id)
	s.noteDrained()
	return refused
}

func (e *entity) takeMailbox() []*message {
	taken := e.mailbox
	e.mailbox = nil
	for _, m := range taken {
		m.stage = answered
	}
	return taken
}

func (s *Shard) noteDrained() {
	if s.drained == nil || len(s.entities) > 0 || s.unsettled > 0 {
		return
	}
	select {
	case <-s.drained:
	default:
		close(s.drained)
	}
}
