package progress

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestAFanOutFarBeyondTheBacklogArrives(t *testing.T) {
	a := newApp()
	a.sends("publish", children, job{"relay", 40})
	a.sends("relay", children, job{"deliver", 1})
	a.sends("deliver", to("tally"), job{})
	a.run(t, sk.Config{MaxBacklog: 20}, func() {
		a.do("news", "publish", 15)
		a.Advance(time.Minute)
		a.want("tally", 600)
	})
}

func TestPressureGoesBackToTheCallerAndLosesNothing(t *testing.T) {
	a := newApp()
	var up atomic.Bool
	a.sends("a", to("b"), job{"b", 5})
	a.sends("b", to("c"), job{Do: "c"})
	a.jobs["c"] = func(*sk.Turn, int) error {
		if !up.Load() {
			return errBroken
		}
		return nil
	}
	a.run(t, sk.Config{MaxBacklog: 10, DeliveryAttempts: 1000}, func() {
		accepted := 0
		for ; a.try("a", "a", 1) == nil; a.Advance(time.Second) {
			if accepted++; accepted > 100 {
				a.Fatal("the caller is never refused")
			}
		}
		a.want("b", 4) // twice the limit, and no more
		up.Store(true)
		a.Advance(10 * time.Minute)
		a.want("c", 5*accepted)
		a.wantLetters(0, "")
	})
}

// An entity is cut at three times the limit as of its last commit, so it gets beyond that by what
// its turns that still wait for theirs have sent. When the first is cut, each of its messages can
// yet make two at the other, which has as many of its own. All those become dead letters.
func TestACycleThatMultipliesEnds(t *testing.T) {
	const limit = 10
	another := func(from string, _ int) string { return map[string]string{"a": "b", "b": "a"}[from] }
	for name, c := range map[string]struct {
		next func(string, int) string
		// In a pause the commit of the turn before ends. With none, all that are on their way can run ahead of it.
		pause       time.Duration
		uncommitted int
	}{
		"through itself":                        {to("a"), time.Millisecond, 1},
		"through another":                       {another, time.Millisecond, 1},
		"through itself, ahead of its commits":  {to("a"), 0, 32},
		"through another, ahead of its commits": {another, 0, 32},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp()
			a.sends("double", c.next, job{"double", 2})
			double := a.jobs["double"]
			a.jobs["double"] = func(t *sk.Turn, n int) error {
				time.Sleep(c.pause)
				return double(t, n)
			}
			a.run(t, sk.Config{MaxBacklog: limit}, func() {
				a.do("a", "double", 2)
				a.Advance(5 * time.Minute)
				ended, most := len(a.DeadLetters()), 3*(3*limit+2*c.uncommitted)
				a.Advance(time.Hour)
				if a.wantLetters(ended, "call_cycle"); ended == 0 || ended > most {
					a.Errorf("the cycle has left %d dead letters, want 1 to %d", ended, most)
				}
			})
		})
	}
}

func TestAPileThatSendsToItselfIsNoCycle(t *testing.T) {
	a := newApp()
	a.sends("pile", to("a"), job{"split", 2}, sk.Delay(time.Second))
	a.sends("split", to("a"), job{})
	a.run(t, sk.Config{MaxBacklog: 10}, func() {
		a.do("a", "pile", 100)
		a.Advance(time.Minute)
		a.want("a", 1+100+200)
	})
}

func TestDelayedSendsKeepTheirOrderAtAFullBacklog(t *testing.T) {
	a := newApp()
	var got []int
	a.jobs["send"] = func(t *sk.Turn, n int) error {
		a.work.Send(t, "receiver", job{"note", n}, sk.Delay(time.Minute))
		return nil
	}
	a.jobs["note"] = func(_ *sk.Turn, n int) error {
		time.Sleep(10 * time.Millisecond)
		got = append(got, n)
		return nil
	}
	a.run(t, sk.Config{MaxBacklog: 10}, func() {
		for n := range 100 {
			a.do("sender", "send", n)
			a.Advance(time.Duration(n%2) * time.Millisecond)
		}
		a.Advance(time.Minute + 300*time.Millisecond)
		a.Restart()
		a.Advance(time.Minute)
		if a.want("receiver", 100); !slices.IsSorted(got) {
			a.Errorf("they ran in the order %v", got)
		}
	})
}

func TestAStuckReceiverSparesTheOthers(t *testing.T) {
	a := newApp()
	a.sends("block", to("stuck"), job{Do: "hang"})
	a.sends("greet", to("healthy"), job{})
	a.jobs["hang"] = func(*sk.Turn, int) error { <-a.never; return nil }
	a.run(t, sk.Config{MaxBacklog: 100}, func() {
		for i := range 100 {
			a.do(fmt.Sprint("sender-", i), "block", 1)
		}
		if a.Settle(); !isBusy(a.try("one more", "block", 1)) {
			a.Error("the backlog of the stuck receiver has no limit")
		}
		a.do("bystander", "greet", 1)
		a.want("healthy", 1)
	})
}

func TestFailingRepliesSpareTheNeighbours(t *testing.T) {
	a := newApp()
	a.onReply = errBroken
	a.served = func(*sk.Delivery, job) error { return nil }
	a.sends("greet", to("friend"), job{})
	a.jobs["ask"] = func(t *sk.Turn, n int) error {
		for range n {
			a.serve.Request(t, job{}, a.replied)
		}
		return nil
	}
	a.run(t, sk.Config{MaxBacklog: 50}, func() {
		for range 6 {
			a.do("greedy", "ask", 20)
			a.Settle()
		}
		a.do("neighbour", "greet", 1)
		a.want("friend", 1)
	})
}

func TestSendsWaitForASlowPoolAndUseNoAttempt(t *testing.T) {
	a := newApp()
	var begun atomic.Int32
	a.served = func(d *sk.Delivery, _ job) error {
		begun.Add(1)
		time.Sleep(9 * time.Second)
		return d.Context().Err()
	}
	a.jobs["bill"] = func(t *sk.Turn, _ int) error { a.serve.Send(t, job{}); return nil }
	a.run(t, sk.Config{DeliveryAttempts: 1}, func() {
		for i := range 100 {
			a.do(fmt.Sprint("tenant-", i), "bill", 0)
		}
		a.Advance(5 * time.Minute) // the work takes 225 s
		if a.wantLetters(0, ""); begun.Load() != 100 {
			a.Errorf("%d runs began, want 100", begun.Load())
		}
	})
}
