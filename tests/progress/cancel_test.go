package progress

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// cancelling is an app whose job "request" makes a named request with a delay of so many
// minutes, to an entity or a service. It returns the count of the receiver's successes.
func cancelling(a *app, toService bool, receiver func() error) (done *atomic.Int64) {
	done = new(atomic.Int64)
	receive := func() error {
		err := receiver()
		if err == nil {
			done.Add(1)
		}
		return err
	}
	a.served = func(*sk.Delivery, job) error { return receive() }
	a.jobs["receive"] = func(*sk.Turn, int) error { return receive() }
	a.jobs["request"] = func(t *sk.Turn, minutes int) error {
		options := []sk.SendOption{sk.Named("it"), sk.Delay(time.Duration(minutes) * time.Minute)}
		if toService {
			a.serve.Request(t, job{}, a.replied, options...)
		} else {
			a.work.Request(t, "b", job{Do: "receive"}, a.replied, options...)
		}
		return nil
	}
	a.jobs["cancel"] = func(t *sk.Turn, _ int) error { t.CancelSend("it"); return nil }
	a.jobs["cancel and reject"] = func(t *sk.Turn, _ int) error { t.CancelSend("it"); return sk.ErrNotFound }
	a.jobs["request and cancel"] = func(t *sk.Turn, n int) error { defer t.CancelSend("it"); return a.jobs["request"](t, n) }
	return done
}

// outcomes lists the replies' codes.
func (a *app) outcomes() string {
	a.Settle()
	var codes []string
	for _, r := range a.replies {
		if r.Rejection == nil {
			codes = append(codes, "ok")
		} else {
			codes = append(codes, r.Rejection.Code)
		}
	}
	return fmt.Sprint(codes)
}

func TestACancelIsPartOfItsTurn(t *testing.T) {
	type step struct {
		do      string
		minutes int
	}
	for name, c := range map[string]struct {
		steps       []step
		soon, later string
		effects     int64
	}{
		"before it is due":      {[]step{{"request", 60}, {"cancel", 0}, {"cancel", 0}}, "[cancelled]", "[cancelled]", 0},
		"in the same turn":      {[]step{{"request and cancel", 60}}, "[cancelled]", "[cancelled]", 0},
		"by a rejected turn":    {[]step{{"request", 60}, {"cancel and reject", 0}}, "[]", "[ok]", 1},
		"after it has run":      {[]step{{"request", 0}, {"cancel", 0}}, "[ok]", "[ok]", 1},
		"by reusing its name":   {[]step{{"request", 60}, {"request", 30}}, "[cancelled]", "[cancelled ok]", 1},
		"which then is its own": {[]step{{"request", 60}, {"request", 30}, {"cancel", 0}}, "[cancelled cancelled]", "[cancelled cancelled]", 0},
	} {
		for _, toService := range []bool{false, true} {
			t.Run(fmt.Sprint(name, toService), func(t *testing.T) {
				a := newApp()
				done := cancelling(a, toService, func() error { return nil })
				a.run(t, sk.Config{}, func() {
					for _, s := range c.steps {
						_ = a.try("a", s.do, s.minutes)
						a.Settle()
					}
					soon := a.outcomes()
					a.Restart()
					a.Advance(day)
					if later := a.outcomes(); soon != c.soon || later != c.later || done.Load() != c.effects {
						a.Errorf("the replies were %s and then %s, with %d effects", soon, later, done.Load())
					}
					a.wantEnded(nil, 0, 0)
				})
			})
		}
	}
}

func TestOnlyASendThatHasNotBegunIsCancelled(t *testing.T) {
	for name, c := range map[string]struct {
		toService, restart bool
		first              func() error
		want               string
	}{
		"an entity put it off":       {false, false, func() error { return sk.RetryAfter(time.Hour) }, "[cancelled]"},
		"an entity failed":           {false, false, func() error { return errBroken }, "[cancelled]"},
		"an entity runs it":          {false, false, func() error { time.Sleep(time.Second); return nil }, "[ok]"},
		"a service put it off":       {true, false, func() error { return sk.RetryAfter(time.Hour) }, "[cancelled]"},
		"so, under an earlier owner": {true, true, func() error { return sk.RetryAfter(time.Hour) }, "[outcome_unknown]"},
		"a service failed":           {true, false, func() error { return errBroken }, "[ok]"},
		"a service runs it":          {true, false, func() error { time.Sleep(time.Second); return nil }, "[ok]"},
		"and then fails":             {true, false, func() error { time.Sleep(time.Second); return errBroken }, "[ok]"},
		"and then puts it off":       {true, false, func() error { time.Sleep(time.Second); return sk.RetryAfter(time.Hour) }, "[cancelled]"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp()
			var ran atomic.Bool
			done := cancelling(a, c.toService, func() error {
				if ran.Swap(true) {
					return nil
				}
				return c.first()
			})
			a.run(t, sk.Config{}, func() {
				a.do("a", "request", 0)
				a.Settle()
				if c.restart {
					a.Restart()
				}
				a.do("a", "cancel", 0)
				a.Advance(time.Minute)
				got := a.outcomes()
				if a.Advance(day); got != c.want || a.outcomes() != got || (done.Load() == 1) != (got == "[ok]") {
					a.Errorf("the replies were %s and then %s, with %d effects", got, a.outcomes(), done.Load())
				}
				a.wantEnded(nil, 0, 0)
			})
		})
	}
}
