package entity

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/entity/room"
	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Handler runs one turn. The state is nil for an absent entity and must not be
// written to; a nil newState leaves it as it is. An error that is a *call.Error
// reaches the caller; any other, or a panic, is logged and hidden from it.
type Handler func(t *Turn, state []byte) (newState, result []byte, err error)

// Turn is what a handler knows of the message that it handles. It is valid
// until the handler returns.
type Turn struct {
	ID      string
	Input   []byte
	FromURL bool
	// Stored says that the input comes from a timer or a send, and so from some
	// version of a program and not from a stranger.
	Stored bool
	// Memo is what the handler leaves for its type's Entries.
	Memo any

	entity    *entity
	message   *message // nil in a stop hook
	hook      bool
	anew      bool // the hook starts an entity that an earlier step has removed
	existed   bool // the entity was stored when the turn began
	judging   bool // the turn is an Authorize
	stores    bool // the state that it returns is to be stored
	tenure    context.Context
	endTenure context.CancelFunc // set in a singleton's start hook
	now       time.Time
	deadline  time.Time
	span      telemetry.Span
	slot      *dispatch.Slot

	// Most handlers never ask for their context, so it is made on demand.
	once   sync.Once
	ctx    context.Context
	cancel context.CancelFunc

	passivate, varies atomic.Bool
	// These are set by OnApplied and Attend.
	applied func()
	attends bool
	// delayed says that its reads were kept waiting for a good part of its time.
	delayed atomic.Bool

	meta *meta
	tick *record.Timer // the timer that is running, if any
	step *call.Step    // likewise, of a transaction
	// before are the effects that commit ahead of the handler's own, or nil.
	before *Effects

	// mu guards these until returned is set, since a handler may use several goroutines.
	mu          sync.Mutex
	returned    bool
	effects     *Effects // the handler's own, or nil
	effectBytes int
	removes     bool
	erases      erasing
	mistake     error          // fails the turn, unless the handler has an error of its own
	made        map[string]int // how many like effects have a derived id
	lateOnce    sync.Once
	broken      error // fails the turn, whatever the handler returns
	rows        *rows
	finishing   bool       // the handler has returned, and what follows from it is being worked out
	held        room.Entry // counts the heldBytes of its rows
	heldBytes   int
	listing     *index.Listing // the entries of its new state, or nil

	// These are guarded by the shard's lock.
	messageID string
	asks      *asks    // set by the first command that gets a derived key
	barrier   *barrier // set by the first call that the turn makes
	over      bool
}

// Context ends at the call's deadline, when the shard is taken away, or with
// the turn. It carries the handler's span, the caller's baggage, its slot for dispatch.Wait,
// and the turn as the origin of calls.
func (t *Turn) Context() context.Context {
	if t.reads() {
		t.Vary() // it leads to the baggage, to other entities and to the outside
	}
	return t.SteadyContext()
}

// SteadyContext is Context for a handler whose result is known not to depend on what that leads to.
func (t *Turn) SteadyContext() context.Context {
	t.once.Do(func() {
		t.ctx, t.cancel = context.WithDeadline(t.span.Into(telemetry.WithBaggage(t.Tenure(), t.baggage())), t.deadline)
		t.ctx = call.WithOrigin(dispatch.Into(t.ctx, t.slot), t)
	})
	return t.ctx
}

// Method is the one that the turn's message calls, or empty in a stop hook.
func (t *Turn) Method() string {
	if t.tick != nil {
		return t.tick.Method
	} else if t.step != nil {
		return t.step.Method
	} else if t.message == nil {
		return ""
	} else if t.message.env.Kind == call.Consumed {
		return call.ViewMethod // which is how an authorization judges it
	}
	return t.message.env.Method
}

// Durable reports whether the turn is for a timer or a send, against which its failure counts.
func (t *Turn) Durable() bool { return t.message != nil && t.message.durable() }

// reads reports whether the turn may be repeated, and so must have no effect.
func (t *Turn) reads() bool {
	if t.step != nil {
		return t.judging || t.step.Kind.Reads() && !t.hook
	}
	return t.judging || t.message != nil && t.message.env.Kind.Reads() && !t.hook
}

// Tenure ends when the entity's shard leaves this worker, and for a singleton's
// start hook also if that fails.
func (t *Turn) Tenure() context.Context { return t.tenure }

// Passivate ends a local entity's activation after this turn, if that succeeds.
func (t *Turn) Passivate() {
	s := t.entity.shard
	if !s.policy.fenced {
		t.passivate.Store(true)
	} else if _, logged := s.rt.advised.LoadOrStore(s.typ, true); !logged {
		s.rt.Log.Warn("Passivate does nothing outside a local region; an entity leaves memory after its MaxIdle or SHARDKEEL_ENTITY_MAX_IDLE, and a singleton never",
			"type", s.typ.Name)
	}
}

// end closes the turn to its handler. It reports false if that has been done, as for a handler that was left behind.
func (t *Turn) end() bool {
	t.mu.Lock()
	first := !t.returned
	t.returned = true
	t.releaseRows()
	t.mu.Unlock()
	if !first {
		return false
	}
	t.once.Do(func() { t.ctx, t.cancel = ended, func() {} })
	if t.ctx != ended {
		t.leave()
	}
	t.cancel()
	return true
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// newTurn returns a turn of a message that is running.
func (m *message) newTurn() *Turn {
	e := m.entity
	t := &Turn{
		ID: e.id, entity: e, existed: e.Version != "", message: m, meta: e.meta,
		tenure: e.shard.ctx, now: m.began, deadline: m.deadline, span: m.handler, slot: m.slot,
	}
	if x := m.txn; x != nil {
		t.step, t.span = x.step.Load(), x.span
		if x.draft != nil {
			x.draft.lend(t)
		}
	}
	return t
}

// invoke runs user code, and keeps its errors and panics from the caller. It does not
// return if the code ends its goroutine or has been left behind; abort then ends the turn.
func (s *Shard) invoke(name string, h Handler, t *Turn, state []byte) (newState, result []byte, failure *call.Error) {
	m := t.message
	if m != nil && m.aborted != nil {
		return nil, nil, m.aborted
	} else if m != nil {
		m.turn.Store(t)
	}
	var returned, leftBehind bool
	defer func() {
		if leftBehind {
			s.cameBack(t)
		} else if !returned && m != nil {
			s.abort(t, failure)
		}
	}()
	guard.Run(func() (err error) {
		newState, result, err = h(t, state)
		if err == nil && len(s.typ.Tables)+len(s.typ.Indexes) > 0 {
			err = t.finish(state, newState)
		}
		return err
	}, func(err error) {
		leftBehind = !t.end()
		if !leftBehind {
			failure = s.failure(name, t, err)
		}
	})
	if leftBehind {
		runtime.Goexit() // its callers would go on with an entity that is another turn's by now
	}
	returned = true
	if failure != nil {
		return nil, nil, failure
	}
	return newState, result, nil
}

// finish works out what follows from a handler that has succeeded: its rows, and its state's index entries.
func (t *Turn) finish(before, after []byte) error {
	if err := t.finishRows(); err != nil {
		return err
	}
	t.mu.Lock()
	stores := t.stores && !t.removes && t.mistake == nil && t.broken == nil
	t.mu.Unlock()
	if !stores || len(t.entity.shard.typ.Indexes) == 0 || after == nil || t.existed && bytes.Equal(before, after) {
		return nil
	}
	return t.listNew(before, after)
}

// failure returns what the caller may learn of how a turn ended, and logs the rest.
func (s *Shard) failure(name string, t *Turn, err error) *call.Error {
	differs := t.asks != nil && t.asks.differs != nil
	if differs {
		// Whatever the handler made of the refusal, its calls are not those that took effect.
		err = t.asks.differs
	} else if t.broken != nil {
		err = t.broken
	} else if err == nil {
		err = t.mistake
	}
	if err == nil {
		return nil
	}
	// An error that merely wraps one is about some other call.
	shown, _ := err.(*call.Error) //nolint:errorlint // see above
	if shown == nil && t.message != nil && t.message.env.Kind == call.Reindex {
		return call.Errorf(call.CodeHandlerFailed, "%v", err) // for the build, which logs it and shows it only to operators
	}
	if shown == nil || differs {
		s.rt.Log.ErrorContext(t.span.Into(s.ctx), "a handler failed", append([]any{"type", s.typ.Name, "id", t.ID, "method", name, "error", err}, t.origin()...)...)
	}
	if errors.Is(err, ErrUnreadable) {
		s.cannotLoad(t.ID, err.Error())
	}
	if shown == nil {
		shown = call.Hiding(err, "%s of %s failed and changed nothing; an operator finds the cause among the recent failures, and in the worker's log", name, s.typ.Name)
	}
	return shown
}
