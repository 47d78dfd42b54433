package shardkeeltest_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type ghostID string

// A job adds N to its till, after sleeping for Takes.
type job struct {
	N     int           `json:"n"`
	Takes time.Duration `json:"takes,omitempty"`
}

var (
	till  = sk.Entity[string, int]("till")
	ring  = sk.Command[job, int](till, "ring", sk.Public)
	total = sk.Query[sk.None, int](till, "total")
	tally = sk.SingletonQuery[sk.None, int](sk.Singleton[int]("ledger"), "tally")

	// No worker has these, nor the method "later" of a type that one does have.
	ghost   = sk.Entity[ghostID, int]("ghost")
	haunt   = sk.Command[string, string](ghost, "haunt")
	printer = sk.Service[struct{}]("printer")
	printIt = sk.Message[string, string](printer, "print")
	later   = sk.Command[job, int](sk.Entity[string, int]("till"), "later")

	errBroken = errors.New("broken")
)

// shop is a lab with tills.
type shop struct {
	*lab
	// trouble is what a till answers.
	trouble error
}

func (s *shop) register(app *sk.App) {
	s.lab.register(app)
	tally.Handle(app, count)
	total.Handle(app, func(_ *sk.Turn, n *int, _ sk.None) (int, error) { return *n, nil })
	ring.Handle(app, func(_ *sk.Turn, n *int, j job) (int, error) {
		time.Sleep(j.Takes)
		*n += j.N
		return *n, s.trouble
	})
}

func inShop(t *testing.T, test func(*testing.T, *shop), options ...sk.Option) {
	t.Parallel()
	s := &shop{lab: new(lab)}
	shardkeeltest.Run(t, s.register, func(t *testing.T, k *shardkeeltest.Kit) {
		s.Kit, s.t = k, t
		test(t, s)
	}, options...)
}

func (s *shop) start(j job, options ...sk.StartOption) *sk.Async[int] {
	s.t.Helper()
	a, err := ring.Start(s.t.Context(), s.Cluster(), "t", j, options...)
	if err != nil {
		s.t.Fatal(err)
	}
	return a
}

// again finds a command through the connection of today.
func (s *shop) again(a *sk.Async[int]) *sk.Async[int] {
	return ring.Started(s.Cluster(), "t", a.MessageID())
}

func (s *shop) wantStatus(a *sk.Async[int], want sk.Status) {
	s.t.Helper()
	s.Settle()
	equal(s.t, "the status", show(s.again(a).Status(s.t.Context())), string(want))
}

func (s *shop) wantTotal(want int) {
	s.t.Helper()
	s.Advance(time.Hour)
	equal(s.t, "the total", show(total.Call(s.t.Context(), s.Cluster(), "t", sk.None{})), fmt.Sprint(want))
}

func (s *shop) wantWaiting(want ...string) []shardkeeltest.WaitingMessage {
	s.t.Helper()
	var got []string
	waiting := s.Waiting()
	for _, m := range waiting {
		got = append(got, fmt.Sprint(m.To.Type, ".", m.Method, " ", m.Reason, " ", m.Failures))
	}
	equal(s.t, "the waiting messages", got, want)
	return waiting
}

func (s *shop) wantLetters(n int, code string) []shardkeeltest.DeadLetter {
	s.t.Helper()
	letters := s.DeadLetters()
	equal(s.t, "the number of dead letters", len(letters), n)
	for _, d := range letters {
		equal(s.t, "a letter's cause", d.Cause.Code, code)
	}
	return letters
}

// show gives a result, or an error's code and outcome.
func show[T any](v T, err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return e.Code + " " + string(e.Outcome)
	}
	return fmt.Sprint(v)
}

func TestAnAsyncCommandIsAwaitedAndThenForgotten(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx, began := t.Context(), time.Now()
		a := s.start(job{N: 2}, sk.Delay(time.Minute), sk.IdempotencyKey("k"))
		equal(t, "a repeat", s.start(job{N: 2}, sk.IdempotencyKey("k")).MessageID(), a.MessageID())
		s.wantStatus(a, sk.StatusPending)
		s.wantWaiting()

		short, cancel := context.WithTimeout(ctx, 12*time.Second)
		defer cancel()
		n, err := a.Wait(short)
		equal(t, "a wait that is too short", show(n, err), "outcome_unknown unknown")
		equal(t, "its cause", errors.Is(err, context.DeadlineExceeded), true)
		equal(t, "its length", time.Since(began), 12*time.Second)

		equal(t, "the result", show(a.Wait(ctx)), "2")
		equal(t, "the wait", time.Since(began), time.Minute)
		equal(t, "a late cancel", code(a.Cancel(ctx)), "already_started")
		s.Outage(day - time.Second)
		equal(t, "the result after a restart", show(s.again(a).Wait(ctx)), "2")
		equal(t, "a wait on the old connection", show(a.Wait(ctx)), "unavailable unknown")
		s.Advance(time.Second)
		equal(t, "a wait after the expiry", show(s.again(a).Wait(ctx)), "not_found unknown")
		equal(t, "a cancel after it", code(s.again(a).Cancel(ctx)), "not_found")
	})
}

func TestAsyncCommandsOfOtherShapes(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx, c := t.Context(), s.Cluster()
		a, err := file.Start(ctx, c, "x")
		equal(t, "the start", err, nil)
		equal(t, "a singleton's result", show(file.Started(c, a.MessageID()).Wait(ctx)), "filed x")
		const refused = "invalid_request not_applied"
		equal(t, "a query", show(tally.Start(ctx, c, sk.None{})), refused)
		equal(t, "a local type", show(save.Start(ctx, c, "d", sk.None{})), refused)
		equal(t, "a routing key", show(ring.Start(ctx, c, "t", job{}, sk.RoutingKey("k"))), refused)
		equal(t, "a long delay", show(ring.Start(ctx, c, "t", job{}, sk.Delay(400*day))), refused)
	})
}

func TestOnlyItsCallerSeesAnAsyncCommand(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		anns, err := ring.Start(ctx, s.As("ann"), "t", job{N: 1}, sk.Delay(time.Minute))
		equal(t, "the start", err, nil)
		inner := s.start(job{N: 2}, sk.Delay(time.Minute))
		for _, want := range []sk.Status{sk.StatusPending, sk.StatusDone} {
			for _, a := range []*sk.Async[int]{anns, inner} {
				bobs := ring.Started(s.As("bob"), "t", a.MessageID())
				equal(t, "another's look", show(bobs.Status(ctx)), "not_found not_applied")
				equal(t, "another's cancel", code(bobs.Cancel(ctx)), "not_found")
			}
			equal(t, "the caller's look", show(anns.Status(ctx)), string(want))
			s.wantStatus(anns, want)
			s.Advance(time.Minute)
		}
	})
}

func TestCancelling(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		running := s.start(job{N: 1, Takes: 5 * time.Second})
		s.Settle()
		// A start is a turn, so these are stored once the first has run, and then wait behind the second.
		var queued [3]*sk.Async[int]
		equal(t, "a cancel during the run", code(running.Cancel(ctx)), "already_started")
		s.start(job{N: 2, Takes: 5 * time.Second}, sk.Delay(time.Second))
		for i := range queued {
			queued[i] = s.start(job{N: 10 << i}, sk.Delay(2*time.Second))
		}
		delayed := s.start(job{N: 100}, sk.Delay(time.Minute))
		s.Advance(3 * time.Second)
		s.wantWaiting("till.ring queued 0", "till.ring queued 0", "till.ring queued 0", "till.ring queued 0")

		var waiter sync.WaitGroup
		var heard string
		waiter.Go(func() { heard = show(queued[1].Wait(ctx)) })
		s.Settle()
		for _, a := range []*sk.Async[int]{queued[1], queued[1], queued[0]} {
			equal(t, "a cancel", a.Cancel(ctx), nil)
		}
		waiter.Wait()
		equal(t, "the wait", heard, "cancelled not_applied")
		s.wantWaiting("till.ring queued 0", "till.ring queued 0")

		s.Restart()
		equal(t, "a cancel after a restart", s.again(delayed).Cancel(ctx), nil)
		s.Restart()
		equal(t, "its repeat after another", s.again(delayed).Cancel(ctx), nil)
		s.wantStatus(delayed, sk.StatusCancelled)
		s.wantTotal(43)
		s.wantLetters(0, "")
		s.wantWaiting()
	})
}

func TestACancelAndARunNeverBothWin(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx, ran := t.Context(), 0
		for i := range 200 {
			delay := time.Duration(i%2) * time.Millisecond
			a := s.start(job{N: 1}, sk.Delay(delay))
			time.Sleep(delay)
			var cancels sync.WaitGroup
			var codes [2]string
			for n := range codes {
				cancels.Go(func() { codes[n] = code(a.Cancel(ctx)) })
			}
			cancels.Wait()
			want := [2]string{}
			if _, err := a.Wait(ctx); err == nil {
				ran, want = ran+1, [2]string{"already_started", "already_started"}
			}
			equal(t, "the cancels", codes, want)
		}
		s.wantTotal(ran)
		s.wantWaiting()
	})
}

func TestARetriedAsyncCommandIsPendingAgain(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.trouble = sk.Reject(409, "closed", "no")
		a := s.start(job{N: 1, Takes: time.Second})
		equal(t, "the rejection", show(a.Wait(ctx)), "closed not_applied")
		s.wantStatus(a, sk.StatusRejected)
		equal(t, "a cancel", code(a.Cancel(ctx)), "already_started")

		s.trouble = errBroken
		s.Retry(s.wantLetters(1, "closed")[0])
		s.Advance(time.Second)
		s.wantStatus(a, sk.StatusPending)
		equal(t, "the listed id", s.wantWaiting("till.ring retrying 1")[0].MessageID, a.MessageID())
		equal(t, "the failure", show(a.Wait(ctx)), "handler_failed not_applied")

		s.Retry(s.wantLetters(1, "handler_failed")[0])
		s.Advance(time.Second)
		s.GiveUp(s.wantWaiting("till.ring retrying 1")[0])
		s.wantStatus(a, sk.StatusFailed)

		s.trouble = nil
		s.Advance(2 * day) // its status has gone, and comes back
		s.Retry(s.wantLetters(1, "given_up")[0])
		s.wantStatus(a, sk.StatusPending)
		equal(t, "the result", show(a.Wait(ctx)), "1")

		s.trouble = errBroken
		failing := s.start(job{N: 1})
		s.Settle()
		equal(t, "a cancel between two runs", failing.Cancel(ctx), nil)
		s.trouble = nil
		s.wantTotal(1)
		s.wantLetters(0, "")
	}, sk.Config{DeliveryAttempts: 2})
}

func TestGivingUpSendsThatNobodyTakes(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		began := time.Now()
		s.outage = errBroken
		s.turn(func(t *sk.Turn) { haunt.Send(t, "g", "boo") })
		s.Advance(time.Millisecond)
		s.turn(func(t *sk.Turn) { haunt.Request(t, "g", "boo", replied) })
		s.Advance(time.Millisecond)
		s.turn(func(t *sk.Turn) { later.Send(t, "t", job{N: 1}) })
		s.Advance(time.Millisecond)
		s.turn(func(t *sk.Turn) { printIt.Request(t, "page", replied) })
		s.Advance(time.Millisecond)
		s.turn(func(t *sk.Turn) { mail.Send(t, "card") })
		s.Advance(2 * time.Second)
		waiting := s.wantWaiting("ghost.haunt no_type 0", "ghost.haunt no_type 0", "till.later no_method 0", "printer.print no_type 0", "mailer.mail retrying 2")
		equal(t, "the first", waiting[0], shardkeeltest.WaitingMessage{
			MessageID: waiting[0].MessageID, From: shardkeeltest.Address{Type: "probe", ID: "p"}, To: shardkeeltest.Address{Type: "ghost", ID: "g"},
			Method: "haunt", Reason: "no_type", Since: time.UnixMilli(began.UnixMilli()),
		})
		for _, i := range []int{1, 0, 2, 3, 4} {
			s.GiveUp(waiting[i])
		}
		s.wantWaiting()

		s.Deploy(func(app *sk.App) {
			s.register(app)
			haunt.Handle(app, func(*sk.Turn, *int, string) (string, error) {
				t.Error("a message ran after it was given up")
				return "", nil
			})
		})
		s.Advance(time.Hour)
		s.wantNotes("p", "discarded", "outcome_unknown")
		equal(t, "the pool's runs", len(s.mailed), 2)
		for _, d := range s.wantLetters(5, "given_up") {
			equal(t, "whether the sender heard of "+d.Method, d.Replied, d.MessageID == waiting[1].MessageID || d.Method == "print")
		}
	})
}

func TestGivingUpASendWhoseTypeHasNoWorker(t *testing.T) {
	inShop(t, func(_ *testing.T, s *shop) {
		s.Deploy(s.lab.register)
		s.turn(func(t *sk.Turn) {
			ring.Send(t, "t", job{N: 1})
			ring.Send(t, "t", job{N: 10})
		})
		s.Advance(time.Minute)
		s.GiveUp(s.wantWaiting("till.ring no_type 0", "till.ring no_type 0")[0])
		s.Deploy(s.register)
		s.wantTotal(10)
		s.Retry(s.wantLetters(1, "given_up")[0])
		s.wantTotal(11)
	})
}

func TestGivingUpTicks(t *testing.T) {
	clock := sk.Entity[string, int]("clock")
	wind, strike := sk.Command[sk.None, sk.None](clock, "wind"), sk.Command[sk.None, sk.None](clock, "strike")
	register := func(app *sk.App) {
		strike.Handle(app, func(*sk.Turn, *int, sk.None) (sk.None, error) { return sk.None{}, errBroken })
		wind.Handle(app, func(t *sk.Turn, _ *int, _ sk.None) (sk.None, error) {
			strike.SetTimer(t, "once", sk.After(time.Second), sk.None{})
			strike.SetTimer(t, "daily", sk.Every(day), sk.None{})
			return sk.None{}, nil
		})
	}
	inShop(t, func(t *testing.T, s *shop) {
		s.Deploy(register)
		_, err := wind.Call(t.Context(), s.Cluster(), "c", sk.None{})
		equal(t, "the call", err, nil)
		s.wantWaiting()
		// Their next runs are hours ahead.
		s.Advance(day + 4*time.Hour)
		waiting := s.wantWaiting("clock.strike retrying 5", "clock.strike retrying 3")
		equal(t, "the timer", waiting[1].Timer, "daily")

		s.Deploy(s.register)
		s.wantWaiting("clock.strike no_type 5", "clock.strike no_type 3")
		s.Deploy(func(app *sk.App) {
			sk.Command[sk.None, int](sk.Entity[string, int]("clock"), "other").Handle(app, count)
		})
		for _, m := range s.wantWaiting("clock.strike no_method 5", "clock.strike no_method 3") {
			s.GiveUp(m)
		}
		s.wantWaiting()
		s.wantLetters(2, "given_up")
		equal(t, "the timers left", len(s.Timers(clock, "c")), 1)
	}, sk.Config{DeliveryRetryInterval: time.Hour})
}

func TestAWithdrawnMessageHoldsUpNoOther(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.trouble = errBroken
		failing := s.start(job{N: 1})
		s.Settle()
		s.trouble = nil
		next := s.start(job{N: 10})
		equal(t, "the cancel", failing.Cancel(t.Context()), nil)
		s.Advance(time.Second)
		s.wantStatus(next, sk.StatusDone)
	}, sk.Config{DeliveryRetryInterval: time.Hour})
}
