// Package contract declares the services that the probe hosts and the tests call.
package contract

import sk "github.com/shardkeel/shardkeel"

// PoolSize is the number of routees in each of a probe's pools.
const PoolSize = 2

// Routee is a routee's state, and what it tells of itself.
type Routee struct {
	Node  string `json:"node"`
	Path  string `json:"path"`
	Marks int    `json:"marks"`
}

// Question is the input of the methods that give a Routee.
type Question struct {
	Key string `json:"key,omitempty"`
}

var (
	// Plain has the default strategy.
	Plain = sk.Service[Routee]("plain", sk.Public)
	// Who gives the routee that was chosen.
	Who = sk.Message[Question, Routee](Plain, "who")
	// Mark adds one to the routee's marks.
	Mark = sk.Message[sk.None, sk.None](Plain, "mark")
	// Quit stops the routee.
	Quit = sk.Message[sk.None, Routee](Plain, "quit")
	// Hang logs "hanging", and answers only when the call is over.
	Hang = sk.Message[sk.None, sk.None](Plain, "hang")
	// Relay asks Hidden from the worker, and prefers local routees.
	Relay = sk.Message[sk.None, Routee](Plain, "relay")

	// Keyed can be routed only by key.
	Keyed = sk.Service[Routee]("keyed", sk.Public, sk.Rendezvous)
	// KeyedWho is Who for Keyed.
	KeyedWho = sk.Message[Question, Routee](Keyed, "who")

	// Hidden has no REST route.
	Hidden = sk.Service[Routee]("hidden")
	// HiddenWho is Who for Hidden.
	HiddenWho = sk.Message[Question, Routee](Hidden, "who")
)
