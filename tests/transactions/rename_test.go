package transactions

import (
	"errors"
	"fmt"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func renamedBank() *bank { return bankOf("purse", sk.Prefix("wallet")) }

func acrossRenames(t *testing.T, test func(t *testing.T, b, next *bank)) {
	t.Run("renamed", func(t *testing.T) { test(t, newBank(), renamedBank()) })
	t.Run("renamed back", func(t *testing.T) { test(t, renamedBank(), newBank()) })
}

// The handler of a send waits for a transfer, and then has to run again. A deploy comes in between.
func TestAHandlersTransactionTakesEffectOnceAcrossARename(t *testing.T) {
	for _, how := range []string{"transact", "ask"} {
		t.Run(how, func(t *testing.T) {
			acrossRenames(t, func(t *testing.T, b, next *bank) {
				for _, x := range []*bank{b, next} {
					x.scripts.Store("pay", func(turn *sk.Turn, _ *money) (err error) {
						if how == "ask" {
							if _, err = x.add.Ask(turn, "a", money{-3}); err == nil {
								_, err = x.add.Ask(turn, "z", money{3})
							}
						} else {
							_, err = sk.Transact(turn.Context(), turn.Cluster(), x.transfer("a", "z", 3))
						}
						if err == nil && x == b {
							return errors.New("a passing failure")
						}
						return err
					})
				}
				b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
					next.t, next.k = t, k
					b.fund(10, "a")
					b.alone("m", func(t *sk.Turn) { b.run.Send(t, "m", script{"pay"}) })
					k.Advance(time.Second)
					b.has(map[string]int{"a": 7, "m": 0, "z": 3})
					k.Deploy(next.hosted())
					k.Advance(time.Hour)
					next.has(map[string]int{"a": 7, "m": 0, "z": 3})
				})
			})
		})
	}
}

func TestAStoredTransactionKeepsItsOrderAcrossARename(t *testing.T) {
	for _, how := range []string{"transact", "send"} {
		t.Run(how, func(t *testing.T) {
			acrossRenames(t, func(t *testing.T, b, next *bank) {
				began := time.Time{}
				for _, x := range []*bank{b, next} {
					x.scripts.Store("credit", func(_ *sk.Turn, w *money) error {
						if time.Since(began) < 5*time.Second {
							return errors.New("a passing failure")
						}
						w.Cents += 5
						return nil
					})
				}
				b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
					next.t, next.k, began = t, k, time.Now()
					b.fund(10, "a")
					b.alone("s", func(t *sk.Turn) {
						if how == "send" {
							b.run.Send(t, "z", script{"credit"})
						} else {
							t.Transact([]sk.Step{b.add.Step("a", money{-5}), b.run.Step("z", script{"credit"})}, nil)
						}
					})
					k.Deploy(next.hosted())
					next.alone("s", func(t *sk.Turn) { next.add.Send(t, "z", money{-5}) })
					k.Advance(time.Hour)
					for _, d := range k.DeadLetters() {
						t.Errorf("a dead letter: %s of %v: %s", d.Method, d.To, d.Cause.Code)
					}
					equal(t, "z", shardkeeltest.States(k, next.wallet)["z"], money{0})
				})
			})
		})
	}
}

// A start hook after a delete that calls a held entity is a rejection, at once.
func TestAHookThatCallsAHeldEntityIsRefusedAcrossARename(t *testing.T) {
	acrossRenames(t, func(t *testing.T, b, next *bank) {
		hook := func(app *sk.App) {
			next.wallet.OnStart(app, func(t *sk.Turn, _ *money) (err error) {
				if next.wallet.ID(t) == "z" {
					_, err = next.add.Ask(t, "a", money{})
				}
				return err
			})
		}
		b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
			next.t, next.k = t, k
			b.fund(10, "a")
			steps := []sk.Step{b.add.Step("a", money{-1}), b.wallet.DeleteStep("z"), b.add.Step("z", money{1})}
			b.alone("s", func(t *sk.Turn) { t.Transact(steps, b.settled, sk.Delay(time.Minute)) })
			k.Deploy(next.hosted(hook))
			k.Advance(time.Minute + time.Second)
			equal(t, "the replies after a second", len(next.replies), 1)
			failedAt(t, next.oneReply().Err(), 2, 409, "which this transaction holds")
		})
	})
}

func TestAnIntentAndItsDecisionOutlastARename(t *testing.T) {
	b, next := newBank(), renamedBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		next.t, next.k = t, k
		b.fund(10, "a")
		b.handOver(next.hosted(), b.add.Step("a", money{5}), b.do("a", func(t *sk.Turn) {
			b.add.Send(t, "now", money{1})
			b.add.SetTimer(t, "t", sk.After(time.Minute), money{1})
			t.Transact(b.transfer("a", "q", 2), b.settled)
		}))
		k.Advance(time.Hour)
		ok(t, next.oneReply().Err())
		next.has(map[string]int{"a": 14, "z": 1, "now": 1, "q": 2})
		equal(t, "what waits", len(k.Waiting())+len(k.DeadLetters()), 0)
	})
}

func TestAKeyAndBothNamesInOneTransaction(t *testing.T) {
	b, next := newBank(), renamedBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		next.t, next.k = t, k
		b.fund(10, "a")
		ok(t, b.keyed(k.Cluster(), "k", b.transfer("a", "z", 1)...))
		b.alone("s", func(t *sk.Turn) {
			t.Transact(b.transfer("a", "z", 100), b.settled, sk.Delay(time.Minute), sk.Named("n"))
		})
		k.Deploy(next.hosted())
		ok(t, next.keyed(k.Cluster(), "k", next.transfer("a", "z", 1)...))
		both := []sk.Step{b.add.Step("a", money{-1}), next.add.Step("a", money{-1}), next.add.Step("z", money{1}), b.add.Step("z", money{1})}
		ok(t, next.try(both...))
		next.alone("s", func(t *sk.Turn) { t.Transact(both, nil); t.CancelSend("n") })
		failedAt(t, next.oneReply().Err(), -1, 410, "cancelled")
		k.Advance(time.Hour)
		next.has(map[string]int{"a": 5, "z": 5, "s": 0})
		equal(t, "what waits", fmt.Sprint(k.Waiting(), k.DeadLetters()), "[] []")
	})
}

// Users give such an id to a provider as its idempotency key.
func TestWhatASendCausesKeepsItsIDAcrossARename(t *testing.T) {
	acrossRenames(t, func(t *testing.T, b, next *bank) {
		ids := map[string]bool{}
		for _, x := range []*bank{b, next} {
			x.scripts.Store("pay", func(turn *sk.Turn, _ *money) error {
				ids[x.add.Send(turn, "q", money{1})], ids[turn.Transact(x.transfer("a", "z", 0), nil)] = true, true
				if x == b {
					return errors.New("a passing failure")
				}
				return nil
			})
		}
		b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
			next.t, next.k = t, k
			b.alone("m", func(t *sk.Turn) { b.run.Send(t, "m", script{"pay"}) })
			k.Deploy(next.hosted())
			k.Advance(time.Hour)
			next.has(map[string]int{"a": 0, "m": 0, "q": 1, "z": 0})
			equal(t, "the distinct ids", len(ids), 2)
		})
	})
}
