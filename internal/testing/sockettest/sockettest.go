// Package sockettest is a plain client of a gateway's socket, for tests. It reads only when it is asked to.
package sockettest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// Patience bounds each wait.
const Patience = time.Minute

// Socket is an open one. It belongs to one goroutine.
type Socket struct {
	*websocket.Conn
	t      testing.TB
	unread []Answer
}

// Answer is a message from the gateway.
type Answer struct {
	ID, Result, Data       json.RawMessage
	Version, Event, Cursor string
	Replayed               bool
	ExpiresAt              time.Time `json:"expires_at"`
	Problem                *call.Problem
}

func (a Answer) String() string {
	return fmt.Sprintf("{id %s result %.200s event %q data %.200s problem %+v}", a.ID, a.Result, a.Event, a.Data, a.Problem)
}

// Try opens a socket with headers given as "Name: value", or returns the status of the refusal. A nil client is the default one.
func Try(t testing.TB, client *http.Client, baseURL string, headers ...string) (*Socket, int) {
	t.Helper()
	o := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"shardkeel.v1"}, HTTPHeader: http.Header{}}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		o.HTTPHeader.Add(name, value)
		if name == "Host" {
			o.Host = value
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	conn, resp, err := websocket.Dial(ctx, baseURL+"/v1/socket", o) //nolint:bodyclose // Dial does
	if resp == nil {
		t.Fatal(err)
	} else if err != nil {
		return nil, resp.StatusCode
	}
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &Socket{Conn: conn, t: t}, resp.StatusCode
}

// Open is Try for a socket that must open.
func Open(t testing.TB, client *http.Client, baseURL string, headers ...string) *Socket {
	t.Helper()
	s, status := Try(t, client, baseURL, headers...)
	if s == nil {
		t.Fatalf("the upgrade got %d", status)
	}
	return s
}

// Send writes one text frame.
func (s *Socket) Send(format string, args ...any) *Socket {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	if err := s.Write(ctx, websocket.MessageText, fmt.Appendf(nil, format, args...)); err != nil {
		s.t.Fatal(err)
	}
	return s
}

// Receive returns the next message, or the error that ends the socket.
func (s *Socket) Receive() (Answer, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	for len(s.unread) == 0 {
		_, frame, err := s.Read(ctx)
		if err != nil {
			return Answer{}, err
		}
		if frame[0] != '[' {
			frame = slices.Concat([]byte("["), frame, []byte("]"))
		}
		s.unread = nil
		if err := json.Unmarshal(frame, &s.unread); err != nil {
			return Answer{}, fmt.Errorf("read the frame %.200q: %w", frame, err)
		}
	}
	a := s.unread[0]
	s.unread = s.unread[1:]
	return a, nil
}

// Next is Receive for a socket that must stay open.
func (s *Socket) Next() Answer {
	s.t.Helper()
	a, err := s.Receive()
	if err != nil {
		s.t.Fatal(err)
	}
	return a
}

// WantResult reads a result under an id, which is JSON.
func (s *Socket) WantResult(id, result string) Answer {
	s.t.Helper()
	a := s.Next()
	if string(a.ID) != id || string(a.Result) != result {
		s.t.Fatalf("got %v, want the result %.200s for %s", a, result, id)
	}
	return a
}

// WantEvent reads an event.
func (s *Socket) WantEvent(id, name, data string) Answer {
	s.t.Helper()
	a := s.Next()
	if string(a.ID) != id || a.Event != name || string(a.Data) != data || a.Cursor == "" {
		s.t.Fatalf("got %v, want %s %.200s with a cursor for %s", a, name, data, id)
	}
	return a
}

// WantProblem reads a problem whose detail has some text.
func (s *Socket) WantProblem(id string, status int, inDetail string) Answer {
	s.t.Helper()
	a := s.Next()
	if p := a.Problem; string(a.ID) != id || p == nil || p.Status != status || !strings.Contains(p.Detail, inDetail) || strings.Trim(p.TraceID, "0") == "" {
		s.t.Fatalf("got %v, want %d with %q and a trace id for %s", a, status, inDetail, id)
	}
	return a
}

// WantQuiet fails if anything comes before the answer to a ping.
func (s *Socket) WantQuiet() {
	s.t.Helper()
	s.Send(`{"id":"quiet","op":"ping"}`).WantResult(`"quiet"`, `{}`)
}

// WantClose reads to the socket's end, and returns the messages on the way.
func (s *Socket) WantClose(code websocket.StatusCode) (before []Answer) {
	s.t.Helper()
	for {
		a, err := s.Receive()
		if err != nil {
			if websocket.CloseStatus(err) != code {
				s.t.Fatalf("after %d messages the socket ended with %v, want the code %d", len(before), err, code)
			}
			return before
		}
		before = append(before, a)
	}
}

// List is who a watch has been told is present.
type List struct {
	Self    string
	Members map[string]presence.Member
	// Wholes counts the whole lists that it has had, and Gone the departures.
	Wholes, Gone int
}

// Take applies a message, and reports whether that was about presence.
func (l *List) Take(a Answer) bool {
	var data struct {
		Self string `json:"self"`
		presence.Whole
		presence.Diff
	}
	if a.Event != presence.Event || a.Cursor != "" || presence.Decode(a.Data, &data) != nil {
		return false
	}
	if data.Self != "" {
		l.Self, l.Members = data.Self, map[string]presence.Member{}
		l.Wholes++
	}
	for _, m := range slices.Concat(data.Present, data.Set) {
		l.Members[m.Key] = m
	}
	for _, key := range data.Gone {
		delete(l.Members, key)
		l.Gone++
	}
	return true
}

// String has the members' callers and data, sorted.
func (l *List) String() string {
	var said []string
	for m := range maps.Values(l.Members) {
		said = append(said, m.Caller+string(m.Data))
	}
	slices.Sort(said)
	return strings.Join(said, " ")
}

// Await reads messages, which must all be about presence, until the list is as wanted.
func (s *Socket) Await(l *List, want string) {
	s.t.Helper()
	for l.String() != want {
		if a, err := s.Receive(); err != nil || !l.Take(a) {
			s.t.Fatalf("got %v, %v with the list at %s, want %s", a, err, l, want)
		}
	}
}
