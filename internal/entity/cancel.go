package entity

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A turn cancels a send by marking the stored message in its own commit. So the cancel is as durable
// as the turn, and no owner delivers the message afterwards without first asking to withdraw it.

// claimSends adds the messages that a change cancels. A claim keeps each from ending unseen before the change is applied.
func (s *Shard) claimSends(m *message, change Change) Change {
	var fields []string
	for _, name := range change.CancelSends {
		fields = append(fields, record.NameField(m.env.ID, name))
	}
	ids, err := s.readAllInTurn(m, fields)
	var claimed []*record.Message
	fields = nil
	s.mu.Lock()
	for _, id := range ids {
		if id == nil {
			continue
		} else if !s.ledger.outbox.Claim(time.Now(), string(id)) {
			err = errClaimed
			break
		}
		claimed, fields = append(claimed, &record.Message{ID: string(id)}), append(fields, record.MessageField(m.env.ID, string(id)))
	}
	s.mu.Unlock()

	var stored [][]byte
	if err == nil {
		stored, err = s.readAllInTurn(m, fields)
	}
	if err != nil {
		s.releaseSends(claimed)
		return failed(err)
	}
	for i, value := range stored {
		if send, damage := record.DecodeMessage(value); damage == nil && !send.Done {
			change.Cancelled = append(change.Cancelled, send)
		} else {
			s.releaseSends(claimed[i : i+1])
		}
	}
	return change
}

func (s *Shard) releaseSends(claimed []*record.Message) {
	for _, send := range claimed {
		s.tellOutbox(outbox.Released{ID: send.ID})
	}
}

// hastenCancel ends a message that a commit has marked, without waiting for its time or its turn. If that fails, the outbox ends it later.
func (s *Shard) hastenCancel(from, id string, age uint64) {
	ctx, cancel := context.WithTimeout(s.serving, s.rt.limits.CallTimeout)
	defer cancel()
	_ = s.withdrawClaimed(ctx, from, id, age, outbox.ErrCancelled)
}

// deliverCancelled is the attempt at a marked message. It delivers only one that has begun.
func (s *Shard) deliverCancelled(a *outbox.Attempt, age uint64) call.Reply {
	if a.To.Service { // a routee keeps no receipt
		return call.Reply{Err: outbox.ErrCancelled, Receipt: call.Receipt{Final: true}}
	}
	ctx, cancel := context.WithTimeout(s.serving, s.rt.limits.CallTimeout)
	defer cancel()
	switch last, err := s.askToRefuse(ctx, a.Message, age, outbox.ErrCancelled); {
	case err == nil:
		return last
	case err.Code == call.CodeAlreadyStarted:
		return s.deliver(a, age)
	default:
		return call.Reply{Err: err}
	}
}

// ClaimedSends counts the claims of all open shards.
func (r *Runtime) ClaimedSends() (n int) {
	for _, s := range r.openShards() {
		s.mu.Lock()
		if s.ledger != nil {
			n += s.ledger.outbox.Claims()
		}
		s.mu.Unlock()
	}
	return n
}
