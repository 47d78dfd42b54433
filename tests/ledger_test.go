package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

// A ledger records what clients were told of their adds, to hold the counters
// to it afterwards.
type ledger struct {
	t *testing.T

	mu       sync.Mutex
	returned map[string]map[int]bool // by id, the acknowledged values
	unknown  map[string]int          // by id, the adds that may have been applied
	acked    int
	failed   int
	failure  *harness.Response // the first
}

func newLedger(t *testing.T) *ledger {
	return &ledger{t: t, returned: map[string]map[int]bool{}, unknown: map[string]int{}}
}

// add adds one to a counter and records the answer.
func (l *ledger) add(g *harness.Gateway, id string) *harness.Response {
	r := add(g, id)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned[id] == nil {
		l.returned[id] = map[int]bool{}
	}
	if r.Status != http.StatusOK {
		if l.failed++; l.failure == nil {
			l.failure = r
		}
		if r.Unknown() {
			l.unknown[id]++
		}
		return r
	}
	n := valueOf(l.t, r)
	if l.returned[id][n] {
		l.t.Errorf("one writer: %s returned %d twice", id, n)
	}
	l.returned[id][n] = true
	l.acked++
	return r
}

// load keeps clients adding to the ids, through the gateways, until stop.
func (l *ledger) load(clients int, ids []string, gateways ...*harness.Gateway) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for client := range clients {
		g := gateways[client%len(gateways)]
		wg.Go(func() {
			for n := client; ctx.Err() == nil; n++ {
				if l.add(g, ids[n%len(ids)]).Err != nil {
					// A dead gateway fails at once, and each failure loosens the check.
					return
				}
				if l.total() > maxLoad {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	stop = func() {
		cancel()
		wg.Wait()
	}
	l.t.Cleanup(stop)
	return stop
}

// maxLoad is the number of calls after which load slows to a trickle, so that
// a test that has to wait does not starve the others.
const maxLoad = 3000

func (l *ledger) total() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acked + l.failed
}

// awaitMore waits until n more adds have been acknowledged.
func (l *ledger) awaitMore(n int) {
	l.t.Helper()
	l.mu.Lock()
	want := l.acked + n
	l.mu.Unlock()
	harness.Eventually(l.t, "acknowledged adds", func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.acked < want {
			return fmt.Errorf("%d of %d, and %d failed, first with %v", l.acked, want, l.failed, l.failure)
		}
		return nil
	})
}

// wantNoFailure needs the load to have stopped, as does check.
func (l *ledger) wantNoFailure() {
	l.t.Helper()
	if l.failed > 0 {
		l.t.Errorf("%d of %d adds failed, first with %v", l.failed, l.total(), l.failure)
	}
}

// check holds each counter to its answers: every acknowledged add is in it,
// and beyond those only adds whose outcome was unknown.
func (l *ledger) check(g *harness.Gateway) {
	l.t.Helper()
	for id, returned := range l.returned {
		final := 0
		if r := g.View("counter", id); r.Status != http.StatusNotFound {
			final = valueOf(l.t, r.Want(l.t, http.StatusOK))
		}
		least := len(returned)
		for n := range returned {
			least = max(least, n)
		}
		if final < least {
			l.t.Errorf("no answer before its commit: %s is %d after it was acknowledged at %d", id, final, least)
		}
		if final > len(returned)+l.unknown[id] {
			l.t.Errorf("honest errors: %s is %d after %d acknowledged adds and %d unknown", id, final, len(returned), l.unknown[id])
		}
	}
}

func valueOf(t *testing.T, r *harness.Response) int {
	t.Helper()
	var counter struct{ Value int }
	if err := json.Unmarshal([]byte(r.Body), &counter); err != nil {
		t.Errorf("got %v, want a counter's value: %v", r, err)
	}
	return counter.Value
}
