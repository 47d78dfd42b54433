package sdk

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

func (d frontDoor) post(path, body string) (int, string) {
	d.t.Helper()
	resp, err := http.Post(d.url+path, "application/json", strings.NewReader(body))
	mustSucceed(d.t, err)
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// In a roll, the webhook's handler and the entity's owner are of different versions. A send
// with one field more or less runs. A sound event must not be answered 4xx, which is final for many providers.
func TestAWebhookInARollThatAddsAField(t *testing.T) {
	type before struct {
		Cents int `json:"cents"`
	}
	type after struct {
		Cents    int    `json:"cents"`
		Currency string `json:"currency"`
	}
	t.Run("new handler, old owner", func(t *testing.T) { webhookAcrossVersions[before](t, after{5, "eur"}) })
	t.Run("old handler, new owner", func(t *testing.T) { webhookAcrossVersions[after](t, before{5}) })
}

func webhookAcrossVersions[Owners, Handlers any](t *testing.T, in Handlers) {
	cfg := newConfig(t)
	owner := sk.NewApp(cfg)
	sk.Command[Owners, sk.None](sk.Entity[string, int]("invoice"), "settle").Handle(owner, func(_ *sk.Turn, n *int, _ Owners) (sk.None, error) {
		*n++
		return sk.None{}, nil
	})
	start(t, owner)
	other := sk.NewApp(cfg)
	settle := sk.Command[Handlers, sk.None](sk.Entity[string, int]("invoice"), "settle")
	sk.Webhook(other, "cards", func(*sk.WebhookRequest) (sk.WebhookResult, error) { return settle.Once("evt_1", "a", in), nil })
	start(t, other)

	d := openFrontDoor(t, cfg, config.Env{})
	var status int
	var body string
	pollUntil(t, "the gateway sees the webhook", func() bool {
		status, body = d.post("/v1/hooks/cards", "{}")
		return status != 404 && status != 503
	})
	if status != 200 {
		t.Errorf("a sound event got %d %s", status, body)
	}
}

func TestAScopeForEventsAloneRunsNoView(t *testing.T) {
	cfg := newConfig(t)
	app, rooms := sk.NewApp(cfg), sk.Entity[string, string]("room")
	sk.Command[string, sk.None](rooms, "own", sk.Public).Handle(app, func(_ *sk.Turn, owner *string, _ string) (sk.None, error) {
		*owner = "ann@example.com"
		return sk.None{}, nil
	})
	sk.View[string](rooms).Handle(app, func(t *sk.Turn, owner *string) (string, error) {
		if t.Caller() != *owner {
			return "", sk.Reject(403, "private", "only "+*owner+" may see this")
		}
		return *owner, nil
	})
	start(t, app)
	_, err := sk.Command[string, sk.None](sk.Entity[string, string]("room"), "own").Call(t.Context(), connect(t, cfg), "r", "")
	mustSucceed(t, err)

	d := openFrontDoor(t, cfg, config.Env{}.With("API_KEYS", "ticker:s3cret:read@room.events"))
	pollUntil(t, "the gateway sees the type", func() bool {
		status, _ := d.ask("HEAD", "/v1/entities/room/r/_events", "s3cret", "")
		return status != 404 && status != 503
	})
	if status, body := d.ask("GET", "/v1/entities/room/r/_events", "s3cret", ""); status != 200 {
		line, _ := bufio.NewReader(body).ReadString('\n')
		t.Errorf("a key for the events alone got the view's answer: %d %s", status, line)
	}
}

func TestAWebhookIsNamedInTheMetrics(t *testing.T) {
	cfg := newConfig(t)
	app := sk.NewApp(cfg)
	sk.Webhook(app, "cards", func(r *sk.WebhookRequest) (sk.WebhookResult, error) {
		return sk.WebhookResult{}, r.VerifyHMAC("X-Signature", "secret")
	})
	start(t, app)
	d := openFrontDoor(t, cfg, config.Env{})
	pollUntil(t, "the gateway sees the webhook", func() bool {
		status, _ := d.post("/v1/hooks/cards", "{}")
		return status == 401
	})
	_, body := frontDoor{t: t, url: d.adminURL}.ask("GET", "/metrics", "", "")
	text, _ := io.ReadAll(body)
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "invalid_signature") {
			if !strings.Contains(line, `type="hook:cards"`) {
				t.Errorf("the webhook's call is counted as %s", line)
			}
			return
		}
	}
	t.Errorf("the call is not counted:\n%s", text)
}
