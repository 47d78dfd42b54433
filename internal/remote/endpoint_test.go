package remote

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/config"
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

	if got, err := e.exchange(t.Context(), http.MethodPost, turnPath, http.Header{}, nil, 10); string(got) != answer || err != nil {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	if _, err := e.exchange(t.Context(), http.MethodPost, turnPath, http.Header{}, nil, 9); err == nil || !strings.Contains(err.Error(), "more than 9 bytes") {
		t.Errorf("beyond the limit: got %v", err)
	}
}
