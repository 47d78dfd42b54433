// Command bulky is a worker with the built-in types, and with a type and a service that answer 4 MiB in every way.
package main

import (
	"context"
	"log"
	"strings"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
)

func main() {
	// A little less, so that it fits the default limit on a state.
	text := strings.Repeat("x", 4<<20-1024)
	app := sk.NewApp()
	builtin.Register(app)

	bulky := sk.Entity[string, string]("bulky")
	piece := sk.Event[string](bulky, "piece")
	give := func(*sk.Turn, *string, sk.None) (string, error) { return text, nil }
	sk.View[string](bulky).Handle(app, func(_ *sk.Turn, s *string) (string, error) { return *s, nil })
	sk.Query[sk.None, string](bulky, "read", sk.Public).Handle(app, give)
	sk.Command[sk.None, string](bulky, "give", sk.Public).Handle(app, give)
	sk.Command[sk.None, sk.None](bulky, "fill", sk.Public).Handle(app, func(_ *sk.Turn, s *string, _ sk.None) (sk.None, error) {
		*s = text
		return sk.None{}, nil
	})
	sk.Command[sk.None, sk.None](bulky, "emit", sk.Public).Handle(app, func(t *sk.Turn, _ *string, _ sk.None) (sk.None, error) {
		for range 64 {
			piece.Emit(t, text[:len(text)/64])
		}
		return sk.None{}, nil
	})

	service := sk.Service[struct{}]("bulk", sk.Public)
	sk.Message[sk.None, string](service, "give").Handle(app, func(*sk.Delivery, *struct{}, sk.None) (string, error) { return text, nil })
	service.Pool(app, sk.PoolConfig{Size: 4}, nil)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
