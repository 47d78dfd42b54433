package sim

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage"
)

// The scripts of this file have something that is stuck, huge or failing, beside neighbours that are not.

// promptly is how long a neighbour's send or timer may take. It is below the call timeout,
// so a neighbour that waits for the end of one stuck attempt is late.
const promptly = callTimeout * 3 / 4

// spared plays a neighbour's keyed call. In calm that must be accepted, and all its effects made, within a time.
func (s *scene) spared(j *job, within time.Duration) {
	began := time.Now()
	s.tasks.Go(func() { s.call(j) })
	s.inTime(began.Add(within), append(j.children, j)...)
}

// inTime waits for some jobs to take effect. In calm they must have by a time.
func (s *scene) inTime(by time.Time, jobs ...*job) {
	for _, j := range jobs {
		s.until(j, "taken effect", func() bool {
			if s.calm && j.effects == 0 && time.Now().After(by) {
				j.blame(Neighbours, "is held up")
			}
			return j.effects+j.deaths > 0
		})
	}
}

// greet has a new entity of the home shard send to a new one of a type.
func (s *scene) greet(typ string) {
	j := s.job(viaKey, s.near(nodes))
	j.then(viaSend, s.near(typ))
	s.spared(j, promptly)
}

// stuckReceiver has many senders of one shard send to an entity that never answers, until the backlog refuses them.
func (s *scene) stuckReceiver() {
	stuck, accepted := s.near(relays), 0
	offered := 2*s.limits.Backlog + 2
	for range offered {
		j := s.job(viaCall, s.near(nodes))
		j.then(viaSend, stuck, does(hangs))
		if s.call(j).Err == nil {
			accepted++
		}
	}
	s.locked(func() {
		if s.calm && accepted == offered {
			s.blame(Bounded, "the backlog for %v has taken %d sends", stuck, accepted)
		}
	})
	for range 4 {
		s.greet(relays)
		s.dawdle(time.Second)
	}
}

// failingReplies fills a backlog with replies whose handler fails.
func (s *scene) failingReplies() {
	root := s.job(viaKey, s.near(nodes))
	greedy, other := root.then(viaSend, s.near(nodes)), s.any(relays)
	for range s.limits.Backlog + 2 {
		greedy.then(viaRequest, other).reply.does = fails
	}
	s.call(root)
	for range 3 {
		s.dawdle(time.Second)
		s.greet(nodes)
	}
}

// leftBehindAfter is when an entity or a pool goes on without a handler that hangs.
const leftBehindAfter = callTimeout + 2*time.Second

// hungHandler calls an entity after one of its handlers has hung.
func (s *scene) hungHandler() {
	at := s.near(nodes)
	s.call(s.job(viaCall, at, does(hangs)))
	s.greet(nodes)
	s.spared(s.job(viaKey, at), leftBehindAfter)
}

// hungRoutee calls the pool while one of its routees hangs.
func (s *scene) hungRoutee() {
	s.call(s.job(viaRouter, thePool, does(hangs)))
	s.sleep(leftBehindAfter - callTimeout + pollEvery)
	for range 2 * workers * gateways {
		j := s.job(viaRouter, thePool)
		s.call(j)
		s.locked(func() {
			if s.calm && j.effects == 0 {
				j.blame(Neighbours, "has gone to the routee that hangs")
			}
		})
	}
}

// unloadable has the timers of entities that cannot be read fall due just before a healthy one's.
func (s *scene) unloadable() {
	spoil, tooNew := func(l *storage.Loaded) { l.Err = errDamaged }, s.random.IntN(2) == 0
	if tooNew {
		spoil = func(l *storage.Loaded) { l.StateVersion = 99 }
	}
	const delay = 2 * time.Second
	var spoiled []*entity
	for range min(s.limits.Window/8, 16) + 2 {
		j := s.job(viaKey, s.near(relays))
		j.passivates = true
		j.then(viaTimer, j.to, after(delay))
		s.call(j)
		s.locked(func() {
			spoiled = append(spoiled, s.entity(j.to))
			s.entity(j.to).spoil = spoil
		})
	}
	healthy := s.job(viaKey, s.near(relays))
	healthy.then(viaTimer, healthy.to, after(delay))
	s.spared(healthy, delay+promptly)
	s.locked(func() {
		for _, e := range spoiled {
			e.spoil = nil
		}
	})
	if tooNew { // such an entity stays in memory as it was loaded, until newer code comes
		strike{world: s.world}.deploy()
	}
}

// slowPool gives the pool many times the work that it can do within one call's time. None of it may die of waiting.
func (s *scene) slowPool() {
	for range 8 {
		root := s.job(viaKey, s.any(nodes))
		hub := root.then(viaSend, s.any(nodes))
		for range 3 {
			hub.then(viaSend, s.any(relays)).then(oneOf(s.random, viaSend, viaRequest), thePool, takes(callTimeout*3/4))
		}
		s.call(root)
	}
}

// killer has a message end every worker that runs it, with another just behind it.
func (s *scene) killer() {
	at, other := s.any(nodes), s.any(relays)
	root := s.job(viaKey, at)
	switch s.random.IntN(3) {
	case 0:
		root.then(viaSend, other, does(kills))
	case 1:
		root.then(viaTimer, at, does(kills))
	default:
		root.then(viaSend, thePool, does(kills))
	}
	root.then(viaSend, other, takes(200*time.Millisecond))
	s.call(root)
}

// refusedTicks has a repeating timer die more often than it may keep letters.
func (s *scene) refusedTicks() {
	root := s.job(viaKey, s.any(relays))
	ticks := root.then(viaTicks, root.to, after(50*time.Millisecond), does(rejects))
	s.call(root)
	s.until(ticks, "died often enough", func() bool { return ticks.deaths > timers.MaxLetters+5 })
}
