package sdk

import (
	"errors"
	"slices"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestTimers(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t)
	together(t, map[string]func(*testing.T){
		"they run in the order of their times, and never early": func(t *testing.T) {
			var set time.Time
			ran := make(chan time.Time, 1)
			d.on("third", func(turn *sk.Turn) error { ran <- turn.Now(); return nil })
			d.do(t, "a", func(turn *sk.Turn) {
				set = turn.Now()
				d.write.SetTimer(turn, "3", sk.After(5*soon), "third")
				d.write.SetTimer(turn, "2", sk.At(set.Add(soon)), "second <\n\"é")
				d.write.SetTimer(turn, "1", sk.At(time.Time{}), "first")
			})
			d.want(t, "a", "first", "second <\n\"é", "third")
			if after := receive(t, ran).Sub(set); after < 5*soon {
				t.Errorf("it ran after %s", after)
			}
			s.awaitNone(t, "x", "a")
		},
		"a name is replaced and cancelled": func(t *testing.T) {
			d.do(t, "b", func(turn *sk.Turn) {
				d.write.SetTimer(turn, "kept", sk.After(time.Hour), "old")
				d.write.SetTimer(turn, "dropped", sk.After(time.Hour), "dropped")
			})
			d.do(t, "b", func(turn *sk.Turn) {
				had := turn.HasTimer("dropped")
				d.write.SetTimer(turn, "kept", sk.After(0), "new")
				turn.CancelTimer("dropped")
				turn.CancelTimer("never set")
				if !had || turn.HasTimer("dropped") || !turn.HasTimer("kept") {
					t.Error("HasTimer does not follow the turn")
				}
			})
			s.awaitNone(t, "x", "b")
			d.want(t, "b", "new")
		},
		"one that is cancelled while it is queued never runs": func(t *testing.T) {
			d.do(t, "c", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(time.Hour), "cancelled") })
			d.on("canceller", func(turn *sk.Turn) error {
				time.Sleep(2 * soon) // the other falls due meanwhile
				turn.CancelTimer("t")
				return nil
			})
			d.do(t, "c", func(turn *sk.Turn) {
				d.write.SetTimer(turn, "t", sk.After(soon), "cancelled")
				d.write.SetTimer(turn, "u", sk.After(0), "canceller")
			})
			s.awaitNone(t, "x", "c")
			d.want(t, "c", "canceller")
		},
		"one that its handler sets again is kept": func(t *testing.T) {
			d.on("again", func(turn *sk.Turn) error {
				if !turn.HasTimer("t") {
					d.write.SetTimer(turn, "t", sk.After(0), "last")
				}
				return nil
			})
			d.do(t, "d", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(0), "again") })
			d.want(t, "d", "again", "last")
		},
		"one repeats, with an id for each tick, until it is cancelled": func(t *testing.T) {
			ids := map[string]bool{}
			d.on("tick", func(turn *sk.Turn) error {
				if ids[turn.MessageID()] = true; len(ids) == 3 {
					turn.CancelTimer("t")
				}
				return nil
			})
			d.do(t, "e", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Every(soon), "tick") })
			s.awaitNone(t, "x", "e")
			d.want(t, "e", "tick", "tick", "tick")
		},
		"cron repeats": func(t *testing.T) {
			d.do(t, "f", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Cron("@every 1s"), "cron") })
			pollUntil(t, "two ticks", func() bool { return len(d.lines(t, "f")) >= 2 })
		},
		"cron goes by its zone": func(t *testing.T) {
			d.do(t, "zoned", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Cron("CRON_TZ=Asia/Tokyo 30 6 * * *"), "") })
			if due := time.UnixMilli(s.extra(t, "zoned").Timers[0].Due).UTC(); due.Format(time.TimeOnly) != "21:30:00" {
				t.Fatalf("it is due at %s", due)
			}
		},
		"one that keeps failing backs off, and is a dead letter": func(t *testing.T) {
			runs, began := d.on("broken", crash), time.Now()
			d.do(t, "g", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(0), "broken") })
			letter := s.deadLetter(t, "g")
			if took := time.UnixMilli(letter.Died).Sub(began); letter.Timer != "t" || letter.Failures != attempts || took < 3*soon-time.Millisecond {
				t.Fatalf("after %s: %+v", took, letter)
			}
			wantCount(t, runs, attempts)
			d.on("broken", succeed)
			d.mustSettle(t, call.Retry, letter)
			s.awaitNone(t, "xdmr", "g")
			d.want(t, "g", "broken")
		},
		"a rejected tick is a dead letter at once, and the next one runs": func(t *testing.T) {
			d.on("no", func(turn *sk.Turn) error {
				d.on("no", func(turn *sk.Turn) error { turn.CancelTimer("t"); return nil })
				return refuse(turn)
			})
			d.do(t, "h", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Every(soon), "no") })
			d.want(t, "h", "no")
			if letter := s.deadLetter(t, "h"); letter.Cause.Code != "refused" {
				t.Fatalf("got %+v", letter.Cause)
			}
		},
	})
}

func TestTimersWakeAPassivatedEntity(t *testing.T) {
	t.Parallel()
	s, d, hooks := newShelf(t), newDiary("diary", sk.MaxIdle(soon)), make(chan string, 64)
	app := sk.NewApp(s.cfg)
	d.host(app)
	d.OnStart(app, func(*sk.Turn, *[]string) error { hooks <- "start"; return nil })
	d.OnStop(app, func(*sk.Turn, *[]string) error { hooks <- "stop"; return nil })
	d.on("tick", func(*sk.Turn) error { hooks <- "tick"; return nil })
	start(t, app)
	d.do(t, "a", func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(time.Second), "tick") })
	for _, want := range []string{"start", "stop", "start", "tick"} {
		wantNext(t, hooks, want)
	}
}

func TestTimersOutlastAnOutage(t *testing.T) {
	t.Parallel()
	const interval = 300 * time.Millisecond
	s, d := newShelf(t), newDiary("diary")
	stop := s.run(t, d)
	d.do(t, "a", func(turn *sk.Turn) {
		d.write.SetTimer(turn, "once", sk.After(interval), "once")
		d.write.SetTimer(turn, "every", sk.Every(interval), "tick")
	})
	stop()
	down := time.Now()
	time.Sleep(4 * interval)

	ticks := make(chan time.Time, 1024)
	d.on("tick", func(turn *sk.Turn) error { ticks <- turn.Now(); return nil })
	s.run(t, d)
	// Ticks that were made up for would come all at once.
	first, _, third := receive(t, ticks), receive(t, ticks), receive(t, ticks)
	if third.Sub(first) < interval {
		t.Errorf("after %s down, three ticks came within %s", first.Sub(down), third.Sub(first))
	}
	if lines := slices.DeleteFunc(d.lines(t, "a"), func(l string) bool { return l == "tick" }); len(lines) != 1 {
		t.Errorf("the one-shot timer wrote %q", lines)
	}
}

func TestMoreTimersAreDueThanAShardAttendsTo(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t, sk.Shards(1))
	due := time.Now().Add(time.Second)
	d.on("arm", func(turn *sk.Turn) error { d.write.SetTimer(turn, "t", sk.At(due), "tick"); return nil })
	ticks, ids := d.on("tick", succeed), numbered("", 1500)
	for some := range slices.Chunk(ids, 500) {
		d.do(t, "sender", func(turn *sk.Turn) {
			for _, id := range some {
				d.act.Send(turn, id, "arm")
			}
		})
	}
	pollUntil(t, "all have run", func() bool { return ticks.Load() >= int64(len(ids)) })
	s.awaitNone(t, "xmr", "*")
	wantCount(t, ticks, int64(len(ids)))
}

func TestWhatAVersionLacksWaitsForOneThatHasIt(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	runNewer := func() (*sk.CommandMethod[string, []string, string, sk.None], func()) {
		d = newDiary("diary")
		shout, app := sk.Command[string, sk.None](d.Type, "shout"), sk.NewApp(s.cfg)
		shout.Handle(app, func(_ *sk.Turn, lines *[]string, line string) (sk.None, error) {
			*lines = append(*lines, line)
			return sk.None{}, nil
		})
		d.host(app)
		return shout, start(t, app)
	}
	shout, stop := runNewer()
	d.do(t, "a", func(turn *sk.Turn) {
		shout.SetTimer(turn, "new", sk.After(time.Second), "timer")
		shout.Send(turn, "b", "send", sk.Delay(time.Second))
		d.write.SetTimer(turn, "old", sk.After(time.Second+10*soon), "old")
		d.write.Send(turn, "c", "old", sk.Delay(time.Second+10*soon))
	})
	stop()

	d = newDiary("diary")
	stop = s.run(t, d)
	d.want(t, "a", "old")
	d.want(t, "c", "old")
	stop()

	runNewer()
	d.want(t, "a", "old", "timer")
	d.want(t, "b", "send")
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	const ttl = 500 * time.Millisecond
	s, d := runDiary(t, sk.TTL(ttl))
	together(t, map[string]func(*testing.T){
		"it removes state and timers unasked, and sends still go out": func(t *testing.T) {
			d.do(t, "a", func(turn *sk.Turn) {
				d.write.SetTimer(turn, "t", sk.Every(soon), "tick")
				d.write.SetTimer(turn, "late", sk.After(time.Hour), "late")
				d.write.Send(turn, "heir", "will", sk.Delay(2*ttl))
			})
			runs := d.on("will", succeed)
			s.awaitNone(t, "ex", "a")
			d.want(t, "a")
			pollUntil(t, "the send arrives", func() bool { return runs.Load() == 1 })
		},
		"a command puts it off, and a read or a rejection does not": func(t *testing.T) {
			var last time.Time
			d.on("no", refuse)
			for range 2 {
				d.do(t, "b", func(turn *sk.Turn) { last = turn.Now() })
			}
			pollUntil(t, "b is gone", func() bool {
				_, err := d.write.Call(t.Context(), d.c, "b", "no")
				wantError(t, err, 409, "refused")
				_, err = d.view.Get(t.Context(), d.c, "b")
				return err != nil
			})
			if lived := time.Since(last); lived < ttl {
				t.Fatalf("it went %s after its last command", lived)
			}
		},
		"a timer that was due first runs, though a call finds the entity expired": func(t *testing.T) {
			runs, viewed := d.on("refund", succeed), make(chan error, 1)
			d.do(t, "c", func(turn *sk.Turn) {
				d.write.SetTimer(turn, "t", sk.After(time.Millisecond), "refund")
				turn.ExpireAt(turn.Now().Add(5 * time.Millisecond))
				go func() {
					_, err := d.view.Get(t.Context(), d.c, "c")
					viewed <- err
				}()
				time.Sleep(100 * time.Millisecond) // so that the call is next in the mailbox
			})
			wantError(t, <-viewed, 404, "not_found")
			if n := runs.Load(); n != 1 {
				t.Errorf("the timer ran %d times", n)
			}
		},
		"a timer that is failing becomes a dead letter": func(t *testing.T) {
			d.on("broken", func(*sk.Turn) error { return errors.New("not today") })
			d.do(t, "d", func(turn *sk.Turn) {
				d.write.SetTimer(turn, "t", sk.After(time.Millisecond), "broken")
				turn.ExpireAt(turn.Now().Add(2 * time.Millisecond))
			})
			s.awaitNone(t, "ex", "d")
			if letter := s.deadLetter(t, "d"); letter.Timer != "t" || letter.Failures > 2 {
				t.Errorf("the dead letter is %+v", letter)
			}
		},
		"ExpireAt overrides it": func(t *testing.T) {
			d.do(t, "never", func(turn *sk.Turn) { turn.ExpireAt(time.Time{}) })
			d.do(t, "later", func(turn *sk.Turn) { turn.ExpireAt(turn.Now().Add(time.Hour)) })
			d.do(t, "witness", func(*sk.Turn) {})
			d.awaitGone(t, "witness")
			for _, id := range []string{"never", "later"} {
				_, err := d.view.Get(t.Context(), d.c, id)
				mustSucceed(t, err)
			}
			d.do(t, "never", func(turn *sk.Turn) { turn.ExpireAt(turn.Now().Add(-time.Hour)) })
			_, err := d.view.Get(t.Context(), d.c, "never")
			wantError(t, err, 404, "not_found")
		},
	})
}

func TestADeleteRemovesTimersAndLetsSendsGo(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t)
	d.do(t, "a", func(turn *sk.Turn) {
		d.write.SetTimer(turn, "t", sk.Every(soon), "tick")
		d.write.Send(turn, "heir", "will", sk.Delay(10*soon))
	})
	mustSucceed(t, d.Delete(t.Context(), d.c, "a"))
	d.want(t, "heir", "will")
	if left := s.stored("ex", "a"); left != nil {
		t.Fatalf("%q is left", left)
	}
}
