package entity

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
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
	// serving ends when the shard begins to drain, and with it timers, sends and watches.
	serving     context.Context
	stopServing context.CancelFunc

	ledger   Ledger // the journal, or nil if that is none
	name     string
	firstSeq uint64 // the sequence at the acquisition
	phase    int64  // keeps the shards from removing expired keys all at once
	ids      atomic.Uint64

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

	held        map[*message]struct{}
	records     map[string]*record    // by field
	watchers    map[string][]*message // by id
	alarm       alarm
	outbox      outbox
	deadLetters int64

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
	// extra is changed likewise, and is never nil.
	extra *extra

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
	s.serving, s.stopServing = context.WithCancel(s.ctx)
	if s.ledger, _ = journal.(Ledger); s.ledger != nil {
		s.mu.Lock()
		s.openLedger()
		s.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shards[s] = struct{}{}
	return s
}

// Serve puts a call in its entity's mailbox. It does not block.
func (s *Shard) Serve(env *call.Envelope, reply func(call.Reply)) {
	method, known := s.typ.Methods[env.Method]
	if !env.Kind.Own() && (!known || method.Kind != env.Kind || env.External && !method.Public) {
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
	m := &message{shard: s, env: env, method: method, reply: reply, arrived: s.rt.now(), deadline: env.Deadline}
	if env.Kind == call.Wake {
		m.serve = s.rt.tel.StartSpan(env.Trace, "timer", trace.SpanKindConsumer)
	} else {
		m.serve = s.rt.tel.StartSpan(env.Trace, "serve", trace.SpanKindServer)
	}
	if m.serve.Recording() {
		m.serve.SetAttributes(attribute.String("shardkeel.type", s.typ.Name), attribute.String("shardkeel.method", env.Method))
	}
	m.step = s.startStep(m, "mailbox")

	err := errWorkerBusy
	if s.rt.load.Enter(env.Input) {
		err = s.accept(m)
	}
	if err != nil {
		m.answer(call.Reply{Err: err})
	}
}

func (s *Shard) startStep(m *message, name string) telemetry.Span {
	return s.rt.tel.StartSpan(m.serve.Context(), name, trace.SpanKindInternal)
}

func (s *Shard) accept(m *message) (err *call.Error) {
	fields := recordFields(m.env)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ledger == nil && (fields != nil || m.env.Async || m.env.Kind == call.Watch || m.env.Kind == call.Keep):
		return errNoLedger
	case fields == nil:
		err = s.enqueue(m)
	case s.refuses(m):
		return errMoved
	default:
		err = s.pin(m, fields)
	}
	if err == nil && m.stage != committing {
		m.expiry = time.AfterFunc(time.Until(m.env.Deadline), m.expire)
	}
	return err
}

func (s *Shard) refuses(m *message) bool {
	return s.entities == nil || s.quiet && len(m.env.Chain) == 0 || s.drained != nil && !s.admitsDuringDrain(m)
}

// enqueue puts a message in its mailbox. The caller holds the lock.
func (s *Shard) enqueue(m *message) *call.Error {
	if s.refuses(m) {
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
		e = &entity{shard: s, id: m.env.ID, passive: true, extra: noExtra}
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
	m.entity, m.stage = e, queued
	e.mailbox = append(e.mailbox, m)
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
		if e.loaded = true; l.Extra != nil {
			s.setExtra(e, &extra{stored: l.Extra, unread: true})
		}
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
	refuseAll(refused, errDamaged)
}

// settled notes that a turn has left the journal. It has no entity if it
// concerned only a record.
func (s *Shard) settled(e *entity, o commit.Outcome) {
	var refused []*message
	s.mu.Lock()
	if e == nil {
		s.mu.Unlock()
		return
	}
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
