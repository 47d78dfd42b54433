package progress

import (
	"slices"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestATimersSendStaysBehindADelayedSendAfterAnOutage(t *testing.T) {
	a := newApp()
	var got []int
	a.sends("remind", to("crowd"), job{}, sk.Delay(time.Minute))
	a.sends("second", to("receiver"), job{"note", 2})
	a.jobs["note"] = func(_ *sk.Turn, n int) error { got = append(got, n); return nil }
	a.jobs["plan"] = func(t *sk.Turn, _ int) error {
		a.work.Send(t, "receiver", job{"note", 1}, sk.Delay(61*time.Second))
		a.work.SetTimer(t, "later", sk.After(90*time.Second), job{"second", 1})
		return nil
	}
	a.run(t, sk.Config{}, func() {
		for range 5 {
			a.do("reminder", "remind", 1000)
		}
		a.do("sender", "plan", 0)
		a.Outage(2 * time.Minute)
		a.Advance(time.Minute)
		if a.want("receiver", 2); !slices.IsSorted(got) {
			a.Errorf("a timer's send has overtaken one that was due 29 s before that timer: %v", got)
		}
	})
}
