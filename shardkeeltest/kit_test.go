package shardkeeltest_test

import (
	"errors"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestTimersRunAtTheirOwnTimes(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.turn(func(t *sk.Turn) {
			note.SetTimer(t, "once", sk.After(30*day), "once")
			note.SetTimer(t, "cron", sk.Cron("30 9 15 * *"), "cron")
			note.SetTimer(t, "every", sk.Every(12*day), "every")
			note.SetTimer(t, "cancelled", sk.After(day), "cancelled")
		})
		l.turn(func(t *sk.Turn) { t.CancelTimer("cancelled") })
		timers := l.Timers(probe, "p")
		equal(t, "the number of timers", len(timers), 3)
		equal(t, "the next timer", timers[0].Name+" "+time.Until(timers[0].Due).String(), "every 288h0m0s")
		l.Advance(30 * day)
		l.wantNotes("p", "every Jan 13 00:00:00", "cron Jan 15 09:30:00", "every Jan 25 00:00:00", "once Jan 31 00:00:00")
		equal(t, "the timers of another id", l.Timers(probe, ""), nil)
	})
}

// Anything that ticked, even once a minute, would make this outlast the suite.
func TestIdleTimeCostsNothing(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		const far = 200 * 365 * day
		l.turn(func(t *sk.Turn) {
			note.SetTimer(t, "far", sk.After(far), "far")
			note.Send(t, "q", "sent", sk.Delay(day))
			mail.Send(t, "hello")
		})
		l.Advance(far)
		l.wantNotes("p", "far Nov 13 00:00:00")
		l.wantNotes("q", "sent Jan 2 00:00:00")
		equal(l.t, "runs of the background function", int(l.runs.Load()), 1)
	})
}

func TestSendsSettleWithNoTimePassing(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		began := time.Now()
		var want []string
		for range 3 {
			l.turn(func(t *sk.Turn) { file.Request(t, "a", replied) })
			l.Settle()
			l.turn(func(t *sk.Turn) { mail.Request(t, "b", replied) })
			want = append(want, "filed a", "mailed b")
			l.wantNotes("p", want...)
			l.Restart()
		}
		equal(t, "the desk's events", shardkeeltest.Events(l.Kit, filed, ""), []string{"a", "a", "a"})
		equal(t, "its first", l.Events(desk, "")[0], shardkeeltest.Event{Name: "filed", Data: []byte(`"a"`)})
		equal(t, "the time passed", time.Since(began), 0)
	})
}

func TestEventsOutliveTheirEntity(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.turn(func(t *sk.Turn) { noted.Emit(t, "first") })
		if err := probe.Delete(t.Context(), l.Cluster(), "p"); err != nil {
			t.Fatal(err)
		}
		l.turn(func(t *sk.Turn) { noted.Emit(t, "second") })
		l.wantNotes("p", "first", "second")
	})
}

func TestRejectedSendIsADeadLetter(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		var id string
		l.turn(func(t *sk.Turn) { id = note.Send(t, "q", "bad") })
		want := shardkeeltest.DeadLetter{
			MessageID: id, From: shardkeeltest.Address{Type: "probe", ID: "p"}, To: shardkeeltest.Address{Type: "probe", ID: "q"},
			Method: "note", Input: []byte(`"bad"`), Cause: sk.Rejection{Status: 409, Code: "bad_note", Detail: "no"},
			Died: time.UnixMilli(time.Now().UnixMilli()),
		}
		equal(t, "the dead letters", l.DeadLetters(), []shardkeeltest.DeadLetter{want})
		l.Discard(want)
		equal(t, "those after the discard", l.DeadLetters(), nil)
	})
}

func TestFailingSendBacksOffAndCanBeRetried(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.outage = errors.New("the mail server is down")
		var id string
		l.turn(func(t *sk.Turn) { id = mail.Send(t, "a") })
		equal(t, "the early dead letters", l.DeadLetters(), nil)
		l.Advance(time.Hour)
		equal(t, "the attempts", l.mailed, []string{id, id, id})
		dead := l.DeadLetters()
		equal(t, "the number of dead letters", len(dead), 1)
		l.outage = nil
		l.Retry(dead[0])
		equal(t, "the attempts with the retry", l.mailed, []string{id, id, id, id})
		equal(t, "the dead letters after the retry", l.DeadLetters(), nil)
	}, sk.Config{DeliveryAttempts: 3})
}

func TestOutage(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.turn(func(t *sk.Turn) {
			note.SetTimer(t, "daily", sk.Every(day), "tick")
			mail.Send(t, "a", sk.Delay(day))
			file.Send(t, "b", sk.Delay(day))
		})
		l.Outage(5*day + time.Hour)
		l.wantNotes("p", "tick Jan 6 01:00:00")
		equal(t, "mails, filings, stop hooks and background runs", []int{len(l.mailed), len(l.Events(desk, "")), int(l.stops.Load()), int(l.runs.Load())}, []int{1, 1, 1, 2})
	})
}

func TestStateLastsAsDeclared(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		for i, step := range []struct {
			wait    time.Duration
			touches int
		}{{0, 1}, {day - time.Second, 2}, {day, 1}} {
			l.Outage(step.wait)
			touches, touchErr := touch.Call(t.Context(), l.Cluster(), "s", sk.None{})
			saves, saveErr := save.Call(t.Context(), l.Cluster(), "d", sk.None{})
			equal(t, "the calls", []any{touches, touchErr, saves, saveErr}, []any{step.touches, nil, i + 1, nil})
		}
	})
}

func TestAsCallsFromOutside(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.script = func(t *sk.Turn) { noted.Emit(t, t.Caller()) }
		// A key is scoped to its caller, so only the third call is a replay.
		for _, c := range []*sk.Cluster{l.As("ann"), l.As("ben"), l.As("ann"), l.Cluster()} {
			if _, err := do.Call(t.Context(), c, "p", sk.None{}, sk.IdempotencyKey("k")); err != nil {
				t.Fatal(err)
			}
		}
		l.wantNotes("p", "ann", "ben", "")
		_, err := note.Call(t.Context(), l.As("ann"), "p", "private")
		equal(t, "a call of a private method", code(err), "unknown_method")
	})
}

func TestDeployMigrates(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		if _, err := touch.Call(t.Context(), l.Cluster(), "s", sk.None{}); err != nil {
			t.Fatal(err)
		}
		next := sk.Entity[sessionID, string]("session", sk.StateVersion(2, func(_ int, old []byte) (string, error) { return "was " + string(old), nil }))
		view := sk.View[string](next)
		l.Deploy(func(app *sk.App) { view.Handle(app, func(_ *sk.Turn, s *string) (string, error) { return *s, nil }) })
		got, err := view.Get(t.Context(), l.Cluster(), "s")
		equal(t, "the view", []any{got, err}, []any{"was 1", nil})
	})
}

func TestEnvironmentIsIgnored(t *testing.T) {
	t.Setenv("SHARDKEEL_MAILBOX_SIZE", "not a number")
	shardkeeltest.Run(t, new(lab).register, func(t *testing.T, k *shardkeeltest.Kit) {
		config, err := k.App().Config()
		equal(t, "the mailbox size", []any{config.MailboxSize, err}, []any{1024, nil})
	})
}
