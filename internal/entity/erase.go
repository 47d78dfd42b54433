package entity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An erasure begins with a turn that removes its entity and leaves a mark in its place. From then on the id is closed: it takes
// no message, so nothing new is stored under it while an eraser removes the rest. A last turn takes the mark away.

const (
	// maxErasures is how many may begin while others of their shard are under way.
	maxErasures = 32
	// maxListed is how many undelivered sends an answer names.
	maxListed = 100
)

var errManyErasures = call.Errorf(call.CodeBusy, "%d erasures are under way in the entity's shard; try again when some have ended", maxErasures)

// erasing is how a turn wants its entity erased.
type erasing uint8

const (
	erasingIfSent erasing = iota + 1
	erasingByForce
)

// Erase is Delete, and has the rest of the entity's data removed too. Unless forced, it is refused while earlier sends to others are undelivered.
func (t *Turn) Erase(force bool) {
	t.Delete()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.step != nil:
		t.fail(errors.New("a step of a transaction cannot erase its entity; have it send itself a command that does"))
	case !t.entity.shard.policy.fenced: // a local region stores nothing but its states
	case force:
		t.erases = erasingByForce
	default:
		t.erases = cmp.Or(t.erases, erasingIfSent)
	}
}

// erase is the turn of an operator's Erase.
func (s *Shard) erase(e *entity, m *message) Change {
	if e.meta.Erasure != nil {
		m.erasure = e.meta.Erasure
		return Change{Answer: call.Reply{Body: record.Line(call.Erasure{})}}
	}
	change := s.remove(e, m)
	if change.Answer.Err != nil {
		return change
	}
	var report call.Erasure
	change, report = s.close(e, m, change, m.env.Target == call.Forced)
	if change.Answer.Err == nil {
		change.Answer.Body = record.Line(report)
	}
	return change
}

// close makes an erasure of a removal, unless that has to wait.
func (s *Shard) close(e *entity, m *message, change Change, force bool) (Change, call.Erasure) {
	s.mu.Lock()
	crowded := len(s.ledger.erasers) >= maxErasures
	s.mu.Unlock()
	if crowded {
		return failed(errManyErasures), call.Erasure{}
	}
	var cancelled []string
	if change.Effects != nil {
		cancelled = change.CancelSends
	}
	report, owed, err := s.undelivered(e, m, cancelled)
	if err == nil && report.Total > 0 && !force {
		err = call.Errorf(call.CodeConflict, "the entity has %s; wait for them, or erase by force, which drops them", report)
	} else if err == nil && owed {
		err = call.Errorf(call.CodeConflict, "the run has yet to tell others of its end, who would wait for ever; wait for its %s", report)
	}
	if err != nil {
		return failed(err), report
	}
	change.Erasure = &record.Erasure{ID: s.newID(), Since: m.began.UnixMilli()}
	for i := 0; change.Effects != nil && i < len(change.Sends); i++ {
		change.Erasure.Spared = append(change.Erasure.Spared, change.Sends[i].MessageID())
	}
	m.erasure = change.Erasure
	return change, report
}

// undelivered lists an entity's sends to others, but for those with some names that have not begun. owed says that some
// must not be dropped: a run's calls are requests, and its other sends are what others wait for. It gives up the dispatcher's slot meanwhile.
func (s *Shard) undelivered(e *entity, m *message, except []string) (report call.Erasure, owed bool, refusal *call.Error) {
	// The search goes past the fence, so the entity's earlier turns must have landed.
	if _, refusal = s.readInTurn(m, []string{record.MetaField(e.id)}); refusal != nil {
		return report, false, refusal
	}
	ctx, cancel := context.WithDeadline(s.ctx, m.deadline)
	defer cancel()
	var entries []record.Entry
	var err error
	if dispatch.Wait(dispatch.Into(ctx, m.slot), func() {
		entries, report.Total, err = storage.Unsent(ctx, s.rt.Store, s.ledger.journal.Shard(), e.id, maxListed, func(entry record.Entry) bool {
			to := entry.To()
			return entry.Transacts() || to.Service || to.ID != e.id || s.rt.Names(to.Type).Prefix != s.typ.Prefix
		})
	}) != nil || err != nil {
		return report, false, errStalled
	}
	for _, entry := range entries {
		values, refusal := s.readInTurn(m, []string{entry.Field()})
		if refusal != nil {
			return report, false, refusal
		}
		to := entry.To()
		u := call.Undelivered{MessageID: entry.ID(), Type: to.Type, ID: to.ID, Service: to.Service}
		switch send, damage := record.DecodeMessage(values[0]); {
		case values[0] == nil, damage == nil && (send.Done || send.Failures == 0 && send.HoldsName() && slices.Contains(except, send.Name)):
			report.Total--
			continue
		case damage == nil:
			u.MessageID, u.Method = send.MessageID(), send.Method
			owed = owed || s.companion != nil && send.ReplyTo == ""
		}
		report.Dropped = append(report.Dropped, u)
	}
	return report, owed, nil
}

// whileClosed decides a message for an entity that is being erased, unless that is the erasure's own.
func (s *Shard) whileClosed(e *entity, m *message) (change Change, ends bool) {
	if m.env.Kind == call.Reopen {
		return change, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	x := s.startEraser(e.id, e.meta.Erasure)
	switch m.env.Kind {
	case call.Erase:
		return change, false
	case call.Wake, call.Reindex:
		return change, true
	default:
		refusal := call.Resendf("the entity is being erased, and that %s; try again when it has ended", x.doing)
		// A step of a stored transaction must not wait here. It would run in the next life, after that transaction was dropped.
		refusal.Resend = m.env.Kind != call.Prepare || !m.durable()
		return failed(refusal), true
	}
}

// reopen is the last turn of an erasure.
func (s *Shard) reopen(e *entity, m *message) Change {
	if e.meta.Erasure == nil || e.meta.Erasure.ID != m.env.Target {
		return Change{}
	}
	// A singleton has lost what its start hook has made, so it starts anew.
	if m.passivate = s.policy.permanent; s.endStart != nil {
		s.endStart()
	}
	return Change{Remove: true}
}

// recoverErasure has the eraser of a mark started that the last owner has left. Any message to its id does that.
func (s *Shard) recoverErasure(id string) {
	for backoff := pause.Doubling(firstErasePause, lastErasePause); s.ask(s.serving, id, call.AwaitErasure, "") != nil; {
		s.mu.Lock()
		started := s.ledger.erasers[id] != nil
		s.mu.Unlock()
		if started || !pause.For(s.serving, backoff.NextBackOff()) {
			return
		}
	}
}

// applyErasure follows applyRemoval.
func (s *Shard) applyErasure(e *entity, mark *record.Erasure, st *staged) {
	closed, field := &meta{Meta: record.Meta{Erasure: mark}}, record.MetaField(e.id)
	closed.measure()
	st.Ops = append(st.Ops, closed.store(field), record.Schedule(field, record.ErasureScore))
	s.setMeta(e, closed)
	e.retiring = e.retiring || e.started && !s.policy.permanent
	s.startEraser(e.id, mark)
}

// answerAfterErasure has a call's answer wait for the end of its erasure, for as long as its deadline allows.
// Whatever its caller then sends to the id is kept. The caller holds the lock.
func (s *Shard) answerAfterErasure(m *message) {
	x, reply := s.ledger.erasers[m.env.ID], m.reply
	if x == nil || x.mark.ID != m.erasure.ID || m.durable() {
		return
	}
	m.reply = func(r call.Reply) {
		if r.Err != nil {
			reply(r)
			return
		}
		go func() {
			ctx, cancel := context.WithDeadline(s.rt.life, m.env.Deadline)
			defer cancel()
			select {
			case <-x.ended:
			case <-ctx.Done():
			case <-s.serving.Done():
				x.awaitSuccessor(ctx, m.env.Deadline)
			}
			reply(r)
		}()
	}
}

// awaitSuccessor waits until the shard's next owner has ended the erasure.
func (x *eraser) awaitSuccessor(ctx context.Context, deadline time.Time) {
	entity := call.Member{Prefix: x.typ.Prefix, ID: x.id}
	for x.callMember(ctx, entity, &call.Request{Kind: call.AwaitErasure, Deadline: deadline}).Err != nil {
		if !pause.For(ctx, lastTellPause) {
			return
		}
	}
}
