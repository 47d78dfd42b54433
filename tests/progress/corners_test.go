package progress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestAKeyOutlastsARetryAfterInARoll(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			a := newApp()
			var runs atomic.Int64
			a.jobs["begin"] = func(t *sk.Turn, _ int) error { a.work.SetTimer(t, "try", sk.After(0), job{Do: "try"}); return nil }
			a.jobs["try"] = func(t *sk.Turn, _ int) error {
				if _, err := a.work.Ask(t, "asked", job{}); err != nil || runs.Add(1) > 1 {
					return err
				}
				time.Sleep(time.Second)
				return sk.RetryAfter(3 * day)
			}
			a.run(t, sk.Config{}, func() {
				a.do("a", "begin", 0)
				a.Advance(500 * time.Millisecond)
				if restart {
					a.Restart()
				}
				a.Advance(4 * day)
				a.want("asked", 1)
			})
		})
	}
}

func TestAReplyIsHonestAboutCallsBeforeARetryAfter(t *testing.T) {
	for _, cancel := range []bool{true, false} {
		t.Run(fmt.Sprint("cancel=", cancel), func(t *testing.T) {
			a := newApp()
			cancelling(a, false, nil)
			var runs atomic.Int64
			a.jobs["receive"] = func(t *sk.Turn, _ int) error {
				if runs.Add(1) > 1 {
					return errBroken
				}
				if _, err := a.work.Ask(t, "paid", job{}); err != nil {
					return err
				}
				return sk.RetryAfter(time.Hour)
			}
			a.run(t, sk.Config{}, func() {
				a.do("a", "request", 0)
				a.Advance(time.Minute)
				if cancel {
					a.do("a", "cancel", 0)
				}
				a.Advance(2 * time.Hour)
				a.want("paid", 1)
				if got := a.outcomes(); got != "[outcome_unknown]" {
					a.Errorf("the handler's Ask took effect, and the sender is told %s", got)
				}
			})
		})
	}
}

func behindALongJob() (a *app, quick *atomic.Int64) {
	a, quick = newApp().with(sk.Timeout(time.Hour)), new(atomic.Int64)
	a.jobs["send"] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{N: n}, sk.Named("it")); return nil }
	a.jobs["cancel"] = func(t *sk.Turn, _ int) error { t.CancelSend("it"); return nil }
	a.served = func(d *sk.Delivery, j job) error {
		if j.N == 0 {
			quick.Add(1)
		}
		select {
		case <-time.After(time.Duration(j.N) * time.Minute):
		case <-d.Context().Done():
		}
		return nil
	}
	return a, quick
}

func TestASendDoesNotWaitBehindALongJobBesideIdleRoutees(t *testing.T) {
	a, quick := behindALongJob()
	a.run(t, sk.Config{}, func() {
		a.do("long", "send", 50)
		a.Settle()
		for n := range 4 {
			a.do(fmt.Sprint("s", n), "send", 0)
			a.Settle()
		}
		a.Advance(45 * time.Minute)
		if quick.Load() != 4 {
			a.Errorf("after 45 minutes with 3 of 4 routees idle, %d of 4 sends have run", quick.Load())
		}
	})
}

func TestASendThatWaitsInAMailboxCanBeCancelled(t *testing.T) {
	a, quick := behindALongJob()
	a.routees = 1
	a.run(t, sk.Config{}, func() {
		a.do("long", "send", 50)
		a.Settle()
		a.do("a", "send", 0)
		a.Advance(time.Minute)
		a.do("a", "cancel", 0)
		a.Advance(45 * time.Minute)
		before := quick.Load()
		if a.Advance(time.Hour); quick.Load() != 0 {
			a.Errorf("it had run %d times 45 minutes after its cancel, and %d times later", before, quick.Load())
		}
	})
}

func TestAsksDoNotShutOutASendWithAShorterTimeout(t *testing.T) {
	for _, own := range []time.Duration{20 * time.Second, 2 * time.Second} {
		t.Run(fmt.Sprint(own), func(t *testing.T) {
			t.Parallel()
			a := newApp().with(sk.Timeout(own))
			a.routees = 1
			slow := sk.DefineMessage(a.service, "slow", sk.Bare(func(*sk.Delivery, *routee) error { time.Sleep(3 * time.Second); return nil }))
			var ran atomic.Bool
			a.served = func(*sk.Delivery, job) error { ran.Store(true); return nil }
			a.jobs["send"] = func(t *sk.Turn, _ int) error { a.serve.Send(t, job{}); return nil }
			shardkeeltest.Run(t, a.register, func(t *testing.T, k *shardkeeltest.Kit) {
				a.T, a.Kit = t, k
				router := a.router()
				var stop atomic.Bool
				for range 2 {
					go func() {
						for !stop.Load() {
							if _, err := slow.Ask(context.Background(), router, sk.None{}); err != nil {
								t.Error(err)
								return
							}
						}
					}()
				}
				a.Advance(time.Second)
				a.do("a", "send", 0)
				a.Advance(time.Hour)
				if !ran.Load() {
					t.Error("the send has not run after an hour beside two callers")
				}
				stop.Store(true)
				a.Advance(time.Minute)
			}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
		})
	}
}

func TestALimitedServiceRunsOnABusyDispatcher(t *testing.T) {
	for _, limits := range []sk.Throttle{{}, {AtOnce: 100}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			t.Parallel()
			a := newApp()
			var ran, stop atomic.Bool
			one := sk.NewDispatcher("one", 1, 100)
			limited := sk.Service[routee]("limited", limits)
			quick := sk.DefineMessage(limited, "quick", sk.Bare(func(*sk.Delivery, *routee) error { ran.Store(true); return nil }))
			other := sk.Service[routee]("other")
			slow := sk.DefineMessage(other, "slow", sk.Bare(func(*sk.Delivery, *routee) error { time.Sleep(5 * time.Second); return nil }))
			a.jobs["send"] = func(t *sk.Turn, _ int) error { quick.Send(t, sk.None{}); return nil }
			shardkeeltest.Run(t, func(app *sk.App) {
				a.register(app)
				limited.Pool(app, sk.PoolConfig{Size: 1, Dispatcher: one}, nil)
				other.Pool(app, sk.PoolConfig{Size: 16, Dispatcher: one}, nil)
			}, func(t *testing.T, k *shardkeeltest.Kit) {
				a.T, a.Kit = t, k
				router, _ := other.Router(t.Context(), k.Cluster())
				for range 2 {
					go func() {
						for !stop.Load() {
							ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
							_, _ = slow.Ask(ctx, router, sk.None{})
							cancel()
						}
					}()
				}
				a.Advance(time.Second)
				a.do("a", "send", 0)
				a.Advance(time.Hour)
				if !ran.Load() {
					t.Error("the only message of a service that is far from its limit has not run after an hour")
				}
				stop.Store(true)
				a.Advance(2 * time.Minute)
			}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
		})
	}
}

func TestAStartHookDoesNotUseAMethodsTimeout(t *testing.T) {
	t.Parallel()
	a := newApp().with(sk.Timeout(time.Second))
	a.jobs["send"] = func(t *sk.Turn, _ int) error { a.own.Send(t, "cold", job{}); return nil }
	shardkeeltest.Run(t, func(app *sk.App) {
		a.register(app)
		a.node.OnStart(app, func(t *sk.Turn, _ *int) error {
			select {
			case <-time.After(2 * time.Second): // well within CALL_TIMEOUT
				return nil
			case <-t.Context().Done():
				return t.Context().Err()
			}
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		a.T, a.Kit = t, k
		a.do("a", "send", 0)
		if _, err := a.own.Call(t.Context(), k.Cluster(), "cold too", job{}); err != nil {
			t.Errorf("a call of a handler that takes no time: %v", err)
		}
		a.Advance(time.Hour)
		if letters := a.DeadLetters(); len(letters) > 0 {
			t.Errorf("a send to it: %v", letters)
		}
	}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
}

func TestSendsThatArePutOffDoNotDelayAnother(t *testing.T) {
	for _, waiting := range []int{300, 3000} {
		t.Run(fmt.Sprint(waiting), func(t *testing.T) {
			a := newApp()
			var ran atomic.Int64
			a.jobs["send"] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{N: n}); return nil }
			a.served = func(_ *sk.Delivery, j job) error {
				if j.N > 0 {
					return sk.RetryAfter(day)
				}
				ran.Add(1)
				return nil
			}
			a.run(t, sk.Config{}, func() {
				for n := range waiting {
					a.do(fmt.Sprint("s", n), "send", 1)
				}
				a.Advance(5 * time.Minute)
				var took []time.Duration
				for n := range int64(4) {
					began := time.Now()
					a.do(fmt.Sprint("z", n), "send", 0)
					for a.Settle(); ran.Load() == n && time.Since(began) < time.Hour; {
						a.Advance(time.Second)
					}
					took = append(took, time.Since(began))
				}
				if took[0]+took[1]+took[2]+took[3] > 40*time.Second {
					a.Errorf("sends to an idle service took %v", took)
				}
			})
		})
	}
}

func TestACancelBesideADeleteLeavesNoLetter(t *testing.T) {
	a := newApp()
	cancelling(a, true, func() error { return nil })
	a.jobs["leave"] = func(t *sk.Turn, _ int) error { t.CancelSend("it"); t.Delete(); return nil }
	a.run(t, sk.Config{}, func() {
		a.do("a", "request", 60)
		a.do("a", "leave", 0)
		a.Advance(2 * time.Hour)
		a.wantEnded(nil, 0, 0)
	})
}

func TestATickThatDeletesFreesAFullStore(t *testing.T) {
	for _, deletes := range []bool{false, true} {
		t.Run(fmt.Sprint("deletes=", deletes), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &fullStore{Store: memory.New().Connect()}
				app := appOn(store, sk.Config{}, 0)
				var runs atomic.Int64
				cart := sk.Entity[string, int]("cart", sk.TTL(time.Minute))
				end := sk.DefineCommand(cart, "end", sk.Bare(func(t *sk.Turn, _ *int) error {
					if runs.Add(1); deletes {
						t.Delete()
					}
					return nil
				}))
				open := sk.DefineCommand(cart, "open", sk.Bare(func(t *sk.Turn, _ *int) error {
					end.SetTimer(t, "end", sk.After(30*time.Second), sk.None{})
					return nil
				}))
				view := sk.DefineView(cart, func(_ *sk.Turn, n *int) (int, error) { return *n, nil })
				app.Host(cart)
				app.Go(sk.Dispatcher{}, func(ctx context.Context) error {
					if _, err := open.Call(ctx, app.Cluster(), "c", sk.None{}); err != nil {
						return err
					}
					store.full.Store(true)
					_, _ = open.Call(ctx, app.Cluster(), "refused", sk.None{})
					time.Sleep(time.Hour)
					if _, err := view.Get(ctx, app.Cluster(), "c"); !errors.Is(err, sk.ErrNotFound) {
						t.Errorf("an hour after its expiry the tick has run %d times, and a read gives %v", runs.Load(), err)
					}
					return errOver
				})
				if err := app.Run(t.Context()); !errors.Is(err, errOver) {
					t.Fatal(err)
				}
			})
		})
	}
}

func TestTwoRejectionsAreNotOneError(t *testing.T) {
	soldOut, closed := sk.Reject(409, "conflict", "sold out"), sk.Reject(409, "conflict", "closed")
	if errors.Is(soldOut, closed) {
		t.Error("errors.Is(soldOut, closed) is true")
	}
}

func TestAnAskDoesNotWaitBehindALongRunBesideIdleRoutees(t *testing.T) {
	a := newApp()
	a.served = func(_ *sk.Delivery, j job) error { time.Sleep(time.Duration(j.N) * time.Second); return nil }
	a.run(t, sk.Config{}, func() {
		router := a.router()
		if err := a.serve.Tell(a.Context(), router, job{N: 60}); err != nil {
			a.Fatal(err)
		}
		a.Advance(time.Second)
		for range 2 * a.routees {
			if _, err := a.serve.Ask(a.Context(), router, job{}); err != nil {
				a.Error(err)
			}
		}
		a.Advance(time.Minute)
	})
}
