package entity

import (
	"bytes"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A timer that cannot run now, through no fault of its own, is tried again after
// as long as it is overdue, within these bounds.
const (
	minPostponement = 100 * time.Millisecond
	maxPostponement = 30 * time.Second
)

// afterTick returns a timer as it is once its tick is over, or nil if it ends.
// Ticks that were missed meanwhile are skipped.
func afterTick(t *store.Timer, now time.Time) *store.Timer {
	if t.Then != nil {
		return t.Then.Seal()
	}
	next := *t
	next.Failures, next.Retry = 0, 0
	if every := t.Every.Milliseconds(); every > 0 {
		next.Due += (1 + (now.UnixMilli()-t.Due)/every) * every
		return next.Seal()
	}
	if t.Cron != "" {
		var ok bool
		if next.Due, ok = followingCron(t.Cron, t.Due, now); ok {
			return next.Seal()
		}
	}
	return nil
}

// asDeclared reads the timers that a start hook sets as declarations. The hook runs at
// every activation, the one for a timer's own tick too, so if it replaced them as a
// command does they would be put off for ever.
func asDeclared(fx *effects, timers []*store.Timer, now time.Time) *effects {
	if len(fx.timers) == 0 {
		return fx
	}
	byName := make(map[string]*store.Timer, len(timers))
	for _, t := range timers {
		byName[t.Name] = t
	}
	declared := &effects{sends: fx.sends, events: fx.events, expiry: fx.expiry}
	for _, c := range fx.timers {
		if old := byName[c.name]; old != nil && c.timer != nil {
			c.timer = redeclare(old, c.timer, now)
		}
		declared.timers = append(declared.timers, c)
	}
	return declared
}

// redeclare returns what becomes of a timer that a start hook sets again. With the same
// schedule it keeps its time, and with any a tick that is due still runs first.
func redeclare(old, set *store.Timer, now time.Time) *store.Timer {
	once, due := old.Every == 0 && old.Cron == "", old.Due <= now.UnixMilli()
	same := old.Every == set.Every && old.Cron == set.Cron
	if same && once {
		// The hook has seen the state from before a due tick, so it asks for that very tick.
		asFarAhead := set.Relative && (due || old.After != nil && *old.After == *set.After)
		same = old.Due == set.Due || asFarAhead
	}
	kept := *old
	switch {
	case due && !same:
		kept.Then = set
	case !same:
		return set
	case old.Then == nil && old.Method == set.Method && bytes.Equal(old.Input, set.Input):
		return old
	default:
		kept.Method, kept.Input, kept.Then = set.Method, set.Input, nil
	}
	return kept.Seal()
}

// dueTimer returns the timer that has waited longest, if one is due before the
// entity's end. At that end a tick that awaits a retry gets its last one at once.
func (x *extra) dueTimer(now time.Time) (due *store.Timer) {
	for _, t := range x.Timers {
		ready := t.Next() <= now.UnixMilli()
		if x.expired(now) {
			ready = t.Due < x.Expires
		}
		if ready && (due == nil || t.Next() < due.Next()) {
			due = t
		}
	}
	return due
}

// tick runs an entity's due timer. It is the entity's own turn that picks the
// timer, so one that was cancelled or replaced meanwhile cannot run.
func (s *Shard) tick(e *entity, m *message, now time.Time, span telemetry.Span) effect {
	var err *call.Error
	if e.extra.dueTimer(now) != nil && !e.started {
		err = s.start(e, m, now, span)
	}
	timer := e.extra.dueTimer(now)
	if timer == nil {
		// Writing the schedule anew keeps a stale entry from waking the entity for ever.
		p := new(plan)
		p.setExtra(e.id, e.extra.Extra)
		p.extra = nil
		return effect{plan: p}
	}
	m.serve.LinkTo(timer.Trace)

	method := s.typ.Methods[timer.Method]
	if err == nil && method.Kind != call.Command {
		err = errNoMethod
	}
	if err == nil {
		if timer.Retry == 0 {
			s.rt.tel.TimerLag(s.typ.Name, now.Sub(time.UnixMilli(timer.Due)))
		}
		t := s.newTurn(e, m.slot, now, m.deadline, span)
		t.Input, t.Stored, t.message, t.tick = timer.Input, true, m, timer
		// The tick ends first, so a timer that its own handler sets again is kept.
		t.before = &effects{timers: []timerChange{{timer.Name, afterTick(timer, now)}}}
		fx := s.run(e, timer.Method, method, t)
		if err = fx.reply.Err; err == nil {
			return fx
		}
	}
	if e.extra.expired(now) && !err.Rejected && !isFailure(err) && err != errNoMethod {
		// The tick has had no fair run, and needs the state that the expiry would remove.
		return failed(err)
	}
	p, err := s.plan(e, s.afterFailure(e, timer, err, now))
	return effect{plan: p, reply: call.Reply{Err: err}}
}

// afterFailure postpones a tick that did not succeed, or makes it a dead letter.
func (s *Shard) afterFailure(e *entity, timer *store.Timer, err *call.Error, now time.Time) *effects {
	again := *timer
	pause := min(max(now.Sub(time.UnixMilli(timer.Due)), minPostponement), maxPostponement)
	if isFailure(err) {
		again.Failures++
		pause = s.rt.limits.backoff(again.Failures)
	}
	if !err.Rejected && again.Failures < s.rt.limits.Attempts && !e.extra.expired(now) {
		again.Retry = Millis(time.Now().Add(pause))
		return &effects{timers: []timerChange{{timer.Name, again.Seal()}}}
	}
	letter := s.bury(store.Message{
		ID: tickID(timer), From: e.id, To: s.address(e.id), Method: timer.Method, Input: timer.Input,
		Timer: timer.Name, Trace: timer.Trace, Failures: again.Failures,
	}, err)
	return &effects{timers: []timerChange{{timer.Name, afterTick(timer, now)}}, sends: []*store.Message{letter}}
}

// isFailure reports whether an error counts against a timer or a send. A
// rejection is an answer, and what is busy or unavailable only has to wait.
func isFailure(err *call.Error) bool {
	return !err.Rejected && err.Status != http.StatusTooManyRequests && err.Status <= http.StatusInternalServerError
}

// backoff is the pause after so many failures.
func (l *Limits) backoff(failures int) time.Duration { return l.RetryInterval << min(failures-1, 6) }
