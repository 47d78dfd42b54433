package entity

import (
	"testing"
	"time"
)

func TestCronInterval(t *testing.T) {
	for spec, want := range map[string]time.Duration{
		"@every 250ms": 250 * time.Millisecond, "TZ=Asia/Tokyo @every 1h": time.Hour, "@hourly": 0, "@every soon": 0,
	} {
		if got, ok := cronInterval(spec); ok != (want > 0) || ok && got != want {
			t.Errorf("%q gave %v and %v, want %v", spec, got, ok, want)
		}
	}
}

func TestACronTimerOutlivesAWorkerThatLacksItsZone(t *testing.T) {
	const spec = "CRON_TZ=Europe/Newtown 0 9 * * *"
	due := time.Date(2027, 5, 3, 7, 0, 0, 0, time.UTC)
	if _, err := nextCron(spec, due); err == nil {
		t.Error("a new timer may have an unknown zone")
	}
	if got, ok := followingCron(spec, due.UnixMilli(), due); !ok || got != due.Add(26*time.Hour).UnixMilli() {
		t.Errorf("got %v and %v, want the next day", time.UnixMilli(got).UTC(), ok)
	}
}
