package faults

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
)

// holdPatience is how long a shard that drains waits for a held entity, to run its stop hook.
const holdPatience = time.Second

// leave sends SIGTERM, calls meanwhile once the cluster knows that the worker is going, and waits for its end.
func (r *rig) leave(w *worker, meanwhile func()) {
	r.t.Helper()
	uid := w.UID()
	if err := w.Signal(syscall.SIGTERM); err != nil {
		r.t.Fatal(err)
	}
	r.awaitGoing(uid)
	meanwhile()
	if code := w.Wait(); code != 0 {
		r.t.Errorf("%s exited with %d after SIGTERM", w.Name, code)
	}
	r.bury(w)
}

func (r *rig) awaitGoing(uid string) {
	r.t.Helper()
	r.await(uid+" to be going", func() bool {
		members, err := r.gateway(1).Members(r.t.Context())
		return err == nil && !slices.ContainsFunc(members, func(m admin.Member) bool { return m.UID == uid && m.Status == "up" && !m.Drained })
	})
}

func TestNoTransactionFailsInAHandOffOrADrain(t *testing.T) {
	t.Parallel()
	r, teller := newBankRig(t, "BANK_HOOKS=on")
	defer r.verify()
	for range 3 {
		r.startWorker()
	}
	r.Settle()
	teller.Keyless, teller.Calm = true, true
	load := teller.Start(r.seed, bank.Spread)
	r.stopLoad = load.Stop

	for _, as := range []role{holder, coordinator} {
		load.Await(10)
		w, releaseReply := r.catch(as)
		uid := w.UID()
		r.gateway(1).Drain(uid)
		r.awaitGoing(uid)
		releaseReply()
		r.awaitRelieved(uid)
		r.resume(uid)
		r.Settle()

		load.Await(10)
		w, releaseReply = r.catch(as)
		r.leave(w, releaseReply)
		r.revive(w)
		r.Settle()
	}
	load.Stop()
	bank.AwaitSettled(t, r.Redis)

	var stops, missed int
	for _, s := range load.Audit() {
		stops, missed = stops+s.Stops, missed+s.Missed
	}
	var slowest time.Duration
	for _, op := range r.history.Ops() {
		slowest = max(slowest, op.Return-op.Call)
	}
	t.Logf("%d transfers, of which the slowest call took %v; %d stop hooks ran, and %d did not", teller.Transfers.Load(), slowest, stops, missed)
	// On a machine so busy that a call outlasts a drain's patience, a hook may rightly be left out.
	if stops == 0 || missed > 0 && slowest < holdPatience {
		t.Error("want every entity that moved to have run its stop hook")
	}
}
