package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// provider is a card provider in memory. It has the charges that stand, by key.
type provider struct {
	sync.Mutex
	charges  map[string]bool
	declines bool
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.Lock()
	defer p.Unlock()
	_, _ = io.Copy(io.Discard, r.Body)
	answer := httptest.NewRecorder()
	if p.declines {
		answer.WriteHeader(http.StatusPaymentRequired)
	} else if key := r.Header.Get("Idempotency-Key"); r.Method == http.MethodPost {
		p.charges[key] = true
	} else {
		delete(p.charges, key)
	}
	return answer.Result(), nil
}

func TestACheckoutKeepsOrGivesBackEverythingWhereverItCrashes(t *testing.T) {
	t.Setenv("MARKET_CARDS_URL", "http://cards.example/charges")
	t.Cleanup(func() { http.DefaultClient.Transport = nil })
	verdict := func(ok bool) func(*testing.T, *shardkeeltest.Kit) error {
		return func(t *testing.T, k *shardkeeltest.Kit) error {
			return Approve.Call(t.Context(), k.Cluster(), "c1", Verdict{ok})
		}
	}
	for name, c := range map[string]struct {
		cart     Cart
		declines bool
		then     func(*testing.T, *shardkeeltest.Kit) error
		want     error
	}{
		"approved":  {cart: Cart{"ann", "tea", 2, 30}, then: verdict(true)},
		"refused":   {cart: Cart{"ann", "tea", 2, 30}, then: verdict(false), want: ErrRefused},
		"timed out": {cart: Cart{"ann", "tea", 2, 30}, want: sk.ErrTimedOut},
		"declined":  {cart: Cart{"ann", "tea", 2, 30}, declines: true, want: ErrDeclined},
		"no stock":  {cart: Cart{"ann", "tea", 6, 30}, want: ErrStock},
		"no money":  {cart: Cart{"ann", "tea", 2, 101}, want: ErrFunds},
		"cancelled": {cart: Cart{"ann", "tea", 2, 30}, want: sk.ErrCancelled, then: func(t *testing.T, k *shardkeeltest.Kit) error {
			return Checkout.Cancel(t.Context(), k.Cluster(), "c1")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			shardkeeltest.CrashEach(t, host, func(t *testing.T, k *shardkeeltest.Kit) {
				ctx, cards := t.Context(), &provider{charges: map[string]bool{}, declines: c.declines}
				http.DefaultClient.Transport = cards
				wants(t, nil)(Credit.Call(ctx, k.Cluster(), "ann", Money{100}))
				wants(t, nil)(Add.Call(ctx, k.Cluster(), "tea", Quantity{5}))
				wants(t, nil)(Checkout.Start(ctx, k.Cluster(), "c1", c.cart))
				k.Advance(time.Hour)
				if c.then != nil {
					wants(t, nil)(nil, c.then(t, k))
				}
				k.Advance(23 * time.Hour)
				wants(t, c.want)(Checkout.Wait(ctx, k.Cluster(), "c1"))

				cents, count, charges := int64(100), int64(5), 0
				if c.want == nil {
					cents, count, charges = 70, 3, 1
				}
				if w, s := shardkeeltest.States(k, Wallet)["ann"], shardkeeltest.States(k, Stock)["tea"]; w.Cents != cents || s.Count != count || len(cards.charges) != charges {
					t.Errorf("%d cents, %d in stock and the charges %v are left; want %d, %d and %d", w.Cents, s.Count, cards.charges, cents, count, charges)
				}
				if err := Approve.Call(ctx, k.Cluster(), "c1", Verdict{true}); !errors.Is(err, sk.ErrAlreadyEnded) {
					t.Errorf("a late approval got %v", err)
				}
			}, sk.Config{Shards: 1})
		})
	}
}
