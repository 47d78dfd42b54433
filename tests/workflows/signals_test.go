package workflows

import (
	"errors"
	"fmt"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestSignalsAreKeptInOrderAndAKeyedOneCountsOnce(t *testing.T) {
	x := newWorld()
	x.crashEach(t, func(w *sk.Flow, _ int) (digits int, _ error) {
		err := w.Sleep("away", time.Hour)
		for n := 0; n < 3 && err == nil; n++ {
			var digit int
			digit, err = x.nudge.Await(w, fmt.Sprint("digit ", n), sk.Forever)
			digits = 10*digits + digit
		}
		return digits, err
	}, func() {
		x.is(x.signal(1, sk.IdempotencyKey("a")), sk.ErrNotFound) // which is not its key's answer
		x.start(0)
		x.must(nil, errors.Join(x.signal(1, sk.IdempotencyKey("a")), x.signal(1, sk.IdempotencyKey("a")), x.signal(2)))
		x.k.Advance(400 * day)
		x.status(sk.StatusWaiting)
		x.must(nil, x.signal(3))
		x.done(123)
		x.is(x.signal(4), sk.ErrAlreadyEnded)
	})
}

func TestASignalAtTheMomentOfItsTimeOutIsHandledOnce(t *testing.T) {
	for _, last := range []bool{false, true} {
		for _, at := range []time.Duration{time.Hour - time.Millisecond, time.Hour, time.Hour + time.Millisecond} {
			t.Run(fmt.Sprint(last, at), func(t *testing.T) {
				x := newWorld()
				x.run(t, func(w *sk.Flow, _ int) (int, error) {
					var options []sk.AwaitOption
					if last {
						options = append(options, sk.LastChance)
					}
					first, _ := x.nudge.Await(w, "first", time.Hour, options...)
					err := w.Sleep("away", day)
					second, _ := x.nudge.Await(w, "second", 0)
					return 10*first + second, err
				}, func() {
					x.start(0)
					time.Sleep(at) // and does not settle, so it races with the timer
					err := x.signal(7)
					x.k.Advance(2 * day)
					switch {
					case at < time.Hour:
						x.must(nil, err)
						x.done(70)
					case last:
						x.is(err, sk.ErrAlreadyEnded)
						x.done(0)
					default:
						x.must(nil, err)
						x.done(7)
					}
				})
			})
		}
	}
}

func TestAWaitThatLosesTakesNoSignal(t *testing.T) {
	x := newWorld()
	x.run(t, func(w *sk.Flow, _ int) (sum int, _ error) {
		stop := x.stop.Next(w, "stop")
		for n := 0; ; n++ {
			nudge := x.nudge.Next(w, fmt.Sprint("nudge ", n))
			switch first, err := w.First(fmt.Sprint("choice ", n), nudge, stop, w.Timer(fmt.Sprint("hour ", n), time.Hour)); {
			case err != nil || first == 1:
				return sum, err
			case first == 0:
				value, _ := nudge.Get()
				sum += value
			default:
				sum += 1000
			}
		}
	}, func() {
		x.start(0)
		x.k.Advance(2 * time.Hour)
		for range 300 { // each leaves a timer behind, which must take no room
			x.must(nil, x.signal(1))
		}
		x.k.Restart()
		x.k.Advance(time.Hour)
		x.must(nil, x.stop.Call(x.t.Context(), x.k.Cluster(), "r", 0))
		x.done(3300)
	})
}

func TestAnEndlessRunContinuesWithItsUnreadSignalsAndASmallJournal(t *testing.T) {
	x := newWorld()
	x.crashEach(t, func(w *sk.Flow, digits int) (int, error) {
		digit, err := x.nudge.Await(w, "digit", sk.Forever)
		if err != nil || digit == 0 {
			return digits, err
		} else if err := errors.Join(x.did(w, "note"), w.Sleep("rest", time.Hour)); err != nil {
			return 0, err
		}
		return 0, x.job.Continue(10*digits + digit)
	}, func() {
		for _, digit := range []int{1, 2, 3, 0} {
			x.must(nil, x.nudge.CallOrStart(x.t.Context(), x.k.Cluster(), "r", 9-digit, digit))
		}
		x.k.Advance(day)
		x.done(8123)
		x.equal("the journal", x.inspect().Names(), []string{"digit"})
		x.equal("the keys", x.distinctKeys(), 3)
		x.start(8)
	})
}

func TestUnreadSignalsHaveALimit(t *testing.T) {
	x := newWorld()
	x.run(t, func(w *sk.Flow, _ int) (int, error) { return x.stop.Await(w, "stop", sk.Forever) }, func() {
		x.start(0)
		for range 1000 {
			x.must(nil, x.nudge.Call(x.t.Context(), x.k.Cluster(), "r", 1))
		}
		x.is(x.signal(1), &sk.Error{Status: 429, Code: "busy"})
		x.must(nil, x.stop.Call(x.t.Context(), x.k.Cluster(), "r", 5)) // the awaited one gets through
		x.done(5)
	})
}

func TestAWaitThatLosesToAStepsFunctionTakesNoSignal(t *testing.T) {
	x := newWorld()
	x.run(t, func(w *sk.Flow, _ int) (int, error) {
		if first, err := w.First("race", x.slow(w, "work", time.Minute), x.nudge.Next(w, "early")); err != nil || first == 1 {
			return -1, err
		}
		time.Sleep(2 * time.Millisecond) // stands for its own work, or for the post to an endpoint
		return x.nudge.Await(w, "late", time.Hour)
	}, func() {
		x.start(0)
		x.k.Advance(time.Minute + time.Millisecond)
		x.must(nil, x.signal(7))
		x.k.Advance(day)
		x.done(7)
	})
}
