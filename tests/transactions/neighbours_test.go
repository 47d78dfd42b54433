package transactions

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// stick keeps an entity busy for a time, and returns the end of that call.
func (b *bank) stick(slow *sk.CommandMethod[string, money, time.Duration, sk.None], id string, d time.Duration) <-chan error {
	return b.background(func() error { _, err := slow.Call(b.t.Context(), b.k.Cluster(), id, d); return err })
}

func (b *bank) declareSlow() *sk.CommandMethod[string, money, time.Duration, sk.None] {
	return sk.DefineCommand(b.wallet, "slow", sk.NoResult(func(t *sk.Turn, _ *money, d time.Duration) error { work(t, d); return nil }), sk.Timeout(10*time.Minute))
}

func work(t *sk.Turn, d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.Context().Done():
	}
}

func TestAStuckHolderLeavesPlacesForOtherSends(t *testing.T) {
	b := newBank()
	slow := b.declareSlow()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		stuck := b.stick(slow, "a", 30*time.Second)
		b.alone("s", func(t *sk.Turn) {
			for n := range 200 {
				t.Transact(b.transfer("a", fmt.Sprint("z", n), 0), nil)
			}
		})
		k.Advance(time.Second)
		b.alone("s", func(t *sk.Turn) { b.add.Send(t, "healthy", money{1}) })
		k.Advance(time.Second)
		equal(t, "the healthy wallet", shardkeeltest.States(k, b.wallet)["healthy"], money{1})

		ok(t, <-stuck)
		k.Advance(time.Minute)
		equal(t, "the transactions that have committed", len(b.lines("a")), 200)
	})
}

func TestAStuckEntityDelaysOthersTransfersOnlyOnce(t *testing.T) {
	t.Parallel()
	// The stuck one decides, or is held.
	for _, id := range []string{"z", "c"} {
		t.Run(id, func(t *testing.T) {
			b := newBank()
			slow := b.declareSlow()
			b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				b.fund(100, "a")
				stuck := b.stick(slow, id, 2*time.Minute)
				for n := range 10 {
					b.alone(fmt.Sprint("s", n), func(t *sk.Turn) { t.Transact(append(b.transfer("a", id, 1), b.add.Step("m", money{})), nil) })
				}
				var waited time.Duration
				for range 50 {
					began := time.Now()
					ok(t, b.try(b.transfer("a", "b", 1)...))
					waited += time.Since(began)
					k.Advance(time.Second)
				}
				equal(t, fmt.Sprint("they waited ", waited, " in all, which is under 3 s"), waited < 3*time.Second, true)
				ok(t, <-stuck)
				k.Advance(time.Minute)
				equal(t, "what is left", shardkeeltest.States(k, b.wallet)["a"], money{40})
			})
		})
	}
}

func TestACallSaysThatItWaitedForAHold(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		finish := b.holding(1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := b.view.Get(ctx, k.Cluster(), "a")
		failedAt(t, err, -1, 503, "a transaction held the entity")
		ok(t, finish())
	})
}

func TestAStartHookMayCallAnEntityThatIsHeld(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		_, err := sk.Transact(t.Context(), k.As("ann"), b.transfer("a", "z", 1))
		ok(t, err)

		// After a delete it runs in every attempt, and so could never get past the hold.
		steps := []sk.Step{b.add.Step("a", money{-1}), b.wallet.DeleteStep("z"), b.add.Step("z", money{1})}
		failedAt(t, b.try(steps...), 2, 409, "which this transaction holds")
		b.alone("a", func(t *sk.Turn) { t.Transact(steps, b.settled) })
		failedAt(t, b.oneReply().Err(), 2, 409, "which this transaction holds")
		b.has(map[string]int{"a": 9, "z": 1})
	}, func(app *sk.App) {
		b.wallet.OnStart(app, func(t *sk.Turn, _ *money) (err error) {
			if b.wallet.ID(t) == "z" {
				_, err = b.add.Ask(t, "a", money{})
			}
			return err
		})
	})
}

func TestThoseThatWaitForAStuckEntityLeaveOthersTheirShare(t *testing.T) {
	b := newBank()
	slow := b.declareSlow()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		stuck := b.stick(slow, "c", time.Minute)
		b.alone("s", func(t *sk.Turn) {
			for n := range 100 {
				t.Transact(append(b.transfer("a", "c", 0), b.add.Step(fmt.Sprint("z", n), money{})), nil)
			}
		})
		k.Advance(5 * time.Second)
		b.alone("s", func(t *sk.Turn) { t.Transact([]sk.Step{b.add.Step("a", money{1}), b.add.Step("b", money{1})}, nil) })
		began := time.Now()
		for shardkeeltest.States(k, b.wallet)["b"].Cents == 0 && time.Since(began) < 6*time.Minute {
			k.Advance(time.Second)
		}
		if d := time.Since(began); d > 2*time.Second {
			t.Errorf("a stored transaction of two healthy entities took %v", d)
		}
		ok(t, <-stuck)
		k.Advance(time.Minute)
		equal(t, "the transactions that have committed", len(b.lines("c")), 100)
	})
}

// "z" is busy, not stuck: every call to it is answered within 4 s.
func TestABusyEntityStillTakesItsTransactions(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var stop atomic.Bool
		var load sync.WaitGroup
		busy := b.script(func(*sk.Turn, *money) error { time.Sleep(100 * time.Millisecond); return nil })
		b.fund(100, "a")
		for range 40 {
			load.Go(func() {
				for !stop.Load() {
					_, err := b.run.Call(t.Context(), k.Cluster(), "z", busy)
					equal(t, "a plain call", err, nil)
				}
			})
		}
		load.Go(func() {
			for !stop.Load() {
				_, _ = b.view.Get(t.Context(), k.Cluster(), "a")
				time.Sleep(500 * time.Millisecond)
			}
		})
		k.Advance(time.Second)
		for range 10 {
			equal(t, "a transfer's error", b.try(b.transfer("a", "z", 1)...), nil)
		}
		stop.Store(true)
		load.Wait()
	})
}

// "z" is not stuck: it takes one slow turn after another, each within its method's time-out.
func TestAStoredTransactionPassesAnEntityOfSlowTurns(t *testing.T) {
	t.Parallel()
	for _, turn := range []time.Duration{3 * time.Second, 12 * time.Second, 15 * time.Second, 50 * time.Second} {
		t.Run(turn.String(), func(t *testing.T) {
			b := newBank()
			slow := b.declareSlow()
			b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				b.fund(100, "a")
				var stop atomic.Bool
				var load sync.WaitGroup
				load.Go(func() {
					for !stop.Load() {
						_, err := slow.Call(t.Context(), k.Cluster(), "z", turn)
						equal(t, "a slow call", err, nil)
					}
				})
				load.Go(func() {
					for ; !stop.Load(); time.Sleep(time.Second) {
						_, err := b.view.Get(t.Context(), k.Cluster(), "a")
						equal(t, "a read of the neighbour", err, nil)
					}
				})
				k.Advance(100 * time.Millisecond)
				// The kit's commits take no time. The pause stands for that of the intent.
				pause := b.do("a", func(*sk.Turn) { time.Sleep(time.Millisecond) })
				b.alone("s", func(t *sk.Turn) { t.Transact(append(b.transfer("a", "z", 1), pause), nil) })
				began := time.Now()
				for len(b.lines("z")) == 0 && time.Since(began) < 20*turn {
					k.Advance(turn)
				}
				equal(t, "the transactions that have committed within 20 turns", len(b.lines("z")), 1)
				stop.Store(true)
				load.Wait()
			})
		})
	}
}
