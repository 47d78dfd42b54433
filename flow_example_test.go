package shardkeel_test

import (
	"context"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// A trial is charged for after a month, unless its user has quit by then.
func ExampleWorkflow() {
	type Trial struct {
		Card string `json:"card"`
	}
	trial := sk.Workflow[Trial, string]("trial", sk.Public)
	quit := sk.Signal[sk.None](trial, "quit", sk.Public)
	charge := func(_ context.Context, card, key string) (string, error) { return card + " " + key, nil }

	trial.Handle(sk.NewApp(), func(w *sk.Flow, in Trial) (string, error) {
		first, err := w.First("quit or stay", quit.Next(w, "quit"), w.Timer("month", 30*24*time.Hour))
		if err != nil || first == 0 {
			return "", err
		}
		return sk.Run(w, "charge", func(ctx context.Context, a sk.Attempt) (string, error) {
			return charge(ctx, in.Card, a.Key())
		}, sk.Timeout(20*time.Second))
	})
}
