// Package boxoffice sells the numbered seats of shows. A buyer holds a seat and
// then buys it; a hold that is not bought in time expires. No seat is sold twice.
package boxoffice

import (
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	// MaxSeats keeps a show's state and timers small.
	MaxSeats = 2000
	// MaxHold is the longest that a hold lasts, and the default.
	MaxHold = 10 * time.Minute

	maxBuyerBytes = 128
)

// ShowID names a show.
type ShowID string

// Status is where a seat stands.
type Status string

// A seat goes from free to held, and from there back or on to sold.
const (
	Free Status = "free"
	Held Status = "held"
	Sold Status = "sold"
)

// House is a show's state.
type House struct {
	Seats int           `json:"seats"`
	Hold  time.Duration `json:"hold"`
	// Taken has the seats that are not free, by number.
	Taken map[int]Place `json:"taken"`
}

// Place is a seat that somebody holds or has bought.
type Place struct {
	Buyer  string `json:"buyer"`
	Status Status `json:"status"`
}

// Opening puts seats 1 to Seats on sale.
type Opening struct {
	Seats  int   `json:"seats"`
	HoldMS int64 `json:"hold_ms,omitempty"`
}

// Claim is a buyer's wish for a seat.
type Claim struct {
	Seat  int    `json:"seat"`
	Buyer string `json:"buyer"`
}

// Reservation says how long a hold lasts.
type Reservation struct {
	ExpiresAt time.Time `json:"expires_at"`
}

// Ticket is a seat that has been bought.
type Ticket struct {
	Show  ShowID `json:"show"`
	Seat  int    `json:"seat"`
	Buyer string `json:"buyer"`
}

// Plan is what everybody may see of a show. It names no buyer.
type Plan struct {
	Seats int   `json:"seats"`
	Free  int   `json:"free"`
	Held  []int `json:"held"`
	Sold  []int `json:"sold"`
}

// Change takes a Plan to the next one.
type Change struct {
	Seat   int    `json:"seat"`
	Status Status `json:"status"`
	Free   int    `json:"free"`
}

// The show, and what the outside can do with one.
var (
	Show = sk.Entity[ShowID, House]("show")

	Open    = sk.Command[Opening, Plan](Show, "open", sk.Public)
	Hold    = sk.Command[Claim, Reservation](Show, "hold", sk.Public)
	Release = sk.Command[Claim, sk.None](Show, "release", sk.Public)
	Buy     = sk.Command[Claim, Ticket](Show, "buy", sk.Public)

	Availability = sk.View[Plan](Show)
	Opened       = sk.Event[Plan](Show, "opened")
	SeatChanged  = sk.Event[Change](Show, "seat")
)

// expire is the command of a hold's timer.
var expire = sk.Command[Claim, sk.None](Show, "expire")
