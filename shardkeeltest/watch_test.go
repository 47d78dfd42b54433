package shardkeeltest_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// A watching is a loop over a watch, to be read once the kit has settled.
type watching struct {
	k       *shardkeeltest.Kit
	updates []sk.Update
	err     error
}

func follow(k *shardkeeltest.Kit, watch iter.Seq2[sk.Update, error]) *watching {
	w := &watching{k: k}
	go func() {
		for update, err := range watch {
			if w.err = err; err == nil {
				w.updates = append(w.updates, update)
			}
		}
	}()
	k.Settle()
	return w
}

func (w *watching) seen() string {
	w.k.Settle()
	var all []string
	for _, u := range w.updates {
		all = append(all, u.Name+string(u.Data))
	}
	if w.err != nil {
		all = append(all, code(w.err))
	}
	return strings.Join(all, " ")
}

func (l *lab) emit(texts ...string) {
	l.turn(func(t *sk.Turn) {
		for _, text := range texts {
			noted.Emit(t, text)
		}
	})
	l.Settle()
}

func TestAWatchResumesAndResets(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		from := func(cursor string) *watching {
			return follow(l.Kit, probe.Watch(t.Context(), l.Cluster(), "p", cursor))
		}
		w := from("")
		l.emit("a", "b")
		l.Advance(5 * time.Minute)
		l.emit("c")
		equal(t, "from the start", w.seen(), `view noted"a" noted"b" noted"c"`)
		text, ok := noted.Of(w.updates[1])
		equal(t, "the typed event", fmt.Sprint(text, ok), "atrue")
		_, ok = noted.Of(w.updates[0])
		equal(t, "a view as an event", ok, false)

		afterA := w.updates[1].Cursor
		equal(t, "from a cursor", from(afterA).seen(), `noted"b" noted"c"`)
		for _, cursor := range []string{"nonsense", "\xff", strings.Repeat("9", 1<<20)} {
			equal(t, "from no cursor", from(cursor).seen(), "reset")
		}
		l.emit("d", "e", "f")
		equal(t, "from before the history", from(afterA).seen(), "reset")

		w = from("")
		equal(t, "the delete", probe.Delete(t.Context(), l.Cluster(), "p"), nil)
		l.Settle()
		l.emit("g")
		equal(t, "through a delete", w.seen(), `view reset noted"g"`)
	})
}

func TestAWatchEnds(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		w := follow(l.Kit, probe.Watch(ctx, l.Cluster(), "p", ""))
		l.Advance(time.Minute)
		equal(t, "with its context", w.seen(), "view unavailable")
		equal(t, "the cause", errors.Is(w.err, context.DeadlineExceeded), true)

		outsider, began := l.As("ann"), time.Now()
		w = follow(l.Kit, probe.Watch(t.Context(), outsider, "p", ""))
		equal(t, "the close", outsider.Close(), nil)
		equal(t, "with its connection", w.seen(), "view unavailable")
		equal(t, "the close was prompt", time.Since(began) < time.Second, true)
		equal(t, "after that", follow(l.Kit, probe.Watch(t.Context(), outsider, "p", "")).seen(), "unavailable")

		w, began = follow(l.Kit, probe.Watch(t.Context(), l.Cluster(), "p", "")), time.Now()
		l.Restart()
		equal(t, "with its worker", w.seen(), "view unavailable")
		equal(t, "the restart was prompt", time.Since(began) < 5*time.Second, true)

		equal(t, "of a local type", follow(l.Kit, draft.Watch(t.Context(), l.Cluster(), "d", "")).seen(), "method_not_allowed")
		equal(t, "of a bad id", follow(l.Kit, probe.Watch(t.Context(), l.Cluster(), "", "")).seen(), "invalid_id")

		var inHandler error
		l.turn(func(t *sk.Turn) {
			for _, inHandler = range desk.Watch(t.Context(), t.Cluster(), "") {
				break
			}
		})
		equal(t, "in a handler", code(inHandler), "invalid_request")

		other := sk.Entity[probeID, int]("probe")
		sk.Event[int](other, "noted")
		w = follow(l.Kit, other.Watch(t.Context(), l.Cluster(), "p", ""))
		l.emit("no number")
		equal(t, "with another declaration", w.seen(), "view invalid_result")
	})
}

func TestWatchingASingletonAndARun(t *testing.T) {
	t.Parallel()
	tally := sk.Singleton[int]("tally")
	total := sk.DefineSingletonView(tally, func(_ *sk.Turn, n *int) (int, error) { return *n, nil })
	bump := sk.DefineSingletonCommand(tally, "bump", count)
	job := sk.Workflow[int, int]("job")
	progress := sk.WorkflowEvent[int](job, "progress")
	shardkeeltest.Run(t, func(app *sk.App) {
		app.Host(tally)
		job.Handle(app, func(w *sk.Flow, n int) (int, error) {
			progress.Report(w, "half", n)
			return n, nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		_, err := bump.Call(t.Context(), k.Cluster(), sk.None{})
		equal(t, "the bump", err, nil)
		n, _ := total.Of(follow(k, tally.Watch(t.Context(), k.Cluster(), "")).updates[0])
		equal(t, "the singleton's view", n, 1)

		w := follow(k, job.Watch(t.Context(), k.Cluster(), "j", ""))
		_, err = job.Call(t.Context(), k.Cluster(), "j", 50)
		equal(t, "the run", err, nil)
		k.Settle()
		var seen []any
		for _, u := range w.updates {
			if s, ok := job.StatusOf(u); ok {
				seen = append(seen, s.Status)
			} else if n, ok := progress.Of(u); ok {
				seen = append(seen, n)
			}
		}
		equal(t, "the run's updates", seen, []any{sk.Status(""), sk.StatusRunning, 50, sk.StatusDone})
	})
}
