package sdk

import (
	"errors"
	"runtime"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestAFailureAfterANestedCommandIsUnknown(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		d.on("order", func(turn *sk.Turn) error {
			_, err := d.write.Ask(turn, "checkout", "settle")
			return err
		})
		broken := true
		d.on("settle", func(turn *sk.Turn) error {
			if _, err := d.write.Ask(turn, "bank", "pay"); err != nil || !broken {
				return err
			}
			broken = false
			return crash(turn)
		})
		_, err := d.write.Call(t.Context(), k.Cluster(), "a", "order")
		if e, ok := errors.AsType[*sk.Error](err); ok && e.Outcome == sk.NotApplied {
			t.Errorf("the bank has paid, and the call is not_applied: %v", err)
			_, err = d.write.Call(t.Context(), k.Cluster(), "a", "order") // which is said to be safe
			mustSucceed(t, err)
		}
		d.has(t, k, "bank", "pay")
	})
}

func TestAnAskThatTheHandlerRetriedIsNotRepeated(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		once := func() script {
			failed := false
			return func(turn *sk.Turn) error {
				if failed {
					return nil
				}
				failed = true
				return crash(turn)
			}
		}
		d.on("pay", once())
		finish := once()
		d.on("order", func(turn *sk.Turn) error {
			_, err := d.write.Ask(turn, "bank", "pay")
			if e, ok := errors.AsType[*sk.Error](err); ok && e.Outcome == sk.NotApplied {
				_, err = d.write.Ask(turn, "bank", "pay")
			}
			return errors.Join(err, finish(turn))
		})
		d.do(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "b", "order") })
		k.Advance(time.Hour)
		d.has(t, k, "b", "order")
		d.has(t, k, "bank", "pay")
	})
}

func TestARequestThatPaidIsNotReportedAsWithoutEffect(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		d.on("order", func(turn *sk.Turn) error {
			_, err := d.write.Ask(turn, "bank", "pay")
			return errors.Join(err, crash(turn))
		})
		d.do(t, "a", func(turn *sk.Turn) { d.write.Request(turn, "b", "order", d.heard) })
		k.Advance(day)
		d.has(t, k, "bank", "pay")
		d.has(t, k, "a", "order to b: 504 outcome_unknown")
	})
}

func TestAsksOfARunThatExitedAreKept(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(){"panic": func() { panic("no") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			inKit(t, sk.Config{DeliveryAttempts: 2}, nil, func(t *testing.T, k *kit, d *diary) {
				broken := true
				d.on("order", func(turn *sk.Turn) error {
					_, err := d.write.Ask(turn, "bank", "pay")
					if broken {
						end()
					}
					return err
				})
				d.do(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "b", "order") })
				k.Advance(3 * day)
				broken = false
				k.Retry(onlyLetter(t, k))
				d.has(t, k, "bank", "pay")
			})
		})
	}
}

func TestACommandWithTheHandlersOwnKeyOutlastsALetter(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{DeliveryAttempts: 2}, nil, func(t *testing.T, k *kit, d *diary) {
		end := crash
		d.on("order", func(turn *sk.Turn) error {
			_, err := d.write.Call(turn.Context(), turn.Cluster(), "bank", "pay", sk.IdempotencyKey(turn.MessageID()))
			return errors.Join(err, end(turn))
		})
		d.do(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "b", "order") })
		k.Advance(3 * day)
		end = succeed
		k.Retry(onlyLetter(t, k))
		d.has(t, k, "bank", "pay")
	})
}

func TestAsksAreKeptThoughTheirReceiverWasAway(t *testing.T) {
	t.Parallel()
	s, shop, bank := newShelf(t), newDiary("shop"), newDiary("bank")
	s.run(t, shop)
	stopBank := s.run(t, bank)
	shop.on("order", func(turn *sk.Turn) error {
		if _, err := bank.write.Ask(turn, "bank", "pay"); err != nil {
			return err
		}
		stopBank()
		return refuse(turn)
	})
	shop.do(t, "a", func(turn *sk.Turn) { shop.write.Send(turn, "b", "order") })
	s.deadLetter(t, "a")
	s.run(t, bank)
	for ctx := within(t, patience); s.keyLife(t, "bank") < 300*day; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("the letter waits for an operator, and the key of its payment ends in %s", s.keyLife(t, "bank"))
		}
	}
}
