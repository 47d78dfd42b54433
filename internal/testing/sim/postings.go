package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func (s *scene) newAccount(at address) *account {
	a := &account{address: at, scene: s, shard: s.store.ShardKey(accounts, record.ShardOf(at.id, s.limits.Shards)), history: []period{{}}}
	s.locked(func() { s.accounts[at.id] = a })
	return a
}

func (s *scene) posting(a *account, ends ending) *posting {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &posting{order: order{Line: len(s.postings), Seed: s.random.Uint64(), Ends: ends}, account: a}
	s.postings = append(s.postings, p)
	return p
}

// post sends a posting: once if it has no key, and otherwise until it is answered. It judges the answer.
func (s *scene) post(p *posting, v via) {
	a, req := p.account, call.Request{Kind: call.Command, Method: "post", Input: record.Line(p.order), External: true}
	var reply call.Reply
	answered := true
	if v == viaKey {
		req.Key.Value = strconv.Itoa(p.Line)
		reply, answered = s.insist(a.address, req)
	} else {
		reply = s.attempt(a.address, req)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch err := reply.Err; {
	case !answered:
	case err == nil && p.effect != s.revisions[decode[int](reply.Body)]:
		s.blame(NoEarlyAnswer, "the line %d of %v is acknowledged, and has not committed", p.Line, a)
	case err == nil, err.Code != rejection && err.Outcome() != call.NotApplied:
	case p.effect != nil:
		s.blame(HonestErrors, "the line %d of %v is stored, although its caller is told %s", p.Line, a, err.Code)
	default:
		p.refused = err.Code
	}
}

// audit has a query compare an account's tables with their model, and judges the revision that it has seen.
func (s *scene) audit(a *account) {
	began, input := s.now(), record.Line(order{Seed: uint64(s.roll(0, time.Hour))})
	reply := s.attempt(a.address, call.Request{Kind: call.Query, Method: "audit", Input: input, External: true})
	if reply.Err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.revisions[decode[int](reply.Body)]
	// What a start hook makes of an absent account stays in memory.
	absent := seen == nil || seen.base == nil && seen.order.Line == 0
	if !slices.ContainsFunc(a.since(began), func(p period) bool { return p.revision == seen || p.revision == nil && absent }) {
		s.blame(OneWriter, "a query of %v has seen a revision that was not stored while it ran", a)
	}
}

// ledgers has several callers post to two accounts, with keys and without.
func (s *scene) ledgers() {
	targets := []*account{s.newAccount(s.any(accounts)), s.newAccount(s.any(accounts))}
	for _, v := range []via{viaCall, viaCall, viaKey} {
		var postings []*posting
		for range 15 {
			ends := oneOf(s.random, keeps, keeps, keeps, keeps, refuses, breaks)
			if v == viaKey && ends == breaks {
				ends = keeps // it would be sent for ever
			}
			postings = append(postings, s.posting(oneOf(s.random, targets...), ends))
		}
		s.tasks.Go(func() {
			for _, p := range postings {
				s.post(p, v)
				s.audit(p.account)
				s.sleep(s.roll(0, time.Second))
			}
		})
	}
}

// rushAccount is a rush's part for tables and indexes.
func (s *scene) rushAccount() {
	a := s.newAccount(s.any(accounts))
	for range 2 {
		postings := []*posting{s.posting(a, keeps), s.posting(a, oneOf(s.random, keeps, refuses, clears))}
		s.tasks.Go(func() {
			for _, p := range postings {
				s.post(p, viaCall)
			}
			s.audit(a)
		})
	}
}

// closures ends an account's rows in each way, and begins anew. Once there are more than one step of a sweep removes.
func (s *scene) closures() {
	a, large := s.newAccount(s.any(accounts)), s.random.IntN(4)
	for n, ends := range []ending{clears, deletes, expires, keeps} {
		filling := s.posting(a, keeps)
		if n == large {
			filling.Bulk = 300
		}
		s.post(s.posting(a, keeps), viaKey)
		s.dawdle(time.Second)
		s.post(filling, viaKey)
		s.post(s.posting(a, ends), viaKey)
		if ends == keeps {
			s.locked(func() { a.deleting = true })
			s.insist(a.address, call.Request{Kind: call.Delete, Method: call.DeleteMethod, Key: call.Key{Value: "delete"}})
		}
		s.await(s.life, Progress, func() string {
			if ends != clears && a.head() != nil {
				return a.String() + " is still stored"
			}
			return ""
		})
		s.audit(a)
	}
}
