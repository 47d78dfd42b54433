package shardkeeltest_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const cardSecret = "whsec_c2VjcmV0IG9mIHRoZSBwcm92aWRlcg=="

type cardPayment struct {
	Till   string `json:"till"`
	Amount int    `json:"amount"`
}

var (
	tills     = sk.Entity[string, []int]("till")
	payTill   = sk.Command[cardPayment, sk.None](tills, "pay")
	readTill  = sk.Query[sk.None, []int](tills, "read")
	tray      = sk.Singleton[[]byte]("tray")
	fillTray  = sk.SingletonCommand[[]byte, sk.None](tray, "fill")
	readTray  = sk.SingletonQuery[sk.None, []byte](tray, "read")
	cardsPool = sk.Service[sk.None]("cards")
	pingCards = sk.Message[sk.None, string](cardsPool, "receive")
)

func onCard(r *sk.WebhookRequest) (sk.WebhookResult, error) {
	id, err := r.VerifyStandard(cardSecret)
	if err != nil {
		return sk.WebhookResult{}, err
	}
	var p cardPayment
	if err := r.Decode(&p); err != nil || p.Amount == 0 {
		return sk.WebhookResult{}, err
	}
	return payTill.Once(id, p.Till, p), nil
}

func registerTills(app *sk.App) {
	payTill.Handle(app, func(_ *sk.Turn, paid *[]int, p cardPayment) (sk.None, error) {
		*paid = append(*paid, p.Amount)
		return sk.None{}, nil
	})
	readTill.Handle(app, func(_ *sk.Turn, paid *[]int, _ sk.None) ([]int, error) { return *paid, nil })
	tills.Authorize(app, func(*sk.Turn, *[]int, string) error { return sk.Reject(403, "forbidden", "nobody may") })
	sk.Webhook(app, "cards", onCard, sk.WebhookLimits{MaxBytes: 100})
	sk.Webhook(app, "brief", onCard, sk.WebhookLimits{KeepKeys: time.Hour})
}

// answerOf gives a webhook's status, or its error's status and code.
func answerOf(status string, err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return fmt.Sprint(e.Status, " ", e.Code)
	}
	return status
}

func wantSigned(t *testing.T, k *shardkeeltest.Kit, name, id, body, want string) {
	t.Helper()
	if got := answerOf(k.Webhook(name, shardkeeltest.SignWebhook(cardSecret, id, []byte(body)), []byte(body))); got != want {
		t.Errorf("%s to %s: got %s, want %s", body, name, got, want)
	}
}

func wantPaid(t *testing.T, k *shardkeeltest.Kit, want ...int) {
	t.Helper()
	if paid, err := readTill.Call(t.Context(), k.Cluster(), "a", sk.None{}); err != nil || !slices.Equal(paid, want) {
		t.Errorf("the till has %v and %v, want %v", paid, err, want)
	}
}

func TestARedeliveredWebhookTakesEffectOnce(t *testing.T) {
	shardkeeltest.Run(t, registerTills, func(t *testing.T, k *shardkeeltest.Kit) {
		// A caller cannot take the key first, even one who knows its stored form.
		for _, key := range []string{"e1", "\thook\te1"} {
			if _, err := payTill.Start(t.Context(), k.Cluster(), "a", cardPayment{"a", 1}, sk.IdempotencyKey(key)); err != nil {
				t.Fatal(err)
			}
		}
		const event = `{"till":"a","amount":5,"attempt":1}`
		wantSigned(t, k, "cards", "e1", event, "stored")
		wantSigned(t, k, "cards", "e1", event, "duplicate")
		wantSigned(t, k, "cards", "e1", `{"till":"a","amount":6}`, "duplicate")
		wantSigned(t, k, "brief", "e1", event, "stored")
		wantPaid(t, k, 1, 1, 5, 5)

		k.Restart()
		k.Advance(7*24*time.Hour - time.Second)
		wantSigned(t, k, "cards", "e1", event, "duplicate")
		wantSigned(t, k, "brief", "e1", event, "stored")
		wantPaid(t, k, 1, 1, 5, 5, 5)
	}, sk.Config{IdempotencyTTL: time.Minute})
}

func TestAWebhookStoresNothingForABadRequest(t *testing.T) {
	shardkeeltest.Run(t, registerTills, func(t *testing.T, k *shardkeeltest.Kit) {
		const event = `{"till":"a","amount":5}`
		stale := shardkeeltest.SignWebhook(cardSecret, "e1", []byte(event))
		k.Advance(6 * time.Minute)
		for _, header := range []http.Header{nil, stale, shardkeeltest.SignWebhook("whsec_b3RoZXI=", "e1", []byte(event))} {
			if got := answerOf(k.Webhook("cards", header, []byte(event))); got != "401 invalid_signature" {
				t.Errorf("with %v: got %s", header, got)
			}
		}
		wantSigned(t, k, "cards", "e1", `{"till":"a"}`, "ignored")
		wantSigned(t, k, "cards", "e1", `{"till":7}`, "400 invalid_input")
		wantSigned(t, k, "cards", "e1", `{"amount":5}`, "400 invalid_id")
		wantSigned(t, k, "cards", strings.Repeat("e", 256), event, "400 invalid_request")
		wantSigned(t, k, "cards", "e1", event+strings.Repeat(" ", 100), "413 too_large")
		wantSigned(t, k, "other", "e1", event, "404 not_found")
		wantPaid(t, k)
		wantSigned(t, k, "cards", "e1", event, "stored")

		k.Deploy(func(app *sk.App) { registerSafes(app) })
		wantSigned(t, k, "cards", "e2", event, "503 unavailable")
	})
}

func TestWhatAWebhooksHandlerMayReturn(t *testing.T) {
	shardkeeltest.Run(t, func(app *sk.App) {
		fillTray.Handle(app, func(_ *sk.Turn, held *[]byte, in []byte) (sk.None, error) {
			*held = append(*held, in...)
			return sk.None{}, nil
		})
		readTray.Handle(app, func(_ *sk.Turn, held *[]byte, _ sk.None) ([]byte, error) { return *held, nil })
		sk.Webhook(app, "raw", func(r *sk.WebhookRequest) (none sk.WebhookResult, _ error) {
			switch r.Query().Get("do") {
			case "panic":
				panic("as asked")
			case "reject":
				return none, sk.Reject(406, "unwanted", "no")
			case "query":
				return readTray.Once("k", sk.None{}), nil
			case "unhosted":
				return payTill.Once("k", "a", cardPayment{}), nil
			case "no-secret":
				return none, r.VerifyHMAC("X-Signature", "")
			}
			return fillTray.Once(r.Query().Get("key"), r.Body), nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		const body = "\xff\x00\r\n\r\n"
		for query, want := range map[string]string{
			"do=panic": "500 handler_failed", "do=reject": "406 unwanted", "do=query": "500 handler_failed", "do=unhosted": "503 unavailable",
			"do=no-secret": "500 handler_failed", "key=": "400 invalid_request", "key=%ff%0a": "stored", "key=%fe%0a": "stored",
		} {
			if got := answerOf(k.Webhook("raw?"+query, http.Header{"X-Signature": {"00"}}, []byte(body))); got != want {
				t.Errorf("%s: got %s, want %s", query, got, want)
			}
		}
		if held, err := readTray.Call(t.Context(), k.Cluster(), sk.None{}); err != nil || string(held) != body+body {
			t.Errorf("the singleton has %q and %v", held, err)
		}
	})
}

func TestASlowWebhookHoldsUpNothingElse(t *testing.T) {
	shardkeeltest.Run(t, func(app *sk.App) {
		registerTills(app)
		sk.Webhook(app, "slow", func(r *sk.WebhookRequest) (sk.WebhookResult, error) {
			<-r.Context().Done()
			return sk.WebhookResult{}, r.Context().Err()
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		began := time.Now()
		answers := make(chan string)
		for range 20 {
			go func() { answers <- answerOf(shardkeeltest.DeliverWebhook(k, "slow", nil, nil)) }()
		}
		k.Settle()
		wantSigned(t, k, "cards", "e1", `{"till":"a","amount":5}`, "stored")
		wantPaid(t, k, 5)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the others waited for %v", waited)
		}
		for range 20 {
			if got := <-answers; got != "504 outcome_unknown" {
				t.Errorf("the slow one got %s", got)
			}
		}
	}, sk.Config{DispatcherSizes: map[string]int{"default": 1}})
}

func TestAWebhookIsNoService(t *testing.T) {
	shardkeeltest.Run(t, func(app *sk.App) {
		registerTills(app)
		pingCards.Handle(app, func(*sk.Delivery, *sk.None, sk.None) (string, error) { return "the service", nil })
		cardsPool.Pool(app, sk.PoolConfig{Size: 1}, nil)
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		wantSigned(t, k, "cards", "e1", `{"till":"a","amount":5}`, "stored")
		for name, want := range map[string]string{"cards": "the service", "hook:cards": "503 unavailable"} {
			service := sk.Service[sk.None](name)
			router, err := service.Router(t.Context(), k.Cluster())
			if err != nil {
				t.Fatal(err)
			}
			if got := answerOf(sk.Message[sk.None, string](service, "receive").Ask(t.Context(), router, sk.None{})); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
			router.Close()
		}
	})
}

func TestAWebhooksDeclarationIsChecked(t *testing.T) {
	app := sk.NewApp()
	sk.Webhook(app, "Cards", onCard)
	sk.Webhook(app, "twice", nil, sk.WebhookLimits{MaxBytes: 17 << 20, PerSecond: -1, KeepKeys: -1})
	sk.Webhook(app, "twice", onCard)
	err := app.Run(t.Context())
	for _, want := range []string{`"Cards": the name must match`, "handler is nil", "limit of bytes", "a second is -1", "keeps its keys", "two webhooks"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
