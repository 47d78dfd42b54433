package entity

import (
	"context"
	"encoding/json"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	attemptGrace = 250 * time.Millisecond
	// withdrawalPause spaces the looks at a message whose fate is being decided.
	withdrawalPause = 10 * time.Millisecond
)

var (
	errNoCommand = call.Errorf(call.CodeNotFound, "this caller has no such async command here; its status is kept for SHARDKEEL_IDEMPOTENCY_TTL after its end")
	errNoMessage = call.Errorf(call.CodeNotFound, "no such message is waiting; it may have run meanwhile")
	errClaimed   = call.Resendf("another request is withdrawing the message; try again")
	errUnsure    = call.Errorf(call.CodeOutcomeUnknown, "the message may have been withdrawn; it is safe to repeat the request")
)

// Withdraw decides a request of that kind at its receiver, given the delivery's receipt. Its
// Target is the code of the refusal.
func Withdraw(now time.Time, receipt *dedupe.Record, req *call.Request) (call.Reply, []record.Op) {
	refusal := outbox.Refusal(req.Target)
	return dedupe.Policy{}.Withdraw(now, receipt, &dedupe.Request{Request: req}, refusal, refusal != outbox.ErrCancelled)
}

func statusFields(env *call.Envelope) []string {
	return []string{record.StatusField(env.ID, env.Target), record.MessageField(env.ID, env.Target)}
}

// statusOf reads the statusFields of an async command, for whoever made it or for a program inside the cluster.
func statusOf(env *call.Envelope, values [][]byte) (status record.Progress, _ *call.Error) {
	if m, err := record.DecodeMessage(values[1]); err == nil && m.Async && m.Intent == "" {
		status = record.Progress{Progress: call.Progress{Status: call.Pending}, External: m.External, Caller: m.Caller, Message: m.ID}
	} else if json.Unmarshal(values[0], &status) != nil || status.Expires != 0 && status.Expires <= time.Now().UnixMilli() {
		return status, errNoCommand
	}
	if env.External && (!status.External || status.Caller != env.Caller) {
		return status, errNoCommand
	} else if status.Erased {
		return status, dedupe.Erased(status.Status == call.Done)
	}
	return status, nil
}

// readStatus answers a Status, or has it wait for its command's end. The caller holds the lock.
func (s *Shard) readStatus(m *message) {
	fields := statusFields(m.env)
	s.hold(m)
	s.ledger.get(fields, func(values [][]byte) {
		status, err := statusOf(m.env, values)
		reply := call.Reply{Err: err}
		if err == nil {
			reply.Body = record.Line(status.Progress)
		}
		s.mu.Lock()
		mine := s.unhold(m)
		if mine && err == nil && m.env.Wait && status.Status == call.Pending {
			m.result = reply
			reply = call.Reply{Err: s.park(m, fields[0])}
			mine = reply.Err != nil
		}
		s.mu.Unlock()
		if mine {
			m.answer(reply)
		}
	})
}

// startWithdrawal takes a Cancel, a DropSend or a GiveUpSend. Only its goroutine answers it. The caller holds the lock.
func (s *Shard) startWithdrawal(m *message) {
	m.stage = committing
	go func() {
		ctx, cancel := context.WithDeadline(s.serving, m.env.Deadline)
		defer cancel()
		switch m.env.Kind {
		case call.Cancel:
			m.answer(call.Reply{Err: s.cancelCommand(ctx, m.env)})
		case call.DropSend:
			m.answer(call.Reply{Err: s.dropSend(ctx, m.env.ID, m.env.Target)})
		default:
			m.answer(call.Reply{Err: s.withdraw(ctx, m.env.ID, m.env.Target, outbox.ErrGivenUp)})
		}
	}()
}

func (s *Shard) cancelCommand(ctx context.Context, env *call.Envelope) *call.Error {
	for {
		values, err := s.ledger.await(ctx, statusFields(env))
		if err != nil {
			return err
		}
		status, err := statusOf(env, values)
		switch {
		case err != nil || status.Status == call.Cancelled:
			return err
		case status.Status != call.Pending:
			return dedupe.ErrStarted
		}
		// If the command has ended meanwhile, its status says how.
		if err = s.withdraw(ctx, env.ID, status.Message, outbox.ErrCancelled); err != errNoMessage || !pause.For(ctx, withdrawalPause) {
			return err
		}
	}
}

// withdraw ends a send with a refusal, unless its receiver has taken it.
func (s *Shard) withdraw(ctx context.Context, from, id string, refusal *call.Error) *call.Error {
	l := s.ledger
	s.mu.Lock()
	claimed, age := l.outbox.Claim(time.Now(), id), l.journal.Seq()
	s.mu.Unlock()
	if !claimed {
		return errClaimed
	}
	return s.withdrawClaimed(ctx, from, id, age, refusal)
}

// withdrawClaimed ends the claim, whatever it returns. age is the shard's sequence at some time under that claim.
func (s *Shard) withdrawClaimed(ctx context.Context, from, id string, age uint64, refusal *call.Error) *call.Error {
	l := s.ledger
	last, err := s.lastAnswer(ctx, record.MessageField(from, id), age, refusal)
	if err != nil {
		s.tellOutbox(outbox.Released{ID: id})
		return err
	}
	s.mu.Lock()
	last.Seq = l.journal.Seq()
	s.stepOutbox(last)
	serving := s.serving.Err() == nil
	s.mu.Unlock()
	// A read passes the fence only after that step's commit.
	switch _, err = l.await(ctx, []string{last.Message.Field()}); {
	case !outbox.Withdrew(last.Reply):
		return dedupe.ErrStarted
	case err != nil || !serving:
		return errUnsure
	case last.Reply.Err.Code != refusal.Code:
		return call.Errorf(call.CodeAlreadyStarted, "the message has ended otherwise: %s", last.Reply.Err.Detail)
	}
	return nil
}

// lastAnswer reads a claimed message, and has its receiver settle whether it takes effect.
func (s *Shard) lastAnswer(ctx context.Context, field string, age uint64, refusal *call.Error) (last outbox.Withdrawn, _ *call.Error) {
	l := s.ledger
	values, err := l.await(ctx, []string{field})
	if err != nil {
		return last, err
	}
	m, damage := record.DecodeMessage(values[0])
	if damage != nil || m.Done {
		return last, errNoMessage
	}
	entry, listed := string(m.Entry()), make(chan storage.Ranged, 1)
	l.list(storage.Range{Place: record.Queue, From: entry, Before: entry + "\x00", Limit: 1}, func(found storage.Ranged) { listed <- found })
	found, err := receive(ctx, listed)
	if err != nil {
		return last, err
	}
	last = outbox.Withdrawn{Message: m, Queued: len(found.Names) > 0, Reply: call.Reply{Err: refusal}}
	if m.To.Service { // a routee keeps no receipt
		return last, s.awaitAttempt(ctx, m)
	}
	last.Reply, err = s.askToRefuse(ctx, m, age, refusal)
	return last, err
}

// askToRefuse has an entity record a refusal of a message, and returns the message's last answer, which may be an earlier one.
func (s *Shard) askToRefuse(ctx context.Context, m *record.Message, age uint64, refusal *call.Error) (call.Reply, *call.Error) {
	req := s.requestTo(m.To, call.Withdraw, age)
	req.Delivery.ID, req.Delivery.Awaited, req.Target = m.ID, m.ReplyTo != "", refusal.Code
	req.Deadline, _ = ctx.Deadline()
	switch reply := s.rt.Courier(ctx, m.To, req); {
	case reply.Err == nil || reply.Err.Rejected || reply.Receipt.Final:
		return reply, nil
	case reply.Err.Code == call.CodeUnknownType || reply.Err.Code == call.CodeInvalidRequest:
		// Nothing that could keep a receipt has that name, so nothing has taken the message.
		return call.Reply{Err: refusal, Receipt: call.Receipt{Final: true}}, nil
	case reply.Receipt.Floor > 0:
		s.ledger.journal.Submit(commit.Part{Floor: reply.Receipt.Floor}, nil)
		return call.Reply{}, errClaimed
	default:
		return call.Reply{}, reply.Err
	}
}

// awaitAttempt refuses a claimed message to a pool that has run or is running. It gives an attempt
// a moment to end, since one that finds no routee, or that fails at once, leaves the message waiting.
func (s *Shard) awaitAttempt(ctx context.Context, m *record.Message) *call.Error {
	ctx, cancel := context.WithTimeout(ctx, attemptGrace)
	defer cancel()
	for {
		s.mu.Lock()
		started := s.ledger.outbox.OnItsWay(m)
		s.mu.Unlock()
		if !started {
			return nil
		}
		if !pause.For(ctx, withdrawalPause) {
			return dedupe.ErrStarted
		}
	}
}
