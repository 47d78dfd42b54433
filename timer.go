package shardkeel

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/timers"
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

// In gives a [Cron] schedule its zone, by a name such as "Asia/Tokyo". An empty one changes nothing.
func (s Schedule) In(zone string) Schedule {
	if zone == "" {
		return s
	}
	return Schedule{func(timer *record.Timer, now time.Time) error {
		if err := s.set(timer, now); err != nil {
			return err
		} else if timer.Cron == "" || strings.Contains(timer.Cron, "TZ=") {
			return errors.New("only a cron expression that names no zone can be given one")
		} else if _, err := Zone(zone); err != nil {
			return errors.New(unknownZone(zone))
		}
		timer.Cron = "CRON_TZ=" + zone + " " + timer.Cron
		return nil
	}}
}

func (s Schedule) set(timer *record.Timer, now time.Time) error {
	if s.apply == nil {
		return errors.New("it has no schedule; use After, At, Every or Cron")
	}
	return s.apply(timer, now)
}

// Check returns nil if a timer can be set by the schedule, and else the rejection 400 "invalid_schedule",
// which names the cause. It also refuses an "@every" of less than a minute.
// Return that from a handler whose caller has given the expression or the zone.
func (s Schedule) Check() error {
	var timer record.Timer
	err := s.set(&timer, time.Now())
	if err == nil && timer.Cron != "" {
		_, err = timers.NextCron(timer.Cron, time.Now())
	}
	if err == nil && timers.CronInterval(timer.Cron) < time.Minute {
		err = fmt.Errorf("the cron expression %q runs more than once a minute", timer.Cron)
	}
	if err != nil {
		return refusal("invalid_schedule", err.Error())
	}
	return nil
}

// Zone returns the time zone that a user has named, such as "Europe/Berlin", or the rejection 400 "invalid_zone".
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// These would be UTC, and whatever zone each worker happens to have.
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		return nil, refusal("invalid_zone", unknownZone(name))
	}
	return zone, nil
}

// refusal is a rejection of a user's text, which errors.Is matches by its code.
func refusal(code, detail string) error {
	return &rejection{Error{Status: http.StatusBadRequest, Code: code, Detail: cutDetail(detail), Outcome: NotApplied}}
}

func unknownZone(name string) string {
	return fmt.Sprintf("unknown time zone %.80q; use a name such as Europe/Berlin", name)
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
	if err == nil {
		err = when.set(&timer, t.inner.Now())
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

// Timer returns the name of the timer whose tick the turn runs, and when that was due, in UTC. Both are
// the same on every run of the tick, however late. In any other turn the name is empty.
func (t *Turn) Timer() (name string, due time.Time) { return t.inner.Tick() }
