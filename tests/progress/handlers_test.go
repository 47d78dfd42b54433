package progress

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestAnEntityGoesOnWithoutItsHungHandler(t *testing.T) {
	a := newApp()
	a.jobs["hang"] = func(t *sk.Turn, _ int) error {
		<-a.never
		a.work.Send(t, "too late", job{})
		return nil
	}
	a.sends("block", to("a"), job{Do: "hang"})
	a.sends("greet", to("a"), job{})
	a.run(t, sk.Config{DeliveryAttempts: 2}, func() {
		if a.try("a", "hang", 0) == nil {
			a.Fatal("a hung handler has succeeded")
		}
		a.Advance(3 * time.Second)
		a.do("a", "", 0)
		a.do("sender", "block", 1)
		a.do("sender", "greet", 1)
		a.Advance(time.Minute)
		a.wantLetters(1, "handler_failed")
		a.want("a", 2)
	})
}

func TestOneEntityLeavesFewHandlersBehind(t *testing.T) {
	a := newApp()
	var begun atomic.Int32
	a.jobs["hang"] = func(*sk.Turn, int) error { begun.Add(1); <-a.never; return nil }
	a.run(t, sk.Config{}, func() {
		for range 40 {
			_ = a.try("a", "hang", 0) // each times out
		}
		if a.do("neighbour", "", 0); begun.Load() < 2 || begun.Load() > 16 {
			a.Errorf("%d handlers hang", begun.Load())
		}
	})
}

// crowdTheCores keeps many goroutines waiting for a core, as other tests can, until the test ends.
func crowdTheCores(t *testing.T) {
	var crowd sync.WaitGroup
	t.Cleanup(crowd.Wait)
	ctx := t.Context()
	for range 32 * runtime.GOMAXPROCS(0) {
		crowd.Go(func() {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
	}
}

// A worker keeps a hung handler's slot while the cores are crowded. In the kit that must not count.
func TestAHungRouteeStartsAnewBesideBusyTests(t *testing.T) {
	crowdTheCores(t)
	a := newApp()
	a.routees = 1
	a.served = func(_ *sk.Delivery, j job) error {
		if j.N == 0 {
			<-a.never
		}
		return nil
	}
	a.runAlone(t, sk.Config{}, func() {
		router, err := a.service.Router(a.Context(), a.Cluster())
		if err != nil {
			a.Fatal(err)
		}
		defer router.Close()
		if _, err := a.serve.Ask(a.Context(), router, job{N: 0}); err == nil {
			a.Fatal("the hung handler gave an answer")
		}
		a.Advance(time.Minute)
		if _, err := a.serve.Ask(a.Context(), router, job{N: 1}); err != nil {
			a.Errorf("a minute after the hang: %v", err)
		}
	})
}

func TestAHungRouteeLeavesTheRotationAndStartsAnew(t *testing.T) {
	a := newApp()
	a.routees = 1
	var served atomic.Int32
	a.served = func(_ *sk.Delivery, j job) error {
		if j.N == 0 {
			<-a.never
		}
		served.Add(1)
		return nil
	}
	a.jobs["send"] = func(t *sk.Turn, n int) error { a.serve.Send(t, job{N: n}); return nil }
	a.run(t, sk.Config{DeliveryAttempts: 1}, func() {
		router, err := a.service.Router(a.Context(), a.Cluster())
		if err != nil {
			a.Fatal(err)
		}
		defer router.Close()
		a.do("poisoner", "send", 0)
		a.do("neighbour", "send", 1)
		a.Advance(13 * time.Second)
		began := time.Now()
		if _, err := a.serve.Ask(a.Context(), router, job{N: 1}); err == nil || time.Since(began) > 0 {
			a.Errorf("with its one routee hung, the pool gave %v after %s", err, time.Since(began))
		}
		a.Advance(5 * time.Minute)
		if a.wantLetters(1, "outcome_unknown"); served.Load() != 1 {
			a.Errorf("the neighbour's send was served %d times", served.Load())
		}
	})
}

func TestTimersPassEntitiesThatCannotBeLoaded(t *testing.T) {
	newer, older := newApp(sk.StateVersion(2, func(int, []byte) (int, error) { return 0, nil })), newApp()
	for _, a := range []*app{newer, older} {
		a.jobs["set"] = func(t *sk.Turn, n int) error {
			a.work.SetTimer(t, "alarm", sk.After(time.Duration(n)*time.Second), job{})
			return nil
		}
	}
	newer.run(t, sk.Config{}, func() {
		for i := range 1100 {
			newer.do(fmt.Sprint("newer-", i), "set", 60)
		}
		newer.Deploy(older.register)
		newer.do("healthy", "set", 61)
		newer.Advance(62 * time.Second)
		newer.want("healthy", 2)
		newer.Deploy(newer.register)
		newer.Advance(30 * time.Second)
		newer.want("newer-7", 2)
	})
}

func TestManyTimersOfOneEntityRunInOrderAcrossARestart(t *testing.T) {
	a := newApp()
	var got []int
	a.jobs["set"] = func(t *sk.Turn, n int) error {
		for i := range n {
			a.work.SetTimer(t, fmt.Sprint(n-i), sk.After(time.Duration(1+i/100)*time.Minute), job{"note", i})
		}
		return nil
	}
	a.jobs["note"] = func(_ *sk.Turn, n int) error { got = append(got, n); return nil }
	a.run(t, sk.Config{}, func() {
		a.do("a", "set", 300)
		a.Advance(time.Minute)
		a.Outage(90 * time.Second)
		if left := len(a.Timers(a.node, "a")); left != 100 {
			a.Errorf("%d timers are left, want 100", left)
		}
		a.Advance(time.Minute)
		if a.want("a", 301); !slices.IsSorted(got) {
			a.Errorf("they ran in the order %v", got)
		}
	})
}

func TestARefusedRepeatingTimerKeepsItsLastLetters(t *testing.T) {
	a := newApp()
	a.jobs["open"] = func(t *sk.Turn, _ int) error {
		a.work.SetTimer(t, "poll", sk.Every(time.Second), job{Do: "poll"})
		return nil
	}
	a.jobs["poll"] = func(*sk.Turn, int) error { return sk.Reject(409, "closed", "") }
	a.run(t, sk.Config{}, func() {
		a.do("feed", "open", 0)
		a.Advance(150 * time.Second)
		if a.wantLetters(100, "closed"); time.Since(a.DeadLetters()[99].Died) > time.Second {
			a.Error("the last tick has no letter")
		}
	})
}
