package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Provider takes a charge at once or slowly, and tells its outcome later, by webhook.
type Provider struct {
	URL, Secret string
	Client      *http.Client
}

// Payment asks for an invoice's amount.
type Payment struct {
	Tenant  TenantID `json:"tenant"`
	Invoice int      `json:"invoice"`
	Card    string   `json:"card"`
	Cents   int64    `json:"cents"`
}

// Outcome is the body of a webhook.
type Outcome struct {
	Tenant  TenantID `json:"tenant"`
	Invoice int      `json:"invoice"`
	Status  string   `json:"status"`
}

// The service that calls the provider, within the limits that this sets.
var (
	Cards  = sk.Service[Provider]("cards", sk.Throttle{AtOnce: 50, PerSecond: 100})
	Charge = sk.DefineMessage(Cards, "charge", sk.NoResult(charge), sk.Timeout(20*time.Second), sk.Retry{For: 72 * time.Hour})
)

func charge(d *sk.Delivery, p *Provider, in Payment) error {
	body, _ := json.Marshal(in) // plain data
	req, err := http.NewRequestWithContext(d.Context(), http.MethodPost, p.URL+"/charges", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Idempotency-Key", d.MessageID())
	resp, err := p.Client.Do(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close()
	switch status := resp.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		return sk.RetryAfter(time.Duration(max(seconds, 1)) * time.Second)
	case status == http.StatusBadRequest:
		return sk.Final(fmt.Errorf("the provider cannot read invoice %d of %s", in.Invoice, in.Tenant))
	}
	return fmt.Errorf("the provider answered %s", resp.Status)
}

func (p Provider) receive(r *sk.WebhookRequest) (sk.WebhookResult, error) {
	id, err := r.VerifyStandard(p.Secret)
	if err != nil {
		return sk.WebhookResult{}, err
	}
	var outcome Outcome
	if err := r.Decode(&outcome); err != nil || outcome.Status != "paid" && outcome.Status != "declined" {
		return sk.WebhookResult{}, err // with no error, the event is ignored
	}
	return Settle.Once(id, outcome.Tenant, outcome), nil
}
