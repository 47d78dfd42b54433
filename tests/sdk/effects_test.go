package sdk

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestATurnThatFailsHasNoEffect(t *testing.T) {
	t.Parallel()
	s, d, other, local := newShelf(t), newDiary("diary"), newDiary("other"), newDiary("local", sk.Local())
	said, foreign := sk.Event[string](d.Type, "said"), sk.Event[string](other.Type, "said")
	s.run(t, d, local)
	everything := func(turn *sk.Turn) {
		d.write.Send(turn, "b", "sent")
		d.write.SetTimer(turn, "fine", sk.After(0), "tick")
		said.Emit(turn, "said")
	}
	big := strings.Repeat("x", 1<<20)
	for status, mistakes := range map[int]map[string]func(*sk.Turn){
		500: {
			"a panic":                func(*sk.Turn) { panic("out of order") },
			"a bad cron":             func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Cron("61 * * * *"), "") },
			"a zone alone":           func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Cron("CRON_TZ=UTC"), "") },
			"a day that never comes": func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Cron("0 0 30 2 *"), "") },
			"no interval":            func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Every(0), "") },
			"no schedule":            func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.Schedule{}, "") },
			"a long name":            func(turn *sk.Turn) { d.write.SetTimer(turn, big[:257], sk.After(0), "") },
			"another type's timer":   func(turn *sk.Turn) { other.write.SetTimer(turn, "t", sk.After(0), "") },
			"another type's reply":   func(turn *sk.Turn) { d.write.Request(turn, "b", "", other.heard) },
			"another type's event":   func(turn *sk.Turn) { foreign.Emit(turn, "") },
			"a send to a local type": func(turn *sk.Turn) { local.write.Send(turn, "b", "") },
			"a needless routing key": func(turn *sk.Turn) { d.write.Send(turn, "b", "", sk.RoutingKey("k")) },
		},
		400: {"no id": func(turn *sk.Turn) { d.write.Send(turn, "", "") }},
		413: {
			"a large send":   func(turn *sk.Turn) { d.write.Send(turn, "b", big) },
			"a large timer":  func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(0), big) },
			"a large event":  func(turn *sk.Turn) { said.Emit(turn, big[:64<<10]) },
			"too many":       func(turn *sk.Turn) { d.sendAll(turn, "b", numbered("", 1022)) },
			"too many bytes": func(turn *sk.Turn) { d.sendAll(turn, "b", slices.Repeat([]string{big[2:]}, 8)) },
			"timers beyond a state's size": func(turn *sk.Turn) {
				for _, name := range numbered("", 5) {
					d.write.SetTimer(turn, name, sk.After(0), big[2:])
				}
			},
		},
	} {
		for name, mistake := range mistakes {
			t.Run(name, func(t *testing.T) {
				err := d.try(t, "a", func(turn *sk.Turn) { everything(turn); mistake(turn) })
				wantError(t, err, status, map[int]string{400: "invalid_id", 413: "too_large", 500: "handler_failed"}[status])
			})
		}
	}

	d.on("no", func(turn *sk.Turn) error { everything(turn); return refuse(turn) })
	_, err := d.write.Call(t.Context(), d.c, "a", "no")
	wantError(t, err, 409, "refused")
	d.on("in a query", func(turn *sk.Turn) error { everything(turn); return nil })
	_, err = d.peek.Call(t.Context(), d.c, "a", "in a query")
	wantError(t, err, 500, "handler_failed")
	wantError(t, local.try(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "b", "") }), 500, "handler_failed")
	_, err = local.keyed(t, "a", "", "k")
	wantError(t, err, 400, "invalid_request")
	if left := s.stored("exmdv", "*"); left != nil {
		t.Fatalf("%.100q is stored", left)
	}
}

func TestAnEntityHasAtMostTenThousandTimers(t *testing.T) {
	t.Parallel()
	_, d := runDiary(t)
	set := func(names ...string) error {
		return d.try(t, "a", func(turn *sk.Turn) {
			for _, name := range names {
				d.write.SetTimer(turn, name, sk.After(time.Hour), "")
			}
		})
	}
	for names := range slices.Chunk(numbered("", 10000), 1000) {
		mustSucceed(t, set(names...))
	}
	wantError(t, set("one more"), 413, "too_large")
	mustSucceed(t, set("0"))
}

func TestHooksHaveEffects(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	hooked, clock := newDiary("hooked"), sk.Singleton[int]("clock")
	ring := sk.SingletonCommand[string, int](clock, "ring")
	app := sk.NewApp(s.cfg)
	hooked.host(app)
	hooked.OnStart(app, func(turn *sk.Turn, _ *[]string) error {
		hooked.write.SetTimer(turn, "t", sk.After(0), "tick")
		d.write.Send(turn, "log", "start")
		return nil
	})
	hooked.OnStop(app, func(turn *sk.Turn, _ *[]string) error {
		d.write.Send(turn, "log", "stop")
		return nil
	})
	clock.OnStart(app, func(turn *sk.Turn, _ *int) error {
		ring.SetTimer(turn, "t", sk.After(0), "by its timer")
		return nil
	})
	ring.Handle(app, func(turn *sk.Turn, rings *int, why string) (int, error) {
		*rings++
		d.write.Send(turn, "rings", why)
		return *rings, nil
	})
	s.run(t, d)
	stop := start(t, app)

	d.want(t, "rings", "by its timer")
	d.do(t, "a", func(turn *sk.Turn) { ring.Request(turn, "by request", d.heard) })
	d.want(t, "a", "by request to : 2")

	hooked.want(t, "only read")
	hooked.want(t, "b")
	if early := s.stored("exm", "b"); early != nil {
		t.Fatalf("a read has stored %q", early)
	}
	for range 2 {
		hooked.do(t, "b", func(*sk.Turn) {})
	}
	hooked.want(t, "b", "tick")
	s.awaitNone(t, "m", "*")
	stop()
	// The stop hook's send waits in its shard for the next owner.
	s.run(t, hooked)
	s.awaitNone(t, "m", "*")
	d.want(t, "log", "start", "stop")
}

func TestEventsFollowTheView(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary", sk.EventHistory(2))
	said := sk.Event[string](d.Type, "said")
	s.run(t, d)
	say := func(word string) { d.do(t, "a", func(turn *sk.Turn) { said.Emit(turn, word) }) }
	watch := func(cursor string) (feed call.Feed) {
		r := raw(t, d.c, call.Request{Type: d.Name(), ID: "a", Kind: call.Watch, Method: call.EventsMethod, Cursor: cursor})
		if r.Err != nil {
			t.Fatal(r.Err)
		}
		mustSucceed(t, json.Unmarshal(r.Body, &feed))
		return feed
	}
	say("before")
	first := watch("")
	say("one")
	say("two")
	next := watch(first.Cursor)
	if !first.Fresh || next.Fresh || len(next.Events) != 2 || string(next.Events[0].Data) != `"one"` {
		t.Fatalf("got %+v, then %+v", first, next)
	}
	say("three")
	if kept := s.stored("v", "a"); !watch(first.Cursor).Fresh || len(kept) != 2 {
		t.Fatalf("a trimmed cursor was resumed, or the history is too long: %q", kept)
	}
	mustSucceed(t, d.Delete(t.Context(), d.c, "a"))
	if left := s.stored("exv", "a"); left != nil || !watch(next.Cursor).Fresh {
		t.Fatalf("a deleted entity's cursor was resumed, or %q is left", left)
	}
}

func TestEffectsAreMeasured(t *testing.T) {
	t.Parallel()
	s, d, absent := newShelf(t), newDiary("diary"), newDiary("absent")
	wantMetric := s.measured(t)
	stop := s.run(t, d)
	d.on("no", refuse)
	d.do(t, "a", func(turn *sk.Turn) {
		d.write.SetTimer(turn, "t", sk.After(0), "no")
		absent.sendAll(turn, "b", numbered("", 3))
		absent.write.Send(turn, "b", "not due", sk.Delay(time.Hour))
	})
	wantMetric(`timer_lag_seconds_count\{.*type="diary".*\} 1`)
	for range 2 { // the next owner counts the same
		wantMetric(`backlog\{.*destination="absent".*\} 3`)
		wantMetric(`dead_letters\{.*type="diary".*\} 1`)
		stop()
		stop = s.run(t, d)
	}
	d.mustSettle(t, call.Discard, s.deadLetter(t, "a"))
	wantMetric(`dead_letters\{.*type="diary".*\} 0`)
}

// It sets a variable, and so is not parallel.
func TestTimersAndSendsLinkToTheirTrace(t *testing.T) {
	var links sync.Map // the linked trace, by the name of the span
	collectSpans(t, func(span *spans.Span) {
		for _, link := range span.GetLinks() {
			links.Store(span.GetName(), trace.TraceID(link.GetTraceId()))
		}
	})
	s, d := newShelf(t), newDiary("diary")
	stop := s.run(t, d)

	var made trace.TraceID
	d.do(t, "a", func(turn *sk.Turn) {
		made = trace.SpanContextFromContext(turn.Context()).TraceID()
		d.write.SetTimer(turn, "t", sk.After(0), "tick")
		d.write.Send(turn, "b", "sent")
	})
	s.awaitNone(t, "xm", "a")
	stop()
	for _, name := range []string{"timer", "send"} {
		if linked, _ := links.Load(name); linked != made {
			t.Errorf("the span %q links to %v, want %v", name, linked, made)
		}
	}
}
