package tables

import (
	"context"
	"strconv"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// The handler itself takes no time. It only waits for its slot again after each read.
func TestBusyNeighboursDoNotMakeADeadLetterOfATimerThatReads(t *testing.T) {
	l := newLab(sk.NewDispatcher("one", 1, 100))
	rows := sk.Table[int, int](l.Type, "rows")
	busy := sk.DefineCommand(l.Type, "busy", sk.Bare(func(*sk.Turn, *state) error { time.Sleep(600 * time.Millisecond); return nil }))
	sum := sk.DefineCommand(l.Type, "sum", sk.Bare(func(turn *sk.Turn, s *state) error {
		for n := range 20 {
			row, _ := rows.Get(turn, n+1)
			s.N += row
		}
		return nil
	}))
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		l.write(func(turn *sk.Turn) {
			for range 20 {
				rows.Append(turn, 1)
			}
			sum.SetTimer(turn, "sum", sk.After(time.Second), sk.None{})
		})
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
		defer cancel()
		for n := range 2 {
			go func() {
				for ctx.Err() == nil {
					_, _ = busy.Call(ctx, k.Cluster(), strconv.Itoa(n), sk.None{})
				}
			}()
		}
		k.Advance(31 * time.Minute)
		equal(t, "the sum", shardkeeltest.States(k, l.Type)["a"].N, 20)
		for _, letter := range k.DeadLetters() {
			t.Errorf("a dead letter: %v", letter)
			k.Discard(letter)
		}
	})
}

func TestReadsGoOnWhenTooManyHandlersWait(t *testing.T) {
	t.Parallel()
	const entities = 300
	l := newLab()
	rows := sk.Table[int, int](l.Type, "rows")
	shardkeeltest.Run(t, func(app *sk.App) {
		app.Host(l.Type)
		l.OnStop(app, func(turn *sk.Turn, s *state) error {
			s.N, _ = rows.Get(turn, 1)
			return nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		l.t, l.k = t, k
		for id := range entities {
			ok(t, l.try(strconv.Itoa(id), func(turn *sk.Turn, _ *state) error { rows.Append(turn, 7); return nil }))
		}
		k.Restart()
		for id, s := range shardkeeltest.States(k, l.Type) {
			equal(t, "what the stop hook of "+id+" has read", s.N, 7)
		}
	}, sk.Config{DispatcherWaiters: 1})
}
