package boxoffice_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/tickets/boxoffice"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const gala = "gala"

var (
	ann = boxoffice.Claim{Seat: 1, Buyer: "ann"}
	ben = boxoffice.Claim{Seat: 1, Buyer: "ben"}
)

// onSale runs a test with a show of three seats.
func onSale(t *testing.T, test func(*testing.T, *shardkeeltest.Kit)) {
	shardkeeltest.Run(t, boxoffice.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Open, boxoffice.Opening{Seats: 3}, "")
		test(t, k)
	})
}

func TestHoldExpires(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Hold, ann, "")
		k.Advance(boxoffice.MaxHold - time.Millisecond)
		try(t, k, boxoffice.Hold, ben, "seat_taken")
		k.Advance(time.Millisecond)
		try(t, k, boxoffice.Buy, ann, "no_hold")
		try(t, k, boxoffice.Hold, ben, "")
		wantChanges(t, k, boxoffice.Held, boxoffice.Free, boxoffice.Held)
	})
}

func TestHoldExpiresDuringAnOutage(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Hold, ann, "")
		k.Outage(time.Hour)
		wantChanges(t, k, boxoffice.Held, boxoffice.Free)
	})
}

func TestSoldSeatStaysSold(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Hold, ann, "")
		try(t, k, boxoffice.Buy, ben, "no_hold")
		try(t, k, boxoffice.Buy, ann, "")
		k.Advance(30 * 24 * time.Hour)
		try(t, k, boxoffice.Release, ann, "no_hold")
		try(t, k, boxoffice.Open, boxoffice.Opening{Seats: 3}, "already_open")
		wantChanges(t, k, boxoffice.Held, boxoffice.Sold)
		plan, err := boxoffice.Availability.Get(t.Context(), k.Cluster(), gala)
		if err != nil || plan.Free != 2 || !slices.Equal(plan.Sold, []int{1}) {
			t.Errorf("the plan is %+v, %v", plan, err)
		}
	})
}

func TestReleasedHoldDoesNotEndTheNext(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Hold, ann, "")
		k.Advance(time.Minute)
		try(t, k, boxoffice.Release, ann, "")
		try(t, k, boxoffice.Hold, ann, "")
		k.Advance(boxoffice.MaxHold - time.Second)
		try(t, k, boxoffice.Buy, ann, "")
	})
}

func TestOneOfManyBuyersGetsTheSeat(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var buyers sync.WaitGroup
		var sold atomic.Int32
		shop := k.As("shop")
		for i := range 50 {
			buyers.Go(func() {
				claim := boxoffice.Claim{Seat: 1, Buyer: fmt.Sprint("buyer", i)}
				_, _ = boxoffice.Hold.Call(t.Context(), shop, gala, claim) // Even those refused try to buy.
				if _, err := boxoffice.Buy.Call(t.Context(), shop, gala, claim); err == nil {
					sold.Add(1)
				}
			})
		}
		if buyers.Wait(); sold.Load() != 1 {
			t.Errorf("the seat was sold %d times", sold.Load())
		}
	})
}

func TestBadClaims(t *testing.T) {
	onSale(t, func(t *testing.T, k *shardkeeltest.Kit) {
		try(t, k, boxoffice.Hold, boxoffice.Claim{Seat: 0, Buyer: "ann"}, "no_seat")
		try(t, k, boxoffice.Hold, boxoffice.Claim{Seat: 4, Buyer: "ann"}, "no_seat")
		try(t, k, boxoffice.Hold, boxoffice.Claim{Seat: 1}, "invalid_buyer")
		try(t, k, boxoffice.Buy, boxoffice.Claim{Seat: 1}, "no_hold")
		wantChanges(t, k)
	})
}

// try makes a REST call that must be rejected with a code, or succeed if that is empty.
func try[In, Out any](t *testing.T, k *shardkeeltest.Kit, m *sk.CommandMethod[boxoffice.ShowID, boxoffice.House, In, Out], in In, want string) {
	t.Helper()
	_, err := m.Call(t.Context(), k.As("shop"), gala, in)
	if e, failed := errors.AsType[*sk.Error](err); failed && e.Code != want || !failed && want != "" {
		t.Fatalf("%+v gave %v, want %q", in, err, want)
	}
}

// wantChanges checks what a viewer has seen, and that no timer ran in vain.
func wantChanges(t *testing.T, k *shardkeeltest.Kit, want ...boxoffice.Status) {
	t.Helper()
	var got []boxoffice.Status
	for _, change := range shardkeeltest.Events(k, boxoffice.SeatChanged, gala) {
		got = append(got, change.Status)
	}
	if dead := k.DeadLetters(); !slices.Equal(got, want) || len(dead) > 0 {
		t.Errorf("the seat was %v, want %v; dead letters: %v", got, want, dead)
	}
}
