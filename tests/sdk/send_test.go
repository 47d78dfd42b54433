package sdk

import (
	"errors"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func (d *diary) sendAll(turn *sk.Turn, to string, lines []string) {
	for _, line := range lines {
		d.write.Send(turn, to, line)
	}
}

func TestSends(t *testing.T) {
	t.Parallel()
	s, d := runDiary(t)
	d.on("no", refuse)
	together(t, map[string]func(*testing.T){
		"they arrive once and in order, and leave nothing behind": func(t *testing.T) {
			lines := numbered("", 100)
			d.do(t, "a", func(turn *sk.Turn) { d.sendAll(turn, "a2", lines[:50]) })
			d.do(t, "a", func(turn *sk.Turn) { d.sendAll(turn, "a2", lines[50:]) })
			s.awaitNone(t, "m", "a")
			s.awaitNone(t, "r", "a2")
			d.want(t, "a2", lines...)
		},
		"a delayed one is not early, and holds up no other": func(t *testing.T) {
			began := time.Now()
			d.do(t, "b", func(turn *sk.Turn) {
				d.write.Send(turn, "b2", "never", sk.Delay(time.Hour))
				d.write.Send(turn, "b2", "second", sk.Delay(5*soon))
				d.write.Send(turn, "b2", "third", sk.Delay(5*soon))
				d.write.Send(turn, "b2", "first")
			})
			d.want(t, "b2", "first", "second", "third")
			if took := time.Since(began); took < 5*soon {
				t.Errorf("it came after %s", took)
			}
		},
		"a result and a rejection come back": func(t *testing.T) {
			d.do(t, "c", func(turn *sk.Turn) {
				d.write.Request(turn, "c2", "yes", d.heard)
				d.write.Request(turn, "c2", "no", d.heard)
			})
			s.awaitNone(t, "md", "c")
			d.want(t, "c", "yes to c2: 1", "no to c2: 409 refused")
		},
		"one that is rejected unheard is a dead letter, to be discarded once": func(t *testing.T) {
			var id string
			d.do(t, "d", func(turn *sk.Turn) { id = d.write.Send(turn, "d2", "no") })
			letter := s.deadLetter(t, "d")
			if letter.ID != id || letter.Cause.Code != "refused" || letter.To.ID != "d2" || string(letter.Input) != `"no"` {
				t.Fatalf("got %+v", letter)
			}
			d.mustSettle(t, call.Discard, letter)
			for _, kind := range []call.Kind{call.Discard, call.Retry} {
				if err := d.settle(t, kind, letter); err == nil || err.Code != call.CodeNotFound {
					t.Errorf("the second time: %v", err)
				}
			}
			s.awaitNone(t, "md", "d")
		},
		"one that keeps failing makes way, and retried twice at once runs once": func(t *testing.T) {
			runs := d.on("broken", crash)
			d.do(t, "e", func(turn *sk.Turn) {
				d.write.Send(turn, "e2", "broken")
				d.write.Send(turn, "e2", "next")
			})
			letter := s.deadLetter(t, "e")
			d.want(t, "e2", "next")
			wantCount(t, runs, attempts)
			d.on("broken", succeed)
			other := make(chan *call.Error)
			go func() { other <- d.settle(t, call.Retry, letter) }()
			if one, two := d.settle(t, call.Retry, letter), receive(t, other); (one == nil) == (two == nil) {
				t.Fatalf("the two retries gave %v and %v", one, two)
			}
			s.awaitNone(t, "md", "e")
			d.want(t, "e2", "next", "broken")
		},
		"a request that is given up is answered, once": func(t *testing.T) {
			d.on("panics", func(*sk.Turn) error { panic("out of order") })
			d.do(t, "f", func(turn *sk.Turn) { d.write.Request(turn, "f2", "panics", d.heard) })
			d.want(t, "f", "panics to f2: 410 discarded")
			letter := s.deadLetter(t, "f")
			if err := d.settle(t, call.Retry, letter); err == nil || err.Status != 409 {
				t.Fatalf("its retry gave %v", err)
			}
			d.mustSettle(t, call.Discard, letter)
			s.awaitNone(t, "mdx", "f")
			d.want(t, "f", "panics to f2: 410 discarded")
		},
		"a failure that passes keeps the order": func(t *testing.T) {
			d.on("flaky", func(turn *sk.Turn) error { d.on("flaky", succeed); return crash(turn) })
			d.do(t, "g", func(turn *sk.Turn) { d.sendAll(turn, "g2", []string{"flaky", "next"}) })
			d.want(t, "g2", "flaky", "next")
		},
		"a duplicate does nothing, even after its receipt has gone": func(t *testing.T) {
			deliver := func(kind call.Kind, method string, age uint64) call.Reply {
				return raw(t, d.c, call.Request{
					Type: d.Name(), ID: "h", Kind: kind, Method: method, Input: []byte(`"once"`),
					External: kind == call.Command, Delivery: call.Delivery{ID: "m", Source: "elsewhere:0", Age: age},
				})
			}
			first, second := deliver(call.Command, "write", 5), deliver(call.Command, "write", 5)
			if first.Err != nil || !second.Replayed || string(second.Body) != "1" {
				t.Fatalf("got %+v, then %+v", first, second)
			}
			forget := call.Request{
				Type: d.Name(), ID: "h", Kind: call.Forget, Method: call.Forget.Method(), Input: []byte("other\nm"), Delivery: call.Delivery{Source: "elsewhere:0", Age: 6},
			}
			if r := raw(t, d.c, forget); r.Err != nil || s.stored("r", "h") != nil {
				t.Fatalf("the receipt is still there: %v", r.Err)
			}
			if late := deliver(call.Command, "write", 5); late.Err == nil || late.Receipt.Floor != 6 {
				t.Fatalf("the late duplicate got %+v", late)
			}
			d.want(t, "h", "once")
		},
		"a command that is answered first runs later, once, for its caller": func(t *testing.T) {
			seen := make(chan string, 2)
			d.on("later", func(turn *sk.Turn) error {
				seen <- turn.Caller() + ` {"message_id":"` + turn.MessageID() + `"}`
				return nil
			})
			request := call.Request{
				Type: d.Name(), ID: "i", Kind: call.Command, Method: "write", Input: []byte(`"later"`),
				External: true, Caller: "ann", Async: true, Delay: soon, Key: call.Key{Value: "k"},
			}
			raw(t, d.c, request)
			wantNext(t, seen, "ann "+string(raw(t, d.c, request).Body))
			request.Input, request.Key = []byte("7"), call.Key{}
			if r := raw(t, d.c, request); r.Code() != call.CodeInvalidInput {
				t.Errorf("a bad input got %+v", r)
			}
			s.awaitNone(t, "md", "i")
			d.want(t, "i", "later")
		},
	})
}

func TestSendsWaitForTheirTypeUntilTheBacklogIsFull(t *testing.T) {
	t.Parallel()
	s, d, absent := newShelf(t), newDiary("diary", sk.Shards(1)), newDiary("absent")
	s.cfg.MaxBacklog = 1100 // more than one page of it
	lines := numbered("", s.cfg.MaxBacklog)
	stop := s.run(t, d)
	d.do(t, "a", func(turn *sk.Turn) { absent.sendAll(turn, "b", lines[:1000]) })
	d.do(t, "a", func(turn *sk.Turn) { absent.sendAll(turn, "b", lines[1000:1050]) })
	stop()

	s.run(t, d)
	d.do(t, "a", func(turn *sk.Turn) { absent.sendAll(turn, "b", lines[1050:]) })
	d.do(t, "a", func(turn *sk.Turn) { d.write.Send(turn, "other", "not held up") })
	d.want(t, "other", "not held up")
	d.on("too many", func(turn *sk.Turn) error { absent.write.Send(turn, "b", "too many"); return nil })
	_, err := d.write.Call(t.Context(), d.c, "a", "too many")
	wantError(t, err, 429, "busy")
	d.want(t, "a")

	s.run(t, absent)
	absent.want(t, "b", lines...)
	s.awaitNone(t, "mrd", "*")
}

func TestAFullBacklogOfMessagesThatSendStillDrains(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary", sk.Shards(1))
	s.cfg.MaxBacklog = 2
	s.run(t, d)
	d.on("relay", func(turn *sk.Turn) error { d.write.Send(turn, "c", "relayed"); return nil })
	d.do(t, "a", func(turn *sk.Turn) { d.sendAll(turn, "b", []string{"relay", "relay"}) })
	d.want(t, "c", "relayed", "relayed")
}

func TestASendIsBlamedForItsOwnTimeAlone(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	s.cfg.CallTimeout, s.cfg.DeliveryAttempts = time.Second, 1
	s.run(t, d)
	d.on("slow", func(*sk.Turn) error { time.Sleep(250 * time.Millisecond); return nil })
	d.on("hangs", func(turn *sk.Turn) error { <-turn.Context().Done(); return nil })
	d.do(t, "unlucky", func(turn *sk.Turn) { d.write.Send(turn, "stuck", "hangs") })
	senders := numbered("", 6)
	for _, id := range senders {
		d.do(t, id, func(turn *sk.Turn) { d.write.Send(turn, "busy", "slow") })
	}
	s.awaitNone(t, "m", "*")
	d.want(t, "busy", strings.Fields(strings.Repeat("slow ", len(senders)))...)
	d.want(t, "stuck")
	if letter := s.deadLetter(t, "*"); letter.From != "unlucky" {
		t.Fatalf("got %+v", letter)
	}
}

func TestSendsKeepTheirOrderWhileShardsMove(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	stop := s.run(t, d)
	lines, ids := numbered("", 300), numbered("id", 4)
	for round := range 3 {
		for _, id := range ids {
			d.do(t, id, func(turn *sk.Turn) { d.sendAll(turn, id+" to", lines[100*round:100*round+100]) })
		}
		stop()
		stop = s.run(t, d)
	}
	s.awaitNone(t, "mrd", "*")
	for _, id := range ids {
		d.want(t, id+" to", lines...)
	}
}

func TestSendsToAPool(t *testing.T) {
	t.Parallel()
	s, d := newShelf(t), newDiary("diary")
	s.cfg.CallTimeout, s.cfg.DeliveryAttempts = time.Second, 2
	mailer, sorter := sk.Service[int]("mailer"), sk.Service[int]("sorter", sk.Rendezvous)
	mail, sort := sk.Message[string, int](mailer, "mail"), sk.Message[string, int](sorter, "sort")
	app, ids := sk.NewApp(s.cfg), make(chan string, 2)
	d.host(app)
	mail.Handle(app, func(m *sk.Delivery, _ *int, line string) (int, error) {
		switch line {
		case "flaky":
			if ids <- m.MessageID(); len(ids) > 1 {
				return 7, nil
			}
		case "no":
			return 0, refuse(nil)
		case "hangs":
			<-m.Context().Done()
		}
		return 0, errors.New("out of order")
	})
	sort.Handle(app, func(_ *sk.Delivery, n *int, _ string) (int, error) { *n++; return *n, nil })
	for _, service := range []*sk.ServiceType[int]{mailer, sorter} {
		service.Pool(app, sk.PoolConfig{Size: 16}, func(int) (*int, error) { return new(int), nil })
	}
	start(t, app)

	var id string
	d.do(t, "hangs", func(turn *sk.Turn) { mail.Send(turn, "hangs") })
	d.do(t, "broken", func(turn *sk.Turn) { mail.Request(turn, "broken", d.heard) })
	d.do(t, "a", func(turn *sk.Turn) {
		id = mail.Request(turn, "flaky", d.heard)
		mail.Request(turn, "no", d.heard)
	})
	d.do(t, "b", func(turn *sk.Turn) {
		for range 2 {
			sort.Request(turn, "x", d.heard, sk.RoutingKey("k"))
		}
	})
	d.want(t, "a", "flaky to : 7", "no to : 409 refused")
	wantNext(t, ids, id)
	wantNext(t, ids, id)
	d.want(t, "broken", "broken to : 504 outcome_unknown")
	d.want(t, "b", "x to k: 1", "x to k: 2")
	for _, sender := range []string{"broken", "hangs"} {
		if letter := s.deadLetter(t, sender); letter.Failures != 2 {
			t.Errorf("got %+v", letter)
		}
	}
	wantError(t, d.try(t, "c", func(turn *sk.Turn) { sort.Send(turn, "no key") }), 500, "handler_failed")
}
