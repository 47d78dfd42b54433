package transactions

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// holding starts a transaction that adds to "a", and that keeps it held until the result is called.
func (b *bank) holding(cents int) (finish func() error) {
	gate := make(chan struct{})
	ended := b.background(func() error { return b.try(b.add.Step("a", money{cents}), b.do("z", func(*sk.Turn) { <-gate })) })
	equal(b.t, "the held entities", b.k.Held(), []shardkeeltest.Address{{Type: "wallet", ID: "a"}})
	return func() error {
		close(gate)
		return <-ended
	}
}

func TestAHeldEntityTakesNoCallTimerOrExpiry(t *testing.T) {
	b := newBank(sk.TTL(time.Second), sk.MaxIdle(time.Millisecond))
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.alone("a", func(t *sk.Turn) { b.add.SetTimer(t, "soon", sk.After(950*time.Millisecond), money{-5}) })
		k.Advance(900 * time.Millisecond)
		finish := b.holding(7)
		read := b.background(func() error {
			seen, err := b.view.Get(t.Context(), k.Cluster(), "a")
			equal(t, "what the reader saw", seen, money{7})
			return err
		})
		k.Advance(500 * time.Millisecond)
		equal(t, "the answers so far", len(read), 0)
		ok(t, errors.Join(finish(), <-read))
		b.has(map[string]int{"a": 2, "z": 0})
		k.Advance(time.Second)
		b.has(map[string]int{})
	})
}

func TestAStuckEntityDoesNotKeepItsPartnerFromOthers(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		finish, began := b.holding(7), time.Now()
		b.fund(1, "a")
		equal(t, "the call waited for less than a third of its time", time.Since(began) < 3*time.Second, true)
		ok(t, finish())
		b.has(map[string]int{"a": 8, "z": 0})
	})
}

func TestADeadlockWithAHandlersCallEndsSoon(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		gate, began := make(chan struct{}), time.Now()
		asks := b.background(func() error {
			_, err := b.run.Call(t.Context(), k.Cluster(), "z", b.script(func(t *sk.Turn, _ *money) error {
				<-gate
				_, err := b.add.Ask(t, "a", money{1})
				return err
			}))
			return err
		})
		moves := b.background(func() error { return b.try(b.transfer("a", "z", 5)...) })
		close(gate)
		ok(t, errors.Join(<-asks, <-moves))
		equal(t, "it took less than a second", time.Since(began) < time.Second, true)
		b.has(map[string]int{"a": 6, "z": 5})
	})
}

func TestAStopHookRunsAfterTheHoldOfAWorkerThatStops(t *testing.T) {
	b := newBank()
	var stops atomic.Int32
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		ended := b.background(func() error {
			return b.try(b.add.Step("a", money{7}), b.do("z", func(*sk.Turn) { time.Sleep(3 * time.Second) }))
		})
		k.Restart()
		equal(t, "it failed", <-ended != nil, true)
		equal(t, "the stop hooks of the holder", stops.Load(), 1)
		b.has(map[string]int{})
	}, func(app *sk.App) {
		b.wallet.OnStop(app, func(turn *sk.Turn, w *money) error {
			if b.wallet.ID(turn) == "a" {
				equal(t, "the state that stops", *w, money{})
				stops.Add(1)
			}
			return nil
		})
	})
}

func TestEveryViewOfConcurrentTransfersAddsUp(t *testing.T) {
	b := newBank()
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		ids := []string{"a", "b", "c", "d"}
		b.fund(10, ids...)
		var callers sync.WaitGroup
		for seed := range uint64(8) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 40 {
					order := random.Perm(len(ids))
					err := b.try(b.add.Step(ids[order[0]], money{-6}), b.add.Step(ids[order[1]], money{4}), b.add.Step(ids[order[2]], money{2}))
					equal(t, "the transfer has ended well", err == nil || errors.Is(err, errFunds), true)

					var views []sk.Step
					for _, n := range order {
						views = append(views, b.view.Step(ids[n]))
					}
					done, err := sk.Transact(t.Context(), k.Cluster(), views)
					equal(t, "the error of the view", err, nil)
					sum := 0
					for _, view := range views {
						sum += view.(sk.StepOf[money]).Result(done).Cents
					}
					equal(t, "the sum", sum, 40)
				}
			})
		}
		callers.Wait()
	})
}
