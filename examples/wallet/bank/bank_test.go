package bank_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/wallet/bank"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestTransferArrivesOnce(t *testing.T) {
	shardkeeltest.Run(t, bank.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		deposit(t, k, "alice", 100)
		deposit(t, k, "bob", 1)
		for range 2 {
			left, err := bank.Transfer.Call(t.Context(), k.As("app"), "alice", bank.Order{To: "bob", Cents: 30}, sk.IdempotencyKey("rent"))
			if err != nil || left.Cents != 70 {
				t.Fatalf("the transfer left %d, %v; want 70", left.Cents, err)
			}
			k.Restart()
		}
		wantCents(t, k, "alice", 70)
		wantCents(t, k, "bob", 31)
	})
}

func TestRejectedTransferIsRefunded(t *testing.T) {
	shardkeeltest.Run(t, bank.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		deposit(t, k, "alice", 100)
		deposit(t, k, "rich", bank.MaxCents)
		deposit(t, k, "suspect", 1)
		if _, err := bank.Freeze.Call(t.Context(), k.Cluster(), "suspect", bank.Freezing{Frozen: true}); err != nil {
			t.Fatal(err)
		}
		for _, to := range []bank.AccountID{"nobody", "suspect", "rich"} {
			if _, err := bank.Transfer.Call(t.Context(), k.Cluster(), "alice", bank.Order{To: to, Cents: 60}); err != nil {
				t.Fatal(err)
			}
			wantCents(t, k, "alice", 100)
		}
		want := []bank.Refund{{Cents: 60, Reason: "no_account"}, {Cents: 60, Reason: "frozen"}, {Cents: 60, Reason: "wallet_full"}}
		if got := shardkeeltest.Events(k, bank.Refunded, "alice"); !slices.Equal(got, want) {
			t.Errorf("the refunds are %v, want %v", got, want)
		}
	})
}

func TestBadTransfersMoveNothing(t *testing.T) {
	shardkeeltest.Run(t, bank.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		deposit(t, k, "alice", 100)
		deposit(t, k, "bob", 1)
		for cents, want := range map[int64]string{101: "insufficient_funds", 0: "invalid_amount", -1: "invalid_amount"} {
			_, err := bank.Transfer.Call(t.Context(), k.Cluster(), "alice", bank.Order{To: "bob", Cents: cents})
			if code(err) != want {
				t.Errorf("a transfer of %d gave %v, want %s", cents, err, want)
			}
		}
		wantCents(t, k, "alice", 100)
		wantCents(t, k, "bob", 1)
	})
}

func TestRandomTransfersConserveMoney(t *testing.T) {
	const wallets, each = 8, 1000
	seed := rand.Uint64()
	t.Log("seed", seed)
	name := func(i int) bank.AccountID { return bank.AccountID(fmt.Sprint("w", i)) }
	shardkeeltest.Run(t, bank.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		for i := range wallets {
			deposit(t, k, name(i), each)
		}
		random := rand.New(rand.NewPCG(seed, 0))
		for range 3 {
			var calls sync.WaitGroup
			for range 100 {
				// The last receiver does not exist.
				from, order := name(random.IntN(wallets)), bank.Order{To: name(random.IntN(wallets + 1)), Cents: 1 + random.Int64N(400)}
				cluster := k.Cluster()
				calls.Go(func() {
					if _, err := bank.Transfer.Call(t.Context(), cluster, from, order); err != nil && code(err) != "insufficient_funds" {
						t.Error(err)
					}
				})
			}
			calls.Wait()
			k.Restart()
		}
		var total int64
		for i := range wallets {
			total += balance(t, k, name(i))
		}
		if dead := k.DeadLetters(); total != wallets*each || len(dead) > 0 {
			t.Errorf("the wallets hold %d, want %d; dead letters: %v", total, wallets*each, dead)
		}
	})
}

func deposit(t *testing.T, k *shardkeeltest.Kit, id bank.AccountID, cents int64) {
	t.Helper()
	if _, err := bank.Deposit.Call(t.Context(), k.Cluster(), id, bank.Money{Cents: cents}); err != nil {
		t.Fatal(err)
	}
}

// balance is a wallet's once its transfers have settled.
func balance(t *testing.T, k *shardkeeltest.Kit, id bank.AccountID) int64 {
	t.Helper()
	k.Settle()
	a, err := bank.Statement.Get(t.Context(), k.Cluster(), id)
	if err != nil || a.Pending != 0 {
		t.Fatalf("%s is %+v, %v; want nothing pending", id, a, err)
	}
	return a.Cents
}

func wantCents(t *testing.T, k *shardkeeltest.Kit, id bank.AccountID, want int64) {
	t.Helper()
	if got := balance(t, k, id); got != want {
		t.Errorf("%s has %d cents, want %d", id, got, want)
	}
}

func code(err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return e.Code
	}
	return ""
}
