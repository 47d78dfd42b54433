// Package cron reads cron expressions and finds the times that they name. It
// has no clock.
//
// An expression names readings of a zone's wall clock. Where a clock change
// removes or repeats readings, there are two rules:
//
//   - A fixed time runs at the first moment at which the clock has reached it: at
//     the end of the gap if it is skipped, and the first time if it is doubled.
//     Times that fall on one moment in this way make one run.
//   - An expression that names all 24 hours is a rhythm. It runs whenever the
//     clock shows one of its times, so also through a doubled hour.
package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a stored zone must be known also in an image with no zone files

	robfig "github.com/robfig/cron/v3"
)

// Schedule is an expression that has been read.
type Schedule struct {
	// Every is the interval of "@every", in whole milliseconds. It is zero for any other expression.
	Every time.Duration

	zone   *time.Location
	fields *robfig.SpecSchedule // only its sets are used; nil with Every
}

// ErrUnknownZone is the error of an expression whose zone this program does not know.
var ErrUnknownZone = errors.New("unknown time zone")

// Parse reads five fields or a word such as "@daily", after an optional
// "CRON_TZ=Zone " or "TZ=Zone ". The default zone is UTC. With ErrUnknownZone, it
// also returns the schedule in UTC.
func Parse(expression string) (Schedule, error) {
	zone, rest := "UTC", expression
	if strings.HasPrefix(expression, "CRON_TZ=") || strings.HasPrefix(expression, "TZ=") {
		zone, rest, _ = strings.Cut(expression, " ")
		_, zone, _ = strings.Cut(zone, "=")
	}
	s, err := parseTimes(strings.TrimSpace(rest))
	if err != nil {
		return Schedule{}, err
	}
	if s.zone, err = time.LoadLocation(zone); err != nil {
		s.zone = time.UTC
		return s, fmt.Errorf("%w %q; use a name such as Europe/Berlin", ErrUnknownZone, zone)
	}
	return s, nil
}

func parseTimes(text string) (Schedule, error) {
	if interval, ok := strings.CutPrefix(text, "@every "); ok {
		every, err := time.ParseDuration(interval)
		if every <= 0 {
			every = time.Second // such timers are stored, and must go on
		}
		return Schedule{Every: max(every.Truncate(time.Millisecond), time.Millisecond)}, err
	}
	if fields := strings.Fields(text); len(fields) == 5 {
		days := strings.Split(fields[4], ",")
		for i := range days {
			days[i] = withoutSeven(days[i])
		}
		fields[4] = strings.Join(days, ",")
		text = strings.Join(fields, " ")
	}
	// With a zone of its own in front, the parser looks for none in the text.
	parsed, err := robfig.ParseStandard("TZ=UTC " + text)
	fields, _ := parsed.(*robfig.SpecSchedule)
	return Schedule{fields: fields}, err
}

var (
	endsInSeven = regexp.MustCompile(`^(?:(\w+)-)?0*7(?:/(\d+))?$`)
	weekdays    = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
)

// withoutSeven turns a day of the week, or a range, that ends in 7 into a list
// with 0 for Sunday, since the parser stops at 6. Anything else is left to the parser.
func withoutSeven(days string) string {
	match := endsInSeven.FindStringSubmatch(days)
	if match == nil {
		return days
	}
	first, step := 7, 1
	var badFirst, badStep error
	if named := slices.Index(weekdays, strings.ToLower(match[1])); named >= 0 {
		first = named
	} else if match[1] != "" {
		first, badFirst = strconv.Atoi(match[1])
	}
	if match[2] != "" {
		step, badStep = strconv.Atoi(match[2])
	}
	if badFirst != nil || badStep != nil || first > 7 || step == 0 {
		return days
	}
	var list []string
	for day := first; day <= 7; day += min(step, 8) {
		list = append(list, strconv.Itoa(day%7))
	}
	return strings.Join(list, ",")
}
