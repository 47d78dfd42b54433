package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// operator returns either gateway. It takes the lock.
func (w *world) operator() *gateway { return w.clients[w.roll(0, gateways-1)] }

// fires has an operator run timers early: about when they are due, long before, and a repeating one several times.
func (s *scene) fires() {
	at := s.any(nodes)
	set, stop := s.job(viaKey, at), s.job(viaKey, at)
	ticks := set.then(viaTicks, at, after(500*time.Millisecond))
	stop.cancels = []*job{ticks}
	for range 3 {
		set.then(viaTimer, at, after(between(s.random, 0, time.Second)), does(oneOf(s.random, succeeds, stumbles)))
	}
	if !s.hasRollback() { // which would leave it waiting
		set.then(viaTimer, at, after(time.Hour))
	}
	s.call(set)
	for _, timer := range set.children[1:] {
		s.tasks.Go(func() {
			s.sleep(min(timer.delay, time.Second) - s.roll(0, 10*time.Millisecond))
			s.fire(timer, "")
		})
	}
	for i := range 4 {
		s.dawdle(time.Second)
		s.fire(ticks, oneOf(s.random, "", fmt.Sprint(i)))
	}
	s.call(stop)
}

// fire asks until the timer has run or is gone.
func (s *scene) fire(timer *job, key string) {
	var before int
	s.locked(func() { timer.fired, timer.due, before = true, time.Time{}, timer.effects })
	for done := false; !done && s.life.Err() == nil; s.sleep(pollEvery) {
		reply := s.operator().FireTimer(s.life, admin.Act{Target: admin.Target{Type: timer.to.typ, ID: timer.to.id}, Name: timer.name, Key: key})
		s.locked(func() {
			s.result.Counts["fire: "+reply.Code()]++
			switch done = reply.Err == nil || reply.Code() == call.CodeNotFound; {
			case reply.Err == nil && timer.effects == before:
				timer.blame(NoEarlyAnswer, "is said to be fired, and that has not committed")
			case reply.Code() == call.CodeNotFound && timer.effects+timer.deaths == 0:
				timer.blame(TimerOnce, "is said to be gone, and has not run")
			case !done && time.Now().After(s.deadline):
				timer.blame(Progress, "cannot be fired: %v", reply.Err)
			}
		})
	}
}

// bulkRetry has more sends of one entity die than a small backlog takes, mends their handlers, and has two operators retry them all at once.
func (s *scene) bulkRetry() {
	root, to := s.job(viaKey, s.any(nodes)), s.any(relays)
	for range 6 {
		root.then(viaSend, to, does(rejects))
	}
	s.call(root)
	for _, j := range root.children {
		s.until(j, "died", func() bool { return j.deaths > 0 })
	}
	s.locked(func() {
		for _, j := range root.children {
			j.does, j.barred, j.owed, j.retried = succeeds, nil, true, true
		}
	})
	for range 2 {
		s.tasks.Go(func() {
			for !s.retryAll(root.to) && s.sleep(500*time.Millisecond) {
				s.locked(func() {
					if time.Now().After(s.deadline) {
						s.blame(Progress, "the letters of %v cannot be retried", root.to)
					}
				})
			}
		})
	}
}

// retryAll asks once, and reports whether it is told that none of an entity's letters is left.
func (s *scene) retryAll(from address) bool {
	ctx, cancel := context.WithTimeout(s.life, 2*callTimeout)
	defer cancel()
	settled, err := s.operator().SettleDeadLetters(ctx, admin.Settling{LetterFilter: admin.LetterFilter{Type: from.typ, ID: from.id}, Retry: true})
	s.locked(func() { s.result.Counts["letters retried in bulk"] += settled.Done })
	return err == nil && !settled.More && settled.Error == ""
}
