package main

import (
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// OrderID names an order.
type OrderID string

// Purchase is what a customer orders.
type Purchase struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

// OrderState is an order's state.
type OrderState struct {
	Purchase
	Placed time.Time `json:"placed"`
	Closed bool      `json:"closed"`
}

// OpenKey sorts the open orders by customer, and each customer's by age.
type OpenKey struct {
	Customer string    `json:"customer"`
	Placed   time.Time `json:"placed"`
}

// An order is found by its id, and while it is open by its customer too.
var (
	Order = sk.Entity[OrderID, OrderState]("order", sk.Deletable())
	Open  = sk.Index(Order, "open", openEntries, sk.Public)

	Place = sk.DefineCommand(Order, "place", sk.NoResult(place), sk.Public, sk.Rejects(ErrAmount))
	Close = sk.DefineCommand(Order, "close", sk.Bare(closeOrder), sk.Public, sk.MustExist)
	Show  = sk.DefineView(Order, func(_ *sk.Turn, o *OrderState) (OrderState, error) { return *o, nil })
)

func openEntries(_ OrderID, o *OrderState) []sk.Entry[OpenKey, Money] {
	if o.Closed {
		return nil
	}
	return []sk.Entry[OpenKey, Money]{{Key: OpenKey{o.Customer, o.Placed}, Value: Money{o.Cents}}}
}

// place takes the place of any earlier order with the id.
func place(t *sk.Turn, o *OrderState, in Purchase) error {
	if in.Cents < 0 {
		return ErrAmount
	}
	*o = OrderState{Purchase: in, Placed: t.Now()}
	return nil
}

func closeOrder(_ *sk.Turn, o *OrderState) error {
	o.Closed = true
	return nil
}
