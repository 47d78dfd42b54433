package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/tests/harness"
)

var flowRounds = flag.Int("faults.flows", 1, "how often the tests of workflows go through their faults")

const marketPackage = "github.com/shardkeel/shardkeel/examples/market"

// runPath is the path of the run with an amount.
func runPath(workflow string, cents int) string {
	return fmt.Sprintf("/v1/workflows/%s/r%d", workflow, cents)
}

// awaitEnd returns a run's status, or the code with which it has failed. It is safe on any goroutine.
func (s *storm) awaitEnd(path string) string {
	var got flow.Status
	for end := time.Now().Add(2 * harness.Patience); time.Now().Before(end) && !s.t.Failed(); {
		s.ok(s.insist(http.MethodGet, path, "", "Prefer", "wait=1"), &got)
		if got.Status == flow.Failed {
			return got.Problem.Code
		} else if !flow.Going(got.Status) {
			return got.Status
		}
	}
	s.t.Errorf("%s has not ended: %+v", path, got)
	return got.Status
}

// accept posts what a run must accept. It is safe on any goroutine.
func (s *storm) accept(path, body string, headers ...string) {
	if resp := s.insist(http.MethodPost, path, body, headers...); resp.Status != http.StatusAccepted {
		s.t.Errorf("got %v, want 202", resp)
	}
}

// signalTwice sends two copies of a verdict at once, under one key, and reports whether it was accepted.
func (s *storm) signalTwice(path string, ok bool) bool {
	var answers [2]*harness.Response
	var copies sync.WaitGroup
	for i := range answers {
		copies.Go(func() {
			answers[i] = s.insist(http.MethodPost, path+"/signals/approve", fmt.Sprintf(`{"ok":%t}`, ok), "Idempotency-Key", "verdict")
		})
	}
	copies.Wait()
	if a, b := answers[0], answers[1]; a.Status != b.Status || a.Status != http.StatusAccepted && a.Problem.Code != flow.CodeAlreadyEnded {
		s.t.Errorf("two copies of a signal got %v and %v", a, b)
	}
	return answers[0].Status == http.StatusAccepted
}

// settled has each worker own some runs by the next blow. A frozen one with none would be thawed before it was downed.
func settled(b blow) blow {
	return func(s *storm, w *worker, releaseReply func()) {
		b(s, w, releaseReply)
		s.Settle()
	}
}

// upshots has how each run has ended, by its amount.
type upshots struct {
	mu     sync.Mutex
	done   map[int]bool
	counts map[string]int
}

func newUpshots() *upshots { return &upshots{done: map[int]bool{}, counts: map[string]int{}} }

func (u *upshots) add(t *testing.T, cents int, got, want string) {
	if got != want {
		t.Errorf("the run of %d cents has ended as %s, want %s", cents, got, want)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.done[cents] = got == flow.Done
	u.counts[got]++
}

func TestCheckoutsLeaveStockAndMoneyExact(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const stock, money, perBlow, customers = 1 << 20, 1 << 40, 30, 3
	wants := []string{flow.Done, "refused", flow.Cancelled, flow.Done, "card_declined"}
	provider := newCards(t, func(_ context.Context, r cardRequest) int {
		time.Sleep(rand.N(100 * time.Millisecond)) // so that blows find charges under way
		if wants[r.Cents%len(wants)] == "card_declined" && r.method == http.MethodPost {
			return http.StatusPaymentRequired
		}
		return http.StatusOK
	})
	s := newRig(t, redistest.Real(t), "MARKET_CARDS_URL="+provider.URL).storm(marketPackage, flow.Type("checkout"))
	s.ok(s.keyed("fill", "stock", "tea", "add", fmt.Sprintf(`{"count":%d}`, stock)), nil)
	for i := range customers {
		s.ok(s.keyed("fill", "wallet", fmt.Sprint(i), "credit", fmt.Sprintf(`{"cents":%d}`, money)), nil)
	}

	blows, ends, began := slices.Repeat([]blow{settled(kill), settled(terminate), settled(freeze)}, *flowRounds), newUpshots(), time.Now()
	s.through(blows, perBlow*len(blows), 10, func(i int) {
		cents := i + 1
		path, want := runPath("checkout", cents), wants[cents%len(wants)]
		s.accept(path, fmt.Sprintf(`{"wallet":"%d","sku":"tea","count":2,"cents":%d}`, cents%customers, cents))
		time.Sleep(rand.N(150 * time.Millisecond)) // so that what follows finds the run at any step
		if want == flow.Cancelled {
			s.accept(path+"/cancel", "")
		} else {
			s.signalTwice(path, want == flow.Done)
		}
		ends.add(t, cents, s.awaitEnd(path), want)
	})
	took := time.Since(began)
	s.awaitQuiet()

	var spent [customers]int
	for cents, done := range ends.done {
		if done {
			spent[cents%customers] += cents
		}
	}
	for i, cents := range spent {
		s.wantView("wallet", fmt.Sprint(i), fmt.Sprintf(`{"cents":%d}`, money-cents))
	}
	s.wantView("stock", "tea", fmt.Sprintf(`{"count":%d}`, stock-2*ends.counts[flow.Done]))
	repeats := provider.verify(ends.done)
	t.Logf("%v in %v, under %d kills, stops and freezes each; %d charges were asked for again", ends.counts, took.Round(time.Second), *flowRounds, repeats)
}

func (s *storm) wantView(typ, id, want string) {
	s.t.Helper()
	var got json.RawMessage
	if s.get(harness.EntityPath(typ, id), &got); string(got) != want {
		s.t.Errorf("%s %s is %s, want %s", typ, id, got, want)
	}
}
