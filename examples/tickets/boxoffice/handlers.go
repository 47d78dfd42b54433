package boxoffice

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

var (
	errOpening = sk.Reject(http.StatusBadRequest, "invalid_show", fmt.Sprintf("give 1 to %d seats, and a hold_ms of at most %d", MaxSeats, MaxHold.Milliseconds()))
	errBuyer   = sk.Reject(http.StatusBadRequest, "invalid_buyer", fmt.Sprintf("a buyer's name has 1 to %d bytes", maxBuyerBytes))
	errOpen    = sk.Reject(http.StatusConflict, "already_open", "the show is on sale already")
	errNoSeat  = sk.Reject(http.StatusNotFound, "no_seat", "the show has no such seat, or is not on sale")
	errTaken   = sk.Reject(http.StatusConflict, "seat_taken", "the seat is held or sold; choose another")
	errNoHold  = sk.Reject(http.StatusConflict, "no_hold", "the buyer does not hold this seat; the hold may have expired")
)

// Register makes app a host of shows.
func Register(app *sk.App) {
	Open.Handle(app, open)
	Hold.Handle(app, hold)
	Buy.Handle(app, buy)
	Release.Handle(app, release)
	// A cancelled timer never runs, so one that does run finds its hold standing.
	expire.Handle(app, release)
	Availability.Handle(app, func(_ *sk.Turn, h *House) (Plan, error) { return h.plan(), nil })
}

func open(t *sk.Turn, h *House, in Opening) (Plan, error) {
	switch {
	case in.Seats < 1 || in.Seats > MaxSeats || in.HoldMS < 0 || in.HoldMS > MaxHold.Milliseconds():
		return Plan{}, errOpening
	case h.Seats > 0:
		return Plan{}, errOpen
	}
	*h = House{Seats: in.Seats, Hold: cmp.Or(time.Duration(in.HoldMS)*time.Millisecond, MaxHold), Taken: map[int]Place{}}
	Opened.Emit(t, h.plan())
	return h.plan(), nil
}

func hold(t *sk.Turn, h *House, in Claim) (Reservation, error) {
	switch _, taken := h.Taken[in.Seat]; {
	case in.Buyer == "" || len(in.Buyer) > maxBuyerBytes:
		return Reservation{}, errBuyer
	case in.Seat < 1 || in.Seat > h.Seats:
		return Reservation{}, errNoSeat
	case taken:
		return Reservation{}, errTaken
	}
	until := t.Now().Add(h.Hold)
	expire.SetTimer(t, in.timer(), sk.At(until), in)
	h.set(t, in, Held)
	return Reservation{until}, nil
}

func buy(t *sk.Turn, h *House, in Claim) (Ticket, error) {
	return Ticket{Show.ID(t), in.Seat, in.Buyer}, h.endHold(t, in, Sold)
}

func release(t *sk.Turn, h *House, in Claim) (sk.None, error) {
	return sk.None{}, h.endHold(t, in, Free)
}

func (c Claim) timer() string { return "hold/" + strconv.Itoa(c.Seat) }

func (h *House) endHold(t *sk.Turn, c Claim, to Status) error {
	if h.Taken[c.Seat] != (Place{c.Buyer, Held}) {
		return errNoHold
	}
	t.CancelTimer(c.timer())
	h.set(t, c, to)
	return nil
}

// set is the only way in which a seat changes, so viewers miss nothing.
func (h *House) set(t *sk.Turn, c Claim, to Status) {
	if to == Free {
		delete(h.Taken, c.Seat)
	} else {
		h.Taken[c.Seat] = Place{c.Buyer, to}
	}
	SeatChanged.Emit(t, Change{c.Seat, to, h.Seats - len(h.Taken)})
}

func (h *House) plan() Plan {
	p := Plan{Seats: h.Seats, Free: h.Seats - len(h.Taken)}
	for _, seat := range slices.Sorted(maps.Keys(h.Taken)) {
		if h.Taken[seat].Status == Sold {
			p.Sold = append(p.Sold, seat)
		} else {
			p.Held = append(p.Held, seat)
		}
	}
	return p
}
