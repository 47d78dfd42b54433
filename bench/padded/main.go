// Command padded is a worker whose counters each have 10 KB of state. They take
// and answer the same bodies as the built-in ones, so only the state differs.
package main

import (
	"context"
	"log"
	"strings"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
)

type state struct {
	Value   int64  `json:"value"`
	Padding string `json:"padding"`
}

type input struct {
	By int64 `json:"by"`
}

func main() {
	padding := strings.Repeat("0123456789", 1000)
	app := sk.NewApp()
	counter := sk.Entity[string, state]("padded")
	sk.Command[input, builtin.Count](counter, "add", sk.Public).Handle(app, func(_ *sk.Turn, s *state, in input) (builtin.Count, error) {
		s.Value, s.Padding = s.Value+in.By, padding
		return builtin.Count{Value: s.Value}, nil
	})
	sk.View[builtin.Count](counter).Handle(app, func(_ *sk.Turn, s *state) (builtin.Count, error) {
		return builtin.Count{Value: s.Value}, nil
	})
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
