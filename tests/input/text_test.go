package input

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// awkward would begin a header, an event, a log line or a label if it were pasted into one.
const awkward = "x\"} 1\r\nStray: 1\n\nevent: Stray\ndata: 1\n\n\x1b[31m%s\\"

func saying(text string) string {
	body, _ := json.Marshal(map[string]string{"text": text})
	return string(body)
}

// sendAwkwardText puts it in each part of a request.
func sendAwkwardText(t *testing.T, g *harness.Gateway) {
	escaped, quoted := url.PathEscape(awkward), fmt.Sprintf("%+q", awkward)
	for _, r := range []*harness.Response{
		g.Command(escaped, "a", "say", "1"),
		g.Command("parrot", awkward, "say", "1"),
		g.Command("parrot", "a", escaped, "1"),
		g.Do(http.MethodPost, "/v1/services/"+escaped+"/say", "1"),
		g.Do(http.MethodPost, "/v1/services/echo/say?role="+url.QueryEscape(awkward), "1"),
		g.Command("parrot", quoted, "say", "1", "Idempotency-Key", "k"+quoted, "Prefer", quoted, "Traceparent", quoted),
		g.Command("parrot", "a", "reject", saying(awkward)),
		g.Command("parrot", "a", "scold", saying(awkward)),
		g.Command("parrot", quoted, "fail", saying(awkward)),
	} {
		if r.Err != nil || strings.Contains(fmt.Sprint(r.Header), "Stray") {
			t.Errorf("%v has the headers %q", r, r.Header)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, g, w := start(t, "SHARDKEEL_LOG_LEVEL=debug", "SHARDKEEL_ADMIN_ADDR=127.0.0.1:0")
	sendAwkwardText(t, g)

	t.Run("problems", func(t *testing.T) {
		r := g.Command("parrot", "a", "scold", saying(awkward)).WantRefusal(t, http.StatusConflict, "scolded")
		if r.Problem.Detail != awkward || r.Header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("got %v with the headers %q", r, r.Header)
		}
	})
	t.Run("event streams", func(t *testing.T) {
		next := watch(t, g, "parrot", "b", "")
		next("view", "null")
		for _, body := range []string{saying(awkward), `{"text":"last"}`} {
			g.Command("parrot", "b", "say", strings.Replace(body, ":", ":\r\n\r\n", 1)).Want(t, http.StatusOK)
			next("said", body)
		}
		if id := watch(t, g, "parrot", "b", "event: Stray")("reset", "null"); strings.Contains(id, "Stray") {
			t.Errorf("the stream repeats the viewer's text as the id %q", id)
		}
	})
	t.Run("logs", func(t *testing.T) {
		harness.Eventually(t, "the text in both logs", func(context.Context) error {
			if !strings.Contains(g.Output(), "Stray") || !strings.Contains(w.Output(), "Stray") {
				return fmt.Errorf("the worker has logged %q", w.Tail(5))
			}
			return nil
		})
		for line := range strings.Lines(g.Output() + w.Output()) {
			if strings.HasSuffix(line, "\n") && !json.Valid([]byte(line)) {
				t.Errorf("the log has the line %q", line)
			}
		}
	})
	t.Run("metric labels", func(t *testing.T) {
		const code = `a"},b="\n`
		g.Command("parrot", "a", "reject", saying(code)).WantRefusal(t, http.StatusConflict, code)
		var all string
		for _, scrape := range []func(context.Context) (string, error){g.Metrics, w.Metrics} {
			text, err := scrape(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			all += text
		}
		if strings.Contains(all, "Stray") || strings.Contains(all, code) || !strings.Contains(all, fmt.Sprintf("code=%q", code)) {
			t.Errorf("the metrics hold a caller's text, or lack the escaped code:\n%s", all)
		}
	})
}
