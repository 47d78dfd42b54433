// Package rest tests transactions through a real gateway, with every answer held to its OpenAPI document.
package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// cluster has two stock workers, which also host the remote type "vault", and a third worker with the local type "scratch".
type cluster struct {
	*harness.Gateway
	workers   []*harness.Worker
	collector *harness.Collector
	// guarded is a gateway that takes JWTs, and an API key named ann.
	guarded *harness.Gateway
	as      func(subject, scope string) []string
	// A vault's command "wait" returns once this is closed.
	gate chan struct{}
}

const annsSecret = "0123456789abcdef0123456789abcdef"

func (c *cluster) serveVault(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodGet {
		_, _ = io.WriteString(w, `{"protocol":1,"types":[{"name":"vault","methods":{
			"wait":{"kind":"command","public":true,"timeout_ms":60000},"refuse":{"kind":"command","public":true},
			"peek":{"kind":"query","public":true},"hidden":{"kind":"command"}}}]}`)
		return
	}
	var turn struct{ Method string }
	_ = json.NewDecoder(req.Body).Decode(&turn)
	reply := `{"result":"ok"}`
	switch turn.Method {
	case "refuse":
		reply = `{"rejection":{"status":409,"code":"locked"}}`
	case "wait":
		select {
		case <-c.gate:
		case <-req.Context().Done():
		}
	}
	_, _ = io.WriteString(w, reply)
}

func start(t *testing.T) *cluster {
	c := &cluster{collector: harness.NewCollector(t), gate: make(chan struct{})}
	issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
	issuer.Publish(key)
	jwks, vault := httptest.NewServer(issuer), httptest.NewServer(http.HandlerFunc(c.serveVault))
	t.Cleanup(jwks.Close)
	t.Cleanup(vault.Close)
	c.as = func(subject, scope string) []string {
		return []string{"Authorization", "Bearer " + apitest.Sign(t, key, map[string]any{"sub": subject, "scope": scope})}
	}

	all := harness.New(t, redistest.Start(t), harness.Quick(append(c.collector.Env(), "OTEL_METRICS_EXPORTER=none")...)...)
	c.Gateway = all.Gateway()
	c.guarded = all.Gateway("SHARDKEEL_JWT_JWKS_URL="+jwks.URL, "SHARDKEEL_JWT_ISSUER="+apitest.IssuerName,
		"SHARDKEEL_JWT_AUDIENCE="+apitest.Audience, "SHARDKEEL_API_KEYS=ann:"+annsSecret+":write")
	for i := range 2 {
		c.workers = append(c.workers, all.Worker(fmt.Sprint("OTEL_SERVICE_NAME=worker-", i),
			"SHARDKEEL_REMOTE_ENDPOINTS="+vault.URL, "SHARDKEEL_REMOTE_SECRET=a secret for these tests only"))
	}
	all.WorkerFrom("github.com/shardkeel/shardkeel/tests/streams/probe")
	c.AwaitBalanced(all.Workers...)
	harness.Eventually(t, "the guarded gateway to see every type", func(context.Context) error {
		if got, want := c.guarded.Do(http.MethodGet, "/openapi.json", "", c.as("ann", "read")...), c.Do(http.MethodGet, "/openapi.json", ""); got.Body != want.Body {
			return fmt.Errorf("its document is %v", got)
		}
		return nil
	})
	return c
}

func TestOverREST(t *testing.T) {
	c := start(t)
	t.Run("results", c.results)
	t.Run("bad input", c.badInput)
	t.Run("if_match", c.ifMatch)
	t.Run("idempotency keys", c.keys)
	t.Run("scopes", c.scopes)
	t.Run("a key is its caller's", c.callersKeys)
	t.Run("one trace", c.oneTrace)
	t.Run("held entities", c.held)
}

// step has any more fields as JSON, each behind a comma.
func step(typ, id, method, more string) string {
	return fmt.Sprintf(`{"type":%q,"id":%q,"method":%q%s}`, typ, id, method, more)
}

func add(id string, by int) string {
	return step("counter", id, "add", fmt.Sprintf(`,"input":{"by":%d}`, by))
}

func view(id string) string { return step("counter", id, "view", "") }

func (c *cluster) wantValue(t *testing.T, id string, n int) *harness.Response {
	t.Helper()
	return c.View("counter", id).WantBody(t, fmt.Sprintf(`{"value":%d}`, n))
}
