package shardkeeltest

import (
	"log/slog"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage"
)

// A run without a mark is not counted, so such a tick could end workers for ever.
func TestATickThatHasEndedAWorkerRunsUnderAMarkAfterWaitingForOthers(t *testing.T) {
	node := sk.Entity[string, int]("node", sk.Shards(1))
	set, slow, killer := sk.Command[sk.None, sk.None](node, "set"), sk.Command[sk.None, sk.None](node, "slow"), sk.Command[sk.None, sk.None](node, "killer")
	brief := sk.Command[sk.None, sk.None](node, "brief")
	var onKiller func(id string) error
	Run(t, func(app *sk.App) {
		set.Handle(app, func(t *sk.Turn, _ *int, in sk.None) (sk.None, error) {
			if node.ID(t) == "neighbour" {
				slow.SetTimer(t, "slow", sk.After(1500*time.Millisecond), in)
			} else {
				killer.SetTimer(t, "killer", sk.After(time.Second), in)
				brief.SetTimer(t, "brief", sk.After(1500*time.Millisecond), in) // lets the neighbour begin first
			}
			return in, nil
		})
		slow.Handle(app, func(_ *sk.Turn, _ *int, in sk.None) (sk.None, error) { time.Sleep(time.Second); return in, nil })
		brief.Handle(app, func(_ *sk.Turn, _ *int, in sk.None) (sk.None, error) { time.Sleep(time.Millisecond); return in, nil })
		killer.Handle(app, func(t *sk.Turn, _ *int, in sk.None) (sk.None, error) { return in, onKiller(t.MessageID()) })
	}, func(t *testing.T, k *Kit) {
		mark := func(process string, verb storage.RunVerb, id string) (others int) {
			counts, err := k.data.Connect().MarkRuns(t.Context(), process, []storage.RunStep{{Verb: verb, Message: id}})
			if err != nil {
				t.Error(err)
				return -1
			}
			return counts[0]
		}
		// The first run leaves the mark of a process that has ended, and the tick due.
		onKiller = func(id string) error { mark("ended", storage.BeginRun, id); panic("ends its worker") }
		for _, id := range []string{"neighbour", "doomed"} {
			if _, err := set.Call(t.Context(), k.Cluster(), id, sk.None{}); err != nil {
				t.Fatal(err)
			}
		}
		k.Advance(1100 * time.Millisecond)
		marks := 0
		onKiller = func(id string) error { marks = mark("observer", storage.TryRun, id); return nil }
		k.Outage(2 * time.Second)
		if k.Advance(time.Minute); marks != 2 {
			t.Errorf("the tick ran with %d marks, want the old one and its own", marks)
		}
	}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
}
