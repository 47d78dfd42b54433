package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestRateLimit(t *testing.T) {
	for _, o := range []httpapi.Options{withKeys(t), {}} {
		o.RateLimit = 1
		g := servePublic(t, o)
		a := g.do("POST", add, "{}", bearer+"w-secret").want(200, `{"value":2}`)
		// The second key of a name shares its limit. A slow machine may earn a few more calls.
		for i := 0; i < 20 && a.status == 200; i++ {
			g.takeCalls()
			a = g.do("POST", add, "{}", bearer+"w-next")
		}
		a.wantProblem(429, "busy", "rate limit").wantHeader("Retry-After", "1")
		g.wantNoCall()
		g.do("GET", "/healthz", "").wantSuccess("a probe")
		if o.Keys != nil {
			g.do("GET", entity, "", bearer+"r-secret").wantSuccess("another caller")
		}
	}
}

type rawClient struct {
	net.Conn
	t       *testing.T
	answers *bufio.Reader
}

func dialRaw(g *gateway) rawClient {
	conn, err := net.Dial("tcp", g.Listener.Addr().String())
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return rawClient{conn, g.t, bufio.NewReader(conn)}
}

// send writes text, which may be empty, and expects an answer.
func (c rawClient) send(text string, status int) {
	c.t.Helper()
	_, _ = io.WriteString(c, text)
	resp, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status {
		c.t.Fatalf("got %d %s, %v, want %d", resp.StatusCode, body, err, status)
	}
}

func postHeaders(length int, more string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n", add, length, more)
}

func TestAFullGatewayRefusesBeforeTheBody(t *testing.T) {
	entered, release := make(chan struct{}, 2), make(chan struct{})
	g := servePublic(t, httpapi.Options{MaxInFlight: 1, Caller: callerFunc(func(req *call.Request) call.Reply {
		if req.Kind == call.Command {
			entered <- struct{}{}
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return answerAnything(req)
	})})
	first, second := dialRaw(g), dialRaw(g)
	_, _ = io.WriteString(first, postHeaders(0, ""))
	<-entered

	dialRaw(g).send(postHeaders(100_000, ""), 429)
	dialRaw(g).send(postHeaders(2, "Expect: 100-continue\r\n"), 429)
	second.send(postHeaders(2, ""), 429)
	g.do("GET", entity, "").wantProblem(429, "busy", "in flight").wantHeader("Retry-After", "1")
	g.do("GET", "/readyz", "").wantSuccess("a probe")
	g.do("GET", entity+"/_events", "").wantSuccess("a viewer")

	close(release)
	first.send("", 200)
	// The refused body comes late, and its connection serves on.
	second.send("{}"+postHeaders(0, ""), 200)
}

func TestStalledUploadsTakeNoPlace(t *testing.T) {
	const expect = "Expect: 100-continue\r\n"
	memory := httpapi.SmallMemory(1 << 20)
	g := servePublic(t, httpapi.Options{MaxInFlight: 1, Memory: memory})
	for range 130 {
		dialRaw(g).send(postHeaders(1<<20, expect), 100)
		dialRaw(g).send("POST "+add+" HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"+expect+"\r\n", 100)
	}
	if used := memory.Used(); used != 0 {
		t.Errorf("headers alone hold %d bytes", used)
	}
	g.do("POST", add, text(1<<20)).wantSuccess("a writer")
	g.do("GET", entity, "").wantSuccess("a reader")
}

func TestBodiesInFlightAreBounded(t *testing.T) {
	const size = 256 << 10
	memory := httpapi.SmallMemory(2 * size)
	g := servePublic(t, httpapi.Options{Memory: memory})
	stalled := []rawClient{dialRaw(g), dialRaw(g)}
	for i, c := range stalled {
		_, _ = io.WriteString(c, postHeaders(size, "")+strings.Repeat(" ", size-1))
		eventually(t, func() bool { return memory.Used() == int64(i+1)*size })
	}
	g.do("POST", add, text(size)).wantSuccess("a writer")
	g.called()
	// One made room, and the other is served however slow.
	answered := map[int]int{}
	for _, c := range stalled {
		_, _ = io.WriteString(c, " ")
		resp, err := http.ReadResponse(c.answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		answered[resp.StatusCode]++
	}
	if answered[200] != 1 || answered[429] != 1 {
		t.Errorf("the stalled ones got %v", answered)
	}
	g.called()
}

func TestAStuckWorkerLeavesPlacesForTheOthers(t *testing.T) {
	const limit = 16
	entered := make(chan struct{})
	g := servePublic(t, httpapi.Options{
		MaxInFlight: limit,
		Party:       func(req *call.Request) call.Party { return call.Party{Worker: req.Type} },
		Caller: callerFunc(func(req *call.Request) call.Reply {
			if req.Type == "counter" {
				entered <- struct{}{}
				<-t.Context().Done()
			}
			return answerAnything(req)
		}),
	})
	for range limit {
		_, _ = io.WriteString(dialRaw(g), postHeaders(0, ""))
		<-entered
	}
	g.do("POST", add, "{}").wantProblem(429, "busy", "in flight")
	g.do("POST", "/v1/entities/other/a/add", "{}").wantSuccess("a call to another worker")
	g.do("POST", "/v1/services/other/add", "{}").wantSuccess("a call to a service")
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}
