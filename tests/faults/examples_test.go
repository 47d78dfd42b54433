package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/examples/tickets/boxoffice"
	"github.com/shardkeel/shardkeel/examples/wallet/bank"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestTransfersConserveMoney(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	// The wallets below usable work. The next are frozen, and the rest were never opened.
	const transfers, usable, opened, wallets, deposit = 10_000, 90, 95, 100, 100_000
	s := newStorm(t, "github.com/shardkeel/shardkeel/examples/wallet", "wallet")
	id := func(n int) string { return fmt.Sprint("w", n) }
	var want [opened]atomic.Int64
	for n := range opened {
		want[n].Store(deposit)
		s.ok(s.keyed("open", "wallet", id(n), "deposit", fmt.Sprintf(`{"cents":%d}`, deposit)), nil)
		if n >= usable {
			s.ok(s.keyed("freeze", "wallet", id(n), "freeze", `{"frozen":true}`), nil)
		}
	}

	var credited, refunded, refused atomic.Int64
	s.through(everyBlow, transfers, 64, func(i int) {
		random := rand.New(rand.NewPCG(s.seed, uint64(i)))
		from, to, cents := random.IntN(usable), random.IntN(wallets), 1+random.Int64N(deposit/5)
		send := s.keyed
		if random.IntN(10) == 0 {
			send = s.twice
		}
		switch resp := send(fmt.Sprint("key-", i), "wallet", id(from), "transfer", fmt.Sprintf(`{"to":%q,"cents":%d}`, id(to), cents)); {
		case resp.Problem.Code == "insufficient_funds":
			refused.Add(1)
		case resp.Status != http.StatusOK:
			t.Errorf("no fault explains %v", resp)
		case to >= usable:
			refunded.Add(1)
		default:
			credited.Add(1)
			want[from].Add(-cents)
			want[to].Add(cents)
		}
	})
	s.awaitQuiet()

	// The answers fix every balance, so a loss and a repeat cannot hide each other.
	var total int64
	for n := range opened {
		var got bank.Account
		s.get(harness.EntityPath("wallet", id(n)), &got)
		if total += got.Cents; got.Cents != want[n].Load() || got.Cents < 0 || got.Pending != 0 {
			t.Errorf("%s is %+v, want %d cents and none pending", id(n), got, want[n].Load())
		}
	}
	if total != opened*deposit {
		t.Errorf("the wallets hold %d cents, of %d deposited", total, opened*deposit)
	}
	t.Logf("%d credited, %d refunded, %d refused", credited.Load(), refunded.Load(), refused.Load())
	if min(credited.Load(), refunded.Load(), refused.Load()) == 0 {
		t.Error("want some transfers of each kind")
	}
	s.wantRepeats()
}

func TestNoTicketIsSoldTwice(t *testing.T) {
	t.Parallel()
	const buyers, shows, seats = 1500, 6, 60
	s := newStorm(t, "github.com/shardkeel/shardkeel/examples/tickets", "show")
	id := func(n int) string { return idIn(n, "show") }
	for n := range shows {
		// A hold ends sooner than a frozen worker's lease, so expiries race with purchases.
		s.ok(s.keyed("open", "show", id(n), "open", fmt.Sprintf(`{"seats":%d,"hold_ms":700}`, seats)), nil)
	}

	var mu sync.Mutex
	var sold [shows][]int
	s.through(everyBlow, buyers, 16, func(i int) {
		random := rand.New(rand.NewPCG(s.seed, uint64(i)))
		// The crowd moves along the rows, so that seats are fought over to the end.
		show, seat := random.IntN(shows), 1+(i*seats/buyers+random.IntN(6))%seats
		claim := fmt.Sprintf(`{"seat":%d,"buyer":"b%d"}`, seat, i)
		step := func(method, refusal string) bool {
			resp := s.twice(fmt.Sprint(method, i), "show", id(show), method, claim)
			if resp.Status != http.StatusOK && resp.Problem.Code != refusal {
				t.Errorf("no fault explains %v", resp)
			}
			return resp.Status == http.StatusOK
		}
		// One in four walks away from a hold.
		if step("hold", "seat_taken") && random.IntN(4) > 0 && step("buy", "no_hold") {
			mu.Lock()
			defer mu.Unlock()
			sold[show] = append(sold[show], seat)
		}
	})

	for n, tickets := range sold {
		var plan boxoffice.Plan
		harness.Eventually(t, "the holds of "+id(n)+" to expire", func(context.Context) error {
			if s.get(harness.EntityPath("show", id(n)), &plan); len(plan.Held) > 0 {
				return fmt.Errorf("%v are held", plan.Held)
			}
			return nil
		})
		// The plan lists a seat once, so a second ticket for it makes a difference.
		if slices.Sort(tickets); len(tickets) == 0 || !slices.Equal(tickets, plan.Sold) {
			t.Errorf("the buyers of %s have tickets for\n%v, and it has sold\n%v", id(n), tickets, plan.Sold)
		}
	}
	// An expiry that ran after its purchase would be rejected, and be a dead letter.
	s.awaitQuiet()
	s.wantRepeats()
}
