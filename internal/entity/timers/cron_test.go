package timers

import (
	"testing"
	"time"
)

func TestACronTimerOutlivesAWorkerThatLacksItsZone(t *testing.T) {
	const spec = "CRON_TZ=Europe/Newtown 0 9 * * *"
	due := time.Date(2027, 5, 3, 7, 0, 0, 0, time.UTC)
	if _, err := NextCron(spec, due); err == nil {
		t.Error("a new timer may have an unknown zone")
	}
	if got, ok := followingCron(spec, due.UnixMilli(), due); !ok || got != due.Add(26*time.Hour).UnixMilli() {
		t.Errorf("got %v and %v, want the next day", time.UnixMilli(got).UTC(), ok)
	}
}
