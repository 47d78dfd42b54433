package entity

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	errNotDurable  = call.Errorf(call.CodeUnavailable, "the calling entity's earlier commits are not confirmed, or its turn was given up, so this call was not sent")
	errReadCommand = call.Errorf(call.CodeInvalidRequest, "a query or a view may be repeated, so it cannot issue a command; make the caller a command")
	errIssuedLost  = call.Errorf(call.CodeOutcomeUnknown, "the handler's own effects were discarded, but a call that it had made may have taken effect; check before you repeat it")
)

// chainName is an entity's name in a call.Chain. A local region has an entity
// of each id on every worker, so there the name has the token too.
func (s *Shard) chainName(id string) string {
	name := s.typ.Prefix
	if id != "" {
		name += "/" + id
	}
	if !s.policy.fenced {
		name += "\x00" + s.token
	}
	return name
}

// Depart holds a handler's call until the entity's earlier turns have passed
// the fence, since the call may tell of a state that they wrote.
func (t *Turn) Depart(ctx context.Context, req *call.Request) *call.Error {
	s, e, m := t.entity.shard, t.entity, t.message
	t.mu.Lock()
	broken, live := t.broken != nil && !t.returned, !t.returned
	t.mu.Unlock()
	if t.step != nil && live {
		if err := t.refuseCall(req); err != nil {
			_ = t.Break(err) // whatever the handler makes of it
			return err
		}
	}
	if t.reads() && req.Kind.Keyed() {
		return errReadCommand
	}
	if broken {
		return errNotDurable
	}

	s.mu.Lock()
	if t.barrier == nil && !t.over {
		t.barrier = &barrier{entity: e, done: make(chan struct{})}
		s.calling++
		if s.entities[e.id] != e || !s.hand(e, &staged{base: e.Version}, t.barrier) {
			close(t.barrier.done)
		}
	}
	b := t.barrier
	s.mu.Unlock()
	if b == nil {
		return nil // a goroutine has outlived the turn, and calls on its own account
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		return errNotDurable
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !b.passed:
		if m != nil && m.stage == running {
			m.unsound = true
		}
		return errNotDurable
	case t.over:
		return nil
	case m != nil && m.stage != running:
		return errNotDurable
	case m != nil:
		if t.acts(req) {
			m.issued++
		}
		req.Chain = m.env.Chain
		t.deriveKey(req)
	}
	req.Chain = req.Chain.With(s.chainName(e.id))
	if req.Kind == call.Tell {
		req.Chain = nil // nobody waits for its handler
	}
	return nil
}

// acts reports whether a call can have an effect that a repeat of the turn should not have again.
// In a transaction only a start hook can make one, and that is no part of the transaction.
func (t *Turn) acts(req *call.Request) bool { return !req.Kind.Reads() && !t.reads() && t.step == nil }

// Returned notes how a call to an entity has ended.
func (t *Turn) Returned(req *call.Request, reply call.Reply) {
	s, m := t.entity.shard, t.message
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.over || m == nil || m.stage != running {
		return
	}
	if t.acts(req) && reply.Err != nil && reply.Err.Outcome() == call.NotApplied && !reply.Err.Acted {
		m.issued--
	}
	if t.asks != nil && req.Key.Value != "" {
		t.asks.note(req, reply)
	}
}

// leave ends the turn's part in its shard's count of callers.
func (t *Turn) leave() {
	s := t.entity.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	t.over = true
	if t.barrier != nil {
		s.calling--
	}
}

// barrier is a check of the fence behind an entity's earlier turns.
type barrier struct {
	entity *entity
	passed bool
	done   chan struct{}
}

func (b *barrier) Settled(o commit.Outcome) {
	b.passed = o == commit.Applied
	b.entity.shard.settled(b.entity, o)
	close(b.done)
}

// admitsDuringDrain reports whether a draining shard takes a call all the same,
// because one of its own turns may be waiting for it. The caller holds the lock.
func (s *Shard) admitsDuringDrain(m *message) bool {
	return len(m.env.Chain) > 0 && s.calling > 0 && !s.gaveUp
}
