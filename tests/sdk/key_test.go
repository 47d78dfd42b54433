package sdk

import (
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func (d *diary) keyed(t *testing.T, id, line, key string) (int, error) {
	return d.write.Call(t.Context(), d.c, id, line, sk.IdempotencyKey(key))
}

func (d *diary) mustKeyed(t *testing.T, id, line, key string, want int) {
	t.Helper()
	if got, err := d.keyed(t, id, line, key); got != want || err != nil {
		t.Fatalf("write %q under the key %q: got %d, %v; want %d", line, key, got, err, want)
	}
}

func TestIdempotencyKeys(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t)
	together(t, map[string]func(*testing.T){
		"a result is replayed, for its entity alone": func(t *testing.T) {
			d.mustKeyed(t, "a", "one", "k", 1)
			d.mustKeyed(t, "a", "two", "other", 2)
			d.mustKeyed(t, "a", "one", "k", 1)
			d.mustKeyed(t, "a2", "two", "k", 1)
			d.want(t, "a", "one", "two")
		},
		"a key belongs to its caller": func(t *testing.T) {
			for i, caller := range []string{"ann", "bob", "ann"} {
				r := raw(t, d.c, call.Request{
					Type: d.Name(), ID: "b", Kind: call.Command, Method: "write", Input: []byte(`"x"`),
					External: true, Caller: caller, Key: call.Key{Value: "k"},
				})
				if r.Err != nil || r.Replayed != (i == 2) {
					t.Fatalf("call %d: %+v", i, r)
				}
			}
			d.want(t, "b", "x", "x")
		},
		"a rejection is replayed, and a failure is not": func(t *testing.T) {
			refusals, _ := d.on("no", refuse), d.on("broken", crash)
			for range 2 {
				_, err := d.keyed(t, "c", "no", "k")
				wantError(t, err, 409, "refused")
			}
			wantCount(t, refusals, 1)
			_, err := d.keyed(t, "c", "broken", "k2")
			wantError(t, err, 500, "handler_failed")
			d.on("broken", succeed)
			d.mustKeyed(t, "c", "broken", "k2", 1)
		},
		"another input or method, and a bad key, are refused": func(t *testing.T) {
			d.mustKeyed(t, "d", "one", "k", 1)
			_, err := d.keyed(t, "d", "two", "k")
			wantError(t, err, 422, "idempotency_mismatch")
			_, err = d.act.Call(t.Context(), d.c, "d", "one", sk.IdempotencyKey("k"))
			wantError(t, err, 422, "idempotency_mismatch")
			for _, key := range []string{"", strings.Repeat("k", 256)} {
				_, err = d.keyed(t, "d", "two", key)
				wantError(t, err, 400, "invalid_request")
			}
			d.want(t, "d", "one")
		},
		"duplicates that arrive together take effect once": func(t *testing.T) {
			var calls []<-chan error
			for range 32 {
				calls = append(calls, inBackground(func() (int, error) { return d.keyed(t, "e", "one", "k") }))
			}
			for _, done := range calls {
				mustSucceed(t, receive(t, done))
			}
			d.want(t, "e", "one")
		},
		"a key outlasts a delete": func(t *testing.T) {
			d.mustKeyed(t, "f", "one", "k", 1)
			mustSucceed(t, d.Delete(t.Context(), d.c, "f"))
			d.mustKeyed(t, "f", "one", "k", 1)
			d.want(t, "f")
		},
		"the runtime keeps its own key only while it may retry": func(t *testing.T) {
			_, err := d.write.Call(within(t, patience), d.c, "g", "one")
			mustSucceed(t, err)
			if left := s.keyLife(t, "g"); left > patience+time.Minute || left < patience/2 {
				t.Fatalf("it is kept for %s", left)
			}
		},
	})
}

func TestAHandlersCallsAreNotRepeatedWithIt(t *testing.T) {
	t.Parallel()
	_, d := runDiary(t)
	for name, cause := range map[string]func(t *testing.T, line string){
		"key": func(t *testing.T, line string) {
			_, err := d.keyed(t, line, line, "k")
			wantError(t, err, 500, "handler_failed")
			d.mustKeyed(t, line, line, "k", 1)
		},
		"send": func(t *testing.T, line string) {
			d.do(t, "sender", func(turn *sk.Turn) { d.write.Send(turn, line, line) })
		},
		"timer": func(t *testing.T, line string) {
			d.do(t, line, func(turn *sk.Turn) { d.write.SetTimer(turn, "t", sk.After(0), line) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			ids := make(chan string, 2)
			d.on(name, func(turn *sk.Turn) error {
				for range 2 {
					if _, err := d.write.Ask(turn, name+" asked", "x"); err != nil {
						return err
					}
				}
				if ids <- turn.MessageID(); len(ids) == 1 {
					return crash(turn)
				}
				return nil
			})
			cause(t, name)
			d.want(t, name, name)
			d.want(t, name+" asked", "x", "x")
			wantNext(t, ids, receive(t, ids))
		})
	}

	t.Run("a key that failed, used for another input", func(t *testing.T) {
		for line, end := range map[string]script{"first": crash, "second": succeed} {
			d.on(line, func(turn *sk.Turn) error {
				_, err := d.write.Ask(turn, "told", "of "+line)
				mustSucceed(t, err)
				return end(turn)
			})
		}
		_, err := d.keyed(t, "teller", "first", "k")
		wantError(t, err, 500, "handler_failed")
		d.mustKeyed(t, "teller", "second", "k", 1)
		d.want(t, "told", "of first", "of second")
	})
}

func TestKeysExpireByThemselvesAcrossARestart(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	stop := s.run(t, d)
	d.mustKeyed(t, "kept", "one", "k", 1)
	stop()

	s.cfg.IdempotencyTTL, s.cfg.CallTimeout = time.Second, 3*time.Second
	stop = s.run(t, d)
	d.mustKeyed(t, "kept", "one", "k", 1)
	d.mustKeyed(t, "brief", "one", "k", 1)
	stop()

	s.run(t, d)
	s.awaitNone(t, "k", "brief")
	d.mustKeyed(t, "brief", "two", "k", 2)
	d.mustKeyed(t, "kept", "one", "k", 1)
}

func TestALostReplyFromRedisDoublesNoEffect(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	proxy := s.redis.Proxy()
	s.cfg.RedisURL = proxy.URL
	s.run(t, d)
	for _, action := range []redistest.Action{redistest.DropReply, redistest.Duplicate} {
		proxy.Inject(redistest.Rule{Action: action, Times: 3, Match: func(c redistest.Command) bool { return c.Contains("precious") }})
	}
	d.do(t, "a", func(turn *sk.Turn) {
		d.write.Request(turn, "b", "precious", d.heard)
		d.write.SetTimer(turn, "t", sk.After(0), "precious")
	})
	s.awaitNone(t, "xmr", "*")
	d.want(t, "b", "precious")
	if lines := d.lines(t, "a"); len(lines) != 2 {
		t.Fatalf("the sender has %q, want a tick and a reply", lines)
	}
}
