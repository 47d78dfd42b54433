package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

const (
	marketPackage  = "github.com/shardkeel/shardkeel/examples/market"
	checkoutTarget = 0.08
	// openingStock is more than any run can take of one article.
	openingStock = 1_000_000_000
)

// market is the example, with some wallets and as many articles.
type market struct {
	bank
	size int
}

func (m market) article(n int) string { return m.url + "/v1/entities/stock/" + strconv.Itoa(n) }

// cart is what one checkout buys.
type cart struct{ wallet, article, count, cents int }

// cart follows from the checkout's number, so that the audit can work out what each wallet and article must hold.
func (m market) cart(n int) cart {
	return cart{wallet: n % m.size, article: (n*6181 + n/m.size) % m.size, count: 1 + n%3, cents: 100 + n%97}
}

// checkOut makes two requests: the start, and the approval, which is answered when the run has ended.
func (m market) checkOut(c runCaller, n int) error {
	bought, path := m.cart(n), "checkout/"+strconv.Itoa(n)
	text := fmt.Sprintf(`{"wallet":"%d","sku":"%d","count":%d,"cents":%d}`, bought.wallet, bought.article, bought.count, bought.cents)
	if err := c.start(path, text); err != nil {
		return err
	}
	return c.finish(path+"/signals/approve", `{"ok":true}`, text)
}

// checkouts compares whole checkouts with the reference's plain writes.
func (s *stage) checkouts(ctx context.Context) error {
	o := s.options.workflows
	c, err := s.openFlows(ctx, marketPackage, o.workers, "MARKET_CARDS_URL=")
	if err != nil {
		return err
	}
	m := market{bank{"Shardkeel", c.gateway.URL}, o.wallets}
	if err := errors.Join(s.fund(ctx, m.bank, m.size), s.stock(ctx, m)); err != nil {
		return err
	}
	load := &runLoad{name: m.name, url: m.url, connections: o.connections, job: m.checkOut}
	rates, err := s.compareRuns(ctx, c, "checkout", load)
	if err != nil {
		return err
	}
	if err := s.auditMarket(ctx, m, int(load.begun.Load())); err != nil {
		return err
	}
	s.note("whole checkouts to the reference", rates[0].String(), fmt.Sprint(checkoutTarget), median(rates[0].ratios) >= checkoutTarget)
	return nil
}

func (s *stage) stock(ctx context.Context, m market) error {
	return each(ctx, m.size, func(ctx context.Context, n int) error {
		return s.call(ctx, http.MethodPost, m.article(n)+"/add", fmt.Sprintf(`{"count":%d}`, openingStock), &struct{}{})
	})
}

// auditMarket requires that each wallet and article has given exactly what the first so many checkouts have bought.
func (s *stage) auditMarket(ctx context.Context, m market, checkouts int) error {
	paid, sold := make([]int, m.size), make([]int, m.size)
	for n := range checkouts {
		bought := m.cart(n)
		paid[bought.wallet] += bought.cents
		sold[bought.article] += bought.count
	}
	return each(ctx, m.size, func(ctx context.Context, n int) error {
		var has struct{ Cents, Count int }
		err := errors.Join(s.call(ctx, http.MethodGet, m.wallet(n), "", &has), s.call(ctx, http.MethodGet, m.article(n), "", &has))
		if err == nil && (openingCents-has.Cents != paid[n] || openingStock-has.Count != sold[n]) {
			err = fmt.Errorf("wallet %d has paid %d cents and article %[1]d has sold %[3]d, but the checkouts come to %d and %d",
				n, openingCents-has.Cents, openingStock-has.Count, paid[n], sold[n])
		}
		return err
	})
}
