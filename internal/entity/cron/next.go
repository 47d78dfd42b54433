package cron

import "time"

const (
	day = 24 * time.Hour
	// horizon is the longest wait for a date that exists: 29 February, from 2096 to 2104.
	horizon = 8*366*day + day
	// maxShift is the most by which the clocks of two zones differ.
	maxShift = 26 * time.Hour

	allHours = 1<<24 - 1
	// star is the parser's mark on a field that was written as * or ?.
	star = 1 << 63
)

// Next returns the first run strictly after now, or false if there never is one.
func (s Schedule) Next(now time.Time) (time.Time, bool) {
	switch {
	case s.Every > 0:
		return now.Add(s.Every), true
	case s.isRhythm():
		return s.nextShown(now)
	}
	wall := s.periodFrom(now).wall(now)
	for {
		var ok bool
		if wall, ok = s.nextWall(wall); !ok {
			return time.Time{}, false
		}
		// In the second pass of a doubled hour, the readings ahead have had their run.
		if run := s.firstReached(wall); run.After(now) {
			return run, true
		}
	}
}

// Following returns the run that follows the one that was due at due and is over
// at now. Runs that were missed meanwhile are left out.
//
// Another worker may have worked out due with other zone data, or in another
// "Local". If it is no run here, it therefore stands for the nearest one, which
// would otherwise run a second time.
func (s Schedule) Following(due, now time.Time) (time.Time, bool) {
	if s.Every > 0 {
		missed := max(now.Sub(due), 0).Truncate(s.Every)
		return due.Add(missed).Add(s.Every), true
	}
	later, ok := s.Next(due.Add(-time.Nanosecond))
	if shift := later.Sub(due); ok && later.After(now) && shift <= maxShift && !s.isRhythm() {
		if earlier, _ := s.Next(due.Add(-shift - time.Nanosecond)); earlier.Equal(later) {
			now = later
		}
	}
	return s.Next(now)
}

func (s Schedule) isRhythm() bool { return s.fields.Hour&allHours == allHours }

// nextShown returns the first moment after now at which the clock shows one of the times.
func (s Schedule) nextShown(now time.Time) (time.Time, bool) {
	for p := s.periodFrom(now.Add(time.Nanosecond)); p.start.Sub(now) < horizon; p = s.periodFrom(p.end) {
		wall, ok := s.nextWall(p.wall(p.start).Add(-time.Nanosecond))
		if !ok {
			break
		}
		if run := p.moment(wall); p.lastsBeyond(run) {
			return run, true
		}
	}
	return time.Time{}, false
}

// firstReached returns the first moment at which the clock shows wall or a later time.
func (s Schedule) firstReached(wall time.Time) time.Time {
	// No clock is a whole day ahead of UTC.
	p := s.periodFrom(wall.Add(-day))
	for !p.lastsBeyond(p.moment(wall)) {
		p = s.periodFrom(p.end)
	}
	if run := p.moment(wall); run.After(p.start) {
		return run
	}
	return p.start
}

// nextWall returns the first of the times after a reading. Readings are held as
// times in UTC, where the calendar has no gaps.
func (s Schedule) nextWall(after time.Time) (time.Time, bool) {
	t := after.Truncate(time.Minute).Add(time.Minute)
	for t.Sub(after) < horizon {
		switch {
		case !s.namesDay(t):
			t = t.Truncate(day).Add(day)
		case !has(s.fields.Hour, t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !has(s.fields.Minute, t.Minute()):
			t = t.Add(time.Minute)
		default:
			return t, true
		}
	}
	return time.Time{}, false
}

// namesDay follows cron's old rule: where both fields for the day are restricted, either will do.
func (s Schedule) namesDay(t time.Time) bool {
	f := s.fields
	_, month, date := t.Date()
	if !has(f.Month, int(month)) {
		return false
	}
	if (f.Dom|f.Dow)&star != 0 {
		return has(f.Dom, date) && has(f.Dow, int(t.Weekday()))
	}
	return has(f.Dom, date) || has(f.Dow, int(t.Weekday()))
}

func has(set uint64, n int) bool { return set&(1<<n) != 0 }

// A period is a stretch of time in which the zone's offset stays the same.
type period struct {
	start, end time.Time // end is zero if it never comes
	offset     time.Duration
}

func (s Schedule) periodFrom(start time.Time) period {
	local := start.In(s.zone)
	_, offset := local.Zone()
	_, end := local.ZoneBounds()
	if !end.IsZero() && !end.After(start) {
		// On the last day of a leap year, ZoneBounds can give an end that has passed.
		end = start.Add(time.Hour)
	}
	return period{start, end, time.Duration(offset) * time.Second}
}

func (p period) wall(moment time.Time) time.Time { return moment.UTC().Add(p.offset) }
func (p period) moment(wall time.Time) time.Time { return wall.Add(-p.offset) }
func (p period) lastsBeyond(t time.Time) bool    { return p.end.IsZero() || t.Before(p.end) }
