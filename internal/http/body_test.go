package httpapi_test

import (
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
)

// chunked hides the length of s from the client.
func chunked(s string) io.Reader { return io.MultiReader(strings.NewReader(s)) }

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func text(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

func TestBodyArrivesUnchanged(t *testing.T) {
	g := servePublic(t, httpapi.Options{})
	for _, body := range []string{
		"", "null", "{\r\n\"n\": 12345678901234567890.10}\r\n", `"é😀"`, nested(64), text(512), text(1 << 20),
		`"\"` + strings.Repeat("[", 100) + `\\"`, "[" + strings.Repeat("{},", 100) + "0]",
	} {
		for _, r := range []io.Reader{strings.NewReader(body), chunked(body)} {
			g.send("POST", add, r)
			if got := string(g.called().Input); got != body {
				t.Errorf("sent %.50q (%d bytes), got %.50q (%d)", body, len(body), got, len(got))
			}
		}
	}
	for _, header := range []string{
		"Content-Type: application/x-www-form-urlencoded", "Content-Type: text/plain; charset=utf-8", "Content-Encoding: Identity",
	} {
		g.do("POST", add, "{}", header)
		g.called()
	}
	g.do("POST", add, "\ufeff{}")
	if got := string(g.called().Input); got != "{}" {
		t.Errorf("a body with a byte order mark gave the input %q", got)
	}
	g.do("POST", add, " \r\n")
	if got := g.called().Input; len(got) > 0 {
		t.Errorf("a blank body gave the input %q", got)
	}
}

func TestBadBodies(t *testing.T) {
	g := servePublic(t, httpapi.Options{MaxBodyBytes: 100, MaxBodyDepth: 3})
	for body, detail := range map[string]string{
		`by=2`:         "JSON at byte 0",
		`{"by":x}`:     "JSON at byte 6",
		`{"by":2} {}`:  "after its JSON value, at byte 9",
		`{"by":`:       "ends early, at byte 6",
		"\"é\xff\"":    "UTF-8 at byte 3",
		"{\x00}\x00":   "NUL at byte 1",
		"\x1f\x8b\x08": "uncompressed",
		nested(4):      "too deep at byte 3",
		`["\\",[[{}]]`: "too deep at byte 8",
	} {
		g.do("POST", add, body).wantProblem(400, "invalid_input", detail)
	}
	g.do("POST", add, text(101)).wantProblem(413, "too_large", "100")
	g.send("POST", add, chunked(text(101))).wantProblem(413, "too_large", "100")
	g.do("POST", add, "{}", "Content-Encoding: identity, gzip").
		wantProblem(415, "unsupported_encoding", "uncompressed").wantHeader("Accept-Encoding", "identity")
	g.wantNoCall()
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

// post calls the handler directly, for bodies that a well-behaved client does not send.
func post(t *testing.T, body io.Reader, declared int64) answer {
	t.Helper()
	r, w := httptest.NewRequest("POST", "http://localhost"+add, body), httptest.NewRecorder()
	r.ContentLength = declared
	httpapi.Public(httpapi.Options{MaxBodyBytes: 1000}).ServeHTTP(w, r)
	resp := w.Result()
	defer func() { _ = resp.Body.Close() }()
	resp.Request = r
	if err := apitest.Public.Validate(resp); err != nil {
		t.Error(err)
	}
	return answer{t: t, request: "POST", status: w.Code, header: w.Header(), body: w.Body.String()}
}

func TestLargeBodyIsNotRead(t *testing.T) {
	for declared, most := range map[int64]int{1 << 40: 0, -1: 1001} {
		body := &endless{}
		post(t, body, declared).wantProblem(413, "too_large", "1000").wantHeader("Connection", "close")
		if body.read > most {
			t.Errorf("with the length %d, %d bytes were read, want at most %d", declared, body.read, most)
		}
	}
}

func TestBrokenBodyIsNotACall(t *testing.T) {
	// What did arrive is valid JSON, but it is not what was sent.
	a := post(t, io.MultiReader(strings.NewReader("12"), iotest.ErrReader(errors.New("an address"))), 4)
	a.wantProblem(400, "invalid_request", "after 2 bytes")
	if strings.Contains(a.body, "an address") {
		t.Errorf("the problem shows the connection's error: %s", a.body)
	}
}
