package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// newSingletonRig is a rig whose workers host singletons, and no lists.
func newSingletonRig(t *testing.T, workers int, env ...string) *rig {
	t.Helper()
	r := newRig(t, redistest.Real(t), append(env, "SHARDKEEL_BUILTINS=sequence")...)
	r.program = "github.com/shardkeel/shardkeel/tests/faults/singletonworker"
	for range workers {
		r.startWorker()
	}
	for _, w := range r.workers {
		w.UID()
	}
	return r
}

// sequenceHost waits until the second gateway sees the sequence with a worker
// whose UID is not the given one.
func (r *rig) sequenceHost(except string) (host *worker) {
	r.t.Helper()
	harness.Eventually(r.t, "the sequence to have a host other than "+cmp.Or(except, "none"), func(context.Context) error {
		resp := r.gateway(1).AdminAPI.Do(http.MethodGet, "/v1/cluster/singletons", "")
		var body struct {
			Singletons []struct{ Name, Owner string }
		}
		_ = json.Unmarshal([]byte(resp.Body), &body) // A failure lists none.
		for _, s := range body.Singletons {
			for _, host = range r.workers {
				if s.Name == "sequence" && s.Owner != except && s.Owner == host.UID() {
					return nil
				}
			}
		}
		return fmt.Errorf("got %v", resp)
	})
	return host
}

// A draw is a call that was given a value.
type draw struct {
	value        int64
	began, ended time.Duration
}

// draws is the history of the sequence.
type draws struct {
	mu      sync.Mutex
	given   []draw
	unknown int64
}

// next records one call, and reports whether it was given a value. It is safe on any goroutine.
func (d *draws) next(r *rig, g *gateway) bool {
	began := r.history.Now()
	resp := g.Do(http.MethodPost, "/v1/singletons/sequence/next", "")
	ended := r.history.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	var body struct{ Value int64 }
	switch {
	case resp.Status == http.StatusOK && json.Unmarshal([]byte(resp.Body), &body) == nil:
		d.given = append(d.given, draw{body.Value, began, ended})
		return true
	case resp.Unknown():
		d.unknown++
	case resp.Problem.Code != call.CodeUnavailable && resp.Problem.Code != call.CodeBusy:
		r.t.Errorf("honest errors: no fault explains %v", resp)
	}
	return false
}

// check returns the first violation. Calls must have ended.
func (d *draws) check() error {
	slices.SortFunc(d.given, func(a, b draw) int { return cmp.Compare(a.value, b.value) })
	var previous, latest draw // Of the smaller values, latest's call began last.
	for _, this := range d.given {
		if this.value <= previous.value {
			return fmt.Errorf("one writer: %+v repeats a value, or is below 1", this)
		}
		if this.ended < latest.began {
			return fmt.Errorf("one writer: %+v began after %+v ended, and got a smaller value", latest, this)
		}
		if previous = this; this.began > latest.began {
			latest = this
		}
	}
	if skipped := previous.value - int64(len(d.given)); skipped > d.unknown {
		return fmt.Errorf("honest errors: %d numbers were skipped, and only %d calls were unknown", skipped, d.unknown)
	}
	return nil
}

func TestTheSequenceCheckerFails(t *testing.T) {
	for name, d := range map[string]*draws{
		"a repeat":           {given: []draw{{1, 0, 9}, {1, 0, 9}}},
		"a step back":        {given: []draw{{1, 5, 6}, {2, 0, 9}, {3, 1, 2}}},
		"an unexplained gap": {given: []draw{{1, 0, 1}, {4, 2, 3}}, unknown: 1},
	} {
		if d.check() == nil {
			t.Errorf("the checker accepts %s", name)
		}
	}
}

// A hostFault strikes the sequence's host, and is healed once another worker has served.
type hostFault struct {
	name   string
	inject func(r *rig, host *worker, uid string) (heal func())
}

var hostFaults = []hostFault{
	{"SIGKILL between a commit and its reply", func(r *rig, w *worker, _ string) func() {
		reply := w.redis.Inject(redistest.Rule{Match: isWrite, Action: redistest.HoldReply, Times: 1})
		reply.Wait()
		r.kill(w)
		reply.Release()
		return func() { r.revive(w) }
	}},
	{"SIGSTOP", func(r *rig, w *worker, uid string) func() {
		w.Freeze()
		return func() { w.Thaw(); r.awaitRejoin(w, uid) }
	}},
	{"SIGTERM", func(r *rig, w *worker, _ string) func() {
		r.term(w)
		return func() { r.revive(w) }
	}},
	{"cut from Redis", func(r *rig, w *worker, uid string) func() {
		r.cut(w.redis)
		return func() { w.redis.Heal(); r.awaitRejoin(w, uid) }
	}},
	{"cut from gateways", func(r *rig, w *worker, _ string) func() {
		r.cut(w.link)
		return w.link.Heal
	}},
	{"downed", func(r *rig, w *worker, uid string) func() {
		r.gateway(1).Down(uid)
		return func() { r.awaitRejoin(w, uid) }
	}},
	// The first gateway goes on calling the old host, and only the fence stops it.
	{"downed, and neither it nor a gateway told", func(r *rig, w *worker, uid string) func() {
		r.gateway(0).redis.BlackHole()
		control := w.redis.Inject(redistest.Rule{Match: isControl, Action: redistest.HoldRequest})
		w.redis.Cut()
		r.sequenceHost(uid)
		return func() {
			control.Release()
			r.gateway(0).redis.Heal()
			r.awaitRejoin(w, uid)
		}
	}},
}

func TestTheSequenceNeverRepeats(t *testing.T) {
	t.Parallel()
	r, d := newSingletonRig(t, 3), &draws{}
	served := func(g *gateway) {
		r.await("a value through "+g.Name, func() bool { return d.next(r, g) })
	}
	r.sequenceHost("")
	r.await("the first gateway to know the sequence", func() bool {
		return strings.Contains(r.gateway(0).AdminAPI.Do(http.MethodGet, "/v1/cluster/singletons", "").Body, `"sequence"`)
	})

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer func() {
		stop()
		load.Wait()
		if err := d.check(); err != nil {
			t.Error(err)
		}
		t.Logf("%d values, %d unknown calls", len(d.given), d.unknown)
	}()
	for client := range clients / 2 {
		load.Go(func() {
			for ctx.Err() == nil {
				d.next(r, r.gateway(client%2))
				time.Sleep(time.Duration(client+1) * 3 * time.Millisecond)
			}
		})
	}
	for _, i := range r.rand.Perm(len(hostFaults)) {
		served(r.gateway(0))
		host := r.sequenceHost("")
		uid := host.UID()
		t.Logf("%v, %s: %s", r.history.Now().Round(time.Millisecond), host.Name, hostFaults[i].name)
		heal := hostFaults[i].inject(r, host, uid)
		r.sequenceHost(uid)
		served(r.gateway(1))
		d.next(r, r.gateway(0))
		heal()
	}
	served(r.gateway(0))
}
