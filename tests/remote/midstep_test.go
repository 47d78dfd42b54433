package remote

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestARemoteRunOutlastsItsWorkerInAStepAndInAnUndo(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	for name, c := range map[string]struct {
		end func(*harness.Worker)
		// next is the number of the attempt that follows.
		next int
	}{
		"a hand-off uses no attempt": {func(w *harness.Worker) { w.Term() }, 1},
		"a kill uses one":            {func(w *harness.Worker) { w.Kill() }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// An attempt lasts until the test answers it, or its worker hangs up.
			type attempt struct {
				scriptedTurn
				answer chan struct{}
			}
			attempts := make(chan attempt, 8)
			cluster := hostRuns(t, func(ctx context.Context, turn scriptedTurn) string {
				if turn.Kind != "step" {
					return charging(turn)
				}
				a := attempt{turn, make(chan struct{})}
				attempts <- a
				select {
				case <-a.answer:
				case <-ctx.Done():
				}
				return `{"result":1}`
			}, "SHARDKEEL_ENTITY_TERMINATION_TIMEOUT=100ms")
			await := func(step string, number int) attempt {
				t.Helper()
				select {
				case a := <-attempts:
					if got := a.Run.Attempt; got.Step != step || got.Number != number {
						t.Fatalf("got the attempt %+v, want number %d of %s", got, number, step)
					}
					return a
				case <-time.After(harness.Patience):
					t.Fatalf("attempt %d of %s has not come", number, step)
					return attempt{}
				}
			}
			r := startRun(t, cluster.Gateways[0], "w", "r", "")
			for i, step := range []string{"charge", "refund"} {
				first := await(step, 1)
				c.end(cluster.Workers[i])
				cluster.Worker()
				second := await(step, c.next)
				if first.Run.Attempt.Key != second.Run.Attempt.Key {
					t.Errorf("%s had the key %s, and then %s", step, first.Run.Attempt.Key, second.Run.Attempt.Key)
				}
				close(second.answer)
			}
			r.wantProblem("refused")
			if len(attempts) > 0 {
				t.Errorf("another attempt was made: %+v", (<-attempts).Run.Attempt)
			}
		})
	}
}

func TestAStepWhoseEndpointBrokeOffIsUndoneWhateverTheNextCopySays(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	for name, next := range map[string]string{"it is busy": `{"retry_after_ms":2000}`, "it has other code": `{"no_step":true}`} {
		t.Run(name, func(t *testing.T) {
			var charges, refunds atomic.Int64
			asked, cancelled := make(chan struct{}), make(chan struct{})
			c := hostRuns(t, func(ctx context.Context, turn scriptedTurn) string {
				if turn.Kind != "step" {
					return charging(turn)
				} else if turn.Run.Attempt.Step == "refund" {
					refunds.Add(1)
					return `{"result":1}`
				}
				switch charges.Add(1) {
				case 1:
					panic(http.ErrAbortHandler) // it has charged, and dies before it replies
				case 2:
					close(asked)
					select {
					case <-cancelled:
					case <-ctx.Done():
					}
					return next
				}
				return `{"result":1}`
			})
			r := startRun(t, c.Gateways[0], "w", "r", "")
			<-asked
			r.post("/cancel", "")
			close(cancelled)
			var status string
			harness.Eventually(t, "the run to end", func(context.Context) error {
				if status = r.g.Do(http.MethodGet, r.path(), "").Body; !strings.Contains(status, "ended_at") {
					return fmt.Errorf("got %s", status)
				}
				return nil
			})
			if refunds.Load() != 1 {
				t.Errorf("the charge was refunded %d times, and the run is %s", refunds.Load(), status)
			}
		})
	}
}
