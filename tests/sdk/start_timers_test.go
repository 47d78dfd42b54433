package sdk

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

var quietly = sk.Config{Logger: slog.New(slog.DiscardHandler)}

func TestAOneShotTimerOfAStartHookRunsOnce(t *testing.T) {
	t.Parallel()
	type trial struct{ Charges int }
	after, at := func(*sk.Turn) sk.Schedule { return sk.After(14 * day) }, func(t *sk.Turn) sk.Schedule { return sk.At(t.Now().AddDate(0, 1, 0)) }
	for name, c := range map[string]struct {
		idle time.Duration
		when func(*sk.Turn) sk.Schedule
	}{"resident": {100 * day, after}, "passivated": {time.Minute, after}, "passivated, with At": {time.Minute, at}} {
		t.Run(name, func(t *testing.T) {
			e := sk.Entity[string, trial]("trial", sk.MaxIdle(c.idle))
			open, charge := sk.Command[sk.None, int](e, "open"), sk.Command[sk.None, sk.None](e, "charge")
			shardkeeltest.Run(t, func(app *sk.App) {
				e.OnStart(app, func(t *sk.Turn, s *trial) error {
					if s.Charges == 0 {
						charge.SetTimer(t, "end", c.when(t), sk.None{})
					}
					return nil
				})
				open.Handle(app, func(_ *sk.Turn, s *trial, _ sk.None) (int, error) { return s.Charges, nil })
				charge.Handle(app, func(_ *sk.Turn, s *trial, _ sk.None) (sk.None, error) { s.Charges++; return sk.None{}, nil })
			}, func(t *testing.T, k *kit) {
				_, err := open.Call(t.Context(), k.Cluster(), "a", sk.None{})
				mustSucceed(t, err)
				k.Advance(90 * day)
				if n, err := open.Call(t.Context(), k.Cluster(), "a", sk.None{}); n != 1 || err != nil {
					t.Errorf("charged %d times, %v", n, err)
				}
			}, quietly)
		})
	}
}

func TestDeclaredTimersThatFitStillFitWhenTheyAreDue(t *testing.T) {
	t.Parallel()
	d := newDiary("diary", sk.MaxIdle(time.Minute))
	big := strings.Repeat("x", 900<<10)
	shardkeeltest.Run(t, func(app *sk.App) {
		d.host(app)
		d.OnStart(app, func(turn *sk.Turn, _ *[]string) error {
			for _, name := range numbered("t", 3) {
				d.act.SetTimer(turn, name, sk.After(time.Hour), big)
			}
			return nil
		})
	}, func(t *testing.T, k *kit) {
		runs := d.on(big, succeed)
		d.do(t, "a", func(*sk.Turn) {})
		k.Advance(time.Hour + time.Second)
		if _, err := d.view.Get(t.Context(), k.Cluster(), "a"); err != nil || runs.Load() != 3 {
			t.Errorf("%d timers have run, and a read gives %v", runs.Load(), err)
		}
	}, quietly)
}

func TestAChargeOfATimerSetByAtKeepsItsIdThroughARestore(t *testing.T) {
	t.Parallel()
	for name, nextMonth := range map[string]func(*sk.Turn) sk.Schedule{
		"After": func(*sk.Turn) sk.Schedule { return sk.After(31 * day) },
		"At":    func(turn *sk.Turn) sk.Schedule { return sk.At(turn.Now().AddDate(0, 1, 0)) },
	} {
		t.Run(name, func(t *testing.T) {
			// Each cluster gets the message as a restored backup would have it, at another time.
			run := func(late time.Duration) (id string) {
				inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
					d.on("subscribe", func(turn *sk.Turn) error { d.write.SetTimer(turn, "t", nextMonth(turn), "bill"); return nil })
					d.on("bill", func(turn *sk.Turn) error { id = d.write.Send(turn, "bank", "pay"); return nil })
					k.Advance(late)
					if r := raw(t, d.c, call.Request{
						Type: d.Name(), ID: "a", Kind: call.Command, Method: "write", Input: []byte(`"subscribe"`),
						External: true, Delivery: call.Delivery{ID: "m", Intent: "one", Source: "elsewhere:0"},
					}); r.Err != nil {
						t.Fatal(r.Err)
					}
					k.Advance(40 * day)
				})
				return id
			}
			if first, restored := run(0), run(time.Minute); first != restored {
				t.Errorf("the charge was %s, and after the restore %s", first, restored)
			}
		})
	}
}

func TestATimerThatAStartHookSetsRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		when func(now time.Time) sk.Schedule
		// calls is the time between calls, each of which activates the entity anew.
		calls time.Duration
		ticks int64
	}{
		"cron":            {func(time.Time) sk.Schedule { return sk.Cron("@hourly") }, day, 24},
		"every":           {func(time.Time) sk.Schedule { return sk.Every(time.Hour) }, day, 24},
		"every, if woken": {func(time.Time) sk.Schedule { return sk.Every(time.Hour) }, 24 * time.Minute, 24},
		"after":           {func(time.Time) sk.Schedule { return sk.After(time.Hour) }, day, 1},
		// The call that follows a tick sets it again, so they are 72 minutes apart.
		"after, if woken":      {func(time.Time) sk.Schedule { return sk.After(time.Hour) }, 24 * time.Minute, 20},
		"at, counted from now": {func(now time.Time) sk.Schedule { return sk.At(now.Add(time.Hour)) }, 24 * time.Minute, 20},
		"at":                   {func(now time.Time) sk.Schedule { return sk.At(now.Truncate(time.Hour).Add(time.Hour)) }, 24 * time.Minute, 24},
	} {
		t.Run(name, func(t *testing.T) {
			inKit(t, sk.Config{EntityMaxIdle: time.Minute}, func(d *diary, app *sk.App) {
				d.OnStart(app, func(turn *sk.Turn, _ *[]string) error {
					d.write.SetTimer(turn, "t", c.when(turn.Now()), "tick")
					return nil
				})
			}, func(t *testing.T, k *kit, d *diary) {
				ticks := d.on("tick", succeed)
				for range day / c.calls {
					d.do(t, "a", func(*sk.Turn) {})
					k.Advance(c.calls)
				}
				wantCount(t, ticks, c.ticks)
			})
		})
	}
}

func TestAStartHookChangesATimerAfterItsDueTick(t *testing.T) {
	t.Parallel()
	when, line := sk.Every(time.Hour), "hourly"
	inKit(t, sk.Config{}, func(d *diary, app *sk.App) {
		d.OnStart(app, func(turn *sk.Turn, _ *[]string) error {
			d.write.SetTimer(turn, "t", when, line)
			return nil
		})
	}, func(t *testing.T, k *kit, d *diary) {
		d.do(t, "a", func(*sk.Turn) {})
		when, line = sk.Every(day), "daily"
		k.Outage(2 * time.Hour)
		k.Advance(2 * day)
		d.has(t, k, "a", "hourly", "daily", "daily")
	})
}
