package shardkeeltest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// The function names an undo only behind its step, so the run has not recorded that of a step which is under way.
func TestACancelAtAnAddedStepLosesNoUndo(t *testing.T) {
	trip := sk.Workflow[sk.None, sk.None]("trip")
	var booked, refunded bool
	version := func(added bool) func(*sk.App) {
		step := func(w *sk.Flow, name string, do func() error) error {
			_, err := sk.Run(w, name, func(context.Context, sk.Attempt) (sk.None, error) { return sk.None{}, do() }, sk.Retry{Attempts: 5, First: time.Minute})
			return err
		}
		return func(app *sk.App) {
			trip.Handle(app, func(w *sk.Flow, none sk.None) (sk.None, error) {
				if added {
					if err := step(w, "screen", func() error { return nil }); err != nil {
						return none, err
					}
				}
				err := step(w, "book", func() error {
					booked = true
					if !added {
						return errors.New("the answer is lost")
					}
					return nil
				})
				w.Undo("book", func(w *sk.Flow) error {
					return step(w, "refund", func() error { refunded = true; return nil })
				})
				return none, errors.Join(err, w.Sleep("travel", time.Hour))
			})
		}
	}
	shardkeeltest.Run(t, version(false), func(t *testing.T, k *shardkeeltest.Kit) {
		if _, err := trip.Start(t.Context(), k.Cluster(), "t", sk.None{}); err != nil {
			t.Fatal(err)
		}
		k.Advance(time.Second)
		if err := trip.Cancel(t.Context(), k.Cluster(), "t"); err != nil {
			t.Fatal(err)
		}
		k.Deploy(version(true))
		k.Advance(2 * time.Minute)
		if _, err := trip.Wait(t.Context(), k.Cluster(), "t"); !errors.Is(err, sk.ErrCancelled) || !booked || !refunded {
			t.Errorf("the run has ended with %v; booked is %t, and refunded is %t", err, booked, refunded)
		}
	})
}
