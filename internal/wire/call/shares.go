package call

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// Party is who makes a call, and what may keep it waiting. Any part may be empty.
type Party struct {
	Caller string
	// Each of these lies within the one before. A service stands in a worker's place.
	Worker, Type string
	Shard        int
	ID           string
}

// A tally is what one party holds, and among how many parties within it.
type tally struct{ held, parts int64 }

// The tallies that a call is counted in. Each but the two sums lies within the one before it.
const (
	ofAll = iota
	ofWorker
	ofType
	ofShard
	ofEntity
	ofAllCallers
	ofCaller
	tallyKinds
)

// eighthsBeyond is how far past the limit each kind of party may be admitted. The wider kinds go
// further, so that the entities of a stuck worker cannot use up what is there for the other workers.
var eighthsBeyond = [tallyKinds]int64{ofWorker: 8, ofType: 6, ofShard: 4, ofEntity: 3, ofCaller: 2}

// Shares is a limit, on calls or on bytes, that no one party can keep from the others.
//
// Below the limit everything is admitted, so a lone worker has all of it, and so have the
// calls that wait for a failover. At the limit a call is still admitted if its worker, type,
// shard, entity or caller holds at most half of the average among its like. Those that hold
// more are refused, so the sum returns to the limit as they are answered. It never passes twice the limit.
type Shares struct {
	Limit int64

	held atomic.Int64

	mu      sync.Mutex
	tallies map[uint64]tally // by a hash of the party's name; none is empty
}

// Share is what one call holds. The zero Share holds nothing.
type Share struct {
	amount int64
	names  *[tallyKinds]uint64 // nil if it is in no tally
}

var partySeed = maphash.MakeSeed()

func (p Party) names() *[tallyKinds]uint64 {
	within := func(outer uint64, name string) uint64 {
		return maphash.Comparable(partySeed, [2]uint64{outer, maphash.String(partySeed, name)})
	}
	n := &[tallyKinds]uint64{ofAll: ofAll, ofAllCallers: ofAllCallers}
	n[ofWorker] = within(ofAll, p.Worker)
	n[ofType] = within(n[ofWorker], p.Type)
	n[ofShard] = maphash.Comparable(partySeed, [2]uint64{n[ofType], uint64(p.Shard)})
	n[ofEntity] = within(n[ofShard], p.ID)
	n[ofCaller] = within(ofAllCallers, p.Caller)
	return n
}

// Take reports whether there is room for amount. If so, Return must follow. The first
// quarter of the limit is in no tally, so a process that keeps up never asks for the party.
func (s *Shares) Take(amount int64, party func() Party) (Share, bool) {
	if amount == 0 {
		return Share{}, true
	}
	for held := s.held.Load(); held+amount <= s.Limit/4; held = s.held.Load() {
		if s.held.CompareAndSwap(held, held+amount) {
			return Share{amount: amount}, true
		}
	}
	share := Share{amount, party().names()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admits(share) {
		return Share{}, false
	}
	s.held.Add(amount)
	s.count(share.names, amount)
	return share, true
}

// Return gives back what Take gave.
func (s *Shares) Return(share Share) {
	if share.names != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.count(share.names, -share.amount)
	}
	s.held.Add(-share.amount)
}

// Admits reports whether Take would succeed now.
func (s *Shares) Admits(amount int64, party func() Party) bool {
	if s.held.Load()+amount <= s.Limit {
		return true
	}
	share := Share{amount, party().names()}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admits(share)
}

// Idle reports whether nothing is held.
func (s *Shares) Idle() bool { return s.held.Load() == 0 }

func (s *Shares) admits(share Share) bool {
	beyond := s.held.Load() + share.amount - s.Limit
	if beyond <= 0 {
		return true
	}
	for kind, eighths := range eighthsBeyond {
		if beyond > (s.Limit*eighths+7)/8 {
			continue
		}
		own, outer := s.tallies[share.names[kind]], s.tallies[share.names[kind-1]]
		if own.held == 0 {
			outer.parts++
		}
		if 2*(own.held+share.amount)*outer.parts <= outer.held+share.amount {
			return true
		}
	}
	return false
}

func (s *Shares) count(names *[tallyKinds]uint64, amount int64) {
	if s.tallies == nil {
		s.tallies = map[uint64]tally{}
	}
	var parts [tallyKinds]int64
	for kind := tallyKinds - 1; kind >= 0; kind-- {
		was := s.tallies[names[kind]]
		now := tally{was.held + amount, was.parts + parts[kind]}
		if now.held == 0 {
			delete(s.tallies, names[kind])
		} else {
			s.tallies[names[kind]] = now
		}
		if kind != ofAll && kind != ofAllCallers {
			parts[kind-1] = min(now.held, 1) - min(was.held, 1)
		}
	}
}
