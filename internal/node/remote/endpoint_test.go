package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestAnAnswerOfUnstatedLengthIsLimitedToo(t *testing.T) {
	const answer = "0123456789"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush() // so that the length is not known
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	cfg := config.Remote{RemoteEndpoints: []string{server.URL}, RemoteTimeout: time.Minute}
	e := newEndpoint(0, cfg, 0, slog.New(slog.DiscardHandler))

	upTo := func(limit int64) request {
		return request{method: http.MethodPost, path: turnPath, header: http.Header{}, limit: limit, timeout: time.Minute}
	}
	var got []byte
	keep := func(data []byte) error { got = data; return nil }
	if err := e.exchange(t.Context(), upTo(10), keep); string(got) != answer || err != nil {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	if err := e.exchange(t.Context(), upTo(9), keep); err == nil || !strings.Contains(err.Error(), "more than 9 bytes") {
		t.Errorf("beyond the limit: got %v", err)
	}
}

func TestLargeRepliesWaitForRoomAndSmallOnesPass(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"result":"`+strings.Repeat("x", int(r.ContentLength)*100)+`"}`)
	}))
	defer server.Close()
	e := newEndpoint(0, config.Remote{RemoteEndpoints: []string{server.URL}, RemoteTimeout: time.Minute}, 0, slog.New(slog.DiscardHandler))
	post := func(id string, patience time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := e.post(ctx, turn{Kind: kindCommand, ID: id}, terms{})
		return err
	}
	large := strings.Repeat("x", smallReply/100)
	release, _ := e.replies.take(t.Context(), replyBudget)
	if err := post("small", time.Minute); err != nil {
		t.Errorf("a small reply: %v", err)
	}
	if shown, ok := errors.AsType[*call.Error](post(large, 200*time.Millisecond)); !ok || shown.Code != call.CodeUnavailable {
		t.Errorf("a large reply with no room: got %v", shown)
	}
	release()
	for range 6 { // more than fit at once, since their length is not stated
		if err := post(large, time.Minute); err != nil {
			t.Fatalf("a large reply with room: %v", err)
		}
	}
}

func TestOnlyAReplyTellsWhatADirectCallDid(t *testing.T) {
	// The base URL says what the answer is.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := strings.Split(r.URL.Path, "/")[1]
		if status, err := strconv.Atoi(answer); err == nil {
			w.WriteHeader(status)
		} else if answer == "rejects" {
			_, _ = io.WriteString(w, `{"rejection":{"status":409,"code":"no"}}`)
		} else {
			_, _ = io.WriteString(w, "<html>")
		}
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()

	const unknown, waits, fails = call.CodeOutcomeUnknown, call.CodeUnavailable, ""
	for _, c := range []struct{ url, answers, direct, repeatable string }{
		{server.URL, "408 429 502 503 504 521 524", unknown, waits},
		{server.URL, "202 204 302 307 404 413 500 html", unknown, fails},
		{server.URL, "401", waits, waits},
		{server.URL, "rejects", "no", "no"},
		{closed.URL, "nothing", waits, waits},
	} {
		for answer := range strings.FieldsSeq(c.answers) {
			cfg := config.Remote{RemoteEndpoints: []string{c.url + "/" + answer}, RemoteTimeout: time.Minute}
			e := newEndpoint(0, cfg, 0, slog.New(slog.DiscardHandler))
			for _, posted := range []struct {
				turn turn
				want string
			}{
				{turn{Kind: kindMessage}, c.direct},
				{turn{Kind: kindMessage, MessageID: "m"}, c.repeatable},
				{turn{Kind: kindCommand}, c.repeatable},
			} {
				_, err := e.post(t.Context(), posted.turn, terms{durable: posted.turn.MessageID != ""})
				got := fails
				if shown, ok := errors.AsType[*call.Error](err); ok {
					got = shown.Code
				}
				if err == nil || got != posted.want {
					t.Errorf("%s to a %s with the id %q: got %v, want %q", answer, posted.turn.Kind, posted.turn.MessageID, err, posted.want)
				}
			}
		}
	}
}
