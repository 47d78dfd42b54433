package main

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func wants(t *testing.T, want error) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func TestTheLedgerHasWhatTheWalletAccepted(t *testing.T) {
	shardkeeltest.Run(t, host, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx := t.Context()
		lines := func(period Period, want ...Line) {
			t.Helper()
			if got, err := History.Call(ctx, k.Cluster(), "ann", period); err != nil || !slices.Equal(got.Lines, want) {
				t.Errorf("got %v, %v; want %v", got.Lines, err, want)
			}
		}
		wants(t, nil)(Credit.Call(ctx, k.Cluster(), "ann", Money{100}))
		wants(t, nil)(Debit.Call(ctx, k.Cluster(), "ann", Money{30}))
		wants(t, ErrFunds)(Debit.Call(ctx, k.Cluster(), "ann", Money{71}))
		wants(t, ErrAmount)(Debit.Call(ctx, k.Cluster(), "ann", Money{-1}))
		wants(t, ErrAmount)(Credit.Call(ctx, k.Cluster(), "ann", Money{math.MaxInt64}))
		k.Restart()
		wants(t, nil)(Credit.Call(ctx, k.Cluster(), "ann", Money{5}))

		lines(Period{Limit: 2}, Line{3, 5}, Line{2, -30})
		lines(Period{Before: new(int64(2))}, Line{1, 100})
		if got := shardkeeltest.States(k, Wallet)["ann"]; got.Cents != 75 {
			t.Errorf("the balance is %d", got.Cents)
		}
		wants(t, nil)(nil, Wallet.Delete(ctx, k.Cluster(), "ann"))
		lines(Period{})
	})
}

func TestATransferIsInBothLedgersOrInNeither(t *testing.T) {
	shardkeeltest.Run(t, host, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, c := t.Context(), k.As("shop")
		transfer := []sk.Step{Credit.Step("bob", Money{70}), Debit.Step("cat", Money{70})}
		wants(t, nil)(Credit.Call(ctx, c, "cat", Money{100}))
		wants(t, nil)(sk.Transact(ctx, c, transfer))
		wants(t, ErrFunds)(sk.Transact(ctx, c, transfer))

		bob, cat := History.Step("bob", Period{}), History.Step("cat", Period{})
		done, err := sk.Transact(ctx, c, []sk.Step{bob, cat})
		wants(t, nil)(done, err)
		if got := append(bob.Result(done).Lines, cat.Result(done).Lines...); !slices.Equal(got, []Line{{1, 70}, {2, -70}, {1, 100}}) {
			t.Errorf("the ledgers have %v", got)
		}
	})
}

func TestACustomersOpenOrdersAreListedByAge(t *testing.T) {
	shardkeeltest.Run(t, host, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, c := t.Context(), k.Cluster()
		open := func(customer string, want ...OrderID) {
			t.Helper()
			page, err := Open.Find(ctx, c, sk.Range[OpenKey]{Equal: &OpenKey{Customer: customer}, Parts: 1})
			var got []OrderID
			for _, item := range page.Items {
				got = append(got, item.ID)
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s has %v, %v; want %v", customer, got, err, want)
			}
		}
		for _, id := range []OrderID{"d", "c", "b", "a"} {
			wants(t, nil)(Place.Call(ctx, c, id, Purchase{"ann", 10}))
			k.Advance(time.Second)
		}
		open("ann", "d", "c", "b", "a")

		wants(t, nil)(Close.Call(ctx, c, "d", sk.None{}))
		wants(t, nil)(Place.Call(ctx, c, "c", Purchase{"anna", 10}))
		wants(t, nil)(nil, Order.Delete(ctx, c, "b"))
		wants(t, ErrAmount)(Place.Call(ctx, c, "a", Purchase{"anna", -1}))
		wants(t, sk.ErrNotFound)(Close.Call(ctx, c, "b", sk.None{}))
		open("ann", "a")
		open("anna", "c")
	})
}

func TestStockOnlyGrows(t *testing.T) {
	shardkeeltest.Run(t, host, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, c := t.Context(), k.Cluster()
		wants(t, nil)(Add.Call(ctx, c, "pen", Quantity{3}))
		wants(t, ErrAmount)(Add.Call(ctx, c, "pen", Quantity{-1}))
		wants(t, ErrAmount)(Add.Call(ctx, c, "pen", Quantity{math.MaxInt64}))
		if got, err := InStock.Get(ctx, c, "pen"); err != nil || got.Count != 3 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
