package call

import (
	"encoding/json"
	"time"
)

// Key makes a command take effect once, however often it is sent.
type Key struct {
	// Value is empty for no key.
	Value string
	// Own marks a key that the runtime made. It has a scope of its own, and is
	// replayed whatever the input, since a handler that runs again may vary that.
	Own bool
	// Scope is whose key it is, where that is not the request's Caller.
	Scope string
	// Keep is how long a retry is possible. Zero stands for the owner's setting.
	Keep time.Duration
}

// Delivery is one attempt to deliver a durable message.
type Delivery struct {
	// ID is the message's, and empty for an ordinary call.
	ID string
	// Intent is what the handler sees as the message's id. Unlike ID it outlasts a
	// dead letter's retry and a restore.
	Intent string
	// Source names the sender's shard.
	Source string
	// Age is that shard's sequence at a moment when the message was still to be
	// delivered. In a Forget it is one at which the message no longer was.
	Age uint64
}

// Receipt is what the receiver of a Delivery has recorded of it.
type Receipt struct {
	// Failures counts the runs of the handler that failed.
	Failures int
	// Final says that the reply's error is recorded, and no later attempt will run.
	Final bool
	// Floor, if set, says that the attempt was too old to tell from a late
	// duplicate, and is the Age that the next one needs.
	Floor uint64
}

// Event is one thing that an entity has emitted.
type Event struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Data json.RawMessage `json:"data"`
}

// Feed is the body of the reply to a Watch.
type Feed struct {
	// Fresh says that the feed starts anew from View, which is empty where there is none.
	Fresh  bool            `json:"fresh,omitempty"`
	View   json.RawMessage `json:"view,omitempty"`
	Events []Event         `json:"events,omitempty"`
	// Cursor is where the next Watch goes on.
	Cursor string `json:"cursor"`
}
