// Package input checks, on real processes, requests as people send them: in
// other encodings, with awkward text, and past the limits.
package input

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

const probe = "github.com/shardkeel/shardkeel/tests/input/probe"

func TestMain(m *testing.M) { harness.Main(m) }

func start(t *testing.T, env ...string) (*harness.Cluster, *harness.Gateway, *harness.Worker) {
	c := harness.New(t, redistest.Start(t), harness.Quick(env...)...)
	g, w := c.Gateway(), c.WorkerFrom(probe)
	g.AwaitBalanced(w)
	return c, g, w
}

// powerShell is text as Windows PowerShell's > saves it.
func powerShell(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text + "\r\n")) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

// raw sends what Go's client would not, and returns the status and the body. It
// reads while it writes, since a refusal may come before the request ends.
func raw(t *testing.T, g *harness.Gateway, line, rest string) (int, string) {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	go func() { _, _ = io.WriteString(conn, line+" HTTP/1.1\r\nHost: localhost\r\n"+rest) }()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body) // The server may reset a connection with unread input.
	return resp.StatusCode, string(body)
}

// watch returns a function that checks the next event of an entity, and gives its id.
func watch(t *testing.T, g *harness.Gateway, typ, id, from string) func(name, data string) string {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	events := make(chan sse.Event, 100)
	var ended error
	go func() {
		defer close(events)
		ended = sse.Watch(ctx, g.URL+harness.EntityPath(typ, id)+"/_events", from, func(e sse.Event) { events <- e })
	}()
	return func(name, data string) string {
		t.Helper()
		e, open := <-events
		if !open {
			t.Fatalf("the stream ended: %v", ended)
		}
		if e.Name != name || e.Data != data {
			t.Fatalf("got the event %+v, want %s %s", e, name, data)
		}
		return e.ID
	}
}
