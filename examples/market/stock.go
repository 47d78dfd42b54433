package main

import (
	"math"

	sk "github.com/shardkeel/shardkeel"
)

// SKU names an article.
type SKU string

// Quantity is how many of an article there are, or are added.
type Quantity struct {
	Count int64 `json:"count"`
}

// The stock of each article.
var (
	ErrStock = sk.Reject(409, "insufficient_stock", "there are not that many")

	Stock   = sk.Entity[SKU, Quantity]("stock")
	Add     = sk.DefineCommand(Stock, "add", add, sk.Public, sk.Rejects(ErrAmount))
	Take    = sk.DefineCommand(Stock, "take", take)
	InStock = sk.DefineView(Stock, func(_ *sk.Turn, s *Quantity) (Quantity, error) { return *s, nil })
)

func add(_ *sk.Turn, s *Quantity, in Quantity) (Quantity, error) {
	if in.Count < 0 || in.Count > math.MaxInt64-s.Count {
		return Quantity{}, ErrAmount
	}
	s.Count += in.Count
	return *s, nil
}

func take(_ *sk.Turn, s *Quantity, in Quantity) (Quantity, error) {
	if in.Count <= 0 {
		return Quantity{}, ErrAmount
	} else if in.Count > s.Count {
		return Quantity{}, ErrStock
	}
	s.Count -= in.Count
	return *s, nil
}
