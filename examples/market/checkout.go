package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Cart is what a checkout buys.
type Cart struct {
	Wallet WalletID `json:"wallet"`
	SKU    SKU      `json:"sku"`
	Count  int64    `json:"count"`
	Cents  int64    `json:"cents"`
}

// Verdict approves a checkout, or refuses it.
type Verdict struct {
	OK bool `json:"ok"`
}

// A checkout takes the stock and the money, and gives both back unless it is approved within a day.
var (
	ErrRefused  = sk.Reject(409, "refused", "the checkout was not approved")
	ErrDeclined = sk.Reject(402, "card_declined", "the card provider has declined the charge")

	Checkout = sk.Workflow[Cart, Cart]("checkout", sk.Public)
	Approve  = sk.Signal[Verdict](Checkout, "approve", sk.Public)
)

// Cards is the URL of a card provider, or empty for none.
type Cards string

func (cards Cards) checkout(w *sk.Flow, cart Cart) (Cart, error) {
	if _, err := Take.Do(w, "take", cart.SKU, Quantity{cart.Count}); err != nil {
		return Cart{}, err
	}
	w.Undo("take", func(w *sk.Flow) error {
		_, err := Add.Do(w, "put back", cart.SKU, Quantity{cart.Count})
		return err
	})
	if _, err := Debit.Do(w, "debit", cart.Wallet, Money{cart.Cents}); err != nil {
		return Cart{}, err
	}
	w.Undo("debit", func(w *sk.Flow) error {
		_, err := Credit.Do(w, "refund", cart.Wallet, Money{cart.Cents})
		return err
	})
	if err := cards.charge(w, cart); err != nil {
		return Cart{}, err
	}
	verdict, err := Approve.Await(w, "approval", 24*time.Hour, sk.LastChance)
	if err == nil && !verdict.OK {
		err = ErrRefused
	}
	return cart, err
}

func (cards Cards) charge(w *sk.Flow, cart Cart) error {
	if cards == "" {
		return nil
	}
	_, err := sk.Run(w, "charge", func(ctx context.Context, a sk.Attempt) (sk.None, error) {
		return sk.None{}, cards.ask(ctx, http.MethodPost, a.Key(), cart)
	})
	// A charge that has got no answer may have been made, so it is voided too. One that was declined is not.
	w.Undo("charge", func(w *sk.Flow) error {
		key := w.KeyOf("charge")
		_, err := sk.Run(w, "void", func(ctx context.Context, _ sk.Attempt) (sk.None, error) {
			return sk.None{}, cards.ask(ctx, http.MethodDelete, key, cart)
		})
		return err
	})
	return err
}

func (cards Cards) ask(ctx context.Context, method, key string, cart Cart) error {
	body, _ := json.Marshal(cart) // plain data
	req, err := http.NewRequestWithContext(ctx, method, string(cards), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close()
	switch {
	case resp.StatusCode/100 == 2, resp.StatusCode == http.StatusNotFound && method == http.MethodDelete:
		return nil
	case resp.StatusCode == http.StatusPaymentRequired:
		return ErrDeclined
	}
	return fmt.Errorf("the card provider answered %s", resp.Status)
}
