package transactions

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func (b *bank) keyed(c *sk.Cluster, key string, steps ...sk.Step) error {
	_, err := sk.Transact(b.t.Context(), c, steps, sk.IdempotencyKey(key))
	return err
}

func TestAKeyGivesTheFirstAnswer(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		debit, credit := b.add.Step("a", money{-10}), b.add.Step("z", money{10})
		for range 2 {
			done, err := sk.Transact(t.Context(), k.Cluster(), []sk.Step{debit, credit}, sk.IdempotencyKey("one"))
			ok(t, err)
			equal(t, "the result", credit.Result(done), money{10})
			k.Restart()
		}
		failedAt(t, b.keyed(k.Cluster(), "one", b.transfer("a", "z", 9)...), -1, 422, "idempotency_mismatch")

		// A holder's rejection is kept too, with its step.
		for range 2 {
			failedAt(t, b.keyed(k.Cluster(), "two", credit, debit), 1, 409, "insufficient_funds")
			b.fund(10, "a")
		}
		// Other entities, another caller and a plain call each have keys of their own.
		ok(t, b.keyed(k.Cluster(), "one", b.transfer("b", "z", 0)...))
		ok(t, b.keyed(k.As("ann"), "one", debit, credit))
		_, err := b.add.Call(t.Context(), k.Cluster(), "z", money{1}, sk.IdempotencyKey("one"))
		ok(t, err)
		b.has(map[string]int{"a": 10, "b": 0, "z": 21})
	})
}

func TestACopyNeverReportsWhatTheFirstHasCaused(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		for key, condition := range map[string]bool{"funds": false, "version": true} {
			view := b.view.Step("a")
			done := b.must(b.add.Step("a", money{10}), view)
			debit, gate := b.add.Step("a", money{-10}), make(chan struct{})
			if condition {
				debit = b.add.Step("a", money{-10}, sk.IfMatch(view.Version(done)))
			}
			slow := b.do("z", func(*sk.Turn) { <-gate })
			send := func() error { return b.keyed(k.Cluster(), key, debit, slow) }
			first, second := b.background(send), b.background(send)
			close(gate)
			ok(t, errors.Join(<-first, <-second))
		}
		b.has(map[string]int{"a": 0, "z": 0})
	})
}

func TestEachStepIsAuthorized(t *testing.T) {
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		steps := with(b.add.Step(id, money{1}), b.wallet.DeleteStep(id))
		failedAt(t, b.keyed(b.k.As("ann"), "k", steps...), 1, 403, "ann may not delete")
		b.has(map[string]int{})

		// The refusal was no answer to keep. A repeat is not judged again.
		b.fund(1, "permit")
		ok(t, b.keyed(b.k.As("ann"), "k", steps...))
		b.fund(-1, "permit")
		ok(t, b.keyed(b.k.As("ann"), "k", steps...))
		failedAt(t, b.keyed(b.k.As("ann"), "other", steps...), 1, 403, "")

		b.fund(1, "permit")
		failedAt(t, b.keyed(b.k.As("ann"), "k", b.view.Step("permit"), b.wallet.DeleteStep("z")), 1, 409, "which this transaction holds")
	}, func(b *bank, app *sk.App) {
		b.wallet.Authorize(app, func(t *sk.Turn, _ *money, method string) error {
			if method != "delete" {
				return nil
			} else if permit, _ := b.view.Get(t.Context(), t.Cluster(), "permit"); permit.Cents == 0 {
				return sk.Reject(403, "forbidden", t.Caller()+" may not delete")
			}
			return nil
		})
	})
}

func TestAStepHasItsOwnLastingMessageID(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var ids []string
		note := func(t *sk.Turn) { ids = append(ids, t.MessageID()) }
		steps := []sk.Step{b.do("a", note), b.do("a", note), b.do("z", func(t *sk.Turn) {
			if note(t); len(ids) == 3 {
				panic("on purpose")
			}
		})}
		failedAt(t, b.keyed(k.Cluster(), "k", steps...), 2, 500, "")
		ok(t, b.keyed(k.Cluster(), "k", steps...))
		equal(t, "the second run's ids", ids[3:], ids[:3])
		equal(t, "they differ", ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], true)
	})
}

func TestAHandlerThatRunsAgainDoesNotRepeatItsTransaction(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		var runs atomic.Int32
		waits := b.script(func(turn *sk.Turn, _ *money) error {
			_, err := sk.Transact(turn.Context(), turn.Cluster(), b.transfer("a", "z", 1))
			_, own := sk.Transact(turn.Context(), turn.Cluster(), b.transfer("z", "m", 1))
			failedAt(t, own, 1, 409, "call_cycle")
			if runs.Add(1) < 3 {
				return errors.New("on purpose")
			}
			return err
		})
		b.alone("m", func(t *sk.Turn) { b.run.Send(t, "m", waits) })
		k.Advance(time.Minute)
		equal(t, "the runs", runs.Load(), 3)
		b.has(map[string]int{"a": 9, "m": 0, "z": 1})
	})
}

func TestANullCountsInARepeatOnlyWhereItIsData(t *testing.T) {
	type (
		patch struct {
			Set map[string]*int `json:"set"`
		}
		note struct {
			Text *string `json:"text"`
		}
	)
	b := newBank()
	edit := sk.DefineCommand(b.wallet, "edit", sk.NoResult(func(*sk.Turn, *money, patch) error { return nil }))
	write := sk.DefineCommand(b.wallet, "write", sk.NoResult(func(*sk.Turn, *money, note) error { return nil }))
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		other := b.add.Step("m", money{1})
		for _, id := range []string{"a", "z"} {
			for key, first := range map[string]patch{"none": {map[string]*int{}}, "one": {map[string]*int{"x": nil}}} {
				ok(t, b.keyed(k.Cluster(), key, edit.Step(id, first), other))
				ok(t, b.keyed(k.Cluster(), key, edit.Step(id, first), other))
				failedAt(t, b.keyed(k.Cluster(), key, edit.Step(id, patch{map[string]*int{"y": nil}}), other), -1, 422, "")
			}
			bare := sk.Command[sk.None, sk.None](sk.Entity[string, money]("wallet"), "write")
			ok(t, b.keyed(k.Cluster(), "field", write.Step(id, note{}), other))
			ok(t, b.keyed(k.Cluster(), "field", bare.Step(id, sk.None{}), other))
		}
		b.has(map[string]int{"a": 0, "m": 6, "z": 0})
	})
}

func TestARejectionIsRepeatedForAnInputThatOnlyLacksANull(t *testing.T) {
	type note struct {
		Text *string `json:"text"`
	}
	b := newBank()
	write := sk.DefineCommand(b.wallet, "write", sk.NoResult(func(*sk.Turn, *money, note) error { return nil }))
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		bare := sk.Command[sk.None, sk.None](sk.Entity[string, money]("wallet"), "write")
		for _, id := range []string{"z", "a"} {
			debit := b.add.Step(id, money{-1})
			equal(t, "the first", errors.Is(b.keyed(k.Cluster(), "k", write.Step("m", note{}), debit), errFunds), true)
			if err := b.keyed(k.Cluster(), "k", bare.Step("m", sk.None{}), debit); !errors.Is(err, errFunds) {
				t.Errorf("the repeat, where %q rejects: %v", id, err)
			}
		}
	})
}
