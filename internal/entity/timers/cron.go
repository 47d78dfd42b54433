package timers

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/cron"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// NextCron returns the first time after now that a cron expression names.
func NextCron(spec string, now time.Time) (int64, error) {
	schedule, err := cron.Parse(spec)
	if err != nil {
		return 0, fmt.Errorf("read the cron expression %q: %w", spec, err)
	}
	next, ok := schedule.Next(now)
	if !ok {
		return 0, fmt.Errorf("the cron expression %q names a day that never comes", spec)
	}
	return record.Millis(next), nil
}

// followingCron returns the tick of a stored expression that follows the one that
// was due at due and is over at now, or false if there is none.
func followingCron(spec string, due int64, now time.Time) (int64, bool) {
	schedule, err := cron.Parse(spec)
	// The worker that set the timer knew its zone. Going by UTC on this one moves
	// the runs, where giving up would lose them all.
	if err != nil && !errors.Is(err, cron.ErrUnknownZone) {
		return 0, false
	}
	next, ok := schedule.Following(time.UnixMilli(due), now)
	return record.Millis(next), ok
}

// CronInterval is the least time between two ticks of an expression that can be read, clock changes aside.
func CronInterval(spec string) time.Duration {
	schedule, _ := cron.Parse(spec)
	return cmp.Or(schedule.Every, time.Minute)
}
