package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/history"
)

// TestOneWriter holds a history through every fault to all the guarantees that it can show.
func TestOneWriter(t *testing.T) {
	t.Parallel()
	chosen := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !strings.Contains(f.name, *only) })
	if len(chosen) == 0 {
		t.Fatalf("no fault's name contains %q", *only)
	}
	r := newRig(t, redistest.Real(t, redistest.AppendOnly()))
	defer r.verify()
	// One worker passivates all the time, so that loads race with the faults too.
	r.startWorker("SHARDKEEL_ENTITY_MAX_IDLE=1ms")
	r.up(2).startLoad()

	r.rand.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	for _, f := range chosen {
		r.survive(f)
	}
	if *long > 0 {
		r.addNoise()
	}
	for end := time.Now().Add(*long); time.Now().Before(end) && !t.Failed(); {
		r.survive(chosen[r.rand.IntN(len(chosen))])
	}
	for _, w := range r.workers {
		if n := r.metric(w, "shardkeel_redis_rollbacks_total"); n > 0 {
			t.Errorf("%s counts %v rollbacks of a Redis that lost nothing", w.Name, n)
		}
	}
	r.readBack()
	t.Logf("in all: %v", r.tally(0))
}

// survive injects a fault, and waits until every shard serves again.
func (r *rig) survive(f fault) {
	r.t.Helper()
	began := r.history.Now()
	r.history.Note(f.name)
	defer func() {
		r.t.Logf("%v to %v, %s: %v", began.Round(time.Millisecond), r.history.Now().Round(time.Millisecond), f.name, r.tally(began))
	}()
	f.inject(r)
	r.history.Note("healed")
	r.awaitService()
}

// addNoise troubles a few scripts in every hundred from now on, whatever other
// fault is in force. It spares those that a fault may be waiting for.
func (r *rig) addNoise() {
	actions := []redistest.Action{redistest.DropRequest, redistest.DropReply, redistest.Duplicate, redistest.DelayReply}
	for _, w := range r.workers {
		random := rand.New(rand.NewPCG(r.rand.Uint64(), 0)) // The proxy matches under its lock.
		sometimes := func(c redistest.Command) bool {
			return c.IsScript() && !isControl(c) && !c.Contains("e:own") && random.IntN(100) == 0
		}
		for _, action := range actions {
			w.redis.Inject(redistest.Rule{Match: sometimes, Action: action, Delay: 30 * time.Millisecond})
		}
	}
}

// The same fault passes in TestOneWriter, so the fence is what makes the difference.
func TestTheCheckerFailsWithoutTheFence(t *testing.T) {
	t.Parallel()
	// With the default lease the owner is not downed before its time.
	r := newRig(t, redistest.Real(t), "SHARDKEEL_LEASE_TTL=5s")
	// Redis never learns the real script's hash, so each commit comes with its source.
	const fence = "if fence == expected then"
	unfence := redistest.Rule{Match: func(c redistest.Command) bool { return c.Contains(fence) }, Action: redistest.Rewrite, Old: fence, New: "if true then"}
	for range 2 {
		proxy := r.Redis.Proxy()
		proxy.Inject(unfence)
		r.launch(&worker{redis: proxy, link: redistest.NewTCPProxy(t, "")})
	}
	deposeOwner(r.up(0))
	violations := r.history.Violations()
	if len(violations) == 0 {
		t.Fatal("two workers served one id with no fence between them, and the checker found nothing")
	}
	for _, v := range violations {
		if t.Log(v); v.Guarantee != history.OneWriter && v.Guarantee != history.NoAnswerBeforeCommit {
			t.Errorf("got %v, want a stale read or a lost write", v)
		}
	}
}
