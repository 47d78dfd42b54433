package shardkeeltest

import (
	"context"
	"net/http"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// Webhook delivers a request to a webhook's handler as a gateway does, and settles, so any
// command has run. The name may be followed by a query string, as in "cards?account=7".
// The webhook's limit of bytes holds, and its rate does not.
//
// The status is that of the REST API's answer: "stored", "duplicate" or "ignored". An error is an [*sk.Error].
func (k *Kit) Webhook(name string, header http.Header, body []byte) (status string, _ error) {
	defer k.Settle()
	return k.deliverWebhook(name, header, body)
}

func (k *Kit) deliverWebhook(name string, header http.Header, body []byte) (status string, _ error) {
	name, query, _ := strings.Cut(name, "?")
	request := webhook.Request{RawQuery: query, Header: header, Body: body}
	got, err := k.worker.DeliverWebhook(context.Background(), name, request.Encode())
	if err != nil {
		return "", &sk.Error{Status: err.Status, Code: err.Code, Detail: err.Detail, Outcome: sk.Outcome(err.Outcome())}
	}
	return string(got), nil
}

// SignWebhook returns the headers with which a provider that follows Standard Webhooks would
// send a body now. It needs no Kit. It panics unless the secret is "whsec_" and then base64.
func SignWebhook(secret, id string, body []byte) http.Header {
	header, err := webhook.SignStandard(time.Now(), secret, id, body)
	if err != nil {
		panic("shardkeeltest: sign a webhook: " + err.Error())
	}
	return header
}
