package sdk

import (
	"encoding/json"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestEffectsFromAHandlersGoroutines(t *testing.T) {
	t.Parallel()
	const goroutines, each = 8, 40
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		sends, ticks := d.on("sent", succeed), d.on("tick", succeed)
		var kept *sk.Turn
		d.on("spread", func(turn *sk.Turn) error {
			var all sync.WaitGroup
			for _, name := range numbered("", goroutines) {
				all.Go(func() {
					for _, timer := range numbered(name+"-", each) {
						d.act.Send(turn, "b", "sent")
						d.act.SetTimer(turn, timer, sk.After(time.Second), "tick")
						if !turn.HasTimer(timer) {
							t.Errorf("%s is not set", timer)
						}
					}
				})
			}
			all.Wait()
			kept = turn
			return nil
		})
		d.do(t, "sender", func(turn *sk.Turn) { d.act.Send(turn, "a", "spread") })
		k.Settle()
		if id := d.act.Send(kept, "b", "sent"); id != "" {
			t.Errorf("a send after the turn's end got the id %q", id)
		}
		k.Advance(time.Minute)
		wantCount(t, sends, goroutines*each)
		wantCount(t, ticks, goroutines*each)
	})
}

type brokenError struct{ text *string }

func (e *brokenError) Error() string { return *e.text }

var waysOut = map[string]script{
	"Goexit":                     func(*sk.Turn) error { runtime.Goexit(); return nil },
	"a panic with nil":           func(*sk.Turn) error { panic(nil) },
	"an error that panics":       func(*sk.Turn) error { return new(brokenError) },
	"a panic with such an error": func(*sk.Turn) error { panic(new(brokenError)) },
	"a panic with a cycle": func(*sk.Turn) error {
		cycle := map[string]any{}
		cycle["self"] = cycle
		panic(cycle)
	},
}

func TestEveryWayOutOfAHandlerIsAFailure(t *testing.T) {
	t.Parallel()
	for name, leave := range waysOut {
		t.Run(name, func(t *testing.T) {
			d := newDiary("diary")
			hook := func(id string) func(*sk.Turn, *[]string) error {
				return func(turn *sk.Turn, _ *[]string) error {
					if d.ID(turn) == id {
						return leave(turn)
					}
					return nil
				}
			}
			shardkeeltest.Run(t, func(app *sk.App) {
				d.host(app)
				d.OnStart(app, hook("start"))
				d.OnStop(app, hook("stop"))
				d.Authorize(app, func(turn *sk.Turn, lines *[]string, _ string) error { return hook("authorize")(turn, lines) })
			}, func(t *testing.T, k *kit) {
				d.on("leave", leave)
				for range 2 {
					for id, line := range map[string]string{"a": "leave", "start": "x", "authorize": "x"} {
						_, err := d.write.Call(t.Context(), k.As("ann"), id, line)
						wantError(t, err, 500, "handler_failed")
					}
				}
				d.mustKeyed(t, "stop", "x", "k", 1)
				for _, cause := range causes {
					d.do(t, "a", func(turn *sk.Turn) { cause(d, turn, "leave") })
				}
				k.Advance(time.Hour)
				if letters := k.DeadLetters(); len(letters) != len(causes) {
					t.Errorf("the dead letters are %+v", letters)
				}
				d.mustKeyed(t, "a", "x", "k", 1)
				d.mustKeyed(t, "stop", "y", "other", 2)
			}, sk.Config{DeliveryAttempts: 2})
		})
	}
}

type panickyInput struct{}

func (*panickyInput) UnmarshalJSON([]byte) error { panic("out of order") }

func TestAnInputThatPanicsFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, func(d *diary, app *sk.App) {
		sk.Command[panickyInput, sk.None](d.Type, "take").Handle(app, func(*sk.Turn, *[]string, panickyInput) (sk.None, error) { return sk.None{}, nil })
	}, func(t *testing.T, _ *kit, d *diary) {
		if r := raw(t, d.c, call.Request{Type: d.Name(), ID: "a", Kind: call.Command, Method: "take", Input: []byte("1"), Async: true}); r.Code() != call.CodeHandlerFailed {
			t.Errorf("got %+v", r)
		}
		d.mustKeyed(t, "a", "x", "k", 1)
	})
}

func TestAHugeRejectionComesBack(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	s.cfg.SimulateRemote = true
	s.run(t, d)
	d.on("no", func(*sk.Turn) error { return sk.Reject(409, "refused", strings.Repeat("x", 2*call.MaxPayloadBytes)) })
	d.do(t, "a", func(turn *sk.Turn) { d.write.Request(turn, "b", "no", d.heard) })
	d.want(t, "a", "no to b: 409 refused")
}

func TestValuesUpToTheDeepestTravelAndDeeperOnesFail(t *testing.T) {
	t.Parallel()
	type (
		tree  = json.RawMessage
		reply = sk.Reply[tree, tree]
	)
	nested := func(depth int) tree { return tree(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	e := sk.Entity[string, tree]("tree")
	grown, view := sk.Event[tree](e, "grown"), sk.View[tree](e)
	grow, give := sk.Command[int, sk.None](e, "grow"), sk.Command[tree, tree](e, "give")
	ask, got := sk.Command[[2]int, sk.None](e, "ask"), sk.Command[reply, sk.None](e, "got")
	var replies []reply
	var resultDepth int
	shardkeeltest.Run(t, func(app *sk.App) {
		view.Handle(app, func(_ *sk.Turn, s *tree) (tree, error) { return *s, nil })
		grow.Handle(app, func(turn *sk.Turn, s *tree, depth int) (sk.None, error) {
			*s = nested(depth)
			grown.Emit(turn, nested(min(depth, call.MaxDepth)))
			return sk.None{}, nil
		})
		give.Handle(app, func(_ *sk.Turn, s *tree, _ tree) (tree, error) { *s = nested(1); return nested(resultDepth), nil })
		got.Handle(app, func(_ *sk.Turn, _ *tree, r reply) (sk.None, error) {
			replies = append(replies, r)
			return sk.None{}, nil
		})
		ask.Handle(app, func(turn *sk.Turn, s *tree, depths [2]int) (sk.None, error) {
			*s, resultDepth = nested(1), depths[1]
			give.Request(turn, "giver", nested(depths[0]), got)
			return sk.None{}, nil
		})
	}, func(t *testing.T, k *kit) {
		c := k.Cluster()
		_, err := grow.Call(t.Context(), c, "a", call.MaxDepth)
		mustSucceed(t, err)
		for _, cursor := range []string{"", "0"} {
			r := raw(t, c, call.Request{Type: "tree", ID: "a", Kind: call.Watch, Method: call.EventsMethod, Cursor: cursor})
			if !json.Valid(r.Body) || !strings.Contains(string(r.Body), string(nested(call.MaxDepth))) {
				t.Errorf("a watch from %q got %.100s, %v", cursor, r.Body, r.Err)
			}
		}
		for _, depth := range []int{call.MaxDepth + 1, 10_000} {
			_, err = grow.Call(t.Context(), c, "a", depth)
			wantError(t, err, 413, "too_large")
			_, err = ask.Call(t.Context(), c, "a", [2]int{depth, 1})
			wantError(t, err, 413, "too_large")
		}
		for _, depth := range []int{call.MaxDepth, 10_000} {
			_, err = ask.Call(t.Context(), c, "a", [2]int{call.MaxDepth, depth})
			mustSucceed(t, err)
			k.Settle()
		}
		if len(replies) != 2 || len(replies[0].Result) != 2*call.MaxDepth || replies[1].Rejection.Code != "discarded" {
			t.Errorf("the replies are %.100v", replies)
		}
	}, sk.Config{DeliveryAttempts: 1})
}
