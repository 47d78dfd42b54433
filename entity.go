package shardkeel

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// Type is an entity type whose ids are of type ID and whose state is an S.
type Type[ID ~string, S any] struct{ decl *typeDecl }

// A typeDecl is a Type without its type parameters.
type typeDecl struct {
	name      string
	stateType reflect.Type
	state     *codec.Codec
	shape     record.Shape
	idType    reflect.Type // nil for a singleton

	local, persistent bool
	domain            string
	idFrom            func(in any) (id string, ok bool)

	prefix, role         string
	shards, mailboxSize  int
	maxIdle, stopTimeout time.Duration
	ttl                  time.Duration
	eventHistory         int
	deletable, presence  bool
	dispatcher           Dispatcher
	stateVersion         int
	migrate              func(t *entity.Turn, from int, state []byte) ([]byte, error)
	// Declarations are package variables and cannot return errors, so their
	// faults wait here for App.Run.
	faults []string

	mu      sync.Mutex
	methods []*methodDecl
	events  []*eventDecl
	tables  []*tableDecl
	indexes []*indexDecl
}

// Entity declares an entity type, which is sharded unless it is [Local]. The name
// matches [a-z][a-z0-9_-]{0,63} and
// appears in REST paths. An id that was never written has the zero S.
//
// S is stored as JSON, so all of its data must be in exported fields or in types
// that marshal themselves. [App.Run] reports mistakes in a declaration, and a turn
// fails if it leaves a state that would not load as it is. A stored time keeps its
// offset and loses its zone.
func Entity[ID ~string, S any](name string, options ...TypeOption) *Type[ID, S] {
	return &Type[ID, S]{declareType[S](name, record.Sharded, reflect.TypeFor[ID](), options)}
}

func declareType[S any](name string, shape record.Shape, id reflect.Type, options []TypeOption) *typeDecl {
	d := &typeDecl{name: name, prefix: name, shape: shape, idType: id, stateType: reflect.TypeFor[S](), stateVersion: 1}
	d.state = codec.For(d.stateType)
	for _, option := range options {
		option.applyToType(d)
	}
	d.settleShape()
	return d
}

// Name returns the type's name.
func (e *Type[ID, S]) Name() string { return e.decl.name }

// ID returns the id of the entity whose turn t is. It panics, and so fails the
// turn, if that entity is of another type.
func (e *Type[ID, S]) ID(t *Turn) ID {
	if t.decl != e.decl {
		panic(fmt.Sprintf("shardkeel: the turn is not one of type %q, so it has no id of that type", e.decl.name))
	}
	return ID(t.inner.ID)
}

// OnStart sets a hook that runs when an entity is loaded, before its first
// message. An error fails that message.
//
// What the hook changes in a stored state is stored. It never creates an entity:
// for an absent id its changes stay in memory until a command stores them.
func (e *Type[ID, S]) OnStart(app *App, hook func(t *Turn, state *S) error) {
	app.register(e.decl, startHook, hookHandler(app, e.decl, hook))
}

// OnStop sets a hook that runs after an entity's last message, before it is
// passivated or moves to another worker. Its changes are stored unless the entity
// is absent, or the hook fails or outlasts [StopTimeout]. It does not run when a
// worker crashes or loses the shard.
func (e *Type[ID, S]) OnStop(app *App, hook func(t *Turn, state *S) error) {
	app.register(e.decl, stopHook, hookHandler(app, e.decl, hook))
}

// Delete removes an entity's state, rows, timers and events; what it has sent still goes out. The type must be [Deletable].
func (e *Type[ID, S]) Delete(ctx context.Context, c *Cluster, id ID) error {
	_, err := c.call(ctx, &call.Request{Type: e.decl.name, ID: string(id), Method: call.DeleteMethod, Kind: call.Delete})
	return err
}

// A TypeOption adjusts the declaration of an entity type.
type TypeOption interface{ applyToType(*typeDecl) }

type typeOption func(*typeDecl)

func (o typeOption) applyToType(d *typeDecl) { o(d) }

// Prefix names the type's data in Redis. The default is the type's name, so a
// renamed type keeps its data by giving the old name here.
func Prefix(prefix string) TypeOption {
	return typeOption(func(d *typeDecl) { d.prefix = prefix })
}

// Shards sets the number of shards, in place of [Config.Shards]. It is stored
// with the data, and a worker with another number refuses to start.
func Shards(n int) TypeOption {
	return typeOption(func(d *typeDecl) { d.shards = positive(d, "Shards", n) })
}

// MaxIdle sets how long an entity stays in memory without a message, in place
// of [Config.EntityMaxIdle].
func MaxIdle(idle time.Duration) TypeOption {
	return typeOption(func(d *typeDecl) { d.maxIdle = positive(d, "MaxIdle", idle) })
}

// TTL removes an entity, as [Type.Delete] would, that long after its last
// successful command. Its own timers do not keep it alive. See also [Turn.ExpireAt].
//
// A deploy that raises or removes the TTL applies to stored entities too. One that
// lowers it applies from each entity's next command.
func TTL(ttl time.Duration) TypeOption {
	return typeOption(func(d *typeDecl) { d.ttl = positive(d, "TTL", ttl) })
}

// MailboxSize sets how many messages may wait for one entity, in place of
// [Config.MailboxSize]. Further calls fail with status 429.
func MailboxSize(n int) TypeOption {
	return typeOption(func(d *typeDecl) { d.mailboxSize = positive(d, "MailboxSize", n) })
}

// StopTimeout sets how long the stop hook may take, in place of
// [Config.EntityTerminationTimeout].
func StopTimeout(timeout time.Duration) TypeOption {
	return typeOption(func(d *typeDecl) { d.stopTimeout = positive(d, "StopTimeout", timeout) })
}

// Role keeps the type to workers that have the role among [Config.Roles].
func Role(role string) TypeOption {
	return typeOption(func(d *typeDecl) { d.role = role })
}

// Deletable allows [Type.Delete], and DELETE in the REST API.
func Deletable() TypeOption {
	return typeOption(func(d *typeDecl) { d.deletable = true })
}

// StateVersion numbers the form of the state, which is version 1 without this
// option. When an entity stored under an older version is loaded, migrate gets
// that version and the stored JSON, and returns the state in today's form. It
// may run more than once for an entity, and must not change or keep stored.
//
// Adding or dropping a field needs no new version. A stored field that S lacks is
// kept through every turn, so older code erases nothing that newer code stored. A
// migration is the way to be rid of one: only what it returns is stored.
func StateVersion[S any](version int, migrate func(from int, stored []byte) (S, error)) TypeOption {
	return typeOption(func(d *typeDecl) {
		d.stateVersion = positive(d, "StateVersion", version)
		switch got := reflect.TypeFor[S](); {
		case got != d.stateType:
			d.faults = append(d.faults, fmt.Sprintf("the migration returns %s; make it return the state, %s", got, d.stateType))
		case migrate == nil && version > 1:
			d.faults = append(d.faults, fmt.Sprintf("state version %d has no migration from older versions", version))
		case migrate != nil:
			d.migrate = func(_ *entity.Turn, from int, stored []byte) ([]byte, error) {
				state, err := migrate(from, stored)
				if err != nil {
					return nil, err
				}
				return d.encodeState(&state, codec.Migrated(stored))
			}
		}
	})
}

func positive[N int | time.Duration](d *typeDecl, option string, n N) N {
	if n <= 0 {
		d.faults = append(d.faults, fmt.Sprintf("%s is %v; make it positive or leave it out", option, n))
	}
	return n
}
