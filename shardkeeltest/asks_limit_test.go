package shardkeeltest

import (
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestATimerThatAsksForLargeResultsGoesOn(t *testing.T) {
	typ := sk.Entity[string, int]("poller")
	begin, poll := sk.Command[sk.None, sk.None](typ, "begin"), sk.Command[sk.None, sk.None](typ, "poll")
	refresh := sk.Command[sk.None, string](typ, "refresh")
	Run(t, func(app *sk.App) {
		begin.Handle(app, func(t *sk.Turn, _ *int, in sk.None) (sk.None, error) {
			poll.SetTimer(t, "poll", sk.Every(time.Minute), in)
			return in, nil
		})
		poll.Handle(app, func(t *sk.Turn, _ *int, in sk.None) (sk.None, error) {
			_, err := refresh.Ask(t, "document", in)
			return in, err
		})
		refresh.Handle(app, func(*sk.Turn, *int, sk.None) (string, error) { return strings.Repeat("x", 1<<20), nil })
	}, func(t *testing.T, k *Kit) {
		if _, err := begin.Call(t.Context(), k.Cluster(), "a", sk.None{}); err != nil {
			t.Fatal(err)
		}
		k.Advance(time.Hour)
		if dead := k.DeadLetters(); len(dead) > 0 {
			t.Errorf("%d ticks are dead letters", len(dead))
		}
	})
}
