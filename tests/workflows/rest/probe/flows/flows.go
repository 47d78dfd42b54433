// Package flows has workflows that a test can bring into every status.
package flows

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Order is the input and the result of a checkout.
type Order struct {
	Cents int64  `json:"cents,omitempty"`
	Note  string `json:"note,omitempty"`
	// Filler is how many steps come first.
	Filler int `json:"filler,omitempty"`
}

type verdict struct {
	OK bool `json:"ok"`
}

type tillID string

var (
	till = sk.Entity[tillID, Order]("till")
	add  = sk.DefineCommand(till, "add", func(_ *sk.Turn, s *Order, cents int64) (int64, error) {
		s.Cents += cents
		return s.Cents, nil
	}, sk.Public)

	// Checkout is run by Buy.
	Checkout = sk.Workflow[Order, Order]("checkout", sk.Public)
	approve  = sk.Signal[verdict](Checkout, "approve", sk.Public)
	_        = sk.Signal[sk.None](Checkout, "nudge", sk.Public)
	_        = sk.Signal[sk.None](Checkout, "audit")
	charged  = sk.WorkflowEvent[Order](Checkout, "charged")

	// A run of owned ends with its signal, and is open only to its starter.
	owned  = sk.Workflow[Order, Order]("owned", sk.Public)
	finish = sk.Signal[sk.None](owned, "finish", sk.Public)

	// A run of basket has a checkout as its child, and then waits for its signal, which alone is public.
	basket = sk.Workflow[Order, Order]("basket")
	poke   = sk.Signal[sk.None](basket, "poke", sk.Public)

	// A run of fickle panics once. When it is resumed it gives a recorded call another input, which needs force.
	fickle = sk.Workflow[Order, Order]("fickle", sk.Public)
	// A run of broken fails, however often it is retried.
	broken = sk.Workflow[Order, Order]("broken", sk.Public)
)

// Buy pays, charges at the second attempt, and waits for its approval. It pays back unless it gets that.
func Buy(w *sk.Flow, o Order) (Order, error) {
	for i := range o.Filler {
		w.Now(fmt.Sprint("filler ", i))
	}
	if _, err := add.Do(w, "pay", tillID(w.ID()), o.Cents); err != nil {
		return o, err
	}
	w.Undo("pay", func(w *sk.Flow) error {
		_, err := add.Do(w, "refund", tillID(w.ID()), -o.Cents)
		return err
	})
	if _, err := sk.Run(w, "charge", func(_ context.Context, a sk.Attempt) (Order, error) {
		if a.Number() == 1 {
			return o, errors.New("no answer " + o.Note)
		}
		return o, nil
	}, sk.Retry{Attempts: 3, First: 10 * time.Millisecond}); err != nil {
		return o, err
	}
	charged.Report(w, "tell", o)
	v, err := approve.Await(w, "approval", time.Hour)
	if err == nil && !v.OK {
		err = sk.Reject(409, "refused", "it was not approved")
	}
	return o, err
}

// Register hosts them all. The command "open" of a till starts the basket with its id.
func Register(app *sk.App) {
	sk.Command[Order, sk.None](till, "open", sk.Public).Handle(app, func(t *sk.Turn, _ *Order, o Order) (sk.None, error) {
		basket.Send(t, string(till.ID(t)), o)
		return sk.None{}, nil
	})
	Checkout.Handle(app, Buy)
	owned.Handle(app, func(w *sk.Flow, o Order) (Order, error) {
		_, err := finish.Await(w, "end", time.Hour)
		return o, err
	})
	owned.Authorize(app, func(t *sk.Turn, run sk.RunInfo[Order], method string) error {
		if method == "start" && run.Input.Cents > 100 || t.Exists() && run.Starter != t.Caller() {
			return sk.Reject(403, "not_yours", "the run is another's, or too dear")
		}
		return nil
	})
	basket.Handle(app, func(w *sk.Flow, o Order) (Order, error) {
		child := Checkout.Go(w, "buy", "of "+w.ID(), o)
		if _, err := poke.Await(w, "poked", time.Hour); err != nil {
			return o, err
		}
		return child.Get()
	})
	basket.Schedule(app, "yearly", sk.Cron("0 0 29 2 *"), Order{})

	var seen sync.Map
	var executions atomic.Int64
	fickle.Handle(app, func(w *sk.Flow, o Order) (Order, error) {
		_, err := add.Do(w, "pay", "fickle", executions.Add(1))
		if _, again := seen.LoadOrStore(w.ID(), true); !again {
			panic("not yet")
		}
		return o, err
	})
	broken.Handle(app, func(w *sk.Flow, o Order) (Order, error) {
		return sk.Run(w, "try", func(context.Context, sk.Attempt) (Order, error) {
			return o, sk.Reject(409, o.Note, "it cannot be done")
		})
	})
}
