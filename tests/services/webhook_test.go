package services

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestAWebhookThroughAGateway(t *testing.T) {
	t.Parallel()
	const secret, path, body = "whsec_c2VjcmV0", "/v1/hooks/cards", "\xff\xfe is no text"
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	harness.Eventually(t, "the gateway", g.Ready)
	var headers []string
	for name, values := range shardkeeltest.SignWebhook(secret, "e1", []byte(body)) {
		headers = append(headers, name, values[0])
	}
	awaitWebhook := func(part string) {
		harness.Eventually(t, "the webhook's listing", func(context.Context) error {
			if r := g.AdminAPI.Do("GET", "/v1/cluster/webhooks", ""); !strings.Contains(string(r.Body), part) {
				return fmt.Errorf("%v lacks %s", r, part)
			}
			return nil
		})
	}
	g.Do("POST", path, body, headers...).WantRefusal(t, 404, "not_found")

	app := sk.NewApp(sk.Config{RedisURL: c.Redis.URL, Shards: 4, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	inbox := sk.Entity[string, string]("inbox")
	put, view := sk.Command[[]byte, sk.None](inbox, "put"), sk.View[string](inbox)
	put.Handle(app, func(_ *sk.Turn, held *string, in []byte) (sk.None, error) {
		*held += fmt.Sprintf("%x", in)
		return sk.None{}, nil
	})
	view.Handle(app, func(_ *sk.Turn, held *string) (string, error) { return *held, nil })
	sk.Webhook(app, "cards", func(r *sk.WebhookRequest) (sk.WebhookResult, error) {
		id, err := r.VerifyStandard(secret)
		return put.Once(id, "a", r.Body), err
	}, sk.WebhookLimits{MaxBytes: 64})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		if err := app.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	awaitWebhook(`{"name":"cards","max_bytes":64,"per_second":100,"keep_keys_seconds":604800,"hosts":["`)

	g.Do("POST", path, body+"!", headers...).WantRefusal(t, 401, "invalid_signature")
	g.Do("POST", path, strings.Repeat("x", 65), headers...).WantRefusal(t, 413, "too_large")
	g.Do("POST", path, body, headers...).WantBody(t, `{"status":"stored"}`)
	g.Do("POST", path, body, headers...).WantBody(t, `{"status":"duplicate"}`)
	harness.Eventually(t, "the command", func(context.Context) error {
		if r := g.View("inbox", "a"); strings.TrimSpace(string(r.Body)) != fmt.Sprintf(`"%x"`, body) {
			return fmt.Errorf("the view is %v", r)
		}
		return nil
	})

	g.Do("POST", "/v1/services/hook:cards/receive", "{}").WantRefusal(t, 404, "unknown_type")
	if r := g.AdminAPI.Do("GET", "/v1/cluster/services", ""); !strings.Contains(string(r.Body), `"services":[]`) {
		t.Errorf("the webhook is listed as a service: %v", r)
	}
	printed, err := app.OpenAPI()
	if served := string(g.Do("GET", "/openapi.json", "").Body); err != nil || strings.TrimSpace(served) != strings.TrimSpace(string(printed)) || !strings.Contains(served, `"`+path+`"`) {
		t.Errorf("the served document lacks the webhook, or is not the App's: %v", err)
	}

	stop()
	awaitWebhook(`"hosts":[]`)
	g.Do("POST", path, body, headers...).WantRefusal(t, 503, "unavailable")
}
