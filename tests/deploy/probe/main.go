// Command probe is a worker in which each thing that has an alert can be made to go wrong.
package main

import (
	"context"
	"errors"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type (
	none  struct{}
	state struct{ Text string }
)

var (
	box   = sk.Entity[string, state]("box")
	put   = sk.Command[string, none](box, "put", sk.Public)
	fail  = sk.Command[none, none](box, "fail", sk.Public)
	hang  = sk.Command[none, none](box, "hang", sk.Public)
	upset = sk.Command[none, none](box, "upset", sk.Public)

	// No worker hosts this type.
	nowhere = sk.Command[none, none](sk.Entity[string, none]("nowhere"), "take")

	buggy = sk.Workflow[none, none]("buggy")

	idle = sk.Service[none]("idle")
	ping = sk.Message[none, none](idle, "ping")

	errBroken = errors.New("broken on purpose")
)

func main() { sk.Main(register) }

func register(app *sk.App) {
	put.Handle(app, func(_ *sk.Turn, s *state, text string) (none, error) {
		s.Text = text
		return none{}, nil
	})
	fail.Handle(app, func(*sk.Turn, *state, none) (none, error) { return none{}, errBroken })
	hang.Handle(app, func(t *sk.Turn, _ *state, _ none) (none, error) {
		<-t.Context().Done()
		return none{}, t.Context().Err()
	})
	upset.Handle(app, func(t *sk.Turn, _ *state, _ none) (none, error) {
		fail.SetTimer(t, "fail", sk.After(time.Millisecond), none{})
		nowhere.Send(t, "a", none{})
		buggy.Send(t, "a", none{})
		return none{}, nil
	})

	buggy.Handle(app, func(w *sk.Flow, _ none) (none, error) {
		if _, err := sk.Run(w, "step", func(context.Context, sk.Attempt) (none, error) { return none{}, nil }); err != nil {
			return none{}, err
		}
		panic(errBroken)
	})

	ping.Handle(app, func(*sk.Delivery, *none, none) (none, error) { return none{}, nil })
	idle.Pool(app, sk.PoolConfig{Size: 1}, func(int) (*none, error) { return new(none), nil })

	sk.Consumer(app, "picky", box.OnChanges(func(b *sk.Batch[string, state]) error {
		for c := range b.Changes() {
			if c.ID == "poison" {
				return errBroken
			}
		}
		return nil
	}))
}
