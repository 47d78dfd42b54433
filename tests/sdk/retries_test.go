package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const day = 24 * time.Hour

type kit = shardkeeltest.Kit

// inKit runs a test of one diary on the test kit's clock. more may give it further handlers.
func inKit(t *testing.T, cfg sk.Config, more func(*diary, *sk.App), test func(*testing.T, *kit, *diary)) {
	t.Helper()
	d := newDiary("diary")
	cfg.Logger = slog.New(slog.DiscardHandler)
	shardkeeltest.Run(t, func(app *sk.App) {
		d.host(app)
		if more != nil {
			more(d, app)
		}
	}, func(t *testing.T, k *kit) { test(t, k, d) }, cfg)
}

// has compares an entity's lines once nothing more can happen.
func (d *diary) has(t *testing.T, k *kit, id string, want ...string) {
	t.Helper()
	k.Settle()
	if got := d.lines(t, id); !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", id, got, want)
	}
}

func onlyLetter(t *testing.T, k *kit) shardkeeltest.DeadLetter {
	t.Helper()
	letters := k.DeadLetters()
	if len(letters) != 1 {
		t.Fatalf("the dead letters are %.500v", letters)
	}
	return letters[0]
}

// causes are the two ways in which a diary has a line written later.
var causes = map[string]func(d *diary, turn *sk.Turn, line string){
	"send":  func(d *diary, turn *sk.Turn, line string) { d.write.Send(turn, d.ID(turn), line) },
	"timer": func(d *diary, turn *sk.Turn, line string) { d.write.SetTimer(turn, "t", sk.After(time.Second), line) },
}

func TestARetriedLetterIsTheSameMessage(t *testing.T) {
	t.Parallel()
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			cfg := sk.Config{DeliveryAttempts: 2, IdempotencyTTL: time.Second}
			inKit(t, cfg, nil, func(t *testing.T, k *kit, d *diary) {
				var ids []string
				refusals := d.on("deliver", refuse)
				d.on("order", func(turn *sk.Turn) error {
					ids = append(ids, turn.MessageID())
					_, paid := d.write.Ask(turn, "bank", "pay")
					_, delivered := d.write.Ask(turn, "depot", "deliver")
					return errors.Join(paid, delivered)
				})
				d.do(t, "a", func(turn *sk.Turn) { cause(d, turn, "order") })
				k.Advance(time.Minute)
				wantCount(t, refusals, 1)

				k.Outage(30 * day)
				k.Retry(onlyLetter(t, k))
				k.Advance(30 * day)
				wantCount(t, refusals, 2)

				d.on("deliver", succeed)
				letter := onlyLetter(t, k)
				k.Retry(letter)
				d.has(t, k, "a", "order")
				d.has(t, k, "bank", "pay")
				d.has(t, k, "depot", "deliver")
				if len(ids) != 5 || !slices.Equal(slices.Compact(ids), []string{letter.MessageID}) {
					t.Errorf("the letter %s ran as %q", letter.MessageID, ids)
				}
			})
		})
	}
}

func TestTheKeysOfAMessageThatSucceededAfterAllAreLetGo(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t)
	d.on("order", func(turn *sk.Turn) error {
		_, err := d.write.Ask(turn, "bank", "pay")
		return errors.Join(err, refuse(turn))
	})
	keptFor := func(least, most time.Duration) {
		pollUntil(t, "the key is kept for "+least.String(), func() bool {
			left := s.keyLife(t, "bank")
			return left > least && left < most
		})
	}
	d.do(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "b", "order") })
	letter := s.deadLetter(t, "a")
	keptFor(300*day, 400*day)
	d.on("order", func(turn *sk.Turn) error {
		_, err := d.write.Ask(turn, "bank", "pay")
		return err
	})
	d.mustSettle(t, call.Retry, letter)
	keptFor(day/2, 2*day)
}

func TestARerunWithOtherCallsFails(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		ask := func(end script, lines ...string) error {
			d.on("order", func(turn *sk.Turn) error {
				for _, line := range lines {
					if _, err := d.write.Ask(turn, "depot", line); err != nil {
						break // which must not let the turn succeed
					}
				}
				return end(turn)
			})
			_, err := d.keyed(t, "a", "order", "k")
			return err
		}
		wantError(t, ask(crash, "axe"), 500, "handler_failed")
		for _, end := range []script{succeed, refuse} {
			err := ask(end, "bolt", "axe")
			wantError(t, err, 500, "handler_failed")
			wantMention(t, err, `write of diary "depot"`)
		}
		mustSucceed(t, ask(succeed, "axe", "bolt"))
		d.has(t, k, "depot", "axe", "bolt")
	})
}

func TestAFailureAfterACommandIsUnknownUnlessARepeatIsSafe(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
		runs := d.on("order", func(turn *sk.Turn) error {
			_, err := d.write.Ask(turn, "bank", "pay")
			return errors.Join(err, crash(turn))
		})
		_, err := d.write.Call(t.Context(), k.Cluster(), "a", "order")
		if e, ok := errors.AsType[*sk.Error](err); !ok || e.Code != "handler_failed" || e.Outcome != sk.Unknown {
			t.Errorf("with no key: %v", err)
		}
		wantCount(t, runs, 1)
		_, err = d.keyed(t, "a", "order", "k")
		wantError(t, err, 500, "handler_failed")
	})
}

func TestEffectsOfOneCauseHaveOneIdWhereverItRuns(t *testing.T) {
	t.Parallel()
	// Each cluster gets the message as a restored backup would have it, at another time.
	run := func(intent string, late time.Duration, lines ...string) (ids []string) {
		inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
			var mu sync.Mutex // b and c take their turns side by side
			note := func(turn *sk.Turn) error {
				mu.Lock()
				defer mu.Unlock()
				ids = append(ids, turn.MessageID())
				return nil
			}
			d.on("x", note)
			d.on("y", note)
			d.on("remind", func(turn *sk.Turn) error { d.write.Send(turn, "c", "x"); return nil })
			d.on("bill", func(turn *sk.Turn) error {
				d.sendAll(turn, "b", lines)
				d.write.Request(turn, "c", "x", d.heard)
				d.write.SetTimer(turn, "t", sk.After(time.Hour), "remind")
				return nil
			})
			k.Advance(late)
			if r := raw(t, d.c, call.Request{
				Type: d.Name(), ID: "a", Kind: call.Command, Method: "write", Input: []byte(`"bill"`),
				External: true, Delivery: call.Delivery{ID: "m", Intent: intent, Source: "elsewhere:0"},
			}); r.Err != nil {
				t.Fatal(r.Err)
			}
			k.Advance(day)
		})
		slices.Sort(ids)
		return ids
	}
	first, restored, other := run("one", 0, "x", "x", "y"), run("one", time.Minute, "y", "x", "x"), run("two", 0, "x", "x", "y")
	if !slices.Equal(first, restored) {
		t.Errorf("one cause made %q, and then %q", first, restored)
	}
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, other)))); len(all) != 10 {
		t.Errorf("two causes of five sends each made %q", all)
	}
}

func TestAReplyGoesToTheEntityThatAsked(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *diary){
		"deleted": func(t *testing.T, d *diary) { mustSucceed(t, d.Delete(t.Context(), d.c, "a")) },
		"expired": func(t *testing.T, d *diary) { d.do(t, "a", func(turn *sk.Turn) { turn.ExpireAt(turn.Now()) }) },
	} {
		t.Run(name, func(t *testing.T) {
			inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
				ask := func(line string, delay time.Duration) {
					d.do(t, "a", func(turn *sk.Turn) { d.write.Request(turn, "b", line, d.heard, sk.Delay(delay)) })
				}
				ask("old", time.Hour)
				end(t, d)
				ask("new", 2*time.Hour)
				ask("newer", 3*time.Hour)
				k.Restart()
				k.Advance(day)
				d.has(t, k, "a", "new to b: 2", "newer to b: 3")
				letter := onlyLetter(t, k)
				if letter.Method != "heard" || letter.Cause.Code != "sender_gone" {
					t.Fatalf("got %+v", letter)
				}
				k.Retry(letter)
				d.has(t, k, "a", "new to b: 2", "newer to b: 3", "old to b: 1")
			})
		})
	}
}

// lastWriterOwns admits only the caller that the last line names.
func lastWriterOwns(d *diary, app *sk.App) {
	d.Authorize(app, func(t *sk.Turn, lines *[]string, _ string) error {
		if len(*lines) > 0 && (*lines)[len(*lines)-1] != t.Caller() {
			return sk.Reject(403, "forbidden", "not yours")
		}
		return nil
	})
}

func TestAResendGetsItsAnswerPastAuthorize(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, lastWriterOwns, func(t *testing.T, k *kit, d *diary) {
		for range 2 {
			if n, err := d.write.Call(t.Context(), k.As("ann"), "a", "bob", sk.IdempotencyKey("k")); n != 1 || err != nil {
				t.Fatalf("got %d, %v", n, err)
			}
		}
		for _, other := range [][3]string{{"ann", "bob", "new"}, {"ann", "ann", "k"}, {"eve", "bob", "k"}} {
			_, err := d.write.Call(t.Context(), k.As(other[0]), "a", other[1], sk.IdempotencyKey(other[2]))
			wantError(t, err, 403, "forbidden")
		}
	})
}

func TestAStoredCommandIsAuthorizedWhenItRuns(t *testing.T) {
	t.Parallel()
	inKit(t, sk.Config{}, lastWriterOwns, func(t *testing.T, k *kit, d *diary) {
		for _, caller := range []string{"eve", "ann"} {
			if r := raw(t, d.c, call.Request{
				Type: d.Name(), ID: "a", Kind: call.Command, Method: "write", Input: []byte(`"` + caller + `"`),
				External: true, Caller: caller, Async: true, Delay: time.Hour,
			}); r.Err != nil {
				t.Fatal(r.Err)
			}
		}
		_, err := d.write.Call(t.Context(), k.As("ann"), "a", "ann")
		mustSucceed(t, err)
		k.Advance(day)
		d.has(t, k, "a", "ann", "ann")
		if letter := onlyLetter(t, k); letter.Cause.Status != 403 {
			t.Errorf("got %+v", letter)
		}
	})
}

func TestANullFieldIsTheSameCallAsAnAbsentOne(t *testing.T) {
	t.Parallel()
	type order struct {
		Note  *string         `json:"note"`
		Patch json.RawMessage `json:"patch,omitempty"`
	}
	var place *sk.CommandMethod[string, []string, order, sk.None]
	inKit(t, sk.Config{}, func(d *diary, app *sk.App) {
		place = sk.Command[order, sk.None](d.Type, "place", sk.Public)
		place.Handle(app, func(*sk.Turn, *[]string, order) (sk.None, error) { return sk.None{}, nil })
	}, func(t *testing.T, _ *kit, d *diary) {
		for i, c := range []struct {
			first, second string
			same          bool
		}{
			{`{}`, `{"note":null}`, true},
			{`{"note":null}`, ``, true},
			{`{"note":"x"}`, `{"added":null, "note":"x"}`, true},
			{`{"note":null}`, `{"note":""}`, false},
			{`{"patch":{}}`, `{"patch":{"a":null}}`, false},
		} {
			var r call.Reply
			for _, input := range []string{c.first, c.second} {
				r = raw(t, d.c, call.Request{
					Type: d.Name(), ID: "a", Kind: call.Command, Method: "place", Input: []byte(input), External: true, Key: call.Key{Value: strings.Repeat("k", i+1)},
				})
			}
			if r.Replayed != c.same || (r.Code() == call.CodeIdempotencyMismatch) == c.same {
				t.Errorf("%s after %s: %+v", c.second, c.first, r)
			}
		}
	})
}

func TestAKeyOutlivesTheRuntimesResends(t *testing.T) {
	t.Parallel()
	t.Run("though its setting is shorter than the call", func(t *testing.T) {
		inKit(t, sk.Config{IdempotencyTTL: 3 * time.Second}, nil, func(t *testing.T, k *kit, d *diary) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := d.write.Call(ctx, d.c, "a", "one", sk.IdempotencyKey("k"))
			mustSucceed(t, err)
			k.Outage(time.Minute)
			d.mustKeyed(t, "a", "one", "k", 1)
			k.Advance(time.Minute)
			d.mustKeyed(t, "a", "one", "k", 2)
		})
	})
	t.Run("of a repeat that began in its last second", func(t *testing.T) {
		inKit(t, sk.Config{}, nil, func(t *testing.T, k *kit, d *diary) {
			d.mustKeyed(t, "a", "one", "k", 1)
			k.Advance(day + 8*time.Second)
			if r := raw(t, d.c, call.Request{
				Type: d.Name(), ID: "a", Kind: call.Command, Method: "write", Input: []byte(`"one"`), Key: call.Key{Value: "k", Age: 9 * time.Second},
			}); !r.Replayed {
				t.Errorf("the resend got %+v", r)
			}
			d.mustKeyed(t, "a", "one", "k", 2)
		})
	})
}
