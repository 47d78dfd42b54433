package redistest

import (
	"bufio"
	"crypto/sha1"
	"fmt"
	"net"
	"testing"
	"time"
)

const lost = "no reply"

// send runs a command in the background.
func send(addr string, args ...any) <-chan any {
	reply := make(chan any, 1)
	go func() {
		value, err := (&Server{Addr: addr}).Do(args...)
		if err != nil {
			value = lost
		}
		reply <- value
	}()
	return reply
}

func wantReply(t *testing.T, reply <-chan any, want any) {
	t.Helper()
	if got := <-reply; got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func wantSilence(t *testing.T, reply <-chan any) {
	t.Helper()
	select {
	case got := <-reply:
		t.Fatalf("got %#v, want silence", got)
	case <-time.After(50 * time.Millisecond):
	}
}

func isIncr(c Command) bool { return c.Is("incr") }

func TestActions(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		action Action
		reply  any
		runs   int64
	}{
		"observe":       {Observe, int64(1), 1},
		"drop request":  {DropRequest, lost, 0},
		"drop reply":    {DropReply, lost, 1},
		"delay request": {DelayRequest, int64(1), 1},
		"delay reply":   {DelayReply, int64(1), 1},
		"duplicate":     {Duplicate, int64(2), 2},
	} {
		t.Run(name, func(t *testing.T) {
			p := Start(t).Proxy()
			f := p.Inject(Rule{Match: isIncr, Action: tc.action, Delay: 10 * time.Millisecond, Times: 1})
			wantReply(t, send(p.Addr, "PING"), "PONG")
			wantReply(t, send(p.Addr, "INCR", "n"), tc.reply)
			wantReply(t, send(p.Addr, "INCR", "n"), tc.runs+1)
			if cmd := f.Wait(); f.Hits() != 1 || !cmd.Has("n") {
				t.Fatalf("%d hits, the last on %q", f.Hits(), cmd)
			}
		})
	}
}

func TestHolds(t *testing.T) {
	t.Parallel()
	for action, whileHeld := range map[Action]any{HoldRequest: nil, HoldReply: "1"} {
		s := Start(t)
		p := s.Proxy()
		f := p.Inject(Rule{Action: action})
		reply := send(p.Addr, "INCR", "n")
		f.Wait()
		wantSilence(t, reply)
		wantReply(t, send(s.Addr, "GET", "n"), whileHeld)
		f.Release()
		wantReply(t, reply, int64(1))
	}
}

func TestNoScriptDoesNotUseUpAFault(t *testing.T) {
	t.Parallel()
	s := Start(t)
	p := s.Proxy()
	f := p.Inject(Rule{Match: Command.IsScript, Action: DropReply, Times: 1})
	const script = "return 1"
	sha := fmt.Sprintf("%x", sha1.Sum([]byte(script)))
	<-send(p.Addr, "EVALSHA", sha, 0)
	if f.Hits() != 0 {
		t.Fatal("NOSCRIPT counted as a hit")
	}
	s.MustDo("SCRIPT", "LOAD", script)
	wantReply(t, send(p.Addr, "EVALSHA", sha, 0), lost)
}

func TestPipelineStaysAlignedOverRESP3(t *testing.T) {
	t.Parallel()
	p := Start(t).Proxy()
	p.Inject(Rule{Match: isIncr, Action: Duplicate})
	conn, err := net.Dial("tcp", p.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	for _, cmd := range []Command{{"HELLO", "3"}, {"INCR", "n"}, {"GET", "absent"}, {"ECHO", "a\r\nb"}} {
		if _, err := conn.Write(encode(cmd)); err != nil {
			t.Fatal(err)
		}
	}
	r := bufio.NewReader(conn)
	if _, err := readValue(r, new([]byte)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []any{int64(2), nil, "a\r\nb"} {
		if got, err := readValue(r, new([]byte)); got != want || err != nil {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
	}
}

func TestRefuseBlackHoleAndHeal(t *testing.T) {
	t.Parallel()
	for name, newProxy := range map[string]func(testing.TB, string) *Proxy{"resp": NewProxy, "tcp": NewTCPProxy} {
		t.Run(name, func(t *testing.T) {
			p := newProxy(t, "")
			p.Retarget(Start(t).Addr)

			p.Refuse()
			wantReply(t, send(p.Addr, "INCR", "n"), lost)
			p.Heal()

			p.BlackHole()
			late := send(p.Addr, "INCR", "n")
			wantSilence(t, late)
			p.Heal()
			wantReply(t, late, int64(1))
		})
	}
}
