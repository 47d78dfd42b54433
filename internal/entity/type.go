// Package entity runs entities: it keeps each one's mailbox, runs its turns one
// at a time, hands their changes to a journal, and passivates it when idle. It
// knows states and messages only as bytes, and nothing of who owns what.
//
// It is the shell round the state machines in the folders below it. It has their
// lock, their timer and all their I/O.
package entity

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Type is an entity type as a worker hosts it.
type Type struct {
	Name string
	// Prefix names the type's data and shard space in Redis.
	Prefix string
	// Role, if set, must be among a worker's roles for it to host the type.
	Role  string
	Shape record.Shape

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
	// Presence says that watchers may join its entities.
	Presence bool

	// Dispatch chooses where turns and hooks run, and Dispatcher is what the
	// worker acquired for it.
	Dispatch   dispatch.Spec
	Dispatcher *dispatch.Dispatcher

	// StateVersion, from 1, is stored with every state that this code writes.
	StateVersion int
	// Migrate brings a state of an older version straight to StateVersion. Its turn
	// is as a start hook's, but takes no effects, and its errors are as a Handler's.
	Migrate func(t *Turn, from int, state []byte) ([]byte, error)

	// Restate, if set, checks a state that an operator gives in place of the stored one, and returns it as it is stored.
	Restate func(state, stored []byte) ([]byte, error)

	// Methods holds the view, delete and events too, under their names in
	// package call, where the type offers them.
	Methods map[string]Method
	// Tables are by name.
	Tables  map[string]*Table
	Indexes []*Index
	// Entries returns what a state gives all the Indexes, each of which it names by the address of its call.Index.
	// The state is one that the turn has just made, or in a Reindex the stored one.
	Entries func(t *Turn, state []byte) ([]index.Entry, error)
	// OnStart runs before an activation's first message and OnStop after its
	// last. Either may be nil.
	OnStart, OnStop Handler
	// Authorize, if set, runs before every call from the REST API, and refuses it with an error.
	Authorize Handler
	// Removable, if set, may refuse the deletion of an entity that this code can read.
	Removable func(state []byte) *call.Error
	// Background is a singleton's background function, or nil.
	Background func(ctx context.Context, token uint64) error
	// Companion, if set, makes that of each shard. It is for a sharded type with no hook and one state version.
	Companion func(*Shard) Companion
}

// Method is one way to call an entity.
type Method struct {
	Kind   call.Kind
	Public bool
	// Run is nil for a delete and for the events.
	Run Handler
	// Check decodes a command's input and does nothing else.
	Check func(input []byte) *call.Error
	// WithoutNulls drops the nulls that mean no more than an absent field. Nil means all that are members of objects.
	WithoutNulls func(input []byte) []byte
	// NullsAreData says that it keeps some.
	NullsAreData bool
	// MayVary says that a read's handler calls Turn.Vary if it reads more than the state.
	MayVary bool
	// Timeout and Retry are zero where the worker's settings hold.
	Timeout time.Duration
	Retry   call.Retrying
	Needs   Existence
	// Rejections are those that it declares.
	Rejections []call.Cause
	// Input and Output are self-contained JSON Schemas. Nil means any JSON.
	Input, Output json.RawMessage
}

// Existence is what a method requires of its entity.
type Existence uint8

// The zero Existence requires nothing.
const (
	Present Existence = iota + 1
	Absent
)

var (
	errAbsent  = &call.Error{Status: http.StatusNotFound, Code: call.CodeNotFound, Detail: "nothing is stored under this id", Rejected: true}
	errPresent = &call.Error{Status: http.StatusConflict, Code: call.CodeAlreadyExists, Detail: "an entity with this id exists already", Rejected: true}
)

// Refusal is the rejection of a call that does not meet the requirement, or nil if there is none.
func (p Existence) Refusal() *call.Error {
	return [...]*call.Error{Present: errAbsent, Absent: errPresent}[p]
}

// policy is what a hosting shape means for a type's entities.
type policy struct {
	// fenced says that one owner has the shard, so its entities have keys, timers, sends and events.
	// Otherwise each worker has its own of every id, which can be told to stop.
	fenced bool
	// volatile says that a state lives only in memory, so it is never evicted and ends with its activation.
	volatile bool
	// permanent says that the one entity is never idle and never expires, and that its start hook can create it.
	permanent bool
}

var policies = map[record.Shape]policy{
	record.Sharded:         {fenced: true},
	record.Singleton:       {fenced: true, permanent: true},
	record.Local:           {volatile: true},
	record.LocalPersistent: {},
}
