package transactions

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func (b *bank) oneReply() sk.Transacted {
	b.t.Helper()
	replies := b.takeReplies()
	if len(replies) != 1 {
		b.t.Fatalf("got the replies %+v, want one", replies)
	}
	return replies[0]
}

func TestAHandlerStartsOneAndGetsItsOutcome(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		var started string
		start := func(t *sk.Turn) { started = t.Transact(b.transfer("a", "z", 7), b.settled) }
		b.alone("a", start)
		reply := b.oneReply()
		to, amount, err := sk.InputOf(reply, 1, b.add)
		ok(t, err)
		left, err := sk.ResultOf(reply, 0, b.add)
		ok(t, err)
		equal(t, "the reply", []any{reply.MessageID, to, amount, left}, []any{started, "z", money{7}, money{3}})
		_, err = sk.ResultOf(reply, 0, b.view)
		equal(t, "another method has no result", err != nil, true)

		b.alone("a", start)
		reply = b.oneReply()
		_, err = sk.ResultOf(reply, 1, b.add)
		failedAt(t, err, 0, 409, "insufficient_funds")
		equal(t, "it matches", errors.Is(reply.Err(), errFunds), true)

		b.alone("a", func(t *sk.Turn) {
			t.Transact([]sk.Step{b.view.Step("z"), b.view.Step("a", sk.IfMatch("old"))}, b.settled)
		})
		failedAt(t, b.oneReply().Err(), 1, 412, "")
		equal(t, "the dead letters", len(k.DeadLetters()), 0)
		b.has(map[string]int{"a": 3, "z": 7})
	})
}

func TestOneThatNobodyAwaitsIsADeadLetterIfItIsRejected(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.alone("m", func(t *sk.Turn) { t.Transact(b.transfer("a", "z", 7), nil) })
		letters := k.DeadLetters()
		if len(letters) != 1 || letters[0].Cause.Code != "insufficient_funds" || *letters[0].Cause.Step != 0 {
			t.Fatalf("got the letters %+v", letters)
		}
		b.fund(7, "a")
		k.Retry(letters[0])
		b.has(map[string]int{"a": 0, "m": 0, "z": 7})
	})
}

func TestAStepThatKeepsFailingEndsAStoredTransaction(t *testing.T) {
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		for _, do := range []func(*sk.Turn){func(*sk.Turn) { panic("on purpose") }, func(t *sk.Turn) { <-t.Context().Done() }} {
			steps := with(b.add.Step(id, money{1}), b.do(id, do))
			b.alone("s", func(t *sk.Turn) { t.Transact(steps, b.settled) })
			b.k.Advance(time.Hour)
			failedAt(t, b.oneReply().Err(), 1, 410, "handler_failed")
			b.has(map[string]int{"s": 0})
		}
	})
}

func TestASlowStoredTransactionEndsBesideCalls(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		slow := func(*sk.Turn) { time.Sleep(8 * time.Second) }
		steps := []sk.Step{b.add.Step("a", money{1}), b.do("b", slow), b.do("c", slow), b.do("z", slow)}
		b.alone("s", func(t *sk.Turn) { t.Transact(steps, b.settled) })
		for range 300 {
			_, _ = b.view.Get(t.Context(), k.Cluster(), "a") // it may wait too long
			time.Sleep(time.Second)
		}
		ok(t, b.oneReply().Err())
		b.has(map[string]int{"a": 1, "b": 0, "c": 0, "s": 0, "z": 0})
	})
}

func TestAStoredTransactionCanBeDelayedAndCancelled(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		b.alone("s", func(t *sk.Turn) {
			t.Transact(b.transfer("a", "z", 1), nil, sk.Delay(time.Minute))
			t.Transact(b.transfer("a", "z", 2), b.settled, sk.Delay(time.Minute), sk.Named("second"))
		})
		b.alone("s", func(t *sk.Turn) { t.CancelSend("second") })
		failedAt(t, b.oneReply().Err(), -1, 410, "cancelled")
		k.Outage(time.Hour)
		b.has(map[string]int{"a": 9, "s": 0, "z": 1})
	})
}

func TestAStoredTransactionWaitsForItsTypes(t *testing.T) {
	b := newBank()
	// Its name sorts before the wallets, and its prefix after.
	late := sk.Entity[otherID, money]("late", sk.Prefix("zzz"))
	take := sk.DefineCommand(late, "take", func(_ *sk.Turn, s *money, in money) (money, error) { *s = in; return in, nil })
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		b.alone("a", func(t *sk.Turn) {
			t.Transact([]sk.Step{b.add.Step("a", money{-4}), take.Step("x", money{4})}, b.settled)
		})
		k.Advance(time.Hour)
		if waiting := k.Waiting(); len(waiting) != 1 || waiting[0].Reason != "no_type" {
			t.Errorf("got %+v, want one that waits for its type", waiting)
		}
		k.Deploy(b.hosted(func(app *sk.App) { app.Host(late) }))
		k.Advance(time.Minute)
		ok(t, b.oneReply().Err())
		b.has(map[string]int{"a": 6})
		equal(t, "the other type", shardkeeltest.States(k, late), map[otherID]money{"x": {4}})
	})
}

func TestAStoredTransactionThatCanNeverRunIsRejectedAtOnce(t *testing.T) {
	b := newBank()
	var locals []*sk.Type[otherID, money]
	// The first is held, and the second would decide.
	for _, name := range []string{"cache", "zcache"} {
		local := sk.Entity[otherID, money](name, sk.Local(), sk.Domain("caches"))
		sk.DefineCommand(local, "touch", sk.Bare(func(*sk.Turn, *money) error { return nil }))
		locals = append(locals, local)
	}
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		// A remote handler, or a program with a declaration of its own, knows only the name.
		touch := func(name string) sk.Step {
			return sk.Command[sk.None, sk.None](sk.Entity[string, money](name), "touch").Step("b", sk.None{})
		}
		for _, c := range []struct {
			step sk.Step
			says string
		}{
			{touch("cache"), "local region"},
			{touch("zcache"), "local region"},
			{b.do("a", func(t *sk.Turn) { _, _ = b.add.Ask(t, "b", money{1}) }), "made a call of its own"},
		} {
			b.alone("s", func(t *sk.Turn) { t.Transact([]sk.Step{b.add.Step("z", money{1}), c.step}, b.settled) })
			failedAt(t, b.oneReply().Err(), 1, 400, c.says)
		}
		b.has(map[string]int{"s": 0})
		equal(t, "the dead letters", len(k.DeadLetters()), 0)
	}, func(app *sk.App) { app.Host(locals[0], locals[1]) })
}

func TestASlowStoredTransactionRunsItsStepsOnce(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var runs atomic.Int32
		slow := func(t *sk.Turn) { runs.Add(1); work(t, 8*time.Second) }
		steps := []sk.Step{b.do("a", slow), b.do("b", slow), b.do("c", slow), b.add.Step("z", money{1})}
		b.alone("s", func(t *sk.Turn) { t.Transact(steps, b.settled) })
		k.Advance(time.Hour)
		ok(t, b.oneReply().Err())
		equal(t, "the runs", runs.Load(), 3)
	})
}
