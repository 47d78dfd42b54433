// Package testhook lets shardkeeltest reach into the root package, which sets
// these functions and so need export nothing for it. The root's types cannot be
// named from down here, and travel as any.
package testhook

import (
	"github.com/shardkeel/shardkeel/internal/node"
	"github.com/shardkeel/shardkeel/internal/storage"
)

var (
	// NewApp returns an *App that runs alone over s, with a []Option and no regard
	// for the environment.
	NewApp func(s storage.Store, options any) any
	// Client returns what an *App that is up calls through.
	Client func(app any) *node.Client
	// Outside returns a *Cluster on which calls reach an *App that is up as those
	// of a gateway do.
	Outside func(app any, caller string) any
	// Event describes an *EventType.
	Event func(event any) (typ, name string, decode func(data []byte, into any) error)
)
