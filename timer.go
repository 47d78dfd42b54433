package shardkeel

import (
	"errors"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A Schedule says when a timer runs. A timer is never early by its owner's clock,
// and the ticks that a repeating one misses during an outage collapse into one.
type Schedule struct {
	apply func(timer *record.Timer, now time.Time) error
}

// After runs a timer once, that long after [Turn.Now].
func After(delay time.Duration) Schedule {
	return Schedule{func(timer *record.Timer, now time.Time) error {
		timer.Due, timer.After, timer.Relative = record.Millis(now.Add(delay)), &delay, true
		return nil
	}}
}

// At runs a timer once, at a time, or at once if that has passed.
func At(at time.Time) Schedule {
	return Schedule{func(timer *record.Timer, now time.Time) error {
		timer.Due, timer.After = record.Millis(at), new(at.Sub(now))
		return nil
	}}
}

// Every runs a timer after each interval, which is whole milliseconds, without drift.
func Every(interval time.Duration) Schedule {
	return Schedule{func(timer *record.Timer, now time.Time) error {
		if interval < time.Millisecond {
			return fmt.Errorf("its interval is %s; make it at least 1ms", interval)
		}
		timer.Due, timer.Every = record.Millis(now.Add(interval)), interval
		return nil
	}}
}

// Cron runs a timer by an expression of five fields, such as "30 6 * * MON", or by
// a word such as "@daily". Times are UTC unless it begins as "CRON_TZ=Asia/Tokyo " does.
// At a clock change a fixed time runs once: after the gap if it is skipped, and the
// first time if it is doubled.
func Cron(expression string) Schedule {
	return Schedule{func(timer *record.Timer, _ time.Time) error {
		timer.Cron = expression
		if expression == "" {
			return errors.New("its cron expression is empty")
		}
		return nil
	}}
}

// SetTimer has the command run later on the turn's own entity, in place of any
// timer of that name. It is part of the turn's commit, wakes the entity if need
// be, and takes effect once for each tick. A mistake in it fails the turn.
//
// In a start hook it declares the timer: one that has the same schedule already
// keeps its time, and a tick that is due runs before another schedule takes over.
func (m *CommandMethod[ID, S, In, Out]) SetTimer(t *Turn, name string, when Schedule, in In) {
	t.setTimer(m.decl, name, when, &in)
}

// SetTimer is [CommandMethod.SetTimer] for a singleton.
func (m *SingletonMethod[S, In, Out]) SetTimer(t *Turn, name string, when Schedule, in In) {
	t.setTimer(m.decl, name, when, &in)
}

func (t *Turn) setTimer(m *methodDecl, name string, when Schedule, in any) {
	timer := record.Timer{Name: name, Method: m.name}
	err := t.checkOwn(m)
	if err == nil && when.apply == nil {
		err = errors.New("it has no schedule; use After, At, Every or Cron")
	}
	if err == nil {
		err = when.apply(&timer, t.inner.Now())
	}
	if err == nil {
		timer.Input, err = m.in.EncodeStored(in)
	}
	if err != nil {
		t.inner.Fail(fmt.Errorf("set the timer %q: %w", name, err))
		return
	}
	t.inner.SetTimer(timer)
}

func (t *Turn) checkOwn(m *methodDecl) error {
	if m.owner != t.decl || m.kind != call.Command {
		return fmt.Errorf("%s of %q is not a command of this turn's type, %q", m.label(), m.owner.name, t.decl.name)
	}
	return nil
}

// CancelTimer removes a timer, if there is one of that name. Once the turn has
// committed it never runs, even if it was due.
func (t *Turn) CancelTimer(name string) { t.inner.CancelTimer(name) }

// HasTimer reports whether a timer of that name is set. In its own handler a
// one-shot timer no longer is.
func (t *Turn) HasTimer(name string) bool { return t.inner.HasTimer(name) }
