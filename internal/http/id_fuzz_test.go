package httpapi_test

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// FuzzID takes its text both as an id to encode and as a segment that a client typed.
func FuzzID(f *testing.F) {
	for _, seed := range []string{
		"a", "a/b", "a%2Fb", "a%2fb", "a%252Fb", "é%2Fb", "100%", "%", "%2", "%zz", "a b", "a+b", "a?b#c", "{id}", "*", "a;b",
		".", "..", "%2E%2E", "%00", "%0D%0A", "%FF", "\xff", "%C0%AF", "%ED%A0%80", "e\u0301", "😀", "\u0085", "_events", `a\b`,
		strings.Repeat("x", call.MaxIDBytes), strings.Repeat("%41", call.MaxIDBytes+1),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" {
			return
		}
		var calls []call.Request
		handler := httpapi.Public(httpapi.Options{Caller: callerFunc(func(req *call.Request) call.Reply {
			calls = append(calls, *req)
			return call.Reply{Err: call.CheckID(req.ID)}
		})})
		try := func(segment, id string) {
			target := "/v1/entities/counter/" + segment + "/add"
			r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("POST " + target + " HTTP/1.1\r\nHost: localhost\r\n\r\n")))
			if err != nil {
				t.Fatalf("%q: %v", target, err)
			}
			w := httptest.NewRecorder()
			calls = nil
			handler.ServeHTTP(w, r)
			if len(calls) != 1 || calls[0].ID != id || calls[0].Type != "counter" || calls[0].Method != "add" {
				t.Fatalf("%q made the calls %+v, want one for the id %q", target, calls, id)
			}
			want := http.StatusOK
			if len(id) > call.MaxIDBytes || id == "." || id == ".." || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
				want = http.StatusBadRequest
			}
			if w.Code != want {
				t.Errorf("%q: got %d %s, want %d", target, w.Code, w.Body, want)
			}
		}
		try(url.PathEscape(text), text)
		endsSegment := func(r rune) bool { return r <= ' ' || r == 0x7f || r == '/' || r == '?' }
		if id, err := url.PathUnescape(text); err == nil && !strings.ContainsFunc(text, endsSegment) {
			try(text, id)
		}
	})
}
