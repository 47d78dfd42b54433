package entity

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxTimers is how many timers one entity may have.
const maxTimers = 10000

var errNoGrowth = call.Errorf(call.CodeBusy, "the worker holds twice SHARDKEEL_MAX_ACTIVE_BYTES, so no state that lives only in memory may grow; try again when some have ended")

// checkConditions evaluates a request's preconditions in the order of RFC 9110.
func checkConditions(r *call.Request, version string) (judged Change, ends bool) {
	switch {
	case r.Kind == call.View && version == "":
		return failed(call.Errorf(call.CodeNotFound, "nothing is stored here yet; a command creates it")), true
	case len(r.IfMatch) > 0 && !r.IfMatch.Matches(version):
		return failed(call.Errorf(call.CodePreconditionFailed, "If-Match does not name the entity's current version; read it again for its ETag")), true
	case !r.IfNoneMatch.Matches(version):
		return Change{}, false
	case r.Kind == call.View || r.Kind == call.Query:
		return Change{Answer: call.Reply{NotModified: true}}, true
	}
	return failed(call.Errorf(call.CodePreconditionFailed, "If-None-Match matches the stored entity; leave the header out to change it anyway")), true
}

// checkState holds a new state to the limits. One that was stored under higher
// limits may stay as large, or it could never shrink step by step.
func (s *Shard) checkState(state, before []byte) *call.Error {
	if limit := s.rt.limits.StateBytes; len(state) > max(limit, len(before)) {
		return call.Errorf(call.CodeTooLarge, "the entity's state would have %d bytes, and the limit is %d; store less under one id", len(state), limit)
	}
	// Nothing evicts such states. The margin is for what other types hold until it is evicted.
	if s.policy.volatile && len(state) > len(before) && s.rt.bytes.Load() > 2*s.rt.limits.Bytes {
		return errNoGrowth
	}
	if call.TooDeep(state) && !call.TooDeep(before) {
		return tooDeep("the state")
	}
	return nil
}

// checkTimers holds an entity's timers to the limits. What does not grow always fits:
// the runtime's own changes, such as counting a failure, and timers that were set under a higher limit.
func (s *Shard) checkTimers(e *entity, fx *Effects) *call.Error {
	if fx == nil || len(fx.Timers) == 0 {
		return nil
	}
	if size, limit := e.meta.timers.After(fx.Timers), s.rt.limits.StateBytes; size.Grown && (size.Timers > maxTimers || size.Bytes > limit) {
		return call.Errorf(call.CodeTooLarge, "the entity would have %d timers of %d bytes, and the limits are %d and %d; spread them over more ids",
			size.Timers, size.Bytes, maxTimers, limit)
	}
	return nil
}

func resultLimit(m *message) int {
	if m.env.Delivery.ID != "" {
		return outbox.MaxResultBytes
	}
	return call.MaxPayloadBytes
}

func checkResult(m *message, result []byte) *call.Error {
	if limit := resultLimit(m); len(result) > limit {
		return call.Errorf(call.CodeTooLarge, "the result has %d bytes, and the limit is %d; ask for less", len(result), limit)
	} else if call.TooDeep(result) {
		return tooDeep("the result")
	}
	return nil
}

// countResult holds a large result to its entity's limit, if it will be kept. The tally is read
// each time, behind the entity's earlier turns, so that other turns and loads pay nothing for it.
func (s *Shard) countResult(m *message, change Change) Change {
	req, policy := &m.env.Request, s.ledger.policy
	if policy.Keeps(req) == 0 {
		return change
	}
	stored, err := s.readInTurn(m, []string{record.TallyField(req.ID)})
	if err != nil {
		return failed(err)
	}
	change.Tally, err = policy.Count(time.Now(), req, stored[0], int64(len(change.Answer.Body)))
	if err != nil {
		return failed(err)
	}
	return change
}

// admitSends refuses work that would enter a full backlog.
func (s *Shard) admitSends(sends []*record.Message) *call.Error {
	if len(sends) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.outbox.Admit(sends)
}

// checkSends returns the answer that a turn gets in place of its own, if its sends must wait.
func (s *Shard) checkSends(m *message, fx *Effects) call.Reply {
	if fx == nil || len(fx.Sends) == 0 {
		return call.Reply{}
	} else if m.env.Delivery.ID == "" {
		return call.Reply{Err: s.admitSends(fx.Sends)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.outbox.Pass(m.began, outbox.Relay{ID: m.env.ID, Name: s.chainName(m.env.ID), Method: m.env.Method, Delivery: m.env.Delivery, Sends: fx.Sends})
}
