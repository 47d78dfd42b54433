package openapi_test

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

func TestAWebhookHasAPathAndYieldsItsName(t *testing.T) {
	text, err := openapi.Build([]openapi.Published{
		{Name: webhook.Service("cards"), Service: true},
		published(t, "cards", call.Command, `{}`, "webhook"),
		published(t, "deliver", call.Command, `{}`, "webhook"),
	})
	if err != nil {
		t.Fatal(err)
	}
	doc := load(t, text)
	for path, want := range map[string]string{
		"/v1/hooks/cards": "cards_webhook2", "/v1/entities/cards/{id}/webhook": "cards_webhook",
		"/v1/hooks/{name}": "deliverWebhook2", "/v1/entities/deliver/{id}/webhook": "deliver_webhook",
	} {
		if item := doc.Paths.Value(path); item == nil || item.Post.OperationID != want {
			t.Errorf("%s is not the operation %s", path, want)
		}
	}
}
