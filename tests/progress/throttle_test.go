package progress

import (
	"fmt"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// gauge notes the most runs at once and in a second, in all and by key.
type gauge struct {
	mu                   sync.Mutex
	running              map[string]int
	starts               map[string][]time.Time
	mostAtOnce, mostRate map[string]int
}

// throttled is an app whose service has limits. A job's Do is its key, and N the milliseconds that it takes.
func throttled(limits sk.Throttle) (*app, *gauge) {
	a, g := newApp(), &gauge{running: map[string]int{}, starts: map[string][]time.Time{}, mostAtOnce: map[string]int{}, mostRate: map[string]int{}}
	options := []sk.MessageOption{sk.Retry{Attempts: 1}}
	if limits.AtOnceByKey+limits.PerSecondByKey > 0 {
		options = append(options, sk.ThrottleKey(func(j job) string { return j.Do }))
	}
	a.service, a.routees = sk.Service[routee]("provider", limits), 16
	a.serve = sk.Message[job, sk.None](a.service, "serve", options...)
	a.served = func(_ *sk.Delivery, j job) error {
		g.note(1, "all", j.Do)
		defer g.note(-1, "all", j.Do)
		time.Sleep(time.Duration(j.N) * time.Millisecond)
		return nil
	}
	for _, key := range []string{"x", "y", "z"} {
		a.jobs[key] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{key, n}); return nil }
	}
	return a, g
}

func (g *gauge) note(n int, keys ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, key := range keys {
		g.running[key] += n
		if n < 0 {
			continue
		}
		g.starts[key] = append(g.starts[key], time.Now())
		rate := 0
		for _, at := range g.starts[key] {
			if time.Since(at) < time.Second {
				rate++
			}
		}
		g.mostAtOnce[key], g.mostRate[key] = max(g.mostAtOnce[key], g.running[key]), max(g.mostRate[key], rate)
	}
}

func TestAServiceReachesItsLimitsAndNeverPassesThem(t *testing.T) {
	for _, c := range []struct {
		limits sk.Throttle
		takes  int
	}{
		{sk.Throttle{AtOnce: 3}, 700},
		{sk.Throttle{PerSecond: 5}, 0},
		{sk.Throttle{PerSecond: 5}, 700},
		{sk.Throttle{AtOnceByKey: 2}, 700},
		{sk.Throttle{PerSecondByKey: 2}, 0},
		{sk.Throttle{AtOnce: 5, AtOnceByKey: 2}, 700},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			a, g := throttled(c.limits)
			a.run(t, sk.Config{}, func() {
				router := a.router()
				for n := range 45 {
					key := []string{"x", "y", "z"}[n%3]
					if a.do(fmt.Sprint("s", n), key, c.takes); n < 6 && a.serve.Tell(a.Context(), router, job{key, c.takes}) != nil {
						a.Error("a tell was refused")
					}
				}
				a.Advance(2 * time.Minute)
				a.wantEnded(nil, 0, 0)
				got := sk.Throttle{AtOnce: g.mostAtOnce["all"], PerSecond: g.mostRate["all"], AtOnceByKey: g.mostAtOnce["x"], PerSecondByKey: g.mostRate["x"]}
				l := c.limits
				for _, pair := range [][2]int{{l.AtOnce, got.AtOnce}, {l.PerSecond, got.PerSecond}, {l.AtOnceByKey, got.AtOnceByKey}, {l.PerSecondByKey, got.PerSecondByKey}} {
					if pair[0] != 0 && pair[0] != pair[1] || len(g.starts["all"]) != 51 {
						a.Fatalf("%d runs reached %+v", len(g.starts["all"]), got)
					}
				}
			})
		})
	}
}

func TestAKeyAtItsLimitHoldsUpNoOther(t *testing.T) {
	a, g := throttled(sk.Throttle{PerSecondByKey: 1})
	a.routees = 1
	a.run(t, sk.Config{}, func() {
		for n := range 100 {
			a.do(fmt.Sprint("s", n), "x", 0)
		}
		a.Advance(5 * time.Second)
		a.do("other", "y", 0)
		a.Advance(200 * time.Millisecond)
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.starts["y"]) != 1 || len(g.starts["x"]) > 6 {
			a.Errorf("the starts are %v", g.starts)
		}
	})
}

func TestAnAskAtTheLimitWaitsAndThenIsBusy(t *testing.T) {
	a, _ := throttled(sk.Throttle{AtOnce: 1})
	a.run(t, sk.Config{}, func() {
		router := a.router()
		// The last outlasts its time and ignores its context, and counts all the same.
		for _, c := range []struct{ takes, after int }{{3000, 0}, {9000, 0}, {40_000, 25}} {
			// One router takes the routees in turn, so the ask does not wait in this one's mailbox.
			if err := a.serve.Tell(a.Context(), router, job{N: c.takes}); err != nil {
				a.Fatal(err)
			}
			a.Advance(time.Duration(c.after) * time.Second)
			if _, err := a.serve.Ask(a.Context(), router, job{}); isBusy(err) != (c.takes > 5000) || !isBusy(err) && err != nil {
				a.Errorf("beside a run of %d ms an ask gives %v", c.takes, err)
			}
			a.Advance(time.Minute)
		}
	})
}
