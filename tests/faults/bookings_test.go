package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
)

const flowPackage = "github.com/shardkeel/shardkeel/tests/faults/flowworker"

// newBookings has no worker yet. A hand-off soon cuts a step short.
func newBookings(t *testing.T, provider *cards, env ...string) *storm {
	t.Helper()
	env = append([]string{"FLOW_CARDS_URL=" + provider.URL, "SHARDKEEL_ENTITY_TERMINATION_TIMEOUT=200ms"}, env...)
	r := newRig(t, redistest.Real(t), env...)
	r.program, r.typ = flowPackage, flow.Type("booking")
	return &storm{rig: r}
}

func (s *storm) book(cents int) (path string) {
	path = runPath("booking", cents)
	s.accept(path, fmt.Sprintf(`{"cents":%d}`, cents))
	return path
}

func bookingHistory(cents int) string {
	return fmt.Sprint("/v1/cluster/workflows/booking/runs/r", cents)
}

// inspect returns an empty history where the run did not answer. It is safe on any goroutine.
func (s *storm) inspect(cents int) (h flow.History) {
	if resp := s.gateway(1).AdminAPI.Do(http.MethodGet, bookingHistory(cents), ""); resp.Status == http.StatusOK {
		s.ok(resp, &h)
	}
	return h
}

// approveAll approves the bookings from 1 to n, and holds each to be done once.
func (s *storm) approveAll(provider *cards, n int) {
	s.t.Helper()
	ends := newUpshots()
	for cents := 1; cents <= n; cents++ {
		s.signalTwice(runPath("booking", cents), true)
	}
	for cents := 1; cents <= n; cents++ {
		ends.add(s.t, cents, s.awaitEnd(runPath("booking", cents)), flow.Done)
	}
	s.wantView("hall", "main", fmt.Sprintf(`{"count":%d}`, n))
	provider.verify(ends.done)
}

// hold answers a request once something is closed.
func hold(ctx context.Context, until <-chan struct{}) int {
	select {
	case <-until:
	case <-ctx.Done():
	case <-time.After(2 * harness.Patience):
	}
	return http.StatusOK
}

func TestASignalCountsOnceAndOnlyIfItIsAccepted(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	provider := newCards(t, func(context.Context, cardRequest) int { return http.StatusOK })
	s := newBookings(t, provider, "FLOW_TIMEOUT=400ms").storm(flowPackage, flow.Type("booking"))
	blows, ends := slices.Repeat([]blow{settled(kill)}, *flowRounds), newUpshots()
	var inTime, tooLate atomic.Int64
	s.through(blows, 40*len(blows), 10, func(i int) {
		cents, accepted := i+1, false
		path := runPath("booking", cents)
		switch i % 5 {
		case 0:
			s.book(cents)
		case 1:
			accepted = true
			for range 2 {
				s.accept(path+"/signals/approve/start", fmt.Sprintf(`{"start":{"cents":%d},"signal":{"ok":true}}`, cents), "Idempotency-Key", "early")
			}
		default:
			s.book(cents)
			time.Sleep(time.Until(s.awaitTimeOut(cents).Add(-rand.N(30 * time.Millisecond))))
			accepted = s.signalTwice(path, true)
			map[bool]*atomic.Int64{true: &inTime, false: &tooLate}[accepted].Add(1)
		}
		ends.add(t, cents, s.awaitEnd(path), map[bool]string{true: flow.Done, false: flow.CodeTimedOut}[accepted])
	})
	s.awaitQuiet()
	for cents := range ends.done {
		var h flow.History
		s.await("a run's history", func() bool { h = s.inspect(cents); return h.ID != "" })
		if len(h.Unread) > 0 {
			t.Errorf("the run of %d cents has the unread signals %v", cents, h.Unread)
		}
	}
	s.wantView("hall", "main", fmt.Sprintf(`{"count":%d}`, ends.counts[flow.Done]))
	provider.verify(ends.done)
	t.Logf("%v under %d kills; of the signals at the time-out, %d were accepted and %d came too late", ends.counts, len(blows), inTime.Load(), tooLate.Load())
}

// awaitTimeOut returns that of a booking's wait, or zero if the run has ended. It is safe on any goroutine.
func (s *storm) awaitTimeOut(cents int) time.Time {
	for end := time.Now().Add(2 * harness.Patience); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		if h := s.inspect(cents); h.ID != "" && !flow.Going(h.Status.Status) {
			break
		} else if len(h.Open) > 0 && h.Open[0].Kind == flow.KindSignal {
			return h.Open[0].DueAt
		}
	}
	return time.Time{}
}

func TestARollToAnAddedAndARemovedStepFinishesEveryRun(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const runs = 18
	// The roll finds a third of the runs in the step that goes, a third in a later one, and a third waiting.
	heldAt, rolled := []string{"note", "charge", ""}, make(chan struct{})
	provider := newCards(t, func(ctx context.Context, r cardRequest) int {
		if r.Step == heldAt[r.Cents%3] {
			return hold(ctx, rolled)
		}
		return http.StatusOK
	})
	s := newBookings(t, provider)
	s.startWorker()
	s.startWorker()
	s.Settle()
	for cents := 1; cents <= runs; cents++ {
		s.book(cents)
		switch heldAt[cents%3] {
		case "note":
			provider.await(http.MethodPut, cents, 1)
		case "charge":
			provider.await(http.MethodPost, cents, 1)
		default:
			s.awaitTimeOut(cents)
		}
	}
	for _, old := range slices.Clone(s.workers) {
		s.startWorker("FLOW_VERSION=2")
		s.term(old)
	}
	close(rolled)
	s.approveAll(provider, runs)
	for cents := 1; cents <= runs; cents++ {
		if got := provider.got(http.MethodPut, cents); !slices.ContainsFunc(got, func(r cardRequest) bool { return r.Step == "screen" }) {
			t.Errorf("the run of %d cents has not made the added step: %+v", cents, got)
		}
	}
}

func TestAHandOffUsesNoAttemptAndAKillDoes(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	var holding atomic.Bool
	provider := newCards(t, func(ctx context.Context, r cardRequest) int {
		if r.Step == "charge" && holding.Load() {
			return hold(ctx, nil)
		}
		return http.StatusOK
	})
	// These are the defaults. A short lease could down a healthy worker, which would use an attempt.
	s := newBookings(t, provider, "SHARDKEEL_LEASE_TTL=", "SHARDKEEL_PING_TIMEOUT=", "SHARDKEEL_UNHEALTHY_REPORT_INTERVAL=")
	s.startWorker()
	// replace starts a second worker, and ends the one that is in the step of a new run.
	replace := func(cents int, end func(*worker)) (next cardRequest, took time.Duration) {
		s.startWorker()
		s.Settle()
		owner := s.ownerOf(bank.Wallet{Type: s.typ, ID: fmt.Sprint("r", cents)})
		holding.Store(true)
		s.book(cents)
		provider.await(http.MethodPost, cents, 1)
		holding.Store(false)
		began := time.Now()
		end(owner)
		next = provider.await(http.MethodPost, cents, 2)
		return next, next.at.Sub(began).Round(time.Millisecond)
	}
	for round := range *flowRounds {
		stopped, afterStop := replace(2*round+1, s.term)
		killed, afterKill := replace(2*round+2, s.kill)
		if stopped.Attempt != 1 || killed.Attempt != 2 {
			t.Errorf("a hand-off was followed by attempt %d, and a kill by attempt %d; want 1 and 2", stopped.Attempt, killed.Attempt)
		}
		t.Logf("the step ran again %v after SIGTERM, and %v after SIGKILL", afterStop, afterKill)
	}
	s.approveAll(provider, 2**flowRounds)
}

func TestAStepThatEndsItsWorkerParksOnlyItsOwnRun(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const doomed = 9
	var mended atomic.Bool
	died := make(chan struct{})
	provider := newCards(t, func(ctx context.Context, r cardRequest) int {
		switch {
		case r.Step != "charge" || mended.Load():
			return http.StatusOK
		case r.Cents == doomed:
			return http.StatusTeapot
		}
		return hold(ctx, died)
	})
	s := newBookings(t, provider)
	s.startWorker()
	s.Settle()
	// The others are in their steps when the first worker ends, so they are suspects too.
	for cents := 1; cents < doomed; cents++ {
		s.book(cents)
		provider.await(http.MethodPost, cents, 1)
	}
	// It may end the worker before the answer is out.
	booked := s.background(func() { s.book(doomed) })
	defer booked()
	var parked *flow.Park
	for deaths := 0; parked == nil; {
		w := s.workers[0]
		s.await("a death, or the run to be parked", func() bool {
			parked = s.inspect(doomed).Parked
			return parked != nil || w.Exited()
		})
		if parked != nil {
			break
		} else if deaths++; deaths == 1 {
			close(died)
		} else if deaths > 4 {
			t.Fatalf("%d workers have ended", deaths)
		}
		s.bury(w)
		s.revive(w)
	}
	if parked.Code != "worker_ended" || parked.Step != "charge" {
		t.Errorf("the run is parked with %+v", parked)
	}
	for cents := 1; cents < doomed; cents++ {
		s.await("a bystander to wait for approval", func() bool { return s.inspect(cents).Status.Status == flow.Waiting })
	}
	mended.Store(true)
	s.gateway(1).AdminAPI.Do(http.MethodPost, bookingHistory(doomed)+"/resume", "").Want(t, http.StatusAccepted)
	s.approveAll(provider, doomed)
}
