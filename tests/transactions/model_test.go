package transactions

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// Random steps run on a holder and on a last entity, and as single calls on a third. The modes have a TTL, a start hook, or both.
func TestStepsAreAsCallsInARow(t *testing.T) {
	t.Parallel()
	for mode := range 4 {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			var options []sk.TypeOption
			if mode&1 != 0 {
				options = append(options, sk.TTL(time.Hour))
			}
			b := newBank(options...)
			ix := sk.Index(b.wallet, "by", func(_ string, w *money) []sk.Entry[int, int] {
				if w.Cents%3 == 0 {
					return nil
				}
				return []sk.Entry[int, int]{{Key: w.Cents % 5}}
			})
			b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				for seed := range uint64(25) {
					r := rand.New(rand.NewPCG(seed, 1))
					ids := []string{fmt.Sprint("a", seed), fmt.Sprint("z", seed), fmt.Sprint("p", seed)}
					var log []int
					for range 3 {
						var steps [2][]sk.Step
						for range 1 + r.IntN(6) {
							op, n := r.IntN(14), r.IntN(3)+1
							log = append(log, op)
							f := b.script(func(t *sk.Turn, w *money) error {
								switch name := fmt.Sprint(n); op {
								case 0:
									w.Cents += n
								case 1:
									b.ledger.Append(t, money{n})
								case 2:
									b.ledger.Put(t, int64(n), money{n + w.Cents})
								case 3:
									b.ledger.Delete(t, int64(n))
								case 4:
									b.ledger.Clear(t)
								case 5:
									b.add.SetTimer(t, name, sk.After(time.Duration(n)*time.Minute), money{n})
								case 6:
									t.CancelTimer(name)
								case 7:
									b.add.Send(t, "to"+b.wallet.ID(t), money{n}, sk.Named(name), sk.Delay(time.Minute))
								case 8:
									t.CancelSend(name)
								case 9:
									t.Delete()
								case 10:
									w.Cents += int(b.ledger.Len(t))
								case 13:
									t.ExpireAt(t.Now().Add(time.Duration(n) * 100 * time.Second))
								case 12:
									b.ledger.Len(t)
								}
								return nil
							})
							var err error
							switch op {
							case 11:
								err = b.wallet.Delete(t.Context(), k.Cluster(), ids[2])
							case 12:
								_, err = b.look.Call(t.Context(), k.Cluster(), ids[2], f)
							default:
								_, err = b.run.Call(t.Context(), k.Cluster(), ids[2], f)
							}
							ok(t, err)
							for i := range 2 {
								switch op {
								case 11:
									steps[i] = append(steps[i], b.wallet.DeleteStep(ids[i]))
								case 12:
									steps[i] = append(steps[i], b.look.Step(ids[i], f))
								default:
									steps[i] = append(steps[i], b.run.Step(ids[i], f))
								}
							}
						}
						log = append(log, -1)
						b.must(append(steps[0], steps[1]...)...)
					}
					for range 2 {
						k.Settle()
						states := shardkeeltest.States(k, b.wallet)
						show := func(id string) string {
							w, has := states[id]
							var keys []int
							for _, it := range shardkeeltest.Entries(k, ix) {
								if it.ID == id {
									keys = append(keys, it.Key)
								}
							}
							return fmt.Sprint(w, has, shardkeeltest.Rows(k, b.ledger, id), len(k.Timers(b.wallet, id)), states["to"+id], keys)
						}
						for i := range 2 {
							equal(t, fmt.Sprint(ids[i], log), show(ids[i]), show(ids[2]))
						}
						k.Advance(250 * time.Second)
					}
					for id := range shardkeeltest.States(k, b.wallet) {
						ok(t, b.wallet.Delete(t.Context(), k.Cluster(), id))
					}
				}
			}, func(app *sk.App) {
				if mode&2 != 0 {
					b.wallet.OnStart(app, func(t *sk.Turn, w *money) error {
						if !t.Exists() {
							w.Cents = 100
							b.ledger.Append(t, money{77})
							b.add.SetTimer(t, "1", sk.After(30*time.Second), money{1000})
						}
						return nil
					})
				}
			})
		})
	}
}
