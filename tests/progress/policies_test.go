package progress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const day = 24 * time.Hour

// ways are those by which a handler with a policy comes to run. Each gives the job "try" to that handler.
var ways = map[string]func(a *app, t *sk.Turn){
	"timer":   func(a *app, t *sk.Turn) { a.own.SetTimer(t, "try", sk.After(0), job{Do: "try"}) },
	"send":    func(a *app, t *sk.Turn) { a.own.Send(t, "b", job{Do: "try"}) },
	"service": func(a *app, t *sk.Turn) { a.serve.Send(t, job{Do: "try"}) },
}

// eachWay runs a test whose handler has some options. It gets the times of the runs so far, from the first's.
func eachWay(t *testing.T, options []sk.HandlerOption, handler func(runs int) error, test func(a *app, runs func() []time.Duration)) {
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			a := newApp().with(options...)
			var first time.Time
			var runs []time.Duration
			try := func() error {
				if runs == nil {
					first = time.Now()
				}
				runs = append(runs, time.Since(first))
				return handler(len(runs))
			}
			a.jobs["begin"] = func(t *sk.Turn, _ int) error { way(a, t); return nil }
			a.jobs["try"] = func(*sk.Turn, int) error { return try() }
			a.served = func(*sk.Delivery, job) error { return try() }
			a.run(t, sk.Config{}, func() {
				a.do("a", "begin", 0)
				test(a, func() []time.Duration { return runs })
			})
		})
	}
}

func (a *app) wantEnded(runs []time.Duration, want, letters int) {
	a.Helper()
	if len(runs) != want || len(a.Waiting()) > 0 || len(a.DeadLetters()) != letters {
		a.Fatalf("got the runs %v, the letters %v and waiting %v; want %d runs and %d letters", runs, a.DeadLetters(), a.Waiting(), want, letters)
	}
}

func TestAHandlerHasItsOwnTime(t *testing.T) {
	sleeps := func(runs int) error {
		time.Sleep([]time.Duration{61 * time.Second, 59 * time.Second}[runs-1])
		return nil
	}
	eachWay(t, []sk.HandlerOption{sk.Timeout(time.Minute)}, sleeps, func(a *app, runs func() []time.Duration) {
		a.Advance(time.Hour)
		a.wantEnded(runs(), 2, 0)
	})
}

func TestACallWaitsForItsMethodsOwnTime(t *testing.T) {
	a := newApp().with(sk.Timeout(20 * time.Second))
	a.jobs["sleep"] = func(_ *sk.Turn, n int) error { time.Sleep(time.Duration(n) * time.Second); return nil }
	a.served = func(d *sk.Delivery, j job) error { return errors.Join(a.jobs["sleep"](nil, j.N), d.Context().Err()) }
	a.run(t, sk.Config{}, func() {
		router := a.router()
		for seconds, fits := range map[int]bool{19: true, 21: false} {
			_, called := a.own.Call(a.Context(), a.Cluster(), fmt.Sprint(seconds), job{"sleep", seconds})
			_, asked := a.serve.Ask(a.Context(), router, job{N: seconds})
			if (called == nil) != fits || (asked == nil) != fits {
				a.Errorf("after %d s a call gives %v, and an ask %v", seconds, called, asked)
			}
		}
		a.want("19", 1)
		a.want("21", 0)
	})
}

func TestPausesDoubleWithJitterUntilTheAttemptsAreUsed(t *testing.T) {
	policy := sk.Retry{Attempts: 5, First: time.Minute, Longest: 5 * time.Minute}
	eachWay(t, []sk.HandlerOption{policy}, func(int) error { return errBroken }, func(a *app, runs func() []time.Duration) {
		a.Advance(2 * time.Minute)
		a.Restart() // which shortens no pause
		a.Advance(day)
		a.wantEnded(runs(), 5, 1)
		var jitter time.Duration
		for i, least := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute, 5 * time.Minute} {
			more := runs()[i+1] - runs()[i] - least
			if jitter += more; more < 0 || more > least/4+5*time.Second {
				a.Errorf("pause %d of the runs %v is not about %v", i, runs(), least)
			}
		}
		if jitter < time.Second {
			a.Errorf("the runs %v have no jitter", runs())
		}
	})
}

func TestRetriesGoOnForATime(t *testing.T) {
	policy := sk.Retry{For: 3 * day, First: time.Hour, Longest: time.Hour}
	eachWay(t, []sk.HandlerOption{policy}, func(int) error { return errBroken }, func(a *app, runs func() []time.Duration) {
		a.Advance(day)
		a.Restart()
		a.Advance(3 * day)
		last := runs()[len(runs())-2:]
		if a.wantLetters(1, "handler_failed"); last[0] >= 3*day+time.Second || last[1] < 3*day {
			a.Errorf("the last runs were at %v", last)
		}
	})
}

func TestAFinalErrorEndsTheRetries(t *testing.T) {
	for _, final := range []error{sk.Final(errors.New("gone")), fmt.Errorf("wrapped: %w", errGone)} {
		fails := func(runs int) error { return []error{errBroken, final}[runs-1] }
		eachWay(t, []sk.HandlerOption{sk.Retry{Final: []error{errGone}}}, fails, func(a *app, runs func() []time.Duration) {
			a.Advance(day)
			a.wantEnded(runs(), 2, 1)
		})
	}
}

var errGone = errors.New("gone")

func TestRetryAfterUsesNoAttemptAndOutlastsItsOwner(t *testing.T) {
	putsOff := func(runs int) error {
		if runs < 4 {
			return fmt.Errorf("wrapped: %w", sk.RetryAfter(time.Hour))
		}
		return nil
	}
	eachWay(t, []sk.HandlerOption{sk.Retry{Attempts: 1}}, putsOff, func(a *app, runs func() []time.Duration) {
		a.Advance(time.Minute)
		a.Restart()
		a.Advance(day)
		a.wantEnded(runs(), 4, 0)
		if last := runs()[3]; last < 3*time.Hour || last > 3*time.Hour+time.Second {
			a.Errorf("the runs were at %v", runs())
		}
	})
}

func TestACallerIsToldWhenToTryAgain(t *testing.T) {
	a := newApp()
	a.jobs["later"] = func(*sk.Turn, int) error { return sk.RetryAfter(time.Minute) }
	a.jobs["ask first"] = func(t *sk.Turn, _ int) error {
		_, err := a.work.Ask(t, "b", job{})
		return errors.Join(err, sk.RetryAfter(time.Minute))
	}
	a.run(t, sk.Config{SimulateRemote: true}, func() {
		// A repeat of the second would make its call again.
		for do, outcome := range map[string]sk.Outcome{"later": sk.NotApplied, "ask first": sk.Unknown} {
			e, _ := errors.AsType[*sk.Error](a.try("a", do, 0))
			if !isBusy(e) || e.RetryAfter != time.Minute || e.Outcome != outcome {
				a.Errorf("%s: got %+v", do, e)
			}
		}
		a.want("a", 0)
	})
}

func TestMessagesThatArePutOffLeaveRoomForOthers(t *testing.T) {
	a := newApp()
	var served []string
	a.jobs["send"] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{a.node.ID(t), n}); return nil }
	a.served = func(_ *sk.Delivery, j job) error {
		if served = append(served, j.Do); j.N > 0 {
			return sk.RetryAfter(day)
		}
		return nil
	}
	a.routees = 1
	a.run(t, sk.Config{}, func() {
		const waiting = 600 // more than a shard's window has of one receiver
		for n := range waiting {
			a.do(fmt.Sprint("s", n), "send", 1)
		}
		a.do("z", "send", 0)
		a.Advance(3 * time.Minute)
		if len(served) != waiting+1 || !slices.Contains(served, "z") {
			a.Errorf("there were %d runs of %d messages", len(served), waiting+1)
		}
	})
}

func TestASendToAServiceRidesOutADay(t *testing.T) {
	for _, c := range []struct {
		attempts, letters int
		outage            time.Duration
	}{{0, 0, day}, {0, 1, day + 2*time.Hour}, {10, 1, time.Hour}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			a := newApp()
			var back time.Time
			a.jobs["send"] = func(t *sk.Turn, _ int) error { a.serve.Send(t, job{}); return nil }
			a.served = func(*sk.Delivery, job) error {
				if time.Now().Before(back) {
					return errBroken
				}
				return nil
			}
			a.run(t, sk.Config{DeliveryAttempts: c.attempts}, func() {
				back = time.Now().Add(c.outage)
				a.do("a", "send", 0)
				a.Advance(2 * day)
				a.wantEnded(nil, 0, c.letters)
			})
		})
	}
}

func TestKeysOutlastAPolicy(t *testing.T) {
	a := newApp().with(sk.Retry{Attempts: 30, First: 30 * day})
	var mu sync.Mutex
	runs := map[string]int{}
	// Only the first run and the last come as far as their call, and they are years apart.
	flaky := func(way string, call func() error) error {
		mu.Lock()
		runs[way]++
		n := runs[way]
		mu.Unlock()
		if n > 1 && n < 30 {
			return errBroken
		} else if err := call(); err != nil || n == 30 {
			return err
		}
		return errBroken
	}
	a.jobs["begin"] = func(t *sk.Turn, _ int) error {
		a.own.SetTimer(t, "try", sk.After(0), job{Do: "try"})
		a.serve.Send(t, job{})
		return nil
	}
	a.jobs["try"] = func(t *sk.Turn, _ int) error {
		return flaky("timer", func() error { _, err := a.work.Ask(t, "asked", job{}); return err })
	}
	a.served = func(d *sk.Delivery, _ job) error {
		return flaky("service", func() error {
			_, err := a.work.Call(d.Context(), a.Cluster(), "called", job{}, sk.IdempotencyKey(d.MessageID()))
			return err
		})
	}
	a.run(t, sk.Config{}, func() {
		a.do("a", "begin", 0)
		for range 29 {
			a.Outage(38 * day)
			a.Advance(time.Minute)
		}
		if a.wantEnded(nil, 0, 0); runs["timer"] != 30 || runs["service"] != 30 {
			a.Fatalf("the runs are %v", runs)
		}
		a.want("asked", 1)
		a.want("called", 1)
	})
}

func TestKeysOutlastAHandlersOwnPauses(t *testing.T) {
	a := newApp()
	start := map[string]time.Time{}
	var mu sync.Mutex
	// Each run makes its call, and then waits for something that takes two years.
	polls := func(way string, err error) error {
		mu.Lock()
		defer mu.Unlock()
		start[way] = cmp.Or(start[way], time.Now())
		if err == nil && time.Since(start[way]) < 730*day {
			return sk.RetryAfter(30 * day)
		}
		return err
	}
	a.jobs["begin"] = func(t *sk.Turn, _ int) error {
		a.work.SetTimer(t, "try", sk.After(0), job{Do: "try"})
		a.serve.Send(t, job{})
		return nil
	}
	a.jobs["try"] = func(t *sk.Turn, _ int) error {
		_, err := a.work.Ask(t, "asked", job{})
		return polls("timer", err)
	}
	a.served = func(d *sk.Delivery, _ job) error {
		_, err := a.work.Call(d.Context(), a.Cluster(), "called", job{}, sk.IdempotencyKey(d.MessageID()))
		return polls("service", err)
	}
	a.run(t, sk.Config{}, func() {
		a.do("a", "begin", 0)
		for range 25 {
			a.Outage(30 * day)
			a.Advance(time.Minute)
		}
		a.wantEnded(nil, 0, 0)
		a.want("asked", 1)
		a.want("called", 1)
	})
}
