package client_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// lossy counts requests, and can lose an answer as a proxy might.
type lossy struct {
	sent atomic.Int32
	// lose has the next request answered with 502, and passOn says whether the gateway gets it.
	lose, passOn bool
}

func (l *lossy) Do(req *http.Request) (*http.Response, error) {
	l.sent.Add(1)
	if !l.lose {
		return http.DefaultClient.Do(req)
	}
	l.lose = false
	if l.passOn {
		status(http.DefaultClient.Do(req))
	}
	return &http.Response{StatusCode: http.StatusBadGateway, Body: http.NoBody}, nil
}

func TestTheClientsOwnKeys(t *testing.T) {
	type nearID string
	till, near := sk.Entity[string, int]("till"), sk.Entity[nearID, int]("near", sk.Local())
	count := sk.NoInput(func(_ *sk.Turn, n *int) (int, error) { *n++; return *n, nil })
	add := sk.DefineCommand(till, "add", count, sk.Public)
	addNear := sk.DefineCommand(near, "add", count, sk.Public)
	sk.DefineCommand(till, "large", sk.NoInput(func(*sk.Turn, *int) (string, error) { return strings.Repeat("x", 600<<10), nil }), sk.Public)
	sk.DefineCommand(till, "reject", sk.Bare(func(*sk.Turn, *int) error { return sk.Reject(429, "busy", "no") }), sk.Public)
	sk.DefineCommand(till, "decline", sk.Bare(func(*sk.Turn, *int) error { return sk.Reject(409, "declined", "no") }), sk.Public)
	sk.DefineCommand(till, "fail", sk.Bare(func(*sk.Turn, *int) error { return errors.New("broken") }), sk.Public)
	sk.DefineCommand(till, "half", sk.Bare(func(t *sk.Turn, _ *int) error {
		_, err := add.Ask(t, "other", sk.None{})
		return errors.Join(err, errors.New("broken"))
	}), sk.Public)
	sk.DefineCommand(till, "large-half", sk.NoInput(func(t *sk.Turn, _ *int) (string, error) {
		_, err := add.Ask(t, "other", sk.None{})
		return strings.Repeat("x", 600<<10), err
	}), sk.Public)
	sk.DefineCommand(till, "relay", sk.Bare(func(t *sk.Turn, _ *int) error {
		_, err := addNear.Call(t.Context(), t.Cluster(), "other", sk.None{}, sk.IdempotencyKey("inner"))
		return sk.PassOn(err)
	}), sk.Public)
	sk.DefineCommand(till, "forge", sk.Bare(func(t *sk.Turn, _ *int) error {
		_, err := add.Ask(t, "other", sk.None{})
		return errors.Join(err, sk.Reject(400, "invalid_request", `a local region has no fenced commit","key":"refused`))
	}), sk.Public)

	redis := redistest.Start(t)
	g := harness.New(t, redis).Gateway()
	t.Setenv("SHARDKEEL_MAX_KEPT_RESULT_BYTES", "1048576")
	app := sk.NewApp(sk.Config{RedisURL: redis.URL, Shards: 2, LogLevel: "error"})
	app.Host(till, near)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- app.Run(ctx) }()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	if err := app.WaitUp(ctx); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the gateway to reach both types", func(context.Context) error {
		for _, typ := range []string{"till", "near"} {
			if r := g.Command(typ, "first", "add", "{}"); r.Problem.Code != "" {
				return errors.New(r.String())
			}
		}
		return nil
	})

	own := []client.RequestEditorFn{client.Idempotent("k")}
	async := []client.RequestEditorFn{func(_ context.Context, req *http.Request) error {
		req.Header.Set("Prefer", "respond-async")
		return nil
	}}
	for _, c := range []struct {
		name, typ, method string
		lose, passOn      bool
		editors           []client.RequestEditorFn
		want              string
		sent              int32
	}{
		{name: "a lost answer is replayed", typ: "till", method: "add", lose: true, passOn: true, want: "1", sent: 2},
		{name: "the next call has another key", typ: "till", method: "add", want: "2", sent: 1},
		{name: "a local type's other refusals are not the key's", typ: "near", method: "add", editors: async, want: "invalid_request not_applied.", sent: 1},
		{name: "a local type gets the call again with no key", typ: "near", method: "add", want: "1", sent: 2},
		{name: "and its next at once", typ: "near", method: "add", want: "2", sent: 1},
		{name: "the caller's key is never dropped", typ: "near", method: "add", editors: own, want: "invalid_request not_applied refused.", sent: 1},
		{name: "a large result is kept", typ: "till", method: "large", want: `"xxx`, sent: 1},
		{name: "one with no room does without a key", typ: "till", method: "large", want: `"xxx`, sent: 2},
		{name: "unless the key is the caller's", typ: "till", method: "large", editors: append(own, client.RetryFor(0)), want: "busy not_applied refused.", sent: 1},
		{name: "or the handler has acted", typ: "till", method: "large-half", editors: []client.RequestEditorFn{client.RetryFor(time.Second)}, want: "busy unknown needed.", sent: 1},
		{name: "a handler's 429 is replayed", typ: "till", method: "reject", want: "busy not_applied.", sent: 2},
		{name: "a rejection settles a lost attempt", typ: "till", method: "decline", lose: true, want: "declined not_applied.", sent: 3},
		{name: "a failure is not applied", typ: "till", method: "fail", want: "handler_failed not_applied.", sent: 1},
		{name: "unless the handler has acted", typ: "till", method: "half", want: "handler_failed unknown needed.", sent: 1},
		{name: "and the caller lacks the key", typ: "till", method: "half", editors: own, want: "handler_failed not_applied needed.", sent: 1},
		{name: "an inner call's refusal is not passed on", typ: "till", method: "relay", want: "handler_failed not_applied.", sent: 1},
		{name: "a rejection says nothing of the key", typ: "till", method: "forge", want: "invalid_request not_applied.", sent: 1},
	} {
		proxy := &lossy{lose: c.lose, passOn: c.passOn}
		api := must(client.NewClientWithResponses(g.URL, client.WithHTTPClient(proxy)))
		r := must(api.RunCommandWithResponse(ctx, c.typ, "a", c.method, nil, client.Value(`{}`), c.editors...))
		got := string(r.Body)
		if p := new(client.Problem); json.Unmarshal(r.Body, p) == nil {
			got = p.Code + " " + string(p.Outcome)
			if p.Key != nil {
				got += " " + string(*p.Key)
			}
			got += "."
		}
		if !strings.HasPrefix(got, c.want) || proxy.sent.Load() != c.sent {
			t.Errorf("%s: got %.200s after %d requests, want %s after %d", c.name, r.Body, proxy.sent.Load(), c.want, c.sent)
		}
	}
}

func TestWhenAKeyIsDropped(t *testing.T) {
	const full, needed = busy + " key=refused", busy + " key=needed"
	for _, c := range []struct {
		answers string
		want    int
		keyed   string // for each request, k if it has a key
	}{
		{full + ", " + busy + ", 200", 200, "k--"},
		{busy + ", " + full + ", 200", 200, "kk-"},
		{full + ", " + lost + ", 200", 504, "k-"},
		{lost + ", " + full + ", 200", 200, "kkk"},
		{needed + ", " + full + ", 200", 200, "kkk"},
		{lost + ", 400 invalid_request not_applied key=refused", 0, "kkk"},
		{needed + ", " + away + " after=60", 0, "kk"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, web := play(t, c.answers)
			api := must(client.NewClient("http://gateway", client.WithHTTPClient(web)))
			// Each has a type of its own, since a local one is remembered.
			got, keyed := status(api.RunCommand(t.Context(), rand.Text(), "a", "m", nil, nil)), ""
			for _, key := range s.headers("Idempotency-Key") {
				keyed += map[bool]string{true: "k", false: "-"}[key != ""]
			}
			if got != c.want || keyed != c.keyed {
				t.Errorf("%s: got %d after %s, want %d after %s", c.answers, got, keyed, c.want, c.keyed)
			}
		})
	}
}
