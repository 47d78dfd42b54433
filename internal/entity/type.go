// Package entity runs entities: it keeps each one's mailbox, runs its turns one
// at a time, hands their effects to a journal, and passivates it when idle. It
// knows states and messages only as bytes, and nothing of who owns what.
package entity

import (
	"context"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/dispatch"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// Type is an entity type as a worker hosts it.
type Type struct {
	Name string
	// Prefix names the type's data and shard space in Redis.
	Prefix string
	// Role, if set, must be among a worker's roles for it to host the type.
	Role string

	// Where one of these four is zero, the worker's setting holds.
	Shards      int
	MailboxSize int
	MaxIdle     time.Duration
	StopTimeout time.Duration

	// Dispatch chooses where turns and hooks run, and Dispatcher is what the
	// worker acquired for it. Nil stands for a default one of the Runtime's own.
	Dispatch   dispatch.Spec
	Dispatcher *dispatch.Dispatcher

	// StateVersion, from 1, is stored with every state that this code writes.
	StateVersion int
	// Migrate brings a state of an older version straight to StateVersion.
	Migrate func(from int, state []byte) ([]byte, error)

	// Methods holds the view and delete too, under call.ViewMethod and
	// call.DeleteMethod, where the type offers them.
	Methods map[string]Method
	// OnStart runs before an activation's first message and OnStop after its
	// last. Either may be nil.
	OnStart, OnStop Handler
}

// Method is one way to call an entity.
type Method struct {
	Kind   call.Kind
	Public bool
	// Run is nil for a delete.
	Run Handler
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

	parent   context.Context
	deadline time.Time
	span     telemetry.Span
	slot     *dispatch.Slot

	// Most handlers never ask for their context, so it is made on demand.
	once   sync.Once
	ctx    context.Context
	cancel context.CancelFunc
}

// Context ends at the call's deadline, when the shard is taken away, or with
// the turn. It carries the handler's span, and its slot for dispatch.Wait.
func (t *Turn) Context() context.Context {
	t.once.Do(func() {
		t.ctx, t.cancel = context.WithDeadline(t.span.Into(t.parent), t.deadline)
		t.ctx = dispatch.Into(t.ctx, t.slot)
	})
	return t.ctx
}

func (t *Turn) end() {
	t.once.Do(func() { t.ctx, t.cancel = ended, func() {} })
	t.cancel()
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
