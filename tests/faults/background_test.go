package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// A clerkRun is one start of singletonworker's background function.
type clerkRun struct {
	node     string
	token    uint64
	overlaps bool // another run still held the file's lock
}

// A clerkRig is a rig whose workers write their runs to one journal.
type clerkRig struct {
	*rig
	dir string
}

func newClerkRig(t *testing.T, workers int, env ...string) clerkRig {
	t.Helper()
	dir := t.TempDir()
	// A fifth of this lease covers the function's lingering on a busy machine too.
	env = append(env, "CLERK_DIR="+dir, "SHARDKEEL_LEASE_TTL=3s")
	r := clerkRig{newSingletonRig(t, workers, env...), dir}
	r.awaitRun(0)
	return r
}

func (r clerkRig) runs() (runs []clerkRun) {
	r.t.Helper()
	journal, err := os.ReadFile(filepath.Join(r.dir, "journal"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.t.Fatal(err)
	}
	for line := range strings.Lines(string(journal)) {
		if !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		var run clerkRun
		if _, err := fmt.Sscan(line, &run.node, &run.token, &run.overlaps); err != nil {
			r.t.Fatalf("the journal has %q: %v", line, err)
		}
		runs = append(runs, run)
	}
	return runs
}

// awaitRun waits for a run beyond the first few.
func (r clerkRig) awaitRun(few int) {
	r.t.Helper()
	r.await("the background function to start", func() bool { return len(r.runs()) > few })
}

// disturb injects a fault into the worker of the latest run, and heals it once another run has begun.
func (r clerkRig) disturb(inject func(*worker) (heal func())) {
	r.t.Helper()
	runs := r.runs()
	at := slices.IndexFunc(r.workers, func(w *worker) bool { return w.Name == runs[len(runs)-1].node })
	if at < 0 {
		r.t.Fatalf("the latest run is on a worker that has ended: %+v", runs)
	}
	heal := inject(r.workers[at])
	r.awaitRun(len(runs))
	heal()
}

// violations lists the runs that overlapped another, or whose token did not grow.
func (r clerkRig) violations() (overlaps, tokens []clerkRun) {
	var last clerkRun
	for _, run := range r.runs() {
		if run.overlaps {
			overlaps = append(overlaps, run)
		}
		// Only a restart in one process can be under the same lock.
		if run.token < last.token || run.token == last.token && run.node != last.node {
			tokens = append(tokens, run)
		}
		last = run
	}
	return overlaps, tokens
}

// No worker is frozen here: a paused function can overlap, and only its token protects.
func TestBackgroundFunctionsNeverOverlap(t *testing.T) {
	t.Parallel()
	r := newClerkRig(t, 3)
	defer func() {
		if overlaps, tokens := r.violations(); len(overlaps)+len(tokens) > 0 {
			t.Errorf("one background function: %+v overlapped, and the tokens of %+v did not grow", overlaps, tokens)
		}
		t.Logf("runs: %+v", r.runs())
	}()
	down := func(w *worker) func() {
		uid := w.UID()
		r.gateway(1).Down(uid)
		return func() { r.awaitRejoin(w, uid) }
	}
	cutBy := func(cut func(*redistest.Proxy), then func(*worker) func()) func(*worker) func() {
		return func(w *worker) func() {
			uid := w.UID()
			cut(w.redis)
			if then != nil {
				then(w)
			}
			return func() {
				w.redis.Heal()
				r.awaitRejoin(w, uid)
			}
		}
	}
	r.disturb(down)
	r.disturb(func(w *worker) func() {
		r.kill(w)
		return func() { r.revive(w) }
	})
	r.disturb(cutBy((*redistest.Proxy).Refuse, nil))
	// The singleton moves at once, while its old host knows nothing and runs on.
	r.disturb(cutBy((*redistest.Proxy).BlackHole, down))
	r.disturb(func(w *worker) func() {
		r.term(w)
		return func() {}
	})
}

// A function that ignores the end of its context outlives its lock.
func TestTheOverlapCheckFailsForAFunctionThatOverstays(t *testing.T) {
	t.Parallel()
	r := newClerkRig(t, 2, "CLERK_OVERSTAYS=true")
	r.disturb(func(w *worker) func() {
		w.redis.BlackHole()
		return w.redis.Heal
	})
	if overlaps, tokens := r.violations(); len(overlaps) == 0 || len(tokens) > 0 {
		t.Errorf("got the runs %+v, want an overlap, and tokens that tell the runs apart", r.runs())
	}
}
