package timers

import (
	"bytes"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A tick that cannot run now, through no fault of its own, is tried again after
	// as long as it is overdue, within these bounds.
	minPostponement = 100 * time.Millisecond
	maxPostponement = 30 * time.Second
	// MaxLetters is how many dead letters one repeating timer keeps. A new one then replaces the oldest.
	MaxLetters = 100
)

// Ticked returns the change that ends a timer's tick. Ticks that were missed meanwhile are skipped.
func Ticked(t *record.Timer, now time.Time) Change {
	c := Change{Name: t.Name}
	next := *t
	next.Failures, next.Failing, next.Retry, next.Suspect = 0, 0, 0, false
	switch every := t.Every.Milliseconds(); {
	case t.Then != nil:
		c.Timer = t.Then.Seal()
	case every > 0:
		next.Due += (1 + (now.UnixMilli()-t.Due)/every) * every
		c.Timer = next.Seal()
	case t.Cron != "":
		if due, ok := followingCron(t.Cron, t.Due, now); ok {
			next.Due = due
			c.Timer = next.Seal()
		}
	}
	return c
}

// Postponed returns the change that has a tick run again after a pause, with so many failures counted.
func Postponed(t *record.Timer, now time.Time, failures int, pause time.Duration) Change {
	again := *t
	again.Failures, again.Retry = failures, record.Millis(now.Add(pause))
	if failures > 0 && again.Failing == 0 {
		again.Failing = now.UnixMilli()
	}
	return Change{t.Name, again.Seal()}
}

// Excused returns a timer whose first failure is as much later as its tick has been kept waiting.
func Excused(t *record.Timer, now time.Time) *record.Timer {
	moved := *t
	if t.Failing != 0 {
		moved.Failing += call.Excused(time.UnixMilli(t.Next()), now).Milliseconds()
	}
	return &moved
}

// FailingFor is the time since a tick first failed, or zero if it has not.
func FailingFor(t *record.Timer, now time.Time) time.Duration {
	if t.Failing == 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(t.Failing))
}

// Patience is the pause of a tick that only has to wait.
func Patience(t *record.Timer, now time.Time) time.Duration {
	return min(max(now.Sub(time.UnixMilli(t.Due)), minPostponement), maxPostponement)
}

// Buried is Ticked for a tick that becomes a dead letter. It also returns the ids of the letters that this one replaces.
func Buried(t *record.Timer, now time.Time, suspect bool) (c Change, replaced []string) {
	c = Ticked(t, now)
	if c.Timer == nil || t.Then != nil {
		return c, nil
	}
	letters := append(slices.Clip(t.Letters), t.Due)
	for ; len(letters) > MaxLetters; letters = letters[1:] {
		replaced = append(replaced, t.TickID(letters[0]))
	}
	c.Timer.Letters, c.Timer.Suspect = letters, suspect
	c.Timer = c.Timer.Seal()
	return c, replaced
}

// Declared reads the timers that a start hook sets as declarations. The hook runs at
// every activation, the one for a timer's own tick too, so if it replaced them as a
// command does they would be put off for ever.
func (s *Set) Declared(changes []Change, now time.Time) []Change {
	declared := slices.Clone(changes)
	for i, c := range changes {
		if old := s.Get(c.Name); old != nil && c.Timer != nil {
			declared[i].Timer = redeclare(old, c.Timer, now)
		}
	}
	return declared
}

// redeclare returns what becomes of a timer that a start hook sets again. With the same
// schedule it keeps its time, and with any a tick that is due still runs first.
func redeclare(old, set *record.Timer, now time.Time) *record.Timer {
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
