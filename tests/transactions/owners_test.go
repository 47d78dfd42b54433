package transactions

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// handOver commits steps of "a" while the worker drains, so that the next one applies their intent.
// The last step began before the drain, and outlasts its patience with "a".
func (b *bank) handOver(next func(*sk.App), steps ...sk.Step) {
	b.t.Helper()
	last := b.run.Step("z", b.script(func(_ *sk.Turn, w *money) error { time.Sleep(2 * time.Second); w.Cents = 1; return nil }))
	ended := b.background(func() error { return b.try(append(steps, last)...) })
	var first sync.Once
	b.k.Deploy(func(app *sk.App) {
		first.Do(func() { equal(b.t, "what the next worker finds held", len(b.k.Held()), 1) })
		next(app)
	})
	if err := <-ended; err != nil {
		b.t.Log("the outcome is unknown where it has waited for an index:", err)
	}
	b.k.Advance(2 * time.Second)
}

func TestTheNextOwnerAppliesEveryEffect(t *testing.T) {
	b := newBank()
	x := sk.Index(b.wallet, "x", func(_ string, w *money) []sk.Entry[int, string] {
		return []sk.Entry[int, string]{{Key: -w.Cents, Value: "<é\u2028>"}}
	})
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.fund(10, "a")
		b.alone("a", func(t *sk.Turn) {
			b.add.Send(t, "never", money{1}, sk.Named("n"), sk.Delay(time.Second))
			b.add.SetTimer(t, "old", sk.After(time.Minute), money{1000})
		})
		b.handOver(b.hosted(), b.do("a", func(t *sk.Turn) {
			t.CancelSend("n")
			b.add.Send(t, "now", money{1})
			b.add.Send(t, "soon", money{1}, sk.Delay(time.Second))
			t.Transact(b.transfer("p", "q", 0), nil)
		}), b.wallet.DeleteStep("a"), b.add.Step("a", money{2}), b.do("a", func(t *sk.Turn) {
			b.ledger.Put(t, -200, money{3})
			for n := range 30 {
				b.add.SetTimer(t, fmt.Sprint(n), sk.After(time.Hour), money{1})
			}
		}))
		equal(t, "the rows", b.lines("a"), []int{3, 2})
		equal(t, "the events", shardkeeltest.Events(k, b.added, "a"), []money{{10}, {2}})
		equal(t, "the first entry", fmt.Sprint(shardkeeltest.Entries(k, x)[0]), "{a -2 <é\u2028>}")
		k.Restart()
		k.Advance(2 * time.Hour)
		b.has(map[string]int{"a": 32, "z": 1, "now": 1, "soon": 1, "p": 0, "q": 0})
	})
}

func TestTheNextOwnersTTLHoldsForAnIntent(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]sk.TypeOption{"lifted": nil, "longer": {sk.TTL(24 * time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			b, next := newBank(sk.TTL(time.Minute)), newBank(options...)
			b.test(t, func(_ *testing.T, k *shardkeeltest.Kit) {
				b.fund(10, "a")
				comesLate := func(*sk.App) { time.Sleep(2 * time.Minute) }
				b.handOver(next.hosted(comesLate), b.add.Step("a", money{5}))
				k.Advance(time.Minute)
				b.has(map[string]int{"a": 15, "z": 1})
			})
		})
	}
}

func TestNewerCodeMigratesAndIndexesWhatAnIntentCreates(t *testing.T) {
	b, next := newBank(), newBank(sk.StateVersion(2, func(_ int, stored []byte) (w money, err error) {
		err = json.Unmarshal(stored, &w)
		return money{100 * w.Cents}, err
	}))
	x := sk.Index(next.wallet, "x", func(_ string, w *money) []sk.Entry[int, int] { return []sk.Entry[int, int]{{Key: w.Cents}} })
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.handOver(next.hosted(), b.add.Step("a", money{5}))
		equal(t, "the entries", fmt.Sprint(shardkeeltest.Entries(k, x)), "[{z 100 0} {a 500 0}]")
	})
}

// The TTL of an hour is lifted, and that deploy is rolled back. In between a transaction credits "a".
func TestAnInheritedIntentCountsAsACommandForTheTTL(t *testing.T) {
	for _, how := range []string{"inherited", "inherited-late"} {
		t.Run(how, func(t *testing.T) {
			old, lifted := newBank(sk.TTL(time.Hour)), newBank()
			old.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				lifted.t, lifted.k = t, k
				old.fund(10, "a")
				k.Advance(59 * time.Minute)
				k.Deploy(lifted.hosted())
				next := old.hosted()
				if how == "inherited-late" {
					next = old.hosted(func(*sk.App) { time.Sleep(2 * time.Minute) })
				}
				lifted.handOver(next, lifted.add.Step("a", money{5}))
				k.Advance(2 * time.Minute)
				old.has(map[string]int{"a": 15, "z": 1})
			})
		})
	}
}

func TestAnAddedOrShorterTTLSparesAnIntent(t *testing.T) {
	for name, options := range map[string][]sk.TypeOption{"added": nil, "shorter": {sk.TTL(24 * time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			b, next := newBank(options...), newBank(sk.TTL(time.Minute))
			b.test(t, func(_ *testing.T, k *shardkeeltest.Kit) {
				b.fund(10, "a")
				b.handOver(next.hosted(), b.add.Step("a", money{5}))
				k.Advance(23 * time.Hour)
				b.has(map[string]int{"a": 15, "z": 1})
				if k.Advance(2 * time.Hour); options != nil {
					b.has(map[string]int{})
				}
			})
		})
	}
}

func TestAnIntentsOwnExpiryAndRowTimes(t *testing.T) {
	b, next := newBank(sk.TTL(time.Minute)), newBank()
	seen := sk.Table[int64, money](b.wallet, "seen", sk.RowTTL(time.Minute))
	later := sk.Table[int64, money](next.wallet, "seen", sk.RowTTL(24*time.Hour))
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		b.alone("a", func(t *sk.Turn) { seen.Put(t, 1, money{1}); seen.Put(t, 2, money{2}) })
		b.handOver(next.hosted(func(*sk.App) { time.Sleep(2 * time.Minute) }), b.do("a", func(t *sk.Turn) {
			seen.PutUntil(t, 1, money{10}, t.Now().Add(time.Hour))
			seen.Put(t, 3, money{3})
			t.ExpireAt(t.Now().Add(2 * time.Hour))
		}))
		k.Advance(time.Minute)
		rows := shardkeeltest.Rows(k, later, "a")
		if len(rows) != 1 || rows[0].Value.Cents != 10 {
			t.Errorf("the rows: %v", rows)
		}
		k.Advance(time.Hour)
		equal(t, "the rows", fmt.Sprint(shardkeeltest.Rows(k, later, "a")), "[]")
		b.has(map[string]int{"a": 0, "z": 1})
		k.Advance(time.Hour)
		b.has(map[string]int{"z": 1})
	})
}
