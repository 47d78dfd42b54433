package transactions

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestATransferChangesBothOrNeither(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		b.fund(10, "a", "b")
		debit, credit := b.add.Step("b", money{-3}), b.add.Step("a", money{3})
		done := b.must(debit, credit)
		equal(t, "the results", []money{debit.Result(done), credit.Result(done)}, []money{{7}, {13}})

		// The holder rejects, and then the entity that decides.
		failedAt(t, b.try(b.transfer("a", "b", 14)...), 0, 409, "insufficient_funds")
		err := b.try(b.add.Step("a", money{8}), b.add.Step("b", money{-8}))
		failedAt(t, err, 1, 409, "insufficient_funds")
		equal(t, "it matches", errors.Is(err, errFunds), true)
		b.has(map[string]int{"a": 13, "b": 7})
	})
}

func TestAResultNeedsItsTransaction(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		step := b.add.Step("a", money{-1})
		failed, _ := sk.Transact(t.Context(), k.Cluster(), []sk.Step{step})
		for says, done := range map[string]*sk.Committed{"has not succeeded": failed, "is not one of": b.must(b.add.Step("a", money{1}))} {
			func() {
				defer func() {
					equal(t, "the panic says that it "+says, strings.Contains(fmt.Sprint(recover()), says), true)
				}()
				step.Result(done)
			}()
		}
	})
}

func TestEveryEffectAppearsOnlyWithTheCommit(t *testing.T) {
	b := newBank()
	rich := sk.Index(b.wallet, "by_cents", func(_ string, w *money) []sk.Entry[int, int] { return []sk.Entry[int, int]{{Key: w.Cents}} })
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var steps []sk.Step
		for _, id := range []string{"a", "m"} {
			steps = append(steps, b.add.Step(id, money{5}), b.do(id, func(t *sk.Turn) {
				b.add.SetTimer(t, "later", sk.After(time.Hour), money{100})
				b.add.Send(t, "told", money{1})
			}))
		}
		// In the first try all others are held, and in the second "m" decides.
		failedAt(t, b.try(append(slices.Clone(steps), b.add.Step("z", money{-1}))...), 4, 409, "insufficient_funds")
		k.Advance(2 * time.Hour)
		b.has(map[string]int{})
		equal(t, "what is left", len(b.lines("a"))+len(k.Events(b.wallet, "a"))+len(k.Timers(b.wallet, "a"))+len(shardkeeltest.Entries(k, rich)), 0)

		b.must(steps...)
		page, err := rich.Find(t.Context(), k.Cluster(), sk.Range[int]{From: new(5)})
		ok(t, err)
		equal(t, "the entries, at once", len(page.Items), 2)
		k.Restart()
		k.Advance(time.Hour)
		b.has(map[string]int{"a": 105, "m": 105, "told": 2})
		for _, id := range []string{"a", "m"} {
			equal(t, "the rows", b.lines(id), []int{5, 100})
			equal(t, "the events", shardkeeltest.Events(k, b.added, id), []money{{5}, {100}})
		}
	})
}

// inBothRoles runs a test with an entity that is held, and with one that decides. Each transaction gets a step of "m".
func inBothRoles(t *testing.T, options []sk.TypeOption, test func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step), more ...func(*bank, *sk.App)) {
	t.Parallel()
	for _, id := range []string{"a", "z"} {
		t.Run(id, func(t *testing.T) {
			b := newBank(options...)
			b.test(t, func(t *testing.T, _ *shardkeeltest.Kit) {
				test(t, b, id, func(steps ...sk.Step) []sk.Step { return append(steps, b.do("m", func(*sk.Turn) {})) })
			}, func(app *sk.App) {
				for _, register := range more {
					register(b, app)
				}
			})
		})
	}
}

func TestAStepSeesTheEarlierStepsOfItsEntity(t *testing.T) {
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		b.fund(1, id)
		before, between, after := b.view.Step(id), b.view.Step(id), b.view.Step(id)
		done := b.must(with(
			before, b.add.Step(id, money{2}), between,
			b.do(id, func(turn *sk.Turn) {
				b.add.SetTimer(turn, "kept", sk.After(time.Minute), money{100})
				b.add.SetTimer(turn, "dropped", sk.After(time.Minute), money{1000})
				b.add.Send(turn, "other", money{1}, sk.Named("note"))
				b.ledger.Put(turn, 50, money{50})
				b.ledger.Delete(turn, 1)
			}),
			b.look.Step(id, b.script(func(turn *sk.Turn, _ *money) error {
				equal(t, "the rows", b.ledger.Len(turn), 2)
				equal(t, "the timer", turn.HasTimer("dropped"), true)
				return nil
			})),
			b.do(id, func(turn *sk.Turn) {
				turn.CancelTimer("dropped")
				turn.CancelSend("note")
				b.ledger.Delete(turn, 50)
			}),
			b.add.Step(id, money{4}), after,
		)...)
		equal(t, "the views", []money{before.Result(done), between.Result(done), after.Result(done)}, []money{{1}, {3}, {7}})

		// Only the last version is the entity's.
		for _, stale := range []string{before.Version(done), between.Version(done)} {
			failedAt(t, b.try(with(b.add.Step(id, money{1}, sk.IfMatch(stale)))...), 0, 412, "if_match")
		}
		now := sk.IfMatch(`"` + after.Version(done) + `"`) // as an ETag has it
		b.must(with(b.add.Step(id, money{8}, now), b.add.Step(id, money{16}, now))...)
		b.k.Advance(time.Hour)
		b.has(map[string]int{id: 131, "m": 0})
		equal(t, "the rows", b.lines(id), []int{2, 4, 8, 16, 100})
	})
}

func TestAStepCanFollowItsEntitysDelete(t *testing.T) {
	bonus := func(b *bank, app *sk.App) {
		b.wallet.OnStart(app, func(t *sk.Turn, w *money) error {
			if !t.Exists() && b.wallet.ID(t) != "m" {
				w.Cents = 100
			}
			return nil
		})
	}
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		b.fund(1, id)
		b.alone(id, func(t *sk.Turn) { b.add.SetTimer(t, "old", sk.After(time.Minute), money{1000}) })
		failedAt(t, b.try(with(b.wallet.DeleteStep(id), b.view.Step(id))...), 1, 404, "not_found")

		b.must(with(b.do(id, func(t *sk.Turn) { b.add.Send(t, "m", money{1}) }), b.wallet.DeleteStep(id), b.add.Step(id, money{7}))...)
		b.k.Advance(time.Hour)
		b.has(map[string]int{id: 107, "m": 1})
		equal(t, "the rows", b.lines(id), []int{7})

		b.must(with(b.add.Step(id, money{1}), b.do(id, func(t *sk.Turn) { t.Delete() }))...)
		b.has(map[string]int{"m": 1})
	}, bonus)
}

func TestAStepCancelsAnEarlierSend(t *testing.T) {
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		b.alone(id, func(t *sk.Turn) {
			b.add.Send(t, "other", money{1}, sk.Named("kept"), sk.Delay(time.Minute))
			b.add.Send(t, "other", money{10}, sk.Named("gone"), sk.Delay(time.Minute))
		})
		failedAt(t, b.try(with(b.do(id, func(t *sk.Turn) { t.CancelSend("kept") }), b.add.Step("zz", money{-1}))...), 1, 409, "")
		b.must(with(b.do(id, func(t *sk.Turn) { t.CancelSend("gone") }))...)
		b.k.Advance(time.Hour)
		b.has(map[string]int{id: 0, "m": 0, "other": 1})
	})
}

func TestAStepThatMisbehavesChangesNothing(t *testing.T) {
	inBothRoles(t, nil, func(t *testing.T, b *bank, id string, with func(...sk.Step) []sk.Step) {
		for _, c := range []struct {
			status int
			says   string
			do     func(*sk.Turn)
		}{
			{400, "made a call of its own", func(t *sk.Turn) { _, _ = b.add.Ask(t, "other", money{1}) }},
			{400, "made a call of its own", func(t *sk.Turn) { _, _ = b.view.Get(t.Context(), t.Cluster(), "other") }},
			{400, "made a call of its own", func(t *sk.Turn) { _, _ = sk.Transact(t.Context(), t.Cluster(), b.transfer("x", "y", 0)) }},
			{500, "handler_failed", func(*sk.Turn) { panic("on purpose") }},
			{500, "handler_failed", func(*sk.Turn) { runtime.Goexit() }},
			{503, "did not finish", func(t *sk.Turn) { <-t.Context().Done() }},
		} {
			failedAt(t, b.try(with(b.add.Step(id, money{1}), b.do(id, c.do))...), 1, c.status, c.says)
			b.has(map[string]int{})
		}
	})
}

func TestBadStepsAreNamed(t *testing.T) {
	b := newBank()
	nothing := sk.Bare(func(*sk.Turn, *money) error { return nil })
	local := sk.Entity[otherID, money]("cache", sk.Local())
	touch := sk.DefineCommand(local, "touch", nothing)
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		good := b.add.Step("a", money{1})
		failedAt(t, b.try(), -1, 400, "no steps")
		failedAt(t, b.try(slices.Repeat([]sk.Step{good}, 101)...), 100, 400, "at most 100")
		failedAt(t, b.try(good, nil), 1, 400, "empty")
		failedAt(t, b.try(good, b.add.Step("", money{1})), 1, 400, "invalid_id")
		failedAt(t, b.try(good, b.add.Step("b", money{1}, sk.IfMatch(""))), 1, 400, "IfMatch")
		failedAt(t, b.try(good, touch.Step("b", sk.None{})), 1, 400, "local region")

		// These are declared otherwise than the worker has them.
		stray := func(typ, method string) sk.Step {
			return sk.Command[sk.None, sk.None](sk.Entity[string, money](typ), method).Step("b", sk.None{})
		}
		failedAt(t, b.try(good, stray("cache", "touch")), 1, 400, "local region")
		failedAt(t, b.try(good, stray("purse", "add")), 1, 404, "unknown_type")
		failedAt(t, b.try(good, stray("wallet", "spend")), 1, 404, "unknown_method")
		failedAt(t, b.try(good, stray("wallet", "add")), 1, 400, "invalid_input")
		_, err := sk.Transact(t.Context(), k.As("ann"), []sk.Step{good, b.look.Step("b", script{})})
		failedAt(t, err, 1, 404, "unknown_method")
		b.has(map[string]int{})

		var hundred []sk.Step
		want := map[string]int{}
		for n := range 100 {
			hundred, want[fmt.Sprint(n)] = append(hundred, b.add.Step(fmt.Sprint(n), money{n})), n
		}
		b.must(hundred...)
		b.has(want)
	}, func(app *sk.App) { app.Host(local) })
}

func TestASingletonTakesPart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"fees", "zakat"} {
		t.Run(name, func(t *testing.T) {
			b, till := newBank(), sk.Singleton[money](name)
			pay := sk.SingletonCommand[money, money](till, "pay")
			b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				b.fund(3, "a")
				fee := pay.Step(money{2})
				b.must(b.add.Step("a", money{-2}), fee)
				failedAt(t, b.try(b.add.Step("a", money{-2}), fee), 0, 409, "")
				k.Restart()
				equal(t, "the fees", fee.Result(b.must(fee)), money{4})
			}, func(app *sk.App) {
				pay.Handle(app, func(_ *sk.Turn, s *money, in money) (money, error) { s.Cents += in.Cents; return *s, nil })
			})
		})
	}
}
