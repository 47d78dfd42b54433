package sdk

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/gateway"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
)

// A frontDoor is a gateway in this process.
type frontDoor struct {
	t   *testing.T
	url string
	// adminURL is that of its other listener.
	adminURL string
}

func openFrontDoor(t *testing.T, cfg sk.Config, env config.Env) frontDoor {
	settings, err := config.LoadGateway(env.With("REDIS_URL", cfg.RedisURL).With("HTTP_ADDR", "127.0.0.1:0").With("ADMIN_ADDR", "127.0.0.1:0"))
	mustSucceed(t, err)
	g, err := gateway.Listen(settings, cfg.Logger)
	mustSucceed(t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- g.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		mustSucceed(t, <-done)
	})
	return frontDoor{t, "http://" + g.HTTPAddr(), "http://" + g.AdminAddr()}
}

// ask leaves the answer's body to be read, and closes it when the test ends.
func (d frontDoor) ask(method, path, token, prefer string) (status int, body io.Reader) {
	d.t.Helper()
	req, err := http.NewRequestWithContext(within(d.t, patience), method, d.url+path, nil)
	mustSucceed(d.t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Header.Set("Prefer", prefer)
	resp, err := http.DefaultClient.Do(req)
	mustSucceed(d.t, err)
	d.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp.StatusCode, resp.Body
}

// want returns the answer's field of that name.
func (d frontDoor) want(status int, field, method, path, token, prefer string) string {
	d.t.Helper()
	got, body := d.ask(method, path, token, prefer)
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(body).Decode(&fields); got != status || err != nil && status != http.StatusNoContent {
		d.t.Fatalf("%s %.80s: got %d %s (%v), want %d", method, path, got, fields, err, status)
	}
	return strings.Trim(string(fields[field]), `"`)
}

func TestClaimsAndChangedKeysThroughAGateway(t *testing.T) {
	t.Parallel()
	type seen struct {
		Tenant string `json:"tenant"`
	}
	cfg := newConfig(t)
	app, accounts, mail := sk.NewApp(cfg), sk.Entity[string, seen]("account"), sk.Service[sk.None]("mail", sk.Public)
	sk.Command[sk.None, seen](accounts, "visit", sk.Public).Handle(app, func(t *sk.Turn, s *seen, _ sk.None) (seen, error) {
		s.Tenant = t.Claims().String("org.id")
		return *s, nil
	})
	sk.View[seen](accounts).Handle(app, func(_ *sk.Turn, s *seen) (seen, error) { return *s, nil })
	accounts.Authorize(app, func(t *sk.Turn, _ *seen, _ string) error {
		if t.Caller() != "ops" && !t.Claims().Has("org.id", accounts.ID(t)) {
			return sk.Reject(403, "other_tenant", "this account is another tenant's")
		}
		return nil
	})
	sk.Message[sk.None, seen](mail, "send").Handle(app, func(d *sk.Delivery, _ *sk.None, _ sk.None) (seen, error) {
		return seen{d.Claims().String("org.id")}, nil
	})
	start(t, app)
	_, err := mail.StartPool(within(t, patience), app, sk.PoolConfig{Size: 1}, func(int) (*sk.None, error) { return new(sk.None), nil })
	mustSucceed(t, err)

	issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
	issuer.Publish(key)
	jwks := httptest.NewServer(issuer)
	t.Cleanup(jwks.Close)
	file := filepath.Join(t.TempDir(), "keys")
	mustSucceed(t, os.WriteFile(file, []byte("ops:old:write"), 0o600))
	d := openFrontDoor(t, cfg, config.Env{}.With("API_KEYS_FILE", file).
		With("JWT_JWKS_URL", jwks.URL).With("JWT_ISSUER", apitest.IssuerName).With("JWT_AUDIENCE", apitest.Audience))
	userOf := func(org string) string {
		return apitest.Sign(t, key, map[string]any{"org": map[string]string{"id": org}, "scope": "write@account.visit=acme read@account.events write@mail.send"})
	}
	const acme, send = "/v1/entities/account/acme", "/v1/services/mail/send"
	ours, theirs := userOf("acme"), userOf("zenith")
	pollUntil(t, "the gateway sees the pool", func() bool {
		status, _ := d.ask("POST", send, ours, "")
		return status == 200
	})

	message := acme + "/_messages/" + d.want(202, "message_id", "POST", acme+"/visit", ours, "respond-async")
	byTicket := func(token string) string {
		return acme + "/_events?_ticket=" + d.want(200, "ticket", "GET", acme+"/_ticket", token, "")
	}
	for _, c := range [][3]string{
		{"an async command", d.want(200, "result", "GET", message, ours, "wait=20"), `{"tenant":"acme"}`},
		{"its late cancel", d.want(409, "code", "DELETE", message, ours, ""), "already_started"},
		{"a command", d.want(200, "tenant", "POST", acme+"/visit", ours, ""), "acme"},
		{"a key's command", d.want(200, "tenant", "POST", acme+"/visit", "old", ""), ""},
		{"a service", d.want(200, "tenant", "POST", send, theirs, ""), "zenith"},
		{"another tenant's command", d.want(403, "code", "POST", acme+"/visit", theirs, ""), "other_tenant"},
		{"another tenant's ticket", d.want(403, "code", "GET", byTicket(theirs), "", ""), "other_tenant"},
	} {
		if c[1] != c[2] {
			t.Errorf("%s gave %q, want %q", c[0], c[1], c[2])
		}
	}
	if status, _ := d.ask("HEAD", byTicket(ours), "", ""); status != 200 {
		t.Errorf("the tenant's own ticket got %d", status)
	}

	oldTicket := byTicket("old")
	status, stream := d.ask("GET", oldTicket, "", "")
	mustSucceed(t, os.WriteFile(file, []byte("ops:new:write"), 0o600))
	if _, err := io.Copy(io.Discard, stream); status != 200 || err != nil {
		t.Fatalf("the stream of a removed key: got %d, %v, want its end", status, err)
	}
	d.want(401, "", "GET", oldTicket, "", "")
	d.want(401, "", "GET", acme, "old", "")
	d.want(200, "", "GET", acme, "new", "")
}
