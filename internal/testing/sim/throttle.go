package sim

import (
	"strconv"
	"time"
)

const (
	// coldWithin is below the second for which a send may wait at a routee, so one that waits behind that is late.
	coldWithin = 800 * time.Millisecond
	// permitsLapse outlasts a permit that a fault has left behind, and a late copy of the request for it.
	permitsLapse = 15 * time.Second
)

// throttled gives the meter more than it may take: long and short work, under one key, under others, and under none.
func (s *scene) throttled() {
	if s.calm {
		var since time.Duration
		s.locked(func() { since = time.Since(s.lastPermit) })
		s.sleep(max(0, permitsLapse-since))
	}
	const senders = 9 // more than there are routees
	s.flood(senders, 1, func() []trait { return []trait{keyed(s.name + " hot"), takes(oneOf(s.random, 0, 50*time.Millisecond))} })
	s.sleep(pollEvery)
	for i := range 2 {
		// A send is let in at a full backlog, where a call would be refused.
		root := s.job(viaKey, s.any(nodes))
		cold := root.then(viaSend, s.near(relays)).then(viaSend, theMeter, keyed(s.name+" cold "+strconv.Itoa(i)))
		s.call(root)
		// The outbox knows no keys. Senders that do not fit in a receiver's quarter of its window take turns, whatever their keys.
		if 2*(senders+1) <= s.limits.Window/4 {
			s.inTime(time.Now().Add(coldWithin), cold)
		}
	}
	work := oneOf(s.random, 0, 600*time.Millisecond)
	s.flood(7, 2, func() []trait { return []trait{keyed(oneOf(s.random, "", "", s.name+" warm")), takes(work)} })
}

// flood has some entities of the home shard send to the meter at once.
func (s *scene) flood(senders, each int, traits func() []trait) {
	root := s.job(viaKey, s.any(nodes))
	for range senders {
		sender := root.then(viaSend, s.near(relays))
		for range each {
			sender.then(oneOf(s.random, viaSend, viaSend, viaRequest), theMeter, traits()...)
		}
	}
	s.call(root)
}

// checkLimits takes a run of the meter as it starts. The caller holds the lock. It
// counts within one scene, since a rollback loses the permits of those that it ends.
func checkLimits(r *run) {
	var running, started, runningOfKey, startedOfKey int
	for _, j := range r.job.scene.jobs {
		for _, other := range j.runs {
			if j.to != theMeter {
				continue
			}
			// A pause can hold a handler beyond its permit.
			p, ofKey := other.process, j.key != "" && j.key == r.job.key
			runs, recent := !other.returned && !p.dead() && p.pauses == other.pausesBefore, r.at.Sub(other.at) < time.Second
			running, runningOfKey = running+oneIf(runs), runningOfKey+oneIf(runs && ofKey)
			started, startedOfKey = started+oneIf(recent), startedOfKey+oneIf(recent && ofKey)
		}
	}
	hold := func(n, limit int, what string) {
		if n > limit {
			r.job.blame(WithinLimits, "makes %d %s, and the limit is %d", n, what, limit)
		} else if n == limit {
			r.job.scene.result.Counts["at the limit: "+what]++
		}
	}
	hold(running, meterLimits.AtOnce, "at once")
	hold(started, meterLimits.PerSecond, "in a second")
	hold(runningOfKey, meterLimits.AtOnceByKey, "of its key at once")
	hold(startedOfKey, meterLimits.PerSecondByKey, "of its key in a second")
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
