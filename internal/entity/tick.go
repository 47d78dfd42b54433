package entity

import (
	"cmp"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// tick runs an entity's due timer. It is the entity's own turn that picks the
// timer, so one that was cancelled or replaced meanwhile cannot run.
func (s *Shard) tick(e *entity, m *message) Change {
	if s.Paused() {
		return failed(errPaused)
	}
	putOff, refused := s.putOffTick(e, m.began)
	if e.meta.rowsAreDue(m.began, refused) {
		return s.expireRows(e, m)
	}
	if refused && (!e.meta.expired(m.began) || s.refuse(e.id, upkeep) != nil) {
		return putOff
	}
	change := s.runDueTimer(e, m)
	if refused && !leadsToExpiry(e, m, &change) {
		s.releaseSends(change.Cancelled)
		return putOff
	}
	// Writing the schedule anew keeps a stale entry from waking the entity for ever.
	if change.Effects != nil {
		change.Reschedule = true
		// A tick that has failed is out of the way of the entity's other timers.
		change.Answer.Receipt.Final = len(change.Timers) > 0
	}
	return change
}

func (s *Shard) runDueTimer(e *entity, m *message) Change {
	now := m.began
	var refusal call.Reply
	if timer := e.meta.dueTimer(now); timer != nil {
		m.method = s.typ.Methods[timer.Method]
		// One that was due when the shard was acquired may have ended the last owner, however often it has been put off since.
		if timer.Suspect || timer.Due <= s.ledger.opened.UnixMilli() {
			refusal = s.watchSuspect(m, timer.ID)
		}
		if refusal.Err == nil {
			refusal.Err = s.start(e, m)
		}
	}
	timer := e.meta.dueTimer(now) // the start hook may have changed the timers
	if timer == nil {
		return Change{Effects: new(Effects)}
	}
	m.serve.LinkTo(timer.Trace)
	m.method = s.typ.Methods[timer.Method]
	if refusal.Err == nil && m.method.Kind != call.Command {
		refusal.Err = errNoMethod
	}
	if refusal.Err != nil {
		return s.afterFailure(e, m, timer, refusal, now)
	}
	if timer.Retry == 0 && m.aborted == nil {
		s.rt.Telemetry.TimerLag(s.typ.Name, now.Sub(time.UnixMilli(timer.Due)))
	}
	t := m.newTurn()
	t.Input, t.Stored, t.tick = timer.Input, true, timer
	// The tick ends first, so a timer that its own handler sets again is kept.
	t.before = &Effects{Timers: []timers.Change{timers.Ticked(timer, now)}}
	change := s.run(e, timer.Method, m.method, t)
	if change.Answer.Err != nil {
		return s.afterFailure(e, m, timer, change.Answer, now)
	}
	return change
}

// afterFailure postpones a tick that did not succeed, or makes it a dead letter.
func (s *Shard) afterFailure(e *entity, m *message, timer *record.Timer, answer call.Reply, now time.Time) Change {
	err, expired := answer.Err, e.meta.expired(now)
	if expired && !err.Rejected && !err.IsFailure() && err != errNoMethod && err.After == 0 {
		// The tick has had no fair run, and needs the state that the expiry would remove.
		return Change{Answer: answer, Effects: &Effects{WakeAt: record.Millis(now.Add(pauseAfterRefusal))}}
	}
	timer = timers.Excused(timer, now)
	failures, wait, last := timer.Failures, cmp.Or(err.After, timers.Patience(timer, now)), err.Rejected || answer.Receipt.Final || expired
	if err.IsFailure() {
		retry := s.rt.limits.retryOf(s.typ.Methods[timer.Method])
		failures++
		wait, last = retry.Pause(timer.ID, failures), last || err.Final || retry.Ends(failures, timers.FailingFor(timer, now))
	}
	if last {
		return Change{Answer: answer, Effects: s.buryTick(e, timer, failures, s.rt.Failures.Place(err, m.serve), now)}
	}
	return Change{Answer: answer, Effects: &Effects{Timers: []timers.Change{timers.Postponed(timer, time.Now(), failures, wait)}}}
}

func (s *Shard) buryTick(e *entity, timer *record.Timer, failures int, cause *call.Error, now time.Time) *Effects {
	letter := outbox.Letter(time.Now(), record.Message{
		ID: timer.TickID(timer.Due), From: e.id, To: s.ledger.sender.Address(e.id), Method: timer.Method, Input: timer.Input,
		Timer: timer.Name, TimerDue: timer.Due, Trace: timer.Trace, Failures: failures,
	}, cause)
	ticked, replaced := timers.Buried(timer, now, cause.Code == suspect.Code && !cause.Rejected)
	return &Effects{Timers: []timers.Change{ticked}, Sends: []*record.Message{letter}, DropLetters: replaced}
}

// giveUpTick makes a dead letter of a tick that is due, for an operator. It runs no user code.
func (s *Shard) giveUpTick(e *entity, m *message) Change {
	timer := e.meta.timers.Ticking(m.began, m.env.Target)
	if timer == nil {
		return failed(errNoMessage)
	}
	return Change{Effects: s.buryTick(e, timer, timer.Failures, outbox.ErrGivenUp, m.began)}
}
