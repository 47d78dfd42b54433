package shardkeel

import (
	"context"
	"fmt"
	"reflect"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Local makes a type a local region: each worker that hosts it has entities of
// its own, in memory only, with no lease and no traffic to Redis. A call made on
// such a worker stays there. Other callers pick a worker by the id, but two
// workers can have the same id at once. See [Turn.Passivate].
func Local() TypeOption { return typeOption(func(d *typeDecl) { d.local = true }) }

// Persistent stores a [Local] type's states where a sharded type has them, by a
// compare-and-set on the version. Of two workers that write one id, the later
// fails with status 409 and the code "conflict".
func Persistent() TypeOption { return typeOption(func(d *typeDecl) { d.persistent = true }) }

// Domain names the flow that a type belongs to. Types of one domain may share an
// id type; any other two in a worker must each have their own.
func Domain(name string) TypeOption { return typeOption(func(d *typeDecl) { d.domain = name }) }

// IDFrom says how a type's messages carry their own id, for the Route methods. M
// is the inputs' type, or an interface that they satisfy.
func IDFrom[M any, ID ~string](extract func(M) ID) TypeOption {
	return typeOption(func(d *typeDecl) {
		switch got := reflect.TypeFor[ID](); {
		case d.idFrom != nil || extract == nil:
			d.faults = append(d.faults, "give IDFrom once, with a function")
		case d.idType != nil && got != d.idType:
			d.faults = append(d.faults, fmt.Sprintf("IDFrom returns %s; make it return the id type, %s", got, d.idType))
		}
		d.idFrom = func(in any) (string, bool) {
			m, ok := in.(M)
			if !ok || extract == nil {
				return "", false
			}
			return string(extract(m)), true
		}
	})
}

// route is invoke with the id taken from the input.
func route[Out, In any](ctx context.Context, c *Cluster, m *methodDecl, in In) (out Out, err error) {
	if extract := m.owner.idFrom; extract != nil {
		if id, ok := extract(in); ok {
			return invoke[Out](ctx, c, m, id, &in)
		}
	}
	return out, callError(call.Errorf(call.CodeInvalidRequest, "type %q has no IDFrom that takes a %T; declare one, or use Call", m.owner.name, in), nil)
}

// settleShape fixes the shape once the options are known, and notes those that it cannot honour.
func (d *typeDecl) settleShape() {
	refuse := func(why string, options ...any) {
		for i := 0; i < len(options); i += 2 {
			if options[i+1].(bool) {
				d.faults = append(d.faults, fmt.Sprintf("%s does not apply, since %s", options[i], why))
			}
		}
	}
	switch {
	case d.shape == record.Singleton:
		refuse("a singleton has no id and never leaves memory",
			"Local", d.local, "Persistent", d.persistent, "Shards", d.shards != 0, "MaxIdle", d.maxIdle != 0,
			"Deletable", d.deletable, "Domain", d.domain != "", "IDFrom", d.idFrom != nil, "TTL", d.ttl != 0)
	case d.local && d.persistent:
		d.shape = record.LocalPersistent
	case d.local:
		d.shape = record.Local
		refuse("a Local type stores nothing unless it is Persistent",
			"Shards", d.shards != 0, "Prefix", d.prefix != d.name, "StateVersion", d.stateVersion > 1)
	default:
		refuse("only a Local type can be without storage", "Persistent", d.persistent)
	}
	if d.shape.IsLocal() {
		refuse("a Local type has no fenced commit", "TTL", d.ttl != 0, "EventHistory", d.eventHistory != 0)
		refuse("an id of a Local type has no one owner", "Presence", d.presence)
	}
}
