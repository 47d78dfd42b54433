package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestAHandlerDeletesItsOwnEntity(t *testing.T) {
	for name, options := range map[string][]sk.TypeOption{"sharded": nil, "local": {sk.Local(), sk.Persistent()}} {
		t.Run(name, func(t *testing.T) {
			box := sk.Entity[string, int]("box", options...)
			add := sk.DefineCommand(box, "add", sk.NoInput(func(t *sk.Turn, n *int) (bool, error) { *n++; return t.Exists(), nil }))
			drop := sk.DefineCommand(box, "drop", func(t *sk.Turn, n *int, refuse bool) (int, error) {
				if t.Delete(); refuse {
					return 0, sk.Reject(409, "no", "")
				}
				return *n, nil
			}, sk.MustExist)
			peek := sk.DefineQuery(box, "peek", sk.Bare(func(t *sk.Turn, _ *int) error { t.Delete(); return nil }))
			shardkeeltest.Run(t, func(app *sk.App) { app.Host(box) }, func(t *testing.T, k *shardkeeltest.Kit) {
				ctx, c := t.Context(), k.Cluster()
				var got []any
				note := func(out any, err error) {
					if e, failed := errors.AsType[*sk.Error](err); failed {
						out = e.Code
					}
					got = append(got, out, len(k.Entities(box)))
				}
				note(drop.Call(ctx, c, "a", false))
				note(add.Call(ctx, c, "a", sk.None{}))
				note(drop.Call(ctx, c, "a", true))
				note(peek.Call(ctx, c, "a", sk.None{}))
				note(add.Call(ctx, c, "a", sk.None{}))
				note(drop.Call(ctx, c, "a", false))
				note(add.Call(ctx, c, "a", sk.None{}))
				if want := "[not_found 0 false 1 no 1 handler_failed 1 true 1 2 0 false 1]"; fmt.Sprint(got) != want {
					t.Errorf("got %v, want %s", got, want)
				}
			}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
		})
	}
}

func TestATickThatDeletesItsEntityLeavesOnlyItsSends(t *testing.T) {
	box := sk.Entity[string, int]("box")
	add := sk.DefineCommand(box, "add", sk.Bare(func(_ *sk.Turn, n *int) error { *n++; return nil }))
	replied := sk.DefineCommand(box, "replied", sk.NoResult(func(*sk.Turn, *int, sk.Reply[sk.None, sk.None]) error { return nil }))
	end := sk.DefineCommand(box, "end", sk.Bare(func(t *sk.Turn, _ *int) error {
		add.SetTimer(t, "again", sk.After(time.Second), sk.None{})
		add.Request(t, "heir", sk.None{}, replied)
		t.Delete()
		return nil
	}))
	begin := sk.DefineCommand(box, "begin", sk.Bare(func(t *sk.Turn, _ *int) error {
		end.SetTimer(t, "end", sk.Every(time.Minute), sk.None{})
		return nil
	}))
	shardkeeltest.Run(t, func(app *sk.App) { app.Host(box) }, func(t *testing.T, k *shardkeeltest.Kit) {
		succeeds[sk.None](t)(begin.Call(t.Context(), k.Cluster(), "a", sk.None{}))
		k.Advance(time.Hour)
		letters := k.DeadLetters()
		if got := fmt.Sprint(k.Entities(box), k.Timers(box, "a")); got != `["heir": 1] []` || len(letters) != 1 || letters[0].Cause.Code != "sender_gone" {
			t.Errorf("got %s, and the letters %v", got, letters)
		}
	})
}

func TestATickKnowsItsTimerAndLogsIt(t *testing.T) {
	start := time.Date(2100, 3, 1, 0, 0, 0, 0, time.UTC)
	box := sk.Entity[string, int]("box")
	var seen []string
	tick := sk.DefineCommand(box, "tick", sk.Bare(func(t *sk.Turn, _ *int) error {
		name, due := t.Timer()
		seen = append(seen, fmt.Sprint(name, " ", due.Sub(start)))
		t.Logger().Warn("ticked", "id_is", t.MessageID())
		return []error{errors.New("fails"), sk.ErrNotFound, nil}[len(seen)-1]
	}))
	set := sk.DefineCommand(box, "set", sk.NoInput(func(t *sk.Turn, _ *int) (string, error) {
		tick.SetTimer(t, "rent", sk.After(time.Hour), sk.None{})
		name, _ := t.Timer()
		return name, nil
	}))
	var log bytes.Buffer
	shardkeeltest.Run(t, func(app *sk.App) { app.Host(box) }, func(t *testing.T, k *shardkeeltest.Kit) {
		name := succeeds[string](t)(set.Call(t.Context(), k.Cluster(), "a", sk.None{}))
		timers := fmt.Sprint(k.Timers(box, "a"))
		k.Outage(3 * time.Hour)
		k.Advance(time.Hour)
		letter := k.DeadLetters()[0]
		k.Retry(letter)
		if name != "" || fmt.Sprint(seen) != "[rent 1h0m0s rent 1h0m0s rent 1h0m0s]" {
			t.Errorf("a call saw %q, and the ticks %v", name, seen)
		}
		if printed := fmt.Sprintf("%+v", letter); timers != `["rent" at 2100-03-01T01:00:00Z: tick {}]` || !strings.Contains(printed, "tick {}") {
			t.Errorf("the kit prints %s and %s", timers, printed)
		}
		want := fmt.Sprintf("msg=ticked type=box id=a method=tick message_id=%s id_is=%[1]s trace_id=", letter.MessageID)
		if strings.Count(log.String(), want) != 3 {
			t.Errorf("the log lacks %q:\n%s", want, &log)
		}
	}, shardkeeltest.StartAt(start), sk.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
}

func TestOnlyARejectionIsPassedOn(t *testing.T) {
	errTaken := sk.Reject(409, "taken", "it is taken")
	box := sk.Entity[string, int]("box")
	inner := sk.DefineCommand(box, "inner", sk.NoResult(func(_ *sk.Turn, _ *int, n int) error {
		return []error{nil, sk.Reject(409, "taken", "by bob"), errors.New("fails"), sk.RetryAfter(time.Second)}[n]
	}))
	outer := sk.DefineCommand(box, "outer", sk.NoResult(func(t *sk.Turn, _ *int, n int) error {
		_, err := inner.Ask(t, "b", n)
		return sk.PassOn(err)
	}))
	shardkeeltest.Run(t, func(app *sk.App) { app.Host(box) }, func(t *testing.T, k *shardkeeltest.Kit) {
		for n, want := range []string{"<nil>", "taken: by bob", "handler_failed", "handler_failed"} {
			_, err := outer.Call(t.Context(), k.Cluster(), "a", n)
			if !strings.HasPrefix(fmt.Sprint(err), want) || errors.Is(err, errTaken) != (n == 1) || errors.Is(err, sk.Reject(400, "taken", "")) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}, sk.Config{Logger: slog.New(slog.DiscardHandler)})
	if err := (sk.Reply[int, int]{Rejection: &sk.Rejection{Status: 409, Code: "taken"}}).Err(); !errors.Is(sk.PassOn(err), errTaken) || (sk.Reply[int, int]{}).Err() != nil {
		t.Errorf("a reply gives %v", err)
	}
}

func TestAUsersScheduleIsChecked(t *testing.T) {
	for want, schedules := range map[string][]sk.Schedule{
		"":                  {sk.Cron("0 9 * * MON").In("Asia/Tokyo"), sk.Cron("CRON_TZ=UTC @daily"), sk.After(0), sk.Cron("@every 1m").In("")},
		"unknown time zone": {sk.Cron("@daily").In("Tokyo"), sk.Cron("@daily").In("Local"), sk.Cron("* * *").In("UTC * *")},
		"cron expression":   {sk.Cron("61 * * * *"), sk.Cron(""), sk.Cron("@every 1ms"), sk.Cron("0 0 30 2 *"), sk.Cron("TZ=UTC @daily").In("UTC"), sk.After(0).In("UTC")},
	} {
		for i, s := range schedules {
			if err := s.Check(); (err == nil) != (want == "") || err != nil && (!errors.Is(err, sk.Reject(400, "invalid_schedule", "")) || !strings.Contains(err.Error(), want)) {
				t.Errorf("schedule %d gives %v, want %q", i, err, want)
			}
		}
	}
	if _, err := sk.Zone("../etc/passwd"); !errors.Is(err, sk.Reject(400, "invalid_zone", "")) {
		t.Errorf("got %v", err)
	}
}

func TestDeclaredRejectionsAreInTheDocument(t *testing.T) {
	box, app := sk.Entity[string, int]("box"), sk.NewApp()
	sk.DefineCommand(box, "open", sk.Bare(func(*sk.Turn, *int) error { return nil }),
		sk.Public, sk.MustExist, sk.Rejects(sk.Reject(409, "locked", "it is locked"), sk.Reject(409, "empty", "it is empty")))
	app.Host(box)
	var document struct {
		Paths map[string]struct {
			Post struct {
				Rejections []sk.Rejection `json:"x-rejections"`
				Responses  map[string]struct{ Description string }
			}
		}
	}
	if err := json.Unmarshal(succeeds[[]byte](t)(app.OpenAPI()), &document); err != nil {
		t.Fatal(err)
	}
	op := document.Paths["/v1/entities/box/{id}/open"].Post
	if len(op.Rejections) != 3 || !strings.HasSuffix(op.Responses["409"].Description, "`locked`: it is locked\n\n`empty`: it is empty") ||
		!strings.HasSuffix(op.Responses["404"].Description, "`not_found`: nothing is stored under this id") {
		t.Errorf("got %+v", op)
	}
}

func TestBadOptionsAreNamedAtTheStart(t *testing.T) {
	box, mail, app := sk.Entity[string, int]("box"), sk.Service[int]("mail", sk.Throttle{AtOnceByKey: 1}), sk.NewApp()
	nothing := sk.Bare(func(*sk.Turn, *int) error { return nil })
	sk.DefineCommand(box, "a", nothing, sk.Timeout(0), sk.Retry{First: time.Hour, Longest: time.Minute}, sk.MustExist, sk.MustNotExist)
	sk.DefineQuery(box, "b", nothing, sk.Retry{}, sk.Rejects(errors.New("plain")))
	sk.DefineCommand(box, "c", sk.NoResult[sk.Turn, int, int](nil))
	sk.DefineMessage(mail, "d", sk.Bare(func(*sk.Delivery, *int) error { return nil }), sk.ThrottleKey(func(int) string { return "" }))
	app.Host(box, mail, sk.Service[int]("post", sk.Throttle{PerSecond: -1}))
	_, err := app.OpenAPI()
	for _, want := range []string{
		`"a": its Timeout is 0s`, `"a": its Retry is not valid: its longest`, `"a": it has both`, `"b": only a command`, `"b": Rejects takes only`,
		`"c" has no handler`, `"d": give ThrottleKey`, `"mail": its Throttle has a limit by key`, `"post": its Throttle is not valid`,
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

func TestAnAppsOwnHandlerReplacesADefinedOne(t *testing.T) {
	desk := sk.Singleton[int]("desk")
	says := func(word string) func(*sk.Turn, *int, sk.None) (string, error) {
		return func(*sk.Turn, *int, sk.None) (string, error) { return word, nil }
	}
	first, second := sk.DefineSingletonCommand(desk, "first", says("real")), sk.DefineSingletonQuery(desk, "second", says("real"))
	view := sk.DefineSingletonView(desk, func(*sk.Turn, *int) (string, error) { return "shown", nil })
	shardkeeltest.Run(t, func(app *sk.App) { first.Handle(app, says("fake")) }, func(t *testing.T, k *shardkeeltest.Kit) {
		k.Restart()
		ctx, c, ok := t.Context(), k.Cluster(), succeeds[string](t)
		if got := ok(first.Call(ctx, c, sk.None{})) + ok(second.Call(ctx, c, sk.None{})) + ok(view.Get(ctx, c)); got != "fakerealshown" {
			t.Errorf("got %s", got)
		}
	})
}
