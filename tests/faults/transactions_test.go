package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
	"github.com/shardkeel/shardkeel/tests/history"
)

// A role is the part that a worker has in the transaction at which it is hit.
type role struct {
	name   string
	commit func(redistest.Command) bool
	stores byte
}

var (
	holder      = role{"a holder", bank.StoresIntent, record.KindIntent}
	coordinator = role{"a coordinator", bank.StoresDecision, record.KindDecision}
)

type namedBlow struct {
	name string
	blow
	role
}

var transactionBlows = []namedBlow{
	{"SIGKILL", kill, holder},
	{"SIGKILL", kill, coordinator},
	{"SIGSTOP", freeze, holder},
	{"SIGSTOP", freeze, coordinator},
	{"SIGTERM", terminate, coordinator},
	{"a cut from Redis", severRedis, coordinator},
	{"a cut from peers", severLink, holder},
	{"links reset", resetLink, holder},
}

func terminate(s *storm, w *worker, releaseReply func()) {
	uid := w.UID()
	s.leave(w, releaseReply)
	s.awaitRelieved(uid)
	s.revive(w)
}

func severRedis(s *storm, w *worker, releaseReply func()) {
	uid := w.UID()
	s.cut(w.redis)
	releaseReply()
	s.awaitRelieved(uid)
	w.redis.Heal()
	s.awaitRejoin(w, uid)
}

// severLink leaves a worker its Redis. It can still ask coordinators, and they cannot tell it.
func severLink(s *storm, w *worker, releaseReply func()) {
	uid := w.UID()
	s.cut(w.link)
	releaseReply()
	s.awaitRelieved(uid)
	w.link.Heal()
}

// catch returns a worker that has not heard of a commit in that role, once Redis shows what it stored and a held entity.
func (r *rig) catch(as role) (victim *worker, releaseReply func()) {
	r.t.Helper()
	r.await("a commit of "+as.name, func() bool {
		var first atomic.Pointer[worker]
		holds := map[*worker]*redistest.Fault{}
		for _, w := range r.workers {
			holds[w] = w.redis.Inject(redistest.Rule{Action: redistest.HoldReply, Match: func(c redistest.Command) bool {
				return as.commit(c) && (first.CompareAndSwap(nil, w) || first.Load() == w)
			}})
		}
		r.await("a worker to be "+as.name, func() bool { return first.Load() != nil && holds[first.Load()].Hits() > 0 })
		victim = first.Load()
		releaseReply = func() {
			for _, hold := range holds {
				hold.Release()
			}
		}
		// The commit may have been one that the fence refused.
		caught := slices.ContainsFunc(bank.Stored(r.Redis, as.stores), func(w bank.Wallet) bool { return r.ownerOf(w) == victim }) &&
			len(bank.Stored(r.Redis, record.KindIntent)) > 0
		if !caught {
			releaseReply()
		}
		return caught
	})
	return victim, releaseReply
}

// ownerOf returns nil for a wallet that has none.
func (r *rig) ownerOf(wallet bank.Wallet) *worker {
	shards, _ := r.gateway(1).Shards(r.t.Context(), wallet.Type)
	for _, s := range shards {
		for _, w := range r.workers {
			if s.Shard == harness.ShardOf(wallet.ID, len(shards)) && s.Owner == w.UID() {
				return w
			}
		}
	}
	return nil
}

func TestTransactionsAreStrictlySerializable(t *testing.T) {
	t.Parallel()
	chosen := slices.DeleteFunc(slices.Clone(transactionBlows), func(b namedBlow) bool { return !strings.Contains(b.name, *only) })
	if len(chosen) == 0 {
		t.Skipf("no fault's name contains %q", *only)
	}
	s := newStorm(t, bank.WorkerPackage, bank.Plain)
	defer s.verify()
	var lost []*redistest.Fault
	for _, w := range s.workers {
		for _, as := range []role{holder, coordinator} {
			for _, action := range []redistest.Action{redistest.DropRequest, redistest.DropReply} {
				lost = append(lost, w.redis.Inject(redistest.Rule{Match: as.commit, Action: action, Times: 1}))
			}
		}
	}
	teller := &bank.Teller{T: t, History: s.history, Gateway: func() *harness.Client { return s.gateway(rand.IntN(len(s.gateways))).Client }}
	load := teller.Start(s.seed, bank.Spread)
	s.stopLoad = load.Stop

	survive := func(b namedBlow) {
		load.Await(15)
		began := s.history.Now()
		victim, releaseReply := s.catch(b.role)
		s.history.Note(b.name + " of " + b.role.name)
		b.blow(s, victim, releaseReply)
		s.Settle()
		t.Logf("%v, %s of %s: %v", began.Round(time.Millisecond), b.name, b.role.name, s.tally(began))
	}
	s.rand.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	for _, b := range chosen {
		survive(b)
	}
	if *long > 0 {
		s.addNoise()
	}
	for end := time.Now().Add(*long); time.Now().Before(end); {
		b := chosen[s.rand.IntN(len(chosen))]
		b.role = []role{holder, coordinator}[s.rand.IntN(2)]
		survive(b)
	}
	load.Await(15)
	load.Stop()
	bank.AwaitSettled(t, s.Redis)

	// A worker that remembers nothing reads what Redis holds.
	for len(s.workers) > 0 {
		s.kill(s.workers[0])
	}
	s.startWorker()
	load.Audit()
	hit := func(f *redistest.Fault) bool { return f.Hits() > 0 }
	if load.Replays.Load() == 0 || !slices.ContainsFunc(s.duplicators, hit) || !slices.ContainsFunc(lost, hit) {
		t.Error("want some keys replayed, some commits doubled and some lost")
	}
	t.Logf("%d transfers, %d replays; the calls to each entity: %v", load.Transfers.Load(), load.Replays.Load(), s.tally(0))
}

// Without the rewrite the same kill passes, in TestNothingStaysHeldAfterAKill.
func TestTheCheckerFailsWhenADecisionNamesNoIntent(t *testing.T) {
	t.Parallel()
	r, teller := newBankRig(t)
	r.startWorker("BANK_ONLY=" + bank.Indexed)
	rewriter := r.Redis.Proxy()
	rewriter.Inject(redistest.Rule{Match: bank.StoresDecision, Action: redistest.Rewrite, Old: `"intent":"`, New: `"intent":"not `})
	deciding := &worker{redis: redistest.NewProxy(t, rewriter.Addr), link: redistest.NewTCPProxy(t, ""), env: []string{"BANK_ONLY=" + bank.Plain}}
	r.launch(deciding)
	r.Settle()

	stalled := r.stall(teller, deciding, true)
	stalled.kill(deciding)
	r.revive(deciding)
	bank.AwaitSettled(t, r.Redis)
	stalled.wait()
	teller.MustView(payer, payee)
	if v := r.history.Violations(); len(v) != 1 || v[0].Guarantee != history.StrictlySerializable {
		t.Errorf("half a transfer was lost, and the checker found %v", v)
	} else {
		t.Log(v[0])
	}
}
