package builtin

import (
	"encoding/json"

	sk "github.com/shardkeel/shardkeel"
)

// echoRoutees is the size of the pool on each worker.
const echoRoutees = 4

// Said is the result of [EchoSay].
type Said struct {
	// Node is the name of the worker that answered.
	Node  string          `json:"node"`
	Input json.RawMessage `json:"input"`
}

type echoState struct{ node string }

var (
	// Echo is a service with the same small pool on every worker. It shows where
	// a router sends a call.
	Echo = sk.Service[echoState]("echo", sk.Public)
	// EchoSay gives back its input, which is any JSON value. It is a pointer
	// so that a call may have none, which is given back as null.
	EchoSay = sk.Message[*json.RawMessage, Said](Echo, "say")
)

func hostEcho(app *sk.App) {
	EchoSay.Handle(app, func(_ *sk.Delivery, s *echoState, in *json.RawMessage) (Said, error) {
		if in == nil {
			in = new(json.RawMessage("null"))
		}
		return Said{Node: s.node, Input: *in}, nil
	})
	cfg, err := app.Config()
	Echo.Pool(app, sk.PoolConfig{Size: echoRoutees}, func(int) (*echoState, error) {
		return &echoState{node: cfg.NodeName}, err
	})
}
