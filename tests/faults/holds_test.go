package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
)

// In a transfer between these the payer is held, and the payee decides.
var (
	payer = bank.Wallet{Type: bank.Indexed, ID: "payer"}
	payee = bank.Wallet{Type: bank.Plain, ID: "payee"}
)

const paid = 7

// newBankRig has no worker yet. Its leases, and the calls of its teller, outlast a stalled transfer on a busy machine.
func newBankRig(t *testing.T, env ...string) (*rig, *bank.Teller) {
	t.Helper()
	patient := []string{"SHARDKEEL_LEASE_TTL=10s", "SHARDKEEL_PING_TIMEOUT=5s", "SHARDKEEL_CALL_TIMEOUT=20s"}
	r := newRig(t, redistest.Real(t), append(patient, env...)...)
	r.program, r.typ = bank.WorkerPackage, bank.Plain
	g := r.Gateway()
	return r, &bank.Teller{T: t, History: r.history, Gateway: func() *harness.Client { return g.Client }}
}

// startApart starts a worker for each type.
func (r *rig) startApart() (holding, deciding *worker) {
	r.t.Helper()
	r.startWorker("BANK_ONLY=" + bank.Indexed)
	r.startWorker("BANK_ONLY=" + bank.Plain)
	r.Settle()
	return r.workers[0], r.workers[1]
}

// stalled is a transfer that stands at its decision.
type stalled struct {
	r        *rig
	deciding *worker
	release  func()
	// wait returns once its caller has an answer.
	wait func()
}

func (r *rig) stall(teller *bank.Teller, deciding *worker, decided bool) *stalled {
	r.t.Helper()
	teller.MustView(payer, payee)
	bank.AwaitSettled(r.t, r.Redis)
	s := &stalled{r: r, deciding: deciding}
	var reached func()
	reached, s.release = bank.Stall(deciding.redis, decided)
	s.wait = r.background(func() { teller.Transfer(1, false, []bank.Wallet{payer, payee}, -paid, paid) })
	r.t.Cleanup(s.wait)
	reached()
	held, decisions := bank.Stored(r.Redis, record.KindIntent), bank.Stored(r.Redis, record.KindDecision)
	if !slices.Equal(held, []bank.Wallet{payer}) || slices.Contains(decisions, payee) != decided {
		r.t.Fatalf("%v have intents and %v decisions; decided is %t", held, decisions, decided)
	}
	return s
}

// kill ends workers, and has them downed at once. If the coordinator's is among them, what the stall holds is lost.
func (s *stalled) kill(victims ...*worker) {
	s.r.t.Helper()
	for _, w := range victims {
		s.r.kill(w)
		w.redis.Cut()
	}
	s.release()
	for _, w := range victims {
		// It may be down already.
		s.r.gateway(1).AdminAPI.Do(http.MethodPost, "/v1/cluster/members/"+w.UID()+"/down", "")
	}
}

func wantPaid(t *testing.T, teller *bank.Teller, cents int) {
	t.Helper()
	if got := teller.Audit(payer, payee); got[1].Cents != cents {
		t.Errorf("the wallets are %+v, want %d cents moved", got, cents)
	}
}

// No call wakes the entities, so the new owners must find the intent and the decision by themselves.
func TestNothingStaysHeldAfterAKill(t *testing.T) {
	t.Parallel()
	r, teller := newBankRig(t)
	defer r.verify()
	r.startApart()
	moved := 0
	for _, c := range []struct {
		victims []bank.Wallet
		decided bool
	}{
		{[]bank.Wallet{payee}, false},
		{[]bank.Wallet{payee}, true},
		{[]bank.Wallet{payer}, true},
		{[]bank.Wallet{payer, payee}, false},
		{[]bank.Wallet{payer, payee}, true},
	} {
		t.Logf("%+v", c)
		var victims []*worker
		for _, wallet := range c.victims {
			victims = append(victims, r.hostOf(wallet))
		}
		s := r.stall(teller, r.hostOf(payee), c.decided)
		s.kill(victims...)
		for _, w := range victims {
			r.revive(w)
		}
		bank.AwaitSettled(t, r.Redis)
		s.wait()
		if c.decided {
			moved += paid
		}
		wantPaid(t, teller, moved)
	}
	r.mustPay(teller)
}

// hostOf is for workers that were started apart.
func (r *rig) hostOf(wallet bank.Wallet) *worker {
	return r.workers[slices.IndexFunc(r.workers, func(w *worker) bool { return slices.Contains(w.env, "BANK_ONLY="+wallet.Type) })]
}

func (r *rig) mustPay(teller *bank.Teller) {
	r.t.Helper()
	before := teller.Transfers.Load()
	if result := teller.Transfer(0, true, []bank.Wallet{payee, payer}, paid, -paid); teller.Transfers.Load() == before {
		r.t.Fatalf("a transfer got %s", result.Detail)
	}
}

func TestAFullRedisSettlesTransactionsAndTakesNoNewWrites(t *testing.T) {
	t.Parallel()
	r, teller := newBankRig(t)
	holding, deciding := r.startApart()
	r.mustPay(teller)
	wantPaid(t, teller, paid) // So the index is whole before Redis is full.

	// One intent is applied from memory, and one by a new owner that has to load it.
	free := func() {}
	for n, dies := range []bool{false, true} {
		free()
		var victims []*worker
		if dies {
			r.startWorker(holding.env...)
			r.Settle()
			victims = append(victims, r.ownerOf(payer))
		}
		s := r.stall(teller, deciding, true)
		free = r.fill()
		s.kill(victims...)
		bank.AwaitSettled(t, r.Redis)
		s.wait()
		wantPaid(t, teller, (n+2)*paid)
	}

	g := teller.Gateway()
	for _, steps := range [][]string{
		{payer.Add(-1, -1), payee.Add(-1, 1)},
		{payer.Add(-1, 0), payee.Step("read", "null")},
		{payer.Step("delete", "null"), payee.Add(-1, 0)},
	} {
		for _, key := range []string{"", "full"} {
			bank.Transact(g, key, steps...).WantRefusal(t, http.StatusServiceUnavailable, call.CodeUnavailable)
		}
	}
	wantPaid(t, teller, 3*paid)
	r.verify()

	// A key is kept only where something is removed.
	bank.Transact(g, "first", payer.Step("delete", "null"), payee.Step("read", "null")).Want(t, http.StatusOK)
	bank.Transact(g, "again", payer.Step("delete", "null"), payee.Step("read", "null")).WantRefusal(t, http.StatusServiceUnavailable, call.CodeUnavailable)
	bank.Transact(g, "", payer.Step("delete", "null"), payee.Step("delete", "null")).Want(t, http.StatusOK)
	bank.AwaitSettled(t, r.Redis)
	if left := (&storm{rig: r}).stored("e:", "x:"); len(left) > 0 {
		t.Errorf("the deletes have left %q", left)
	}
}

func TestATypeStaysWhileATransactionNeedsIt(t *testing.T) {
	t.Parallel()
	r, teller := newBankRig(t)
	defer r.verify()
	holding, deciding := r.startApart()
	r.mustPay(teller)
	remove := func(typ string) (resp *harness.Response) {
		harness.Eventually(t, "the hosts of "+typ+" to be gone", func(context.Context) error {
			if resp = r.gateway(1).AdminAPI.Do(http.MethodDelete, "/v1/cluster/types/"+typ+"?confirm="+typ, ""); strings.Contains(resp.Problem.Detail, "worker-") {
				return fmt.Errorf("got %v", resp)
			}
			return nil
		})
		return resp
	}
	wantKept := func(typ string) {
		t.Helper()
		if resp := remove(typ); resp.Status != http.StatusConflict || !strings.Contains(resp.Problem.Detail, "transaction") {
			t.Fatalf("got %v, want 409 for a transaction", resp)
		}
		local := harness.Start(t, r.Spec("local", bank.WorkerPackage, "BANK_ONLY="+typ, "BANK_LOCAL=on").AsWorker())
		if code := local.Wait(); code == 0 || !strings.Contains(local.Output(), "not settled") {
			t.Fatalf("a worker with %s as a local region exited with %d: %s", typ, code, local.Output())
		}
	}

	s := r.stall(teller, deciding, true)
	s.kill(holding, deciding)
	wantKept(bank.Indexed)
	wantKept(bank.Plain)
	s.wait()
	holding, deciding = r.startApart()
	wantPaid(t, teller, 2*paid)

	// With no decision the coordinator's type can go, and its holder then has nobody to ask.
	s = r.stall(teller, deciding, false)
	s.kill(holding, deciding)
	s.wait()
	remove(bank.Indexed).Want(t, http.StatusConflict)
	remove(bank.Plain).Want(t, http.StatusNoContent)
	r.revive(holding)
	bank.AwaitSettled(t, r.Redis)
	if got := teller.MustView(payer); got[0].Cents != -2*paid {
		t.Errorf("the payer is %+v, with a transfer that was never decided", got)
	}
}
