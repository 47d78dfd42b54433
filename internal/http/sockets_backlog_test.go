package httpapi_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/entity/roster"
	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/testing/sockettest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// A lounge is a board with one roster, and with views of a given size.
type lounge struct {
	*board
	view  []byte
	asked atomic.Int64 // counts the turns in which Authorize would run for a watch

	rosterMu sync.Mutex
	roster   *roster.Roster
}

func (l *lounge) present() int {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	return len(l.roster.All())
}

func (l *lounge) Call(ctx context.Context, req *call.Request) call.Reply {
	switch {
	case req.Kind == call.View:
		return call.Reply{Body: l.view, Version: "v1"}
	case req.Kind == call.Watch && req.External:
		l.asked.Add(1)
	case req.Kind == call.Attend:
		var a presence.Announcement
		_ = presence.Decode(req.Input, &a)
		pause.For(ctx, time.Duration(a.Wait)*time.Millisecond)
		l.rosterMu.Lock()
		defer l.rosterMu.Unlock()
		answer := l.roster.Announce(time.Now(), &a, presence.MaxBytes)
		if !answer.Unknown {
			answer = l.roster.Changes(a.Cursor)
		}
		return call.Reply{Body: presence.Encode(answer)}
	}
	return l.board.Call(ctx, req)
}

// A roomyConn takes small writes at once, as TCP does.
type roomyConn struct {
	net.Conn
	out  chan []byte
	done chan struct{}
	once sync.Once
}

func roomy(c net.Conn) net.Conn {
	r := &roomyConn{Conn: c, out: make(chan []byte, 256), done: make(chan struct{})}
	go func() {
		for {
			select {
			case p := <-r.out:
				_, _ = c.Write(p)
			case <-r.done:
				return
			}
		}
	}()
	return r
}

func (r *roomyConn) Write(p []byte) (int, error) {
	select {
	case r.out <- bytes.Clone(p):
		return len(p), nil
	case <-r.done:
		return 0, net.ErrClosed
	}
}

func (r *roomyConn) Close() error {
	r.once.Do(func() { close(r.done) })
	return r.Conn.Close()
}

func serveLounge(t *testing.T, o httpapi.Options, viewBytes int) (*socketGateway, *lounge) {
	l := &lounge{board: newBoard(), view: []byte(`"` + strings.Repeat("x", viewBytes) + `"`), roster: roster.New("life")}
	o.Caller = l
	return servePipes(t, o, l.board, roomy), l
}

func inLounge(t *testing.T, o httpapi.Options, viewBytes int, test func(t *testing.T, g *socketGateway, l *lounge)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		g, l := serveLounge(t, o, viewBytes)
		test(t, g, l)
	})
}

// sip reads 16 KiB at each step until the socket or the test ends, and hands on each whole frame.
func sip(t *testing.T, s *sockettest.Socket, step time.Duration, each func(frame []byte)) error {
	for {
		_, from, err := s.Reader(t.Context())
		var frame bytes.Buffer
		for err == nil {
			_, err = io.CopyN(&frame, from, 16<<10)
			pause.For(t.Context(), step)
		}
		if err != io.EOF { //nolint:errorlint // only the bare one ends a frame
			return err
		}
		each(frame.Bytes())
	}
}

func views(n int) string {
	return frameOf(n, func(i int) string { return callOn(100+i, fmt.Sprint("e", i), "view", "null") })
}

// emitBehindViews has a large event wait behind so many views, which the client reads slowly.
func (g *socketGateway) emitBehindViews(s *sockettest.Socket, n int) {
	s.Send("%s", views(n))
	go func() { _ = sip(g.t, s, time.Second, func([]byte) {}) }()
	synctest.Wait()
	g.mu.Lock()
	g.data = `"` + strings.Repeat("x", 20<<10) + `"`
	g.mu.Unlock()
	g.emit(1)
	synctest.Wait()
}

const joinA = `{"id":1,"op":"watch","type":"counter","entity":"a","presence":%d}`

func TestACallRunsWithTheClaimsUnderWhichItWasSent(t *testing.T) {
	o, sign := withJWTs(t)
	g := serveSockets(t, o)
	s := g.open(sign(claims{"tenant": "acme"}))
	other := strings.TrimPrefix(sign(claims{"tenant": "globex"}), bearer)
	s.Send("%s", callOn(1, "a", "hang", "1")).Send("%s", callOn(2, "a", "pay", "2")).WantQuiet()
	s.Send(authWith, other).WantResult("0", "{}")
	g.release <- struct{}{}
	s.WantResult("1", "1")
	s.WantResult("2", "2")
	if got := g.taken()[1].Claims; !strings.Contains(got, "acme") {
		t.Errorf("a call that was sent under a token for acme, which is still valid, ran with %s", got)
	}
}

func TestOneSocketDoesNotKeepAllRoomForAnswers(t *testing.T) {
	o := httpapi.Options{Keys: parseKeys(t, "ann:ann-secret:write,bob:bob-secret:write")}
	inLounge(t, o, 2<<20, func(t *testing.T, g *socketGateway, _ *lounge) {
		// 160 KiB a second is 3.4 KiB for each of its answers. On REST they would all count as stalled.
		ann := g.open(bearer+"ann-secret").Send("%s", views(47))
		go func() { _ = sip(t, ann, 100*time.Millisecond, func([]byte) {}) }()
		time.Sleep(time.Second)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/v1/entities/counter/bobs", nil)
		req.Header.Set("Authorization", "Bearer bob-secret")
		began := time.Now()
		resp, err := g.client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			t.Errorf("after %v bob's one view over REST got %s", time.Since(began), body)
		}
	})
}

func TestARemovedKeyEndsItsSocketAndItsPresence(t *testing.T) {
	ring := auth.NewKeyring(parseKeys(t, "ann:ann-secret:write,bob:bob-secret:write"))
	inLounge(t, httpapi.Options{Keyring: ring}, 1<<20, func(t *testing.T, g *socketGateway, l *lounge) {
		s := g.open(bearer + "ann-secret")
		s.Send(joinA, 0).WantEvent("1", "view", `"seen"`)
		s.Await(new(sockettest.List), "ann0")
		g.emitBehindViews(s, 16)
		ring.Replace(parseKeys(t, "bob:bob-secret:write"))
		time.Sleep(10 * time.Minute)
		if g.sockets.Count() > 0 || l.present() > 0 {
			t.Errorf("10 minutes after its key was removed, %d socket is open and %d member is listed", g.sockets.Count(), l.present())
		}
	})
}

func TestAnUnwatchedMemberLeavesAtOnce(t *testing.T) {
	inLounge(t, httpapi.Options{}, 1<<20, func(t *testing.T, g *socketGateway, l *lounge) {
		s := g.open()
		s.Send(joinA, 0).WantEvent("1", "view", `"seen"`)
		s.Await(new(sockettest.List), "0")
		g.emitBehindViews(s, 2)
		s.Send(`{"id":1,"op":"unwatch"}`)
		time.Sleep(time.Minute)
		if l.present() > 0 {
			t.Error("a minute after its unwatch, the member is still listed")
		}
	})
}

func TestASteadyReaderThatAnswersPingsIsNotSilent(t *testing.T) {
	inLounge(t, httpapi.Options{}, 15<<10, func(t *testing.T, g *socketGateway, _ *lounge) {
		const calls = 600
		s, answered := g.open().Send("%s", views(calls)), 0
		synctest.Wait()
		s.Send(`{"id":"p","op":"ping"}`)
		for answered < calls { // at 150 KiB a second, which is above what counts as stalled
			a, err := s.Receive()
			if err != nil {
				t.Fatalf("after %d of %d answers: %v", answered, calls, err)
			} else if a.Version != "" {
				answered++
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func TestAuthIsNoWayRoundTheRateLimit(t *testing.T) {
	o, sign := withJWTs(t)
	o.RateLimit, o.RateBurst = 1, 22
	g, l := serveLounge(t, o, 0)
	tokens := []string{strings.TrimPrefix(sign(claims{"jti": "1"}), bearer), strings.TrimPrefix(sign(claims{"jti": "2"}), bearer)}
	s := g.open(bearer + tokens[1])
	join := func(n int) string {
		return frameOf(20, func(i int) string {
			return fmt.Sprintf(`{"id":%d,"op":"watch","type":"counter","entity":"a","presence":%d}`, i+1, n)
		})
	}
	s.Send("%s", join(0))
	go func() { _ = sip(t, s, 0, func([]byte) {}) }()
	until(t, "all have joined", func() bool { return l.present() == 20 })
	before, began := l.asked.Load(), time.Now()
	for n := range 200 {
		s.Send(authWith, tokens[n%2]).Send("%s", join(n+1))
		time.Sleep(5 * time.Millisecond)
	}
	took := time.Since(began)
	if turns := l.asked.Load() - before; turns > 22+int64(took.Seconds()) {
		t.Errorf("with a limit of 1 a second, one caller had %d turns of Authorize in %v", turns, took)
	}
}

func TestStrangersThatAreClosingCountToo(t *testing.T) {
	inLounge(t, withKeys(t), 0, func(t *testing.T, g *socketGateway, _ *lounge) {
		g.sockets.LimitStrangers(2)
		for range 20 {
			if err := g.open().Write(t.Context(), websocket.MessageText, make([]byte, 80<<10)); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		time.Sleep(4 * time.Second)
		if n := g.sockets.Count(); n > 2 {
			t.Errorf("%d sockets that never had a token hold a connection, and the limit is 2", n)
		}
	})
}

func TestStrangersMakeRoomInTheCrowd(t *testing.T) {
	o := withKeys(t)
	o.Caller, o.Resolve, o.Sockets = newBoard(), resolveOnBoard, new(httpapi.Sockets)
	server := httptest.NewUnstartedServer(nil)
	server.Config, server.Listener = httpapi.NewServer(httpapi.Public(o), o), httpapi.SmallCrowd(4).Listener(server.Listener.(*net.TCPListener))
	server.Start()
	t.Cleanup(server.Close)
	for range 4 {
		sockettest.Open(t, nil, server.URL).WantQuiet()
	}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/healthz", nil)
	resp, err := server.Client().Do(req)
	if err != nil {
		t.Fatalf("beside 4 idle sockets with no token, in a crowd of 4, a health check got %v", err)
	}
	_ = resp.Body.Close()
}
