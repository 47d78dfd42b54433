// Package entity runs entities: it keeps each one's mailbox, runs its turns one
// at a time, hands their effects to a journal, and passivates it when idle. It
// knows states and messages only as bytes, and nothing of who owns what.
package entity

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/dispatch"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// Type is an entity type as a worker hosts it.
type Type struct {
	Name string
	// Prefix names the type's data and shard space in Redis.
	Prefix string
	// Role, if set, must be among a worker's roles for it to host the type.
	Role  string
	Shape store.Shape

	// Where one of these four is zero, the worker's setting holds.
	Shards      int
	MailboxSize int
	MaxIdle     time.Duration
	StopTimeout time.Duration

	// TTL, if set, removes an entity that long after its last command.
	TTL time.Duration
	// Emits says that the type declares events, of which EventHistory are kept.
	Emits        bool
	EventHistory int

	// Dispatch chooses where turns and hooks run, and Dispatcher is what the
	// worker acquired for it.
	Dispatch   dispatch.Spec
	Dispatcher *dispatch.Dispatcher

	// StateVersion, from 1, is stored with every state that this code writes.
	StateVersion int
	// Migrate brings a state of an older version straight to StateVersion.
	Migrate func(from int, state []byte) ([]byte, error)

	// Methods holds the view, delete and events too, under their names in
	// package call, where the type offers them.
	Methods map[string]Method
	// OnStart runs before an activation's first message and OnStop after its
	// last. Either may be nil.
	OnStart, OnStop Handler
	// Authorize, if set, runs before every call from the REST API, and refuses it with an error.
	Authorize Handler
	// Background is a singleton's background function, or nil.
	Background func(ctx context.Context, token uint64) error
}

// Method is one way to call an entity.
type Method struct {
	Kind   call.Kind
	Public bool
	// Run is nil for a delete and for the events.
	Run Handler
	// Check decodes a command's input and does nothing else.
	Check func(input []byte) *call.Error
	// Input and Output are self-contained JSON Schemas. Nil means any JSON.
	Input, Output json.RawMessage
}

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

	entity   *entity
	message  *message // nil in a stop hook
	hook     bool
	judging  bool // the turn is an Authorize
	tenure   context.Context
	now      time.Time
	deadline time.Time
	span     telemetry.Span
	slot     *dispatch.Slot

	// Most handlers never ask for their context, so it is made on demand.
	once   sync.Once
	ctx    context.Context
	cancel context.CancelFunc

	passivate atomic.Bool

	extra *extra
	tick  *store.Timer // the timer that is running, if any
	// before are the effects that commit ahead of the handler's own. Both may be nil.
	before, effects *effects

	// These are guarded by the shard's lock.
	messageID string
	asked     map[string]int // how many commands have gone to each method of each entity
	barrier   *barrier       // set by the first call that the turn makes
	over      bool
}

// Context ends at the call's deadline, when the shard is taken away, or with
// the turn. It carries the handler's span, its slot for dispatch.Wait, and the
// turn as the origin of calls.
func (t *Turn) Context() context.Context {
	t.once.Do(func() {
		t.ctx, t.cancel = context.WithDeadline(t.span.Into(t.Tenure()), t.deadline)
		t.ctx = call.WithOrigin(dispatch.Into(t.ctx, t.slot), t)
	})
	return t.ctx
}

// Method is the one that the turn's message calls, or empty in a stop hook.
func (t *Turn) Method() string {
	if t.tick != nil {
		return t.tick.Method
	} else if t.message == nil {
		return ""
	}
	return t.message.env.Method
}

// reads reports whether the turn may be repeated, and so must have no effect.
func (t *Turn) reads() bool {
	return t.judging || t.message != nil && t.message.env.Kind.Reads() && !t.hook
}

// Tenure ends when the entity's shard leaves this worker, and for a singleton's
// start hook also if that fails.
func (t *Turn) Tenure() context.Context { return t.tenure }

// Passivate ends a local entity's activation after this turn, if that succeeds.
func (t *Turn) Passivate() {
	s := t.entity.shard
	if s.typ.Shape.IsLocal() {
		t.passivate.Store(true)
	} else if _, logged := s.rt.advised.LoadOrStore(s.typ, true); !logged {
		s.rt.log.Warn("Passivate does nothing outside a local region; an entity leaves memory after its MaxIdle or SHARDKEEL_ENTITY_MAX_IDLE, and a singleton never",
			"type", s.typ.Name)
	}
}

func (t *Turn) end() {
	t.once.Do(func() { t.ctx, t.cancel = ended, func() {} })
	if t.ctx != ended {
		t.leave()
	}
	t.cancel()
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
