package entity

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // every worker must read a stored CRON_TZ alike, also in an image with no zone files

	"github.com/robfig/cron/v3"
)

// nextCron returns the first time after now that a cron expression names.
func nextCron(spec string, now time.Time) (int64, error) {
	zoned := spec
	if !strings.HasPrefix(spec, "CRON_TZ=") && !strings.HasPrefix(spec, "TZ=") {
		zoned = "CRON_TZ=UTC " + spec
	}
	// The space keeps the parser from a panic over a zone with nothing after it.
	if !strings.Contains(zoned, " ") {
		zoned += " "
	}
	schedule, err := cron.ParseStandard(zoned)
	if err != nil {
		return 0, fmt.Errorf("read the cron expression %q: %w", spec, err)
	}
	next := schedule.Next(now)
	if next.IsZero() {
		return 0, fmt.Errorf("the cron expression %q names no time in the next five years", spec)
	}
	return Millis(next), nil
}
