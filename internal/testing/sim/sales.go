package sim

import (
	"fmt"
	"slices"
	"sync"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	workflow "github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These are the scenes of workflows, and what is known of each checkout.

// An upshot is a run's status, or the code with which it has failed.
type upshot string

const (
	sold      upshot = flow.Done
	calledOff upshot = flow.Cancelled
	timedOut  upshot = flow.CodeTimedOut
	uncharged upshot = flow.CodeStepFailed
	refused   upshot = "not_approved"
	declined  upshot = "declined"
	poor      upshot = "poor"
)

// plot is what happens to a checkout.
type plot struct {
	name string
	// act follows the start, and returns the upshots that are then right.
	act func(*sale) []upshot
	// forever says that its wait for approval has no time-out.
	forever bool
	// A jammed till fails the payment until the run is parked. A provider that is down fails until the run is run again.
	declined, poor, jammed, down bool
}

var plots = []plot{
	{name: "approved early", act: func(s *sale) []upshot { return s.decide(true) }},
	{name: "approved", act: (*sale).decideWhenAsked},
	{name: "refused", act: func(s *sale) []upshot { return s.decide(false) }},
	{name: "approved at its time-out", act: (*sale).decideAtTimeOut},
	{name: "approved at its time-out", act: (*sale).decideAtTimeOut},
	{name: "left alone", act: func(*sale) []upshot { return []upshot{timedOut} }},
	{name: "cancelled", forever: true, act: (*sale).cancelEarly},
	{name: "cancelled", forever: true, act: (*sale).cancelEarly},
	{name: "cancelled with its child", forever: true, act: (*sale).cancelLate},
	{name: "declined", declined: true, act: func(*sale) []upshot { return []upshot{declined} }},
	{name: "poor", poor: true, act: func(*sale) []upshot { return []upshot{poor} }},
	{name: "jammed", jammed: true, act: func(s *sale) []upshot { return s.decide(true) }},
	{name: "run again", down: true, act: (*sale).runAgain},
}

// sale is one checkout. What changes in it is guarded by the world's lock.
type sale struct {
	*scene
	plot
	at   address
	cart cart
	// reruns counts those that have been asked for. Each gives the undone steps new keys.
	reruns int
	// keys has those of each step's attempts, and charges whether each stands. A charge that comes after its void is ignored.
	keys    map[string][]string
	charges map[string]bool
	// charged counts the requests for a charge.
	charged   int
	confirmed *receipt
}

// checkouts plays every plot once, on the same tills.
func (s *scene) checkouts() {
	c := cart{Stock: s.any(tills).id, Boxes: s.any(tills).id, Shop: s.any(tills).id}
	wallets := []string{s.any(tills).id, s.any(tills).id}
	for _, p := range plots {
		c.Wallet, c.Patience = oneOf(s.random, wallets...), int64(between(s.random, time.Second, 4*time.Second))
		c.Packing = int64(between(s.random, 0, 2*time.Second))
		c.Promised = c.Packing + int64(between(s.random, 0, 100*time.Millisecond))
		if p.forever {
			c.Patience = int64(sk.Forever)
		}
		one := &sale{scene: s, plot: p, at: s.any(flow.Type(checkout.Name())), cart: c, keys: map[string][]string{}, charges: map[string]bool{}}
		s.locked(func() { s.sales[one.at.id] = one })
		wait := between(s.random, 0, 8*time.Second)
		s.tasks.Go(func() {
			if s.sleep(wait) && s.start(one.at, one.cart) {
				one.conclude(one.act(one))
			}
		})
	}
}

// tallies sends numbers, in bursts and twice each, to a run that keeps continuing as a new one.
func (s *scene) tallies() {
	at := s.any(flow.Type(tally.Name()))
	if !s.start(at, []int{}) {
		return
	}
	var sent []int
	for n := range 20 {
		s.signal(at, "count", n)
		sent = append(sent, n)
		s.dawdle(oneOf(s.random, 0, 0, 0, time.Second))
	}
	s.signal(at, "count", lastNumber)
	if last := s.awaitEnd(at); last != nil {
		s.locked(func() {
			if last.Status != flow.Done || !slices.Equal(decode[[]int](last.Result), sent) {
				s.blame(SignalOnce, "%v was sent 0 to %d, and is %s with %s", at, len(sent)-1, last.Status, last.Result)
			}
		})
	}
}

// start asks until the run is stored.
func (s *scene) start(at address, input any) bool {
	for stored := false; !stored; {
		reply := s.attempt(at, call.Request{Kind: call.Command, Method: flow.Start, Input: record.Line(input), External: true})
		s.locked(func() {
			stored = s.storedRuns[at] != nil
			if !stored && reply.Err == nil {
				s.blame(NoEarlyAnswer, "the start of %v is answered, and has not committed", at)
			} else if !stored && time.Now().After(s.deadline) {
				s.blame(Progress, "the start of %v is still answered with %v", at, reply.Err)
			}
		})
		if !stored && !s.sleep(pollEvery) {
			return false
		}
	}
	return true
}

// signal sends two copies at once under one key, and returns the code that they get.
func (s *scene) signal(at address, name string, value any) string {
	req := call.Request{Kind: call.Command, Method: name, Input: record.Line(value), External: true}
	req.Key.Value = fmt.Sprint(name, value)
	var codes [2]string
	var copies sync.WaitGroup
	for i := range codes {
		copies.Go(func() {
			reply, _ := s.insist(at, req)
			codes[i] = reply.Code()
		})
	}
	copies.Wait()
	s.locked(func() {
		if codes[0] != codes[1] {
			s.blame(SignalOnce, "two copies of a signal to %v are answered with %q", at, codes)
		}
	})
	return codes[0]
}

// awaitEnd returns nil if the scene ends first.
func (s *scene) awaitEnd(at address) (last *workflow.State) {
	s.await(s.life, RunsEnd, func() string {
		if r := s.storedRuns[at]; r != nil && flow.Going(r.Status) {
			return fmt.Sprintf("%v is %s, and awaits %q", at, r.Status, r.Awaits)
		}
		last = s.endedRuns[at]
		return ""
	})
	return last
}

// reach waits until a step is under way, and returns when it is due. That is zero if the run has ended first.
func (s *sale) reach(step string) (due time.Time) {
	s.await(s.life, RunsEnd, func() string {
		if r := s.storedRuns[s.at]; r == nil || !flow.Going(r.Status) {
			return ""
		} else if o := r.Find(step); o != nil {
			due = o.DueAt
			return ""
		}
		return fmt.Sprintf("%v has not come to %q", s.at, step)
	})
	return due
}

// decide sends a verdict, which counts if and only if it is accepted.
func (s *sale) decide(ok bool) []upshot {
	code := s.signal(s.at, "approve", ok)
	s.locked(func() { s.result.Counts[fmt.Sprintf("signal, %s: %s", s.plot.name, code)]++ })
	switch {
	case code != "ok":
		return []upshot{timedOut}
	case ok:
		return []upshot{sold}
	}
	return []upshot{refused}
}

func (s *sale) decideWhenAsked() []upshot {
	s.reach("approval")
	return s.decide(true)
}

// decideAtTimeOut aims within the time that a call takes to arrive, and that the timer's turn takes to commit.
func (s *sale) decideAtTimeOut() []upshot {
	s.sleep(time.Until(s.reach("approval").Add(-s.roll(0, 15*time.Millisecond))))
	return s.decide(true)
}

func (s *sale) cancel() {
	s.insist(s.at, call.Request{Kind: call.Command, Method: flow.Cancel, External: true})
}

func (s *sale) cancelEarly() []upshot {
	s.sleep(s.roll(0, 2*time.Second))
	s.cancel()
	return []upshot{calledOff}
}

// cancelLate may come when the run has no step left to stop.
func (s *sale) cancelLate() []upshot {
	s.decide(true)
	s.reach("parcel")
	s.sleep(s.roll(0, time.Duration(s.cart.Packing)))
	s.cancel()
	return []upshot{calledOff, sold}
}

// runAgain has an operator run the checkout again once its charge has failed, unless faults delay that until it has been removed.
func (s *sale) runAgain() []upshot {
	s.awaitEnd(s.at)
	s.locked(func() { s.down, s.reruns = false, 1 })
	req := call.Request{Kind: call.Command, Method: flow.Rerun}
	req.Key.Value = "rerun"
	if reply, _ := s.insist(s.at, req); reply.Err != nil {
		return []upshot{uncharged}
	}
	return s.decide(true)
}

// conclude judges the run's end, and what it has left at the tills and with the provider.
func (s *sale) conclude(right []upshot) {
	last := s.awaitEnd(s.at)
	if last == nil {
		return
	}
	// A transaction is answered once it is decided, and a till that it holds may store its step later.
	s.await(s.life, AllOrNothing, func() string {
		if sum := s.net(s.cart.Wallet) + s.net(s.cart.Shop); sum != 0 {
			return fmt.Sprintf("the payments of %v add up to %d", s.at, sum)
		}
		return ""
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	end := upshot(last.Status)
	if end == flow.Failed {
		end = upshot(last.Ending.Problem.Code)
	}
	s.result.Counts["checkout: "+string(end)]++
	// Faults can use up the attempts at a charge.
	exhausted := end == uncharged && slices.ContainsFunc(s.chargeKeys(last), func(key string) bool { return s.allowed[key] == chargeAttempts })
	if !exhausted && !slices.Contains(right, end) {
		s.blame(SignalOnce, "%v was %s, and has ended as %s and not as any of %q", s.at, s.plot.name, end, right)
	} else if unread := last.Unread(); unread > 1 || unread > 0 && (end == sold || end == refused || end == timedOut) {
		s.blame(SignalOnce, "%v has ended as %s with %d unread signals", s.at, end, unread)
	}
	units, standing := 0, 0
	if end == sold {
		units = 1
		if got := decode[receipt](last.Result); s.confirmed == nil || got != *s.confirmed {
			s.blame(StepOnce, "%v has the result %+v, and has confirmed %+v", s.at, got, s.confirmed)
		}
	}
	for _, stands := range s.charges {
		if stands {
			standing++
		}
	}
	got := []int{s.net(s.cart.Stock), s.net(s.cart.Boxes), s.net(s.cart.Wallet), s.net(s.cart.Shop), standing}
	if want := []int{-units, -units, -units * price, units * price, units}; !slices.Equal(got, want) {
		s.blame(RunsAreExact, "%v has ended as %s, and its stock, boxes, wallet, shop and charges are at %v, not %v", s.at, end, got, want)
	}
}

// The rest runs under the world's lock.

// chargeKeys has the key of the charge in each of the run's rounds.
func (s *sale) chargeKeys(r *workflow.State) (keys []string) {
	for undone := range s.reruns + 1 {
		keys = append(keys, workflow.StepKey(r.Key, "charge", undone))
	}
	return keys
}

// net is the sum of the sale's stored moves at a till.
func (s *sale) net(till string) (sum int) {
	for _, m := range s.storedTills[till].Moves {
		if m.Sale == s.at.id {
			sum += m.Amount
		}
	}
	return sum
}

// admit is a till's answer to a move.
func (s *sale) admit(m move) error {
	switch {
	case m.Step == "pay" && s.poor && m.Amount < 0:
		return errPoor
	case m.Step == "pay" && s.jammed:
		return errFailing
	}
	return nil
}

// mend precedes an operator's resume. A tally has no sale.
func (s *sale) mend(p *flow.Park) {
	if s != nil && p.Step == "pay" {
		s.jammed = false
	}
}

// attempted takes the start of an attempt at a step.
func (s *sale) attempted(step string, a sk.Attempt) {
	s.result.Counts["attempt at a step"]++
	if !slices.Contains(s.keys[step], a.Key()) {
		s.keys[step] = append(s.keys[step], a.Key())
	}
	if len(s.keys[step]) > s.reruns+1 {
		s.blame(OneKey, "the step %q of %v has had the keys %q", step, s.at, s.keys[step])
	}
	if s.allowed[a.Key()] < a.Number() {
		s.blame(DurableFirst, "attempt %d at %q of %v has begun, and the turn that allows it is not stored", a.Number(), step, s.at)
	}
}

// charge is the provider's part. The answer to every other first attempt is lost.
func (s *sale) charge(a sk.Attempt) (int, error) {
	if s.declined {
		return 0, errDeclined
	}
	if _, known := s.charges[a.Key()]; !known {
		s.charges[a.Key()] = true
	}
	s.charged++
	if s.down || a.Number() == 1 && s.dice.IntN(2) == 0 {
		return 0, errFailing
	}
	return s.charged, nil
}

// confirm sees what earlier steps have returned. That is durable, so it is the same on every attempt.
func (s *sale) confirm(r receipt) {
	if s.confirmed != nil && *s.confirmed != r {
		s.blame(StepOnce, "%v has confirmed both %+v and %+v", s.at, *s.confirmed, r)
	} else if s.confirmed == nil {
		s.result.Counts[fmt.Sprint("choice of the timer: ", r.Late)]++
	}
	s.confirmed = &r
}
