package httpapi_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

func (fakeRouting) WebhookLimits(name string) (webhook.Limits, *call.Error) {
	switch name {
	case "none":
		return webhook.Limits{}, call.Errorf(call.CodeNotFound, "no such webhook")
	case "small":
		return webhook.Limits{MaxBytes: 8, PerSecond: 3}, nil
	}
	return webhook.Limits{MaxBytes: 2 << 20, PerSecond: 10_000}, nil
}

func (fakeRouting) DeliverWebhook(context.Context, string, []byte) (webhook.Status, *call.Error) {
	return webhook.Stored, nil
}

func (r fakeRouting) Webhooks() ([]admin.Webhook, *call.Error) { return nil, r.err }

// watchedWebhooks shows each request to a function.
type watchedWebhooks struct {
	fakeRouting
	see func(name string, request []byte)
}

func (w watchedWebhooks) DeliverWebhook(_ context.Context, name string, request []byte) (webhook.Status, *call.Error) {
	w.see(name, request)
	return webhook.Stored, nil
}

const storedAnswer = `{"status":"stored"}`

func TestAWebhookGetsTheExactRequestWithNoToken(t *testing.T) {
	seen := make(chan []byte, 1)
	o := withKeys(t)
	o.Routing = watchedWebhooks{see: func(_ string, request []byte) { seen <- request }}
	// It is over the limit of other bodies, which is not a webhook's.
	body := "\r\n\r\n\xff\xfe\x00 " + strings.Repeat("[", 1<<20)
	servePublic(t, o).do("POST", "/v1/hooks/cards?_id=7&a=%zz", body,
		"Content-Encoding: gzip", "Authorization: Basic YTpi", "X-Twice: a: b", "X-Twice: \xe9", "X-Empty: ", "Host: hooks.example").want(200, storedAnswer)
	r, err := webhook.DecodeRequest(<-seen)
	if err != nil {
		t.Fatal(err)
	}
	if h := r.Header; string(r.Body) != body || r.RawQuery != "_id=7&a=%zz" || strings.Join(h["X-Twice"], "|") != "a: b|\xe9" ||
		len(h["X-Empty"]) != 1 || h.Get("Authorization") != "Basic YTpi" || h.Get("Host") != "hooks.example" {
		t.Errorf("got %q, %q and %.40q", r.RawQuery, r.Header, r.Body)
	}
}

func TestATunnelReachesOnlyWebhooksAndAPageNone(t *testing.T) {
	g := servePublic(t, httpapi.Options{Loopback: true})
	const hook, tunnel = "/v1/hooks/cards", "Host: tunnel.example"
	g.do("POST", hook, "", tunnel).want(200, storedAnswer)
	g.do("POST", hook, "", tunnel, "Origin: provider.example").want(200, storedAnswer)
	g.do("POST", add, "", tunnel).wantProblem(403, "forbidden", "Host")
	g.do("POST", hook, "", tunnel, "Origin: http://tunnel.example").wantProblem(403, "forbidden", "Host")
	g.do("POST", hook, "", "Origin: https://page.example").wantProblem(403, "forbidden", "origin")
	g.do("POST", hook, "", "Origin: null").wantProblem(403, "forbidden", "origin")
	g.do("GET", hook, "").wantProblem(405, "method_not_allowed", "").wantHeader("Allow", "POST")
	serveAdmin(t, httpapi.Options{}).do("POST", hook, "").wantProblem(404, "not_found", "no route")
}

// statusOfPost serves a request with no socket. A length of -1 is an unknown one.
func statusOfPost(h http.Handler, path string, body io.Reader, length int64) int {
	r, w := httptest.NewRequest(http.MethodPost, "http://localhost"+path, body), httptest.NewRecorder()
	r.ContentLength = length
	h.ServeHTTP(w, r)
	return w.Code
}

func TestAWebhookHasLimitsOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := httpapi.Public(httpapi.Options{Caller: callerFunc(answerAnything), Routing: fakeRouting{}, RateLimit: 1})
		unread := iotest.ErrReader(io.ErrUnexpectedEOF) // reading it would give 400
		want := func(status int, path string, body io.Reader, length int64) {
			t.Helper()
			if got := statusOfPost(h, path, body, length); got != status {
				t.Errorf("%s: got %d, want %d", path, got, status)
			}
		}
		want(404, "/v1/hooks/none", unread, 1)
		want(200, "/v1/hooks/small", strings.NewReader("12345678"), 8)
		want(413, "/v1/hooks/small", unread, 9)
		want(413, "/v1/hooks/small", strings.NewReader("123456789"), -1)
		want(429, "/v1/hooks/small", unread, 1)
		want(200, "/v1/hooks/other", nil, 0)
		want(200, add, nil, 0)
		want(429, add, nil, 0)
		time.Sleep(time.Second / 2)
		want(200, "/v1/hooks/small", nil, 0)
		want(429, "/v1/hooks/small", nil, 0)
	})
}

func TestAStuckWebhookStarvesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		h := httpapi.Public(httpapi.Options{Caller: callerFunc(answerAnything), MaxInFlight: 1, Routing: watchedWebhooks{see: func(name string, _ []byte) {
			if name == "stuck" {
				<-release
			}
		}}})
		var senders sync.WaitGroup
		for range 1100 {
			senders.Go(func() { statusOfPost(h, "/v1/hooks/stuck", nil, 0) })
		}
		synctest.Wait()
		for path, want := range map[string]int{"/v1/hooks/stuck": 429, "/v1/hooks/other": 200, add: 200} {
			if got := statusOfPost(h, path, nil, 0); got != want {
				t.Errorf("%s: got %d, want %d", path, got, want)
			}
		}
		close(release)
		senders.Wait()
		if got := statusOfPost(h, "/v1/hooks/stuck", nil, 0); got != 200 {
			t.Errorf("afterwards: got %d", got)
		}
	})
}
